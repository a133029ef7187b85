"""Encoding and decoding beside `tokenizers`: `pytest bench/test_encode.py`.

Each round repeats the same texts, so caches are warm. `python bench/race` times unseen text.
"""

from functools import cache

import pytest
from samples import model_path, oracle, prose

import piecemill

# About 75 tokens each.
TEXTS = [prose()[start : start + 300] for start in range(0, 128 * 300, 300)]

CALLS = {
    "batch": (
        lambda tok, ids: tok(TEXTS),
        lambda tok, ids: [encoding.ids for encoding in tok.encode_batch_fast(TEXTS)],
    ),
    "one_by_one": (
        lambda tok, ids: [tok.encode(text) for text in TEXTS],
        lambda tok, ids: [tok.encode(text).ids for text in TEXTS],
    ),
    "one_character": (lambda tok, ids: tok.encode("a"), lambda tok, ids: tok.encode("a").ids),
    "offsets": (
        lambda tok, ids: [tok.encode_with_offsets(text).offsets for text in TEXTS],
        lambda tok, ids: [tok.encode(text).offsets for text in TEXTS],
    ),
    "decode": (lambda tok, ids: tok.decode_batch(ids),) * 2,
}


@cache
def load(model):
    return piecemill.load(model_path(model), backend="native")


@pytest.mark.parametrize("library", ["piecemill", "tokenizers"])
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("model", ["xlmr", "minilm", "gpt2"])
def test_128_texts(benchmark, model, call, library):
    benchmark.group = f"{model} {call}"
    ids = load(model).encode_batch(TEXTS).tolist()
    theirs = library == "tokenizers"
    result = benchmark(CALLS[call][theirs], (oracle if theirs else load)(model), ids)
    assert len(result) > 0
