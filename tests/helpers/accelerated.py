"""Compares an accelerated `transformers` tokenizer with an unmodified one."""

import numpy as np
import pytest
import tokenizers
import transformers
from adapters import shown
from support import model_path
from transformers import AutoTokenizer, BatchEncoding

import piecemill

IS_VERSION_4 = transformers.__version__.startswith("4.")
# Before `tokenizers` 0.20, a stage cannot be set to None, and a step of a Sequence cannot be
# replaced.
HAS_EARLY_TOKENIZERS = tokenizers.__version__.startswith("0.19.")
# transformers 4.44 gives this warning for every tokenizer.
QUIET = pytest.mark.filterwarnings("ignore:`clean_up_tokenization_spaces` was not set")
Bert = transformers.BertTokenizerFast if IS_VERSION_4 else transformers.BertTokenizer


def plain(name, **options):
    return AutoTokenizer.from_pretrained(model_path(name).parent, **options)


def both(name, **options):
    """An accelerated tokenizer, and an unmodified one for the same model."""
    return piecemill.accelerate(plain(name, **options)), plain(name, **options)


def comparable(value):
    if not isinstance(value, np.ndarray):
        return value
    rows = [row.tolist() for row in value] if value.dtype == object else value.tolist()
    return value.dtype, value.shape, value.flags.c_contiguous, rows


def assert_same(got, expected):
    assert type(got) is BatchEncoding
    assert list(got) == list(expected)
    for key in expected:
        assert comparable(got[key]) == comparable(expected[key]), key
    assert got.n_sequences == expected.n_sequences
    assert [shown(row, 1) for row in got.encodings] == [shown(row, 1) for row in expected.encodings]
