"""Reads documents from text, JSON, CSV and Parquet files, in batches and in bounded memory."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

from piecemill.base import limits
from piecemill.base.arguments import choice, flag
from piecemill.base.core import HAS_CORE, core
from piecemill.calls.texts import check_text
from piecemill.chat.records import is_message
from piecemill.corpus.arrays import first_item, read_array
from piecemill.corpus.batches import BadDocuments, Batch
from piecemill.corpus.compression import DECOMPRESSORS
from piecemill.corpus.fields import EncodeChat, Field
from piecemill.corpus.lines import BLOCK_BYTES, Lines, find_undecoded
from piecemill.corpus.records import looks_like_json_lines, record_of
from piecemill.corpus.sources import Source, as_source, file_status
from piecemill.corpus.tables import read_table

InputFormat = Literal["text", "jsonl", "json", "csv", "tsv", "unquoted-tsv", "parquet"]
Unit = Literal["line", "paragraph", "file"]

_FORMATS: dict[str, InputFormat] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_BLANK = " \t"
_Blocks = Iterator[tuple[bytes, int]]
# Places where every named pre-tokenizer pattern ends a word, whatever text follows.
_CUT_POINT = re.compile(r"\S\n(?=[^\s/])|[^\W_](?=[ \n])")


def format_of(path: Source, input_format: InputFormat | None) -> InputFormat:
    """Return `input_format` if it is given, and otherwise the format of the file's suffix."""
    if input_format is not None:
        choice("input_format", input_format, get_args(InputFormat))
        return input_format
    name = Path(path)
    if name.suffix.lower() in DECOMPRESSORS:
        name = name.with_suffix("")
    return _FORMATS.get(name.suffix.lower(), "text")


def read_documents(
    paths: Iterable[str | os.PathLike[str]],
    *,
    field: str = "text",
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    unit: Unit | None,
    skip_bad: bool = False,
    batch_bytes: int = BLOCK_BYTES,
    encode_chat: EncodeChat | None = None,
    prefer_chats: bool = False,
) -> Generator[Batch]:
    """Yield the files' documents in order. Bad input is a ValueError that names file and line.

    Args:
        field: The JSON field or the column that has the text.
        input_format: By default, each file's suffix decides, and an unknown suffix means text.
        encoding: The Python codec for every file but Parquet. By default, UTF-8.
        unit: What one document of a text file is. Blank lines are not documents. None yields all
            of the text, including line ends, in parts that are cut between words.
        skip_bad: Count a malformed document and continue. A damaged file is still an error.
        encode_chat: Called for each row of messages. Batches then hold its results, not texts.
        prefer_chats: Read a record that has both a chat and a "text" as a chat.
    """
    if unit is not None:
        choice("unit", unit, ("line", "paragraph", "file"))
    check_text("field", field)
    bad = BadDocuments(flag("skip_bad", skip_bad))
    selector = Field(field, encode_chat, prefer_chats)
    for path in map(as_source, paths):
        kind = format_of(path, input_format)
        if kind == "text" and not selector.expect_texts():
            raise ValueError(f"{path} is plain text, but the files before it have chats")
        if kind == "parquet":
            from piecemill.corpus.parquet import read_column  # NumPy is slow to import.

            yield from read_column(path, selector, batch_bytes, bad)
            continue
        opener = _AssumedText if kind == "text" and input_format is None else Lines
        with opener(path, encoding) as lines:
            if kind == "jsonl":
                yield from _read_records(lines, lines.blocks(batch_bytes), bad, selector)
            elif kind == "json":
                is_array, blocks = _open_json(lines, batch_bytes)
                yield from (read_array if is_array else _read_records)(lines, blocks, bad, selector)
            elif kind != "text":
                yield from read_table(lines, kind, batch_bytes, selector, bad)
            elif unit is None:
                yield from _read_continuous(lines, batch_bytes)
            else:
                yield from _UNITS[unit](lines, batch_bytes, bad)


class _AssumedText(Lines):
    """A file that is read as text only because of its suffix. JSON Lines in it is an error."""

    def blocks(self, size: int) -> Iterator[tuple[bytes, int]]:
        checked = False
        for block, stored in super().blocks(size):
            if not checked and looks_like_json_lines(block):
                raise ValueError(
                    f"{self.name} looks like JSON Lines; give the input format, 'jsonl' or 'text'"
                )
            checked = checked or bool(block.strip())
            yield block, stored


def _open_json(lines: Lines, size: int) -> tuple[bool, _Blocks]:
    """Return whether a JSON file is one array rather than JSON Lines, and its blocks."""
    lines.whole_lines = False  # An array of any size may be on one line.
    blocks, start, total = lines.blocks(size), b"", 0
    for block, stored in blocks:
        start, total = start + block, total + stored
        if block.strip():
            break
    if not (is_array := start.lstrip().startswith(b"[")):
        lines.whole_lines = True
        block, stored = next(blocks, (b"", 0))
        start, total = start + block, total + stored
    return is_array, chain([(start, total)], blocks)


def is_array_of_records(path: Source, encoding: str | None) -> bool:
    """Whether a JSON file is an array of anything but messages. A pipe is not looked into."""
    if file_status(path) is None:
        return False
    with Lines(path, encoding) as lines:
        is_array, blocks = _open_json(lines, 1 << 16)
        item = first_item(lines, blocks) if is_array else None
    return item is not None and not is_message(item)


def _read_records(
    lines: Lines, blocks: _Blocks, bad: BadDocuments, field: Field
) -> Iterator[Batch]:
    """Yield the document of each line of JSON Lines."""
    for block, stored in blocks:
        if field.has_chats is None and (end := block.find(b"\n") + 1):
            # Python parses the first record. If that is a text, the scanner can take the rest.
            yield _scan(lines, block[:end], 0, bad, field)
            block = block[end:]
        yield _scan(lines, block, stored, bad, field) if block else bad.batch([], stored)


def _read_lines(lines: Lines, size: int, bad: BadDocuments) -> Iterator[Batch]:
    for block, stored in lines.blocks(size):
        yield _scan(lines, block, stored, bad, None)


def _scan(lines: Lines, block: bytes, stored: int, bad: BadDocuments, field: Field | None) -> Batch:
    """Make a batch of each line, or of each line's field.

    The C++ scanner handles ordinary blocks. It returns None for any other, which Python parses.
    """
    has_texts = HAS_CORE and (field is None or field.takes_any_string)
    scanned = core.scan_lines(block, field.name if field else None) if has_texts else None
    texts, count = scanned or _parse_lines(lines, block, bad, field)
    lines.number += count
    return bad.batch(texts, stored)


def _parse_lines(
    lines: Lines, block: bytes, bad: BadDocuments, field: Field | None
) -> tuple[list[str], int]:
    rows, texts = _split(lines.decode(block, bad.skip)), []
    for offset, row in enumerate(rows):
        if field is not None:
            row = row.removeprefix("\ufeff")  # Concatenated files may each start with a BOM.
        if row.strip(_BLANK) and _is_decoded(row, lines, offset, bad):
            try:
                texts.append(row if field is None else field.document(record_of(row)))
            except ValueError as error:
                bad.report(lines.locate(offset, str(error)))
    return texts, len(rows)


def _read_paragraphs(lines: Lines, size: int, bad: BadDocuments) -> Iterator[Batch]:
    unfinished: list[str] = []

    def finish(offset: int) -> list[str]:
        text, first = "\n".join(unfinished), offset - len(unfinished)
        unfinished.clear()
        return [text] if _is_decoded(text, lines, first, bad) else []

    # `lines.number` counts line ends, so it is one short if the last line has none.
    lag = 0
    for text, stored in lines.texts(size, bad.skip):
        texts, lag = [], not text.endswith("\n")
        for offset, row in enumerate(_split(text)):
            if row.strip(_BLANK):
                unfinished.append(row)
            elif unfinished:
                texts += finish(offset)
        _check_length(lines, "a paragraph", sum(map(len, unfinished)) + len(unfinished))
        yield bad.batch(texts, stored)
    if unfinished:
        yield bad.batch(finish(lag), 0)


def _read_whole(lines: Lines, size: int, bad: BadDocuments) -> Iterator[Batch]:
    parts, length, total = [], 0, 0
    for part, stored in lines.texts(size, bad.skip):
        parts.append(part)
        length, total = length + len(part), total + stored
        _check_length(lines, "the file", length)
    text = "".join(parts)
    parts.clear()
    kept = text.strip(_BLANK + "\n") and _is_decoded(text, lines, 1 - lines.number, bad)
    yield bad.batch([text] if kept else [], total)


_UNITS = {"line": _read_lines, "paragraph": _read_paragraphs, "file": _read_whole}


def _read_continuous(lines: Lines, size: int) -> Iterator[Batch]:
    """Yield all the text in parts. Cuts depend on the decoded text, not on a BOM or CRLF."""
    text, step = "", max(size // 2, 1)
    for more, stored in lines.texts(size):
        text, texts = text + more, []
        while len(text) > 2 * step:
            cut_point = _CUT_POINT.search(text, step, 2 * step)
            end = cut_point.end() if cut_point else text.find("\n", 2 * step) + 1 or len(text)
            texts.append(text[:end])
            text = text[end:]
        yield Batch(texts, stored)
    yield Batch([text] if text else [], 0)


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _is_decoded(text: str, lines: Lines, offset: int, bad: BadDocuments) -> bool:
    """Whether a document, `offset` lines into the block, could be decoded. If not, report it."""
    found = bad.skip and find_undecoded(text)
    if found:
        bad.report(lines.locate(offset + text.count("\n", 0, found.start()), lines.undecodable))
    return not found


def _check_length(lines: Lines, what: str, length: int) -> None:
    if length > limits.TEXT_CHARACTERS:
        cause = f"{what} is past the limit of {limits.TEXT_CHARACTERS:,} characters"
        raise ValueError(lines.locate(0, cause))
