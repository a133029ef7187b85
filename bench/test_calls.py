"""Targets for the calls that the race leaves out: `pytest -s bench/test_calls.py`.

The target for short queries from several threads needs free-threaded Python and two idle CPUs.
"""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from samples import corpus, long_text, model_path, oracle, original_file
from tokenizers.decoders import DecodeStream

import piecemill

MODELS = ["xlmr", "llama3", "mistral", "minilm"]
PROMPT, STEPS, SHORT = 128_000, 24_000, 12


def text_of(name, size):
    return "\n".join(corpus(name))[:size]


def seconds(call, rounds=5):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def lead_in_turns(label, run_ours, run_other, rounds=5):
    our_times, other_times = zip(*((run_ours(), run_other()) for _ in range(rounds)), strict=True)
    lead = min(other_times) / min(our_times)
    print(f"\n{label}: {lead:.2f}x", end="")
    return lead


def ours(tok, prompt, rows):
    for ids in rows:
        stream = tok.decode_stream(prompt)
        for id in ids:
            stream.step(id)
        stream.flush()


def theirs(tok, prompt, rows):
    for ids in rows:
        stream = DecodeStream(ids=prompt, skip_special_tokens=True)
        for id in ids:
            stream.step(tok, id)


@pytest.mark.parametrize("text", ["english", "cjk"])
@pytest.mark.parametrize("model", MODELS)
def test_streams(model, text):
    tok = piecemill.load(model_path(model))
    ids = tok.encode_array(text_of(text, 900_000), add_special_tokens=False).tolist()
    prompt, rest = ids[:PROMPT], ids[PROMPT : PROMPT + STEPS]
    # A prompt, the ids of each stream, and how many times faster than `tokenizers` that has to be.
    cases = {
        "primed": (prompt, [rest[:1]], 50),
        "steps": ([], [rest], 15),
        "short": ([], [rest[at : at + SHORT] for at in range(0, STEPS, SHORT)], 5),
    }
    for name, (*work, target) in cases.items():
        lead = seconds(partial(theirs, oracle(model), *work)) / seconds(partial(ours, tok, *work))
        print(f"\n{model} {text} {name}: {lead:.0f}x", end="")
        assert lead >= target


@pytest.mark.skipif(getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs no GIL")
@pytest.mark.parametrize("model", MODELS)
def test_two_threads_of_queries(model):
    tok, texts = piecemill.load(model_path(model)), cut(text_of("english", 4_000_000), 64)

    def work(share):
        for text in share:
            tok.encode(text)

    def run(shares):
        return seconds(lambda: list(pool.map(work, shares)), 1)

    # A run takes only tens of milliseconds, too few to start new threads for each.
    halves = [texts[: len(texts) // 2], texts[len(texts) // 2 :]]
    with ThreadPoolExecutor(2) as pool:
        assert lead_in_turns(model, partial(run, halves), partial(run, [texts]), 40) >= 1.5


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text) - size, size)]


def cold_seconds(path, method, inputs, callers=1, **options):
    """A newly loaded tokenizer's time for inputs that it sees only once."""
    call = partial(getattr(piecemill.load(path), method), **options)

    def work(first):
        for item in inputs[first::callers]:
            call(item)

    with ThreadPoolExecutor(callers) as pool:
        return seconds(lambda: list(pool.map(work, range(callers))), 1)


@pytest.mark.parametrize("model", MODELS)
def test_cutting_on_the_left_beside_the_whole_text(model):
    texts = cut(text_of("english", 8_000_000), 50_000)
    whole = partial(cold_seconds, model_path(model), "encode", texts)
    assert lead_in_turns(model, partial(whole, max_length=512, truncation_side="left"), whole) >= 6


@pytest.mark.parametrize("model", ["xlmr", "mistral"])
def test_cutting_unspaced_chinese_beside_the_whole_text(model):
    texts = cut(re.sub("[^\u4e00-\u9fff，。]", "", text_of("cjk", None)), 50_000)
    whole = partial(cold_seconds, model_path(model), "encode", texts)
    assert lead_in_turns(model, partial(whole, max_length=512), whole) >= 10


@pytest.mark.parametrize("model", ["xlmr", "gpt2", "minilm"])
def test_chunking_beside_offsets(model):
    timed = partial(cold_seconds, model_path(model), inputs=cut(long_text("\n\n"), 1_000_000))
    chunk, offsets = partial(timed, "chunk", max_tokens=512), partial(timed, "encode_with_offsets")
    assert lead_in_turns(model, chunk, offsets, 9) >= 0.6


def first_ids_seconds(library, loader, path):
    code = f"""import sys, time
start = time.perf_counter()
import {library}
{library}.{loader}(sys.argv[1]).encode("High tide")
print(time.perf_counter() - start)"""
    return float(subprocess.check_output([sys.executable, "-c", code, path]))


@pytest.mark.parametrize(("kind", "target"), [("json", 0.5), ("compiled", 1)])
def test_the_first_ids_of_a_process_beside_tokenizers(kind, target, tmp_path):
    path, compiled = model_path("minilm"), tmp_path / "m.mill"
    piecemill.load(path).compile(compiled)
    run_ours = partial(first_ids_seconds, "piecemill", "load", path if kind == "json" else compiled)
    run_theirs = partial(first_ids_seconds, "tokenizers", "Tokenizer.from_file", path)
    assert lead_in_turns(kind, run_ours, run_theirs, 15) >= target


@pytest.mark.parametrize("model", MODELS)
def test_saving_beside_tokenizers(model, tmp_path):
    saves = piecemill.load(model_path(model)).save, oracle(model).save
    runs = (partial(seconds, partial(save, str(tmp_path / "m.json")), 1) for save in saves)
    assert lead_in_turns(model, *runs) >= 1 or model != "xlmr"


@pytest.mark.parametrize("model", MODELS)
def test_eight_callers_with_cold_caches_beside_one(model):
    batches = cut(cut(text_of("english", 8_000_000), 300), 128)
    one = partial(cold_seconds, model_path(model), "__call__", batches)
    assert lead_in_turns(model, partial(one, callers=8), one) >= 1


@pytest.mark.parametrize("ruled", [False, True])
def test_a_sentencepiece_file_beside_its_json(ruled):
    text = text_of("english", 4_000_000)
    if ruled:
        text = "".join(f"{line}\n{'-' * len(line)}\n" for line in text.splitlines())
    files = original_file("xlmr"), model_path("xlmr")
    runs = (partial(cold_seconds, file, "encode_array", cut(text, 2000)) for file in files)
    assert lead_in_turns(f"ruled={ruled}", *runs) >= 0.8
