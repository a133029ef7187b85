"""The core's shortcuts for batches and `max_length` give the ids of encoding each text whole."""

import random

import numpy as np
import pytest
import random_tokenizers as make
from support import FAMILIES, from_json, load, model_path, prose, splices

import piecemill


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_gathered_rows_equal_single_texts(first, tmp_path):
    for seed in range(first, first + 50):
        rng = random.Random(seed)
        document = make.document(rng)
        texts = [make.text(rng, rng.choice([3, 24, 300, 1200])) for _ in range(40)]
        single, batch = (from_json(tmp_path, document) for _ in range(2))
        try:
            expected = [single.encode(text, parse_special=True) for text in texts]
        except ValueError:
            continue  # The model cannot encode one of the texts.
        assert batch.encode_batch(texts, parse_special=True).tolist() == expected, seed


@pytest.mark.parametrize("name", ["xlmr", "t5"])
def test_near_ties_in_gathered_rows(name):
    texts = [
        f"{word}{sign * n}x{sign * n}"
        for n in range(1, 40)
        for sign in "-0=."
        for word in ("", "a b")
    ]
    assert load(name).encode_batch(texts).tolist() == [
        load(name, "python").encode(t) for t in texts
    ]


@pytest.mark.parametrize("name", [*FAMILIES, "roberta"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_long_pairs_with_repeated_ends(name, side):
    native, reference, rng = load(name), load(name, "python"), random.Random(0)
    eos = native.id_to_token(native.eos_id) if native.eos_id is not None else ""
    bos = native.id_to_token(native.bos_id) if native.bos_id is not None else ""

    def text():
        start, size = rng.randrange(9999), rng.choice([0, 30, 400, 410, 1500])
        middle = prose()[start : start + size] + rng.choice(splices(9))
        return f"{bos} " * rng.choice([0, 1, 60]) + middle + f" {eos}" * rng.choice([0, 1, 60])

    for _ in range(25):
        options = {
            "max_length": rng.randrange(5, 70),
            "truncation_side": side,
            "parse_special": True,
        }
        options |= (
            {"bos": bool(bos) or None, "eos": bool(eos) or None} if rng.random() < 0.6 else {}
        )
        query, pairs = text(), [text() for _ in range(3)]
        for texts in ((query, pairs), (pairs,)):
            assert native.encode_batch(*texts, **options) == reference.encode_batch(
                *texts, **options
            )


@pytest.mark.parametrize(
    "options",
    [{"max_length": 40_000}, {"max_length": 9, "eos": True, "parse_special": True}],
)
def test_text_beyond_max_length_is_not_read(options):
    tok, text = load("xlmr"), "The tide turns at six. " * 20_000
    # Reading a lone surrogate is an error.
    assert tok.encode(text + "\ud800", **options) == tok.encode(text, **options)
    left = options | {"truncation_side": "left"}
    assert tok.encode("\ud800" + text, **left) == tok.encode(text, **left)
    assert len(tok.encode(text[:9000], text + "\ud800", max_length=509)) == 509


@pytest.mark.parametrize("threads", [1, 2])
def test_the_first_bad_row_is_named_among_long_texts(threads):
    tok = piecemill.load(model_path("minilm"), threads=threads)
    good, bad = prose()[:200_000], prose()[:200_000] + "\ud800"
    for texts, row in (([good, "a", bad, "\ud800"], 2), (["a", "\ud800", bad], 1)):
        with pytest.raises(ValueError, match=f"row {row} of texts"):
            tok.encode_batch(np.array(texts))
        with pytest.raises(ValueError, match=f"row {row} of pairs"):
            tok.encode_batch(good, np.array(texts))
