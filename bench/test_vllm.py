"""vLLM's front end with and without the plug-in, on a chat of 100,000 tokens. It needs no GPU."""

import time
from functools import cache
from statistics import median

import pytest
from samples import long_text
from vllm_front_end import chat_ids, config, detokenizer, limits, renderer, request

pytest.importorskip("vllm")
pytestmark = pytest.mark.filterwarnings("ignore")
TOKENS, ROUNDS, CONTEXT = 100_000, 5, 131_072


def front_end(mode):
    return renderer(mode, max_model_len=CONTEXT)


@cache
def chats():
    """Chats that share no text, made of turns of 500 tokens."""
    tokenizer = front_end("hf").tokenizer
    ids = tokenizer.encode(long_text()[: 6 * TOKENS * ROUNDS], verbose=False)
    texts = tokenizer.batch_decode([ids[at : at + 495] for at in range(0, len(ids), 495)], True)
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    size = TOKENS // 500
    assert len(turns) >= ROUNDS * size
    return [turns[at : at + size] for at in range(0, ROUNDS * size, size)]


def speedup(run, inputs, mode="piecemill"):
    """The speedup over the mode `hf`, in median CPU time of all threads."""
    times = {"hf": [], mode: []}
    for item in inputs:
        for name, taken in times.items():
            prepared, start = front_end(name), time.process_time()
            run(prepared, item)
            taken.append(time.process_time() - start)
    before, after = map(median, times.values())
    print(f"\n{before * 1e3:.3f} ms → {after * 1e3:.3f} ms, {before / after:.1f}x")
    return before / after


@pytest.mark.parametrize("mode", ["piecemill", "piecemill-unforgeable"])
def test_messages_to_ids(mode):
    assert speedup(lambda it, chat: chat_ids(it, chat, limits(CONTEXT)), chats(), mode) > 10


def test_cut_on_the_left():
    cut = limits(CONTEXT, truncate_prompt_tokens=8192)
    assert speedup(lambda it, chat: chat_ids(it, chat, cut), chats()) > 10


@pytest.mark.parametrize("generated", [1, 1000])
def test_generated_ids_to_text(generated):
    prompts = [chat_ids(front_end("hf"), chat, limits(CONTEXT)) for chat in chats()]

    def generate(it, request):
        stream = detokenizer(it, request)
        for id in request.prompt_token_ids[100 : 100 + generated]:
            stream.update([id], False)

    assert speedup(generate, [request(prompt) for prompt in prompts] * 5) > 1


def test_start():
    from vllm.renderers import renderer_from_config
    from vllm.tokenizers.registry import cached_get_tokenizer

    def start(it, configs):
        cached_get_tokenizer.cache_clear()
        renderer_from_config(configs[it.model_config.tokenizer_mode])

    assert speedup(start, [{mode: config(mode) for mode in ("hf", "piecemill")}] * 3) > 1
