"""`accelerate` on batches that are split into words, and on overflow windows with offsets."""

import random
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("transformers")

from accelerated import IS_VERSION_4, QUIET, assert_same, both
from adapters import FAILS, outcome, sample_texts
from support import model_path

from piecemill import compat
from piecemill.base.core import core
from piecemill.compat.tokenizers.columns import PlainPaddedRows

pytestmark = QUIET
MODELS = ["xlmr", "minilm", "roberta"]


def compare(name, make_call, **settings):
    fast, original = both(name, **settings)
    compared = 0
    for seed in range(40):
        rng = random.Random(seed)
        sides = rng.choices(("right", "right", "left"), k=2)
        for tok in (fast, original):
            tok.padding_side, tok.truncation_side = sides
        texts, options = make_call(rng, seed)
        options |= {
            "padding": rng.choice((False, True, "max_length")),
            "return_tensors": rng.choice((None, "np")),
            "return_token_type_ids": True,
            "return_special_tokens_mask": rng.random() < 0.3,
            "add_special_tokens": rng.random() < 0.8,
        }
        if (expected := outcome(original, *texts, **options)) is not FAILS:
            got = fast(*texts, **options)
            assert isinstance(got[0], compat.Encoding), seed
            assert_same(got, expected)
            compared += 1
    assert compared > 20


@pytest.mark.parametrize("name", MODELS)
def test_words(name):
    def make_call(rng, seed):
        rows = [text.split(rng.choice((None, " "))) for text in sample_texts(24, seed)]
        texts = rng.choice(([rows], [rows], [rows[:12], rows[12:]], [[[], []]]))
        return texts, {
            "is_split_into_words": True,
            "truncation": True,
            "max_length": rng.choice((16, 31, 200)),
            "return_offsets_mapping": rng.random() < 0.3,
            "return_overflowing_tokens": rng.random() < 0.3,
        }

    # In transformers 4, RoBERTa accepts words only with `add_prefix_space`.
    compare(name, make_call, **{"add_prefix_space": True} if IS_VERSION_4 else {})


@pytest.mark.parametrize("name", MODELS)
def test_questions_and_passages(name):
    def make_call(rng, seed):
        texts = sample_texts(32, seed)
        questions = [text[:12] for text in texts[:8]]
        passages = [" ".join(texts[start : start + rng.randrange(4)]) for start in range(8, 32, 3)]
        return [questions, passages], {
            "truncation": "only_second",
            "max_length": rng.choice((48, 64)),
            "stride": rng.choice((0, 5, 16)),
            "return_overflowing_tokens": True,
            "return_offsets_mapping": True,
        }

    compare(name, make_call)


def test_a_result_shares_no_list_with_its_caller():
    fast, original = both("minilm")
    words = [["the", "tide"], ["turns"]]
    got, expected = (tok(words, is_split_into_words=True) for tok in (fast, original))
    words[0].append("more")
    got.word_ids(0).clear()
    got.sequence_ids(0).clear()
    assert_same(got, expected)


@pytest.mark.parametrize("shape", [(), (2,)])
def test_the_cores_padded_lists_equal_the_references(shape):
    rng = np.random.default_rng(0)
    for _ in range(200):
        bounds = np.append(0, rng.integers(0, 9, rng.integers(1, 6)).cumsum())
        # The values lie around the limits of the core's caches of offset tuples and of ints.
        values = rng.choice([0, 8180, 2**19 - 9]) + rng.integers(0, 20, (bounds[-1], *shape))
        values = values.astype(np.int32) - (not shape)
        given = values, bounds, int(rng.integers(9)), int(rng.integers(3)), bool(rng.integers(2))
        native, plain = core.PaddedRows(*given), PlainPaddedRows(*given)
        assert native.lists() == plain.lists()
        assert native.row(0) == plain.row(0)
        np.testing.assert_array_equal(native.array(), plain.array(), strict=True)
    with pytest.raises(IndexError):
        native.row(len(bounds) - 1)
    with pytest.raises(ValueError, match="outside"):
        core.PaddedRows(values, bounds + 1, 0, 0, False).lists()


def test_the_adapter_runs_without_the_core():
    program = f"""
import sys
sys.modules["piecemill._core"] = None
from piecemill.compat import Tokenizer
tok = Tokenizer.from_file({str(model_path("bert"))!r})
tok.enable_truncation(4, stride=1)
print(tok.encode(["the", "tide", "turns"], is_pretokenized=True).overflowing[0].word_ids)
"""
    printed = subprocess.check_output([sys.executable, "-Wignore", "-c", program], text=True)
    assert printed.strip() == "[None, 1, 2, None]"
