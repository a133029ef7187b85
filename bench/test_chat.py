"""Messages to ids, beside the same call in transformers: `pytest bench/test_chat.py -s`."""

import re
import time
from functools import cache, partial
from statistics import geometric_mean

import pytest
from samples import model_path
from samples.chats import agent_chat, chat_templates
from transformers import TokenizersBackend

import piecemill

TEMPLATES = ["qwen3", "gemma4", "gptoss", "glm5_3"]
TAG = re.compile(r"<[|/]?[\w|\"]+>|\[gMASK\]")
SHORT = [
    {"role": "user", "content": "When is high tide?"},
    {"role": "assistant", "content": "At 6:45."},
    {"role": "user", "content": "And tomorrow?"},
]


def their_tokenizer(name):
    """Llama 3's vocabulary, with the template's tags as special tokens."""
    source = chat_templates()[name]
    tokenizer = TokenizersBackend(tokenizer_file=str(model_path("llama3")), chat_template=source)
    tokenizer.bos_token = "<|begin_of_text|>"
    tags = {*TAG.findall(source), "<|system|>", "<|user|>"}
    tokenizer.add_tokens(sorted(tags), special_tokens=True)
    return tokenizer


def seconds(call, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


@cache
def leads(name):
    """How many times faster than transformers each way to the ids is."""
    theirs, fast = their_tokenizer(name), piecemill.accelerate(their_tokenizer(name))
    tok, (messages, tools) = piecemill.load(theirs), agent_chat()
    # Phi-4's template leaves out tool calls, which is an error by default.
    found, adapt = {}, name != "phi4_mini"
    for size, chat, given, rounds in (("long", messages, tools, 9), ("short", SHORT, None, 200)):
        options = {"tools": given, "add_generation_prompt": True}
        apply = partial(theirs.apply_chat_template, chat, **options)
        calls = {
            "encode_chat": partial(tok.encode_chat, chat, adapt=adapt, **options),
            "accelerate": partial(fast.apply_chat_template, chat, return_dict=False, **options),
        }
        rendering = seconds(partial(apply, tokenize=False), rounds)
        print(f"\n{name}, {size}: transformers renders in {rendering * 1e3:.2f} ms", end="")
        baseline = seconds(apply, rounds // 2)
        print(f" and has ids in {baseline * 1e3:.2f} ms", end="")
        for way, call in calls.items():
            assert call() == apply(return_dict=False)
            found[way, size] = baseline / (taken := seconds(call, rounds))
            print(f"; {way} {taken * 1e3:.2f} ms, {found[way, size]:.2f}x", end="")
    return found


@pytest.mark.parametrize("way", ["encode_chat", "accelerate"])
def test_an_agents_chat(way):
    found = [leads(name)[way, "long"] for name in TEMPLATES]
    assert geometric_mean(found) >= 10
    assert min(found) >= 2.5


def test_a_template_that_makes_tokens_of_roles():
    """This template builds control tokens from role names, which must not slow `encode_chat`."""
    assert leads("phi4_mini")["encode_chat", "long"] >= leads("phi4_mini")["accelerate", "long"] / 2
