"""Arrow, pandas, Polars and NumPy columns as input, and Arrow as output."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import OWN_TEXTS, load, oracle

# Twelve bytes is the most that an Arrow view holds inline.
TEXTS = [*OWN_TEXTS, "twelve bytes", "thirteen byte", "é" * 6]


def chunked(kind):
    return lambda rows: pa.chunked_array([rows[:1], [], rows[1:]], kind)


def sliced(kind):
    return lambda rows: pa.array(["x", None, *"abcdefghi", *rows, None], kind)[11:-1]


def strided(dtype):
    return lambda rows: np.repeat(np.array(rows[::-1], dtype), 2)[::-2]


ARROW = {"string": pa.string(), "large": pa.large_string(), "view": pa.string_view()}
# The sources that have no Python object for each row.
PACKED = {
    **{name: lambda rows, kind=kind: pa.array(rows, kind) for name, kind in ARROW.items()},
    **{f"chunked {name}": chunked(kind) for name, kind in ARROW.items()},
    **{f"sliced {name}": sliced(kind) for name, kind in ARROW.items()},
    "polars": lambda rows: pl.Series(rows, dtype=pl.String),
    "polars chunks": lambda rows: pl.concat(
        [pl.Series(part, dtype=pl.String) for part in (["x", *rows[:1]], rows[1:])], rechunk=False
    )[1:],
    "pandas": lambda rows: pd.Series(rows, range(5, 5 + len(rows)), "string[pyarrow]"),
    "pandas arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.string())),
    "pandas array": lambda rows: pd.array(rows, "string[pyarrow]"),
    "pandas index": lambda rows: pd.Index(rows, dtype="string[pyarrow]"),
    "numpy": lambda rows: np.array(rows, str),
    "numpy strided": strided(str),
    "numpy variable": strided(np.dtypes.StringDType(na_object=None)),
}
COLUMNS = {
    **PACKED,
    "dictionary": lambda rows: pa.array(rows, pa.string()).dictionary_encode(),
    "polars categories": lambda rows: pl.Series(rows, dtype=pl.Categorical),
    "pandas objects": lambda rows: pd.Series(rows, dtype=object),
    "pandas python": lambda rows: pd.Series(rows, dtype="string[python]"),
    "pandas categories": lambda rows: pd.Series(rows, dtype="category"),
    "numpy objects": lambda rows: np.array(rows, object),
    "numpy big-endian": lambda rows: np.array(rows, ">U400"),
    "generator": iter,
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_column_gives_the_ids_of_a_list(kind, backend):
    tok, column = load("roberta", backend), COLUMNS[kind]
    expected = [row.ids for row in oracle("roberta").encode_batch(TEXTS)]
    assert tok.encode_batch(column(TEXTS), parse_special=True).tolist() == expected
    assert tok.count_batch(column(TEXTS)).tolist() == list(map(tok.count, TEXTS))
    assert tok.encode_batch(column([])).tolist() == []
    for first in (TEXTS[::-1], "query"):
        got = tok(first if first == "query" else column(first), column(TEXTS), return_offsets=True)
        np.testing.assert_equal(got, tok(first, TEXTS, return_offsets=True))


@pytest.mark.parametrize("name", ["t5", "minilm", "gpt2"])
@pytest.mark.parametrize("kind", ["view", "numpy"])
def test_long_rows_are_cut_between_characters(name, kind):
    tok, texts = load(name), [" ".join(TEXTS) * 200, "潮水" * 50_000]
    for options in ({}, {"max_length": 50}, {"max_length": 50, "truncation_side": "left"}):
        got = tok.encode_batch(COLUMNS[kind](texts), **options)
        assert got.tolist() == tok.encode_batch(texts, **options).tolist()


@pytest.mark.parametrize("kind", PACKED)
def test_no_python_object_is_made_for_a_row(kind):
    rows = 50_000
    tok, column = load("minilm"), PACKED[kind]([f"row {n}" for n in range(rows)])
    tok.count_batch(column[:2])
    tracemalloc.start()
    tok.count_batch(column)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The counts take 8 bytes a row, and a `str` would take over 50.
    assert peak < rows * 16


@pytest.mark.parametrize(
    "kind", [kind for kind in COLUMNS if kind not in ("numpy", "numpy strided", "numpy big-endian")]
)
def test_a_null_names_its_row(kind, backend):
    tok, rows = load("minilm", backend), [*"abcdefghij", None, "k"]
    with pytest.raises(TypeError, match="row 10 of texts must be a str"):
        tok.encode_batch(COLUMNS[kind](rows))
    with pytest.raises(TypeError, match="row 10 of pairs must be a str"):
        tok("query", COLUMNS[kind](rows))


def test_a_masked_row_is_a_null(backend):
    with pytest.raises(TypeError, match="row 1 of texts must be a str"):
        load("minilm", backend).encode_batch(np.ma.array(["a", "b"], mask=[False, True]))


@pytest.mark.parametrize(
    "bad", [b"\xff", b"\x80", b"ab\xc3", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
)
@pytest.mark.parametrize("name", ["t5", "minilm", "gpt2"])
def test_invalid_utf8_names_its_row(name, bad, backend):
    for before in (b"", b"word " * 40):
        # The next row's first byte would complete a cut character.
        column = pa.array([b"fine", b"", before + bad, b"\xa9"]).view(pa.string())[:3]
        with pytest.raises(ValueError, match=r"row 2 of texts .*is not UTF-8"):
            load(name, backend).encode_batch(column)


def test_a_surrogate_in_numpy_names_its_row(backend):
    with pytest.raises(ValueError, match="row 1 of texts has a lone surrogate"):
        load("minilm", backend).encode_batch(np.array(["a", "b\ud800"]))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([1]), "row 0 of texts must be a str, not int"),
        (pa.array([b"a"]), "row 0 of texts must be a str, not bytes"),
        (np.array([b"a"]), "row 0 of texts must be a str, not bytes"),
        (pl.Series([1.5]), "row 0 of texts must be a str, not float"),
        (np.array([["a"]]), "one column"),
        (pa.table({"text": ["a"]}), "one column"),
        (pd.DataFrame({"text": ["a"]}), "one column"),
        (pl.DataFrame({"text": ["a"]}), "one column"),
    ],
)
def test_other_columns_are_refused(column, message, backend):
    with pytest.raises(TypeError, match=message):
        load("minilm", backend).encode_batch(column)


def test_arrow_gets_the_same_memory_and_keeps_it_alive(backend):
    ragged = load("minilm", backend).encode_batch(TEXTS, add_special_tokens=False)
    array, expected = pa.array(ragged), ragged.tolist()
    array.validate(full=True)
    assert array.type == pa.large_list(pa.int32())
    assert array.values.buffers()[1].address == ragged.ids.ctypes.data
    assert array.buffers()[1].address == ragged.bounds.ctypes.data
    assert pl.Series(ragged).to_list() == expected
    del ragged
    gc.collect()
    load("minilm", backend).encode_batch(TEXTS[::-1], add_special_tokens=False)
    assert array.to_pylist() == expected
    assert pa.array(load("minilm", backend).encode_batch([])).to_pylist() == []


def test_arrow_may_ask_for_another_list_type():
    ragged = load("minilm").encode_batch(TEXTS)
    array = pa.array(ragged, pa.list_(pa.int64()))
    assert (array.type, array.to_pylist()) == (pa.list_(pa.int64()), ragged.tolist())
