"""Documents from text, JSON Lines and Parquet files, a batch at a time in bounded memory."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from piecemill import limits
from piecemill.corpus.lines import DECOMPRESSORS, Lines
from piecemill.corpus.parquet import read_column
from piecemill.native import find_core
from piecemill.options import choice
from piecemill.texts import check_text

InputFormat = Literal["text", "jsonl", "parquet"]
Unit = Literal["line", "paragraph", "file"]

BATCH_BYTES = 1 << 22
_FORMATS: dict[str, InputFormat] = {
    ".txt": "text",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_BLANK = " \t"
_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", float: "a number"}
# Python refuses to convert very long integers, and no number is ever used.
_parse_json = json.JSONDecoder(parse_int=float).decode


class Batch(NamedTuple):
    """Consecutive documents of one file."""

    # For `encode_batch` or `texts.as_rows`: a list of `str`, or a column. It may be empty.
    texts: Any
    # How many bytes of the file, as stored, they took.
    stored_bytes: int


def read_documents(
    paths: Iterable[str | os.PathLike[str]],
    *,
    field: str = "text",
    input_format: InputFormat | None = None,
    unit: Unit = "line",
    batch_bytes: int = BATCH_BYTES,
) -> Generator[Batch]:
    """The documents of some files, in order. A fault is a ValueError that names file and line.

    Args:
        field: The JSON field or Parquet column that has the text.
        input_format: By default, what each file's suffix says, and else text.
        unit: What one document of a text file is. Blank lines are no documents.
    """
    choice("unit", unit, ("line", "paragraph", "file"))
    check_text("field", field)
    if input_format is not None:
        choice("input_format", input_format, ("text", "jsonl", "parquet"))
    for path in map(Path, paths):
        name = path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path
        kind = input_format or _FORMATS.get(name.suffix.lower())
        if kind is None and name.suffix.lower() in (".csv", ".tsv"):
            raise ValueError(
                f"{path}: CSV and TSV are not supported; convert it to JSON Lines or Parquet, "
                "or give the input format 'text' to take whole lines"
            )
        if kind == "parquet":
            yield from map(Batch._make, read_column(path, field, batch_bytes))
        elif kind == "jsonl":
            yield from _read_lines(Lines(path), batch_bytes, field)
        elif unit == "file":
            yield _read_whole(Lines(path), batch_bytes)
        else:
            read = _read_lines if unit == "line" else _read_paragraphs
            batches = read(Lines(path), batch_bytes)
            yield from batches if kind else _unless_json(batches, path, field)


def _unless_json(batches: Iterator[Batch], path: Path, field: str) -> Iterator[Batch]:
    """JSON Lines under another name would otherwise be tokenized with its syntax."""
    for batch in batches:
        if len(batch.texts):
            try:
                _field_of(batch.texts[0].partition("\n")[0], field)
            except ValueError:
                yield batch
                break
            raise ValueError(
                f"{path} looks like JSON Lines, but its suffix does not say so; "
                "give the input format, 'jsonl' or 'text', or rename it"
            )
        yield batch
    yield from batches


def _split(lines: Lines, block: bytes) -> list[str]:
    return lines.decode(block).removesuffix("\n").split("\n")


def _read_lines(lines: Lines, size: int, field: str | None = None) -> Iterator[Batch]:
    """Each line, or each line's field. The core takes the blocks that are plainly valid."""
    core = find_core()
    for block, stored in lines.blocks(size):
        scanned = core and core.scan_lines(block, field)
        texts, count = scanned or _parse_lines(lines, block, field)
        lines.number += count
        yield Batch(texts, stored)


def _read_paragraphs(lines: Lines, size: int) -> Iterator[Batch]:
    unfinished: list[str] = []
    for block, stored in lines.blocks(size):
        rows, texts = _split(lines, block), []
        for row in rows:
            if row.strip(_BLANK):
                unfinished.append(row)
            elif unfinished:
                texts.append("\n".join(unfinished))
                unfinished.clear()
        _check_length(lines, "a paragraph", sum(map(len, unfinished)) + len(unfinished))
        lines.number += len(rows)
        yield Batch(texts, stored)
    if unfinished:
        yield Batch(["\n".join(unfinished)], 0)


def _read_whole(lines: Lines, size: int) -> Batch:
    parts, length, total = [], 0, 0
    for block, stored in lines.blocks(size):
        parts.append(lines.decode(block))
        length, total = length + len(parts[-1]), total + stored
        _check_length(lines, "the file", length)
        lines.number += parts[-1].count("\n")
    text = "".join(parts)
    return Batch([text] if text.strip(_BLANK + "\n") else [], total)


def _check_length(lines: Lines, what: str, length: int) -> None:
    if length > limits.TEXT_CHARACTERS:
        raise lines.fault(0, f"{what} is past the limit of {limits.TEXT_CHARACTERS:,} characters")


def _parse_lines(lines: Lines, block: bytes, field: str | None) -> tuple[list[str], int]:
    rows, texts = _split(lines, block), []
    if field is None:
        return [row for row in rows if row.strip(_BLANK)], len(rows)
    for offset, row in enumerate(rows):
        # Files that were joined have a BOM each.
        if (row := row.removeprefix("\ufeff")).strip(_BLANK):
            try:
                texts.append(_field_of(row, field))
            except ValueError as error:
                raise lines.fault(offset, str(error)) from None
    return texts, len(rows)


def _field_of(line: str, field: str) -> str:
    if line.lstrip(_BLANK).startswith("["):
        raise ValueError("an array, where JSON Lines has one object a line")
    try:
        record = _parse_json(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise ValueError(f"not one JSON object on a line: {cause}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError(f"{_describe(record)}, where JSON Lines has one object a line")
    if field not in record:
        fields = ", ".join(repr(name[:40]) for name in list(record)[:10]) or "none"
        raise ValueError(f"there is no field {field!r}; the line has {fields}")
    if not isinstance(text := record[field], str):
        raise ValueError(f"the field {field!r} is {_describe(text)}, not a string")
    check_text(f"the field {field!r}", text)
    return text


def _describe(value: object) -> str:
    return _JSON_TYPES.get(type(value)) or json.dumps(value)
