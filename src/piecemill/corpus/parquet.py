"""Reading a Parquet file's column of texts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from piecemill.base.extras import require
from piecemill.corpus.batches import BadDocuments, Batch

# A file says nothing of how large its rows are once repeats are spelled out, and long rows may
# follow short ones. So few are decoded at a time. With fewer still, the calls' cost would show.
_MOST_ROWS = 256
# A column that stays a dictionary takes one index a row, and a copy of the dictionary a step.
_DICTIONARY_ROWS = 65536


def read_column(path: Path, field: str, size: int, bad: BadDocuments) -> Iterator[Batch]:
    """Arrow string arrays of about `size` bytes, each with its share of the file's bytes."""
    done = 0
    for column, stored in _read(path, field, size):
        yield bad.batch(_checked(column, field, f"{path}, row", done, bad), stored)
        done += len(column)


def _arrow(module: str = "pyarrow") -> Any:
    return require(module, "parquet", "reading Parquet")


def _read(path: Path, field: str, size: int) -> Iterator[tuple[Any, int]]:
    parquet, arrow = _arrow("pyarrow.parquet"), _arrow()
    # Opened here, since pyarrow would take a name for a URL.
    with path.open("rb") as file:
        try:
            reader = parquet.ParquetFile(
                file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            )
            _check_schema(reader.schema_arrow, field)
            stored, total, done = path.stat().st_size, max(reader.metadata.num_rows, 1), 0
            for column in _columns(reader, field, size):
                for part in _parts(column, size):
                    yield part, stored * (done + len(part)) // total - stored * done // total
                    done += len(part)
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None


def _check_schema(schema: Any, field: str) -> None:
    arrow = _arrow()
    if schema.names.count(field) != 1:
        names = ", ".join(map(repr, schema.names[:10]))
        raise ValueError(f"there must be one column {field!r}; the file has {names}")
    kind = schema.field(field).type
    values = kind.value_type if arrow.types.is_dictionary(kind) else kind
    if values not in (arrow.string(), arrow.large_string(), arrow.string_view(), arrow.binary()):
        raise ValueError(f"the column {field!r} holds {kind}, not strings")


def _columns(reader: Any, field: str, size: int) -> Iterator[Any]:
    """The column in order: dictionary arrays, or else arrays of at least `size` bytes."""
    arrow = _arrow()
    if arrow.types.is_dictionary(reader.schema_arrow.field(field).type):
        for group in range(reader.num_row_groups):
            batches = reader.iter_batches(_DICTIONARY_ROWS, [group], [field], use_threads=False)
            yield from (batch.column(field) for batch in batches)
        return
    gathered, held = [], 0
    for batch in reader.iter_batches(1, columns=[field], use_threads=False):
        gathered.append(column := batch.column(field))
        held += (taken := column.get_total_buffer_size())
        fitting = max(size * len(column) // max(taken, 1), 1)
        reader.reader.set_batch_size(min(fitting, 4 * len(column), _MOST_ROWS))
        if held >= size:
            # A large array goes on by itself, as joining would copy it.
            alone = [gathered.pop()] if taken >= size else []
            yield from [arrow.concat_arrays(gathered), *alone] if gathered else alone
            gathered, held = [], 0
    if gathered:
        yield arrow.concat_arrays(gathered)


def _parts(column: Any, size: int) -> Iterator[Any]:
    """The column as bytes, in parts of at most twice `size` and one row."""
    arrow, compute = _arrow(), _arrow("pyarrow.compute")
    indices = column.indices if arrow.types.is_dictionary(column.type) else None
    values = (column if indices is None else column.dictionary).cast(arrow.large_binary())
    lengths = compute.binary_length(values).fill_null(0).to_numpy()
    if indices is not None and len(values):
        # Arrow sets aside the mean length for each row that it spells out.
        lengths = np.maximum(lengths, int(lengths.mean()))[indices.fill_null(0).to_numpy()]
    places = np.cumsum(lengths) // (2 * size)
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(places)) + 1), len(column)]):
        yield values[start:end] if indices is None else values.take(indices[start:end])


def _checked(data: Any, field: str, where: str, done: int, bad: BadDocuments) -> Any:
    """The good rows as strings. Arrow checks UTF-8 on the way from bytes, but not in a file."""
    arrow = _arrow()
    if not data.null_count:
        with suppress(arrow.ArrowInvalid):
            return data.cast(arrow.large_string())
    texts = []
    for row, value in enumerate(data.to_pylist(), done + 1):
        if value is None:
            bad.report(f"{where} {row}: the column {field!r} is null, not a string")
            continue
        try:
            texts.append(value.decode())
        except UnicodeDecodeError:
            bad.report(f"{where} {row}: not UTF-8")
    return texts
