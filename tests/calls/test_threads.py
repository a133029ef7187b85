"""Short calls from many threads at once. `tools/test-free-threaded` runs these without a GIL.

Except in the "unseen" cases, each call is made once before the threads start. ThreadSanitizer
cannot see the lock under which Python's caches pass newly validated options between threads.
"""

import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import OWN_TEXTS, load, prose

import piecemill

THREADS = 6
TEXTS = OWN_TEXTS + [prose()[start : start + 64] for start in range(0, 6400, 64)]


@pytest.fixture(autouse=True)
def _frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def together(work, threads=THREADS):
    """Run `work(number)` in threads that start at the same moment, and return the results."""
    barrier = threading.Barrier(threads)

    def run(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


def every_call(tok, number, texts=TEXTS):
    results = []
    for turn, text in enumerate(texts):
        # More sets of options than are remembered, so that entries are replaced all the time.
        options = {"max_length": 3 + (turn * number) % 40}
        ids = tok.encode(text, **options)
        stream = tok.decode_stream(ids[:2])
        results += [
            ids,
            tok.count(text),
            tok.encode_with_offsets(text, **options),
            tok.decode(ids),
            tok.decode_batch(tok.encode_batch([text, text[::-1]], **options)),
            tok([text, "ebb"], **options)["input_ids"].tolist(),
            [*map(stream.step, ids), stream.flush()],
            "WordPiece" in repr(tok) or tok.sample(text, seed=turn),
        ]
    return results


@pytest.mark.parametrize("options", ["unseen", "validated"])
@pytest.mark.parametrize("name", ["t5", "gpt2", "minilm"])
def test_every_call_on_a_new_tokenizer(name, options):
    tok = piecemill.Tokenizer(load(name).runtime.spec)
    if options == "validated":
        every_call(tok, 1, ["a"] * 40)
    results = together(lambda number: every_call(tok, number))
    assert results == [every_call(load(name), number) for number in range(THREADS)]


def test_more_threads_than_pooled_objects():
    tok, threads = piecemill.Tokenizer(load("minilm").runtime.spec), 80
    inside = threading.Barrier(threads)
    assert tok.decode([2152, 10401]) == "high tide"

    class Waits:
        def __index__(self):
            inside.wait(60)
            return 2152

    assert together(lambda _: tok.decode([Waits(), 10401]), threads) == ["high tide"] * threads


def test_lists_that_another_thread_changes():
    tok = load("minilm")
    ids, texts, rows = [], [], []

    def work(number):
        for turn in range(1500):
            if number % 2:
                # New objects, which are freed as soon as they are replaced.
                ids[:] = [int("10401") for _ in range(turn % 200)]
                texts[:] = ["".join(["ti", "de"]) for _ in range(turn % 20)]
                rows[:] = [ids, ids[:5]][: turn % 3]
            else:
                words = " ".join([tok.decode(ids), *tok.decode_batch(rows)]).split()
                assert {*words} <= {"tide"}
                assert {*tok.encode_batch(texts, add_special_tokens=False).ids} <= {10401}
                assert tok.decode_stream(ids).step(10401).strip() == "tide"

    work(0)
    together(work, 4)


def test_one_stream_in_many_threads():
    tok = load("gpt2")
    ids, stream = tok.encode("🙂 潮水 tide"), tok.decode_stream()
    said = together(lambda _: "".join(map(stream.step, ids * 500)) + stream.flush())
    assert "".join(said).count(" tide") == 500 * THREADS


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_one_column_in_many_threads():
    tok, column = load("minilm"), np.array(TEXTS, np.dtypes.StringDType())
    expected = [tok.encode_batch(TEXTS)] * THREADS
    assert together(lambda _: tok.encode_batch(column)) == expected


def test_importing_leaves_the_gil_as_it_was():
    code = """
import sys, huggingface_hub.file_download, msgspec, numpy, regex, tqdm
import piecemill._core, piecemill.cli, piecemill.compat, piecemill.reference.encoder
print(getattr(sys, "_is_gil_enabled", lambda: True)())
"""
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert printed.strip() == str(not sysconfig.get_config_var("Py_GIL_DISABLED"))
