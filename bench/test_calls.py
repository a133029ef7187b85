"""Targets for streams and for threads: `pytest -s bench/test_calls.py`.

The one for threads needs free-threaded Python and two idle CPUs.
"""

import sys
import threading
import time
from functools import partial

import pytest
from samples import corpus, model_path, oracle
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
        "short": ([], [rest[at : at + SHORT] for at in range(0, STEPS, SHORT)], 8),
    }
    for name, (*work, target) in cases.items():
        lead = seconds(partial(theirs, oracle(model), *work)) / seconds(partial(ours, tok, *work))
        print(f"\n{model} {text} {name}: {lead:.0f}x", end="")
        assert lead >= target


@pytest.mark.skipif(getattr(sys, "_is_gil_enabled", lambda: True)(), reason="needs no GIL")
@pytest.mark.parametrize("model", MODELS)
def test_two_threads_of_queries(model):
    tok, text = piecemill.load(model_path(model)), text_of("english", 4_000_000)

    def work(begin, end):
        for at in range(begin, end, 64):
            tok.encode(text[at : at + 64])

    def run(count):
        size = len(text) // count
        spans = [(number * size, (number + 1) * size) for number in range(count)]
        threads = [threading.Thread(target=work, args=span) for span in spans]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    gain = seconds(partial(run, 1), 15) / seconds(partial(run, 2), 15)
    print(f"\n{model}: {gain:.2f}x", end="")
    assert gain >= 1.5
