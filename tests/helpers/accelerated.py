"""Comparing an accelerated `transformers` tokenizer with an untouched one."""

import numpy as np
from adapters import shown
from support import model_path
from transformers import AutoTokenizer, BatchEncoding

import piecemill


def plain(name):
    return AutoTokenizer.from_pretrained(model_path(name).parent)


def both(name):
    return piecemill.accelerate(plain(name)), plain(name)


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
