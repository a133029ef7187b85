"""Ids stay exact on long words, and on many texts and tokens."""

import pytest
from samples import HARD_KINDS, hard_text
from support import FAMILIES, load, oracle


@pytest.mark.parametrize("kind", HARD_KINDS)
@pytest.mark.parametrize("name", [*FAMILIES, "qwen"])
@pytest.mark.parametrize("size", [30_000, pytest.param(10**7, marks=pytest.mark.exhaustive)])
def test_one_huge_word(name, kind, size):
    # On more spaces than this, Llama 3's regex makes `tokenizers` panic.
    text = hard_text(kind, min(size, 3 * 10**6) if kind == "spaces" else size)
    assert load(name).encode(text) == oracle(name).encode_batch_fast([text])[0].ids
    text = text[:3000] + " x"
    offsets = load(name).encode_with_offsets(text).offsets.tolist()
    assert list(map(tuple, offsets)) == oracle(name).encode(text).offsets


def test_near_ties_deep_inside_a_word():
    text = "".join(f"x{'-' * n}y{'0' * n}z{'=' * n}" for n in range(1, 200)) * 3
    for name in ("xlmr", "t5"):
        assert load(name).encode(text) == oracle(name).encode(text).ids


def test_a_million_empty_texts():
    rows = load("minilm").encode_batch([""] * 10**6)
    assert (len(rows), rows.ids.reshape(-1, 2).mean(axis=0).tolist()) == (10**6, [101, 102])


@pytest.mark.parametrize("name", ["gpt2", "minilm"])
def test_many_added_tokens(name):
    tok, tokens = load(name), [f"item{number}x" for number in range(100_000)]
    ids = tok.with_tokens(tokens).encode("".join(tokens), add_special_tokens=False)
    assert ids == list(range(tok.vocab_size, tok.vocab_size + len(tokens)))
