"""Reads CSV and TSV files whose first row names the columns, with Python's `csv` module."""

from __future__ import annotations

import csv
import io
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from piecemill.base import limits
from piecemill.chat.records import KEYS
from piecemill.corpus.batches import BadDocuments, Batch
from piecemill.corpus.fields import Field
from piecemill.corpus.lines import Lines, find_undecoded

_DELIMITERS = {"csv": ",;\t", "tsv": "\t,;", "unquoted-tsv": "\t"}
# Excel reads this first line as the name of the delimiter, so some programs write it.
_STATED_DELIMITER = re.compile(r"sep=([^\w\s\"]|\t)\n")
_UNIT_SEPARATOR = "\x1f"
_limit_lock = threading.Lock()
_earlier_limits: list[int] = []


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift `csv`'s limit of 131,072 characters, which is global, while any table is being read."""
    with _limit_lock:
        _earlier_limits.append(csv.field_size_limit(limits.TEXT_CHARACTERS))
    try:
        yield
    finally:
        with _limit_lock:
            csv.field_size_limit(_earlier_limits.pop())


def read_table(
    lines: Lines, kind: str, size: int, field: Field, bad: BadDocuments
) -> Iterator[Batch]:
    """Yield the document of each row. Broken quoting is an error even if bad rows are skipped."""
    # The stored size of each block that has been read since the last batch.
    sizes: list[int] = []

    def each_line() -> Iterator[str]:
        for text, stored in lines.texts(size, bad.skip):
            sizes.append(stored)
            yield from io.StringIO(text, newline="\n")

    documents = []
    with _long_cells():
        rows = _rows(lines, each_line(), kind, field.name)
        _, header = next(rows, (0, []))
        names = _column_names(header, field.name)
        if names:
            field.check_columns(names, f"{lines.name}: ", "the first row")
        for number, cells in rows:
            try:
                if bad.skip and any(map(find_undecoded, cells)):
                    raise ValueError(lines.undecodable)
                if len(cells) != len(names):
                    raise ValueError(f"the header has {len(names)} cells, but the row {len(cells)}")
                documents.append(field.document(dict(zip(names, cells, strict=True)), "row"))
            except ValueError as error:
                bad.report(f"{lines.name}, line {number}: {error}")
            if sizes:
                yield bad.batch(documents, sum(sizes))
                documents = []
                sizes.clear()
    yield bad.batch(documents, sum(sizes))


def _rows(
    lines: Lines, source: Iterator[str], kind: str, wanted: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and each row that is not blank, with the number of its first line."""
    delimiters, first, header = _DELIMITERS[kind], 0, ""
    for first, header in enumerate(source, 1):  # noqa: B007
        if stated := _STATED_DELIMITER.fullmatch(header):
            delimiters = stated[1]
        elif header.strip(delimiters + " \n"):
            break
    number = first
    try:
        dialect = _dialect(header, delimiters, wanted)
        quoting: Any = csv.QUOTE_NONE if kind == "unquoted-tsv" else csv.QUOTE_MINIMAL
        reader = csv.reader(chain([header], source), strict=True, quoting=quoting, **dialect)
        for cells in reader:
            # Spreadsheets write a blank row as delimiters alone. But `""` alone is an empty text.
            if cells == [""] or any(cell.strip(" \t") for cell in cells):
                yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        hint = "; if its quotes are ordinary text, give the input format 'unquoted-tsv'"
        raise ValueError(
            f"{lines.name}, line {number}: the row is malformed or has an unclosed quote "
            f"({error}){hint if kind == 'tsv' else ''}"
        ) from None


def _column_names(header: list[str], wanted: str) -> list[str]:
    """Strip the names. A column such as "Text" stands for "text" if none has that exact name."""
    names = [name.strip() for name in header]
    missing = {name.lower(): name for name in (*KEYS, wanted) if name not in names}
    return [name if name == wanted else missing.get(name.lower(), name) for name in names]


def _dialect(header: str, delimiters: str, wanted: str) -> dict[str, Any]:
    """Choose the delimiter that gives the header the wanted column, or else the most columns."""
    names = {mark: next(csv.reader([header], delimiter=mark), []) for mark in delimiters}
    best = max(
        names, key=lambda mark: (wanted in _column_names(names[mark], wanted), len(names[mark]))
    )
    if len(names[best]) < 2:
        # With one column, the header cannot show the delimiter, so commas and the like are text.
        return {"delimiter": _UNIT_SEPARATOR}
    is_spaced = all(name.startswith(" ") for name in names[best][1:])
    return {"delimiter": best, "skipinitialspace": is_spaced}
