"""Reads a column of texts or chats from a Parquet file, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from piecemill.base.extras import require
from piecemill.chat.records import OPTIONS
from piecemill.corpus.batches import BadDocuments, Batch
from piecemill.corpus.fields import MESSAGES, TEXT, Field
from piecemill.corpus.sources import Source, file_status, open_source

# Parquet's metadata does not give the size of the rows after dictionary decoding, and long rows may
# follow short ones. So only this many are decoded at a time. Fewer would make reading slower.
_MAX_ROWS = 256
# A dictionary-typed column costs only an index for each row, but each read copies the dictionary.
_DICTIONARY_ROWS = 65536


def read_column(path: Source, field: Field, size: int, bad: BadDocuments) -> Iterator[Batch]:
    """Yield documents in batches of about `size` bytes, each with its share of the file's bytes."""
    done = 0
    for column, stored in _read(path, field, size):
        if isinstance(column, list):
            documents = _documents_of_rows(column, field, f"{path}, row", done, bad)
        else:
            documents = _valid_texts(column, field.name, f"{path}, row", done, bad)
        yield bad.batch(documents, stored)
        done += len(column)


def _arrow(module: str = "pyarrow") -> Any:
    return require(module, "parquet", "reading Parquet")


def _read(path: Source, field: Field, size: int) -> Iterator[tuple[Any, int]]:
    """Yield Arrow arrays for a flat column, or lists of records for a nested one."""
    parquet, arrow = _arrow("pyarrow.parquet"), _arrow()
    # Open the file here, because pyarrow would treat some names as URLs.
    with open_source(path) as file:
        try:
            if (status := file_status(path)) is None:
                raise ValueError("Parquet is read from its end, so it must be a file, not a pipe")
            reader = parquet.ParquetFile(
                file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            )
            parts: Iterator[Any]
            if names := _nested_columns(reader.schema_arrow, field):
                batches = reader.iter_batches(_MAX_ROWS, columns=names, use_threads=False)
                parts = (batch.to_pylist() for batch in batches)
            else:
                _check_schema(reader.schema_arrow, field.name)
                if not field.expect_texts():
                    raise ValueError("it has texts, but the files before it have chats")
                columns = _columns(reader, field.name, size)
                parts = (part for column in columns for part in _parts(column, size))
            stored, total, done = status.st_size, max(reader.metadata.num_rows, 1), 0
            for part in parts:
                yield part, stored * (done + len(part)) // total - stored * done // total
                done += len(part)
        except (arrow.ArrowException, OSError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None


def _nested_columns(schema: Any, field: Field) -> list[str]:
    """The columns to read as records, if the field lies within a column or is a list of structs."""
    types, name, names = _arrow().types, field.name, schema.names
    if name == TEXT and field.has_chats is not False and (field.has_chats or TEXT not in names):
        name = MESSAGES
    root = name if name in names else name.partition(".")[0]
    if names.count(root) != 1:
        return []
    kind = schema.field(root).type
    is_list = types.is_list(kind) or types.is_large_list(kind)
    if types.is_nested(kind) if root != name else is_list and types.is_nested(kind.value_type):
        return [root, *(option for option in OPTIONS if option in names and option != root)]
    return []


def _documents_of_rows(
    rows: list[Any], field: Field, where: str, done: int, bad: BadDocuments
) -> list[Any]:
    documents = []
    for number, row in enumerate(rows, done + 1):
        try:
            documents.append(field.document(_without_nulls(row)))
        except ValueError as error:
            bad.report(f"{where} {number}: {error}".replace("the line has", "the row has"))
    return documents


def _without_nulls(value: Any) -> Any:
    """Drop null values. Parquet fills missing keys with them, and a chat template prints them."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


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
    """Yield the column in order, as dictionary arrays or as arrays of at least `size` bytes."""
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
        reader.reader.set_batch_size(min(fitting, 4 * len(column), _MAX_ROWS))
        if held >= size:
            # Yield a large array separately, because concatenating would copy it.
            alone = [gathered.pop()] if taken >= size else []
            yield from [arrow.concat_arrays(gathered), *alone] if gathered else alone
            gathered, held = [], 0
    if gathered:
        yield arrow.concat_arrays(gathered)


def _parts(column: Any, size: int) -> Iterator[Any]:
    """Yield the column as binary arrays, each of at most `2 * size` bytes plus one row."""
    arrow, compute = _arrow(), _arrow("pyarrow.compute")
    indices = column.indices if arrow.types.is_dictionary(column.type) else None
    values = (column if indices is None else column.dictionary).cast(arrow.large_binary())
    lengths = compute.binary_length(values).fill_null(0).to_numpy()
    if indices is not None and len(values):
        # When Arrow decodes a dictionary, it allocates the mean length for every row.
        lengths = np.maximum(lengths, int(lengths.mean()))[indices.fill_null(0).to_numpy()]
    places = np.cumsum(lengths) // (2 * size)
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(places)) + 1), len(column)]):
        yield values[start:end] if indices is None else values.take(indices[start:end])


def _valid_texts(data: Any, field: str, where: str, done: int, bad: BadDocuments) -> Any:
    """Return the valid rows as strings. Arrow checks UTF-8 in a cast, but not when it reads."""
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
