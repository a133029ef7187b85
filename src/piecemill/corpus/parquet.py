"""Reads a column of texts or chats from a Parquet file, in bounded memory."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from piecemill.base.extras import require
from piecemill.chat import records
from piecemill.corpus.batches import BadDocuments, Batch
from piecemill.corpus.fields import TEXT, Field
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
        if isinstance(column, _arrow().RecordBatch):
            documents = _documents_of_rows(column, field, f"{path}, row", done, bad)
        else:
            documents = _valid_texts(column, field.name, f"{path}, row", done, bad)
        yield bad.batch(documents, stored)
        done += len(column)


def _arrow(module: str = "pyarrow") -> Any:
    return require(module, "parquet", "reading Parquet")


def _read(path: Source, field: Field, size: int) -> Iterator[tuple[Any, int]]:
    """Yield Arrow arrays for a flat column, or record batches for nested columns and chats."""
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
            if names := _record_columns(reader, field):
                parts = reader.iter_batches(_MAX_ROWS, columns=names, use_threads=False)
            else:
                _check_schema(reader.schema_arrow, field)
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


def _record_columns(reader: Any, field: Field) -> list[str]:
    """The columns to read as records, or none if the field is a flat column of texts."""
    types, name, schema = _arrow().types, field.name, reader.schema_arrow
    names = schema.names
    if field.looks_for_chat(names) and records.chat_key(dict.fromkeys(names, True)):
        field.check_columns(names, "", "the file")
        return [key for key in records.KEYS if key in names]
    root = name if name in names else name.partition(".")[0]
    if names.count(root) != 1:
        return []
    kind = schema.field(root).type
    if _is_json(schema.field(root)) or name in records.MESSAGE_LISTS:
        is_record = True
    elif root != name:
        is_record = types.is_nested(kind)
    elif _is_list(kind):
        is_record = types.is_nested(kind.value_type) or _is_json(kind.value_field)
    else:
        is_record = name != TEXT and (field.has_chats or _starts_with_chat(reader, field))
    extras = [key for key in records.EXTRAS if key in names and key != root]
    return [root, *extras] if is_record else []


def _starts_with_chat(reader: Any, field: Field) -> bool:
    """Whether the first value of a flat column is a list of messages as JSON text."""
    for batch in reader.iter_batches(1, columns=[field.name], use_threads=False):
        with suppress(UnicodeDecodeError):
            if (value := batch.column(0)[0].as_py()) is not None:
                return field.holds_messages(value)
    return False


def _is_list(kind: Any) -> bool:
    types = _arrow().types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _is_json(column: Any) -> bool:
    """Whether a column has the type `arrow.json`. Before version 19, pyarrow only names it."""
    stated = (column.metadata or {}).get(b"ARROW:extension:name") == b"arrow.json"
    return stated or getattr(column.type, "extension_name", None) == "arrow.json"


def _converter(column: Any) -> Callable[[Any], Any]:
    """Make a function that converts a column's Python value to what JSON Lines would have had.

    It parses `arrow.json` values. It drops a struct's nulls, because Parquet fills missing keys
    with them and a chat template would print them.
    """
    if _is_json(column):
        return _parse_json
    if _arrow().types.is_struct(column.type):
        members = {member.name: _converter(member) for member in column.type}
        return lambda row: {
            key: members[key](value) for key, value in row.items() if value is not None
        }
    if _is_list(column.type):
        convert = _converter(column.type.value_field)
        return lambda items: [None if item is None else convert(item) for item in items]
    return lambda value: value


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"a value of the type arrow.json is not JSON: {error}") from None


def _documents_of_rows(
    rows: Any, field: Field, where: str, done: int, bad: BadDocuments
) -> list[Any]:
    arrow, documents = _arrow(), []
    convert = _converter(arrow.field("row", arrow.struct(list(rows.schema))))
    try:
        values = rows.to_pylist()
    except UnicodeDecodeError:
        raise ValueError(f"{where} {done + 1} or one soon after it: not UTF-8") from None
    for number, row in enumerate(values, done + 1):
        try:
            documents.append(field.document(convert(row), "row"))
        except ValueError as error:
            bad.report(f"{where} {number}: {error}")
    return documents


def _check_schema(schema: Any, selector: Field) -> None:
    arrow, field = _arrow(), selector.name
    selector.check_columns(schema.names, "", "the file")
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
