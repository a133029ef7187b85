"""Reading a Parquet file's column of texts."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from piecemill.extras import require

# Stored sizes say little of a column that is full of repeats.
_MOST_ROWS = 8192


def read_column(path: Path, field: str, size: int) -> Iterator[tuple[Any, int]]:
    """Arrow string arrays of about `size` bytes, each with its share of the file's bytes."""
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    arrow = require("pyarrow", "parquet", "reading Parquet")
    # Opened here, since pyarrow would take a name for a URL.
    with path.open("rb") as file:
        try:
            reader = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            _check_schema(arrow, reader.schema_arrow, field)
            stored, total, done = path.stat().st_size, max(reader.metadata.num_rows, 1), 0
            for column in _columns(reader, field, size):
                texts = _checked(arrow, column, field, done)
                share = stored * (done + len(texts)) // total - stored * done // total
                done += len(texts)
                yield texts, share
        except _RowError as error:
            raise ValueError(f"{path}, {error}") from None
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None


class _RowError(Exception):
    pass


def _check_schema(arrow: Any, schema: Any, field: str) -> None:
    if schema.names.count(field) != 1:
        names = ", ".join(map(repr, schema.names[:10]))
        raise ValueError(f"there must be one column {field!r}; the file has {names}")
    kind = schema.field(field).type
    values = kind.value_type if arrow.types.is_dictionary(kind) else kind
    if values not in (arrow.string(), arrow.large_string(), arrow.string_view(), arrow.binary()):
        raise ValueError(f"the column {field!r} holds {kind}, not strings")


def _columns(reader: Any, field: str, size: int) -> Iterator[Any]:
    for index in range(reader.num_row_groups):
        group = reader.metadata.row_group(index)
        rows = min(max(size * group.num_rows // max(group.total_byte_size, 1), 1), _MOST_ROWS)
        for batch in reader.iter_batches(rows, [index], [field], use_threads=False):
            yield batch.column(field)


def _checked(arrow: Any, column: Any, field: str, done: int) -> Any:
    """The column as strings. Arrow checks UTF-8 on the way from bytes, but not in a file."""
    if arrow.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    data = column.cast(arrow.large_binary())
    try:
        if not data.null_count:
            return data.cast(arrow.large_string())
    except arrow.ArrowInvalid:
        pass
    for row, value in enumerate(data.to_pylist(), done + 1):
        if value is None:
            raise _RowError(f"row {row}: the column {field!r} is null, not a string")
        try:
            value.decode()
        except UnicodeDecodeError:
            raise _RowError(f"row {row}: not UTF-8") from None
    raise ValueError(f"the column {field!r} cannot be read as strings")
