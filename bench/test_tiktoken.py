"""The drop-in replacement for tiktoken beside tiktoken, and beside a bare `tok.encode`.

Run with `pytest bench/test_tiktoken.py -s`. No sample holds o200k_base, so its rows need a
TIKTOKEN_CACHE_DIR into which tiktoken has fetched it.
"""

import os
import time
from pathlib import Path

import pytest
import tiktoken
from samples import CORPORA, corpus
from samples.encodings import cache_key, tiktoken_cache

import piecemill
from piecemill.compat import tiktoken as drop_in
from piecemill.formats.tiktoken.named_encodings import definition_of

PASSAGE, ROUNDS, PASSAGES_A_ROUND = 2000, 6, 250


@pytest.fixture(params=["cl100k_base", "o200k_base"])
def original(request, monkeypatch):
    for folder in (os.getenv("TIKTOKEN_CACHE_DIR"), tiktoken_cache()):
        if folder and Path(folder, cache_key(request.param)).exists():
            monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(folder))
            return tiktoken.get_encoding(request.param)
    return pytest.skip(f"{request.param} is not in TIKTOKEN_CACHE_DIR")


def seconds(encode, text):
    passages = [text[at : at + PASSAGE] for at in range(0, len(text), PASSAGE)]
    start = time.process_time()
    for passage in passages:
        encode(passage)
    return time.process_time() - start


@pytest.mark.parametrize("name", CORPORA)
def test_passages(benchmark, original, name):
    """A call for each passage, on text that no earlier round has read. The first only warms up."""
    text = "\n\n".join(corpus(name))
    size = min(PASSAGE * PASSAGES_A_ROUND, len(text) // (ROUNDS + 1))
    parts = [text[round * size :][:size] for round in range(ROUNDS + 1)]
    encoding = drop_in.Encoding(original.name, **definition_of(original))
    calls = {
        "tiktoken": original.encode,
        "drop-in": encoding.encode,
        "bare": piecemill.load(original).encode,
    }
    times = {library: [] for library in calls}

    def round_(part):
        # Whichever of our two calls runs second finds warm caches, so their order alternates.
        for library in ("tiktoken", *sorted(("drop-in", "bare"), reverse=bool(len(parts) % 2))):
            times[library].append(seconds(calls[library], part))

    # Each round has all three, so that a change in the machine's load falls on them alike.
    benchmark.pedantic(round_, setup=lambda: ((parts.pop(),), {}), rounds=ROUNDS, warmup_rounds=1)
    theirs, ours, bare = (sum(spent[1:]) for spent in times.values())
    benchmark.extra_info |= {"times_faster": theirs / ours, "bare_times_faster": theirs / bare}
    print(f"\n{original.name} {name}: {theirs / ours:.1f}x, and bare {theirs / bare:.1f}x")
    assert encoding.encode(text[:size]) == original.encode(text[:size])
    assert theirs / ours >= 10
