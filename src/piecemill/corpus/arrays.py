"""Reads a JSON file that holds one array, an item at a time.

Python's `json` parses each item from a window that slides over the file. So an item means exactly
what it would on a line of JSON Lines, and memory depends only on the longest item.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from piecemill.base import limits
from piecemill.corpus.batches import BadDocuments, Batch
from piecemill.corpus.fields import TEXT, Field, describe
from piecemill.corpus.lines import Lines, find_undecoded
from piecemill.corpus.records import DECODER

_NOT_SPACE = re.compile(r"[^ \t\r\n]|\Z")
# The window's end may cut a word such as `-Infinity`, a number or an escape. The parser then stops
# within this many characters of the end.
_MARGIN = 16


def read_array(
    lines: Lines, blocks: Iterator[tuple[bytes, int]], bad: BadDocuments, field: Field
) -> Iterator[Batch]:
    """Yield the document of each item. Broken syntax is an error even if bad ones are skipped."""
    window, documents = _Window(lines, blocks), []
    for number, (item, is_decoded) in enumerate(window.items(), 1):
        try:
            if not is_decoded:
                raise ValueError(lines.undecodable)
            documents.append(field.document(_as_record(item, field), "item"))
        except ValueError as error:
            bad.report(f"{lines.name}, item {number}: {error}")
        if window.has_moved:
            yield bad.batch(documents, window.stored_bytes)
            documents, window.stored_bytes, window.has_moved = [], 0, False
    yield bad.batch(documents, window.stored_bytes)


def first_item(lines: Lines, blocks: Iterator[tuple[bytes, int]]) -> Any:
    """The array's first item, or None if it is empty."""
    return next((item for item, _ in _Window(lines, blocks).items()), None)


def _as_record(item: Any, field: Field) -> dict[str, Any]:
    if isinstance(item, dict):
        return item
    if field.name == TEXT and isinstance(item, str | list):
        return {TEXT: item}
    raise ValueError(f"{describe(item)}, not an object")


class _Window:
    """The part of the file that is being parsed."""

    def __init__(self, lines: Lines, blocks: Iterator[tuple[bytes, int]]) -> None:
        self._lines, self._blocks = lines, blocks
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text, self._position, self._undecoded = "", 0, False
        # What has been read since the caller last reset these.
        self.stored_bytes, self.has_moved = 0, False

    def items(self) -> Iterator[tuple[Any, bool]]:
        """Yield each item, and whether all of its bytes could be decoded."""
        self._expect("[")
        if self._peek() == "]":
            self._expect("]")
        else:
            yield self._item()
            while self._expect(",]") == ",":
                yield self._item()
        if self._peek():
            self._fail("more follows the array's end", self._position)

    def _peek(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the file."""
        while True:
            found = _NOT_SPACE.search(self._text, self._position)
            assert found
            self._position = found.start()
            if found[0] or not self._slide():
                return found[0]

    def _expect(self, characters: str) -> str:
        if not (found := self._peek()):
            self._fail("the file ends before the array does", self._position)
        if found not in characters:
            self._fail(f"expecting {' or '.join(map(repr, characters))}", self._position)
        self._position += 1
        return found

    def _item(self) -> tuple[Any, bool]:
        self._peek()
        while True:
            try:
                item, end = DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos + _MARGIN > len(self._text) or "Unterminated" in error.msg
                if not (may_be_cut and self._slide()):
                    self._fail(re.sub("( starting)? at$", "", error.msg), error.pos)
            except RecursionError:
                self._fail("it is nested too deeply", self._position)
            else:
                if end + _MARGIN <= len(self._text) or not self._slide():
                    break
        start, self._position = self._position, end
        return item, not (self._undecoded and find_undecoded(self._text[start:end]))

    def _slide(self) -> bool:
        """Drop the parsed text and read more. At the end of the file, return False instead.

        The unparsed text at least doubles, so that parsing a long item again takes linear time.
        """
        kept, parts, added = self._text[self._position :], [], 0
        if len(kept) > limits.TEXT_CHARACTERS:
            cause = f"an item is past the limit of {limits.TEXT_CHARACTERS:,} characters"
            raise ValueError(self._locate(cause, self._position))
        for block, stored in self._blocks:
            parts.append(self._decoder.decode(block))
            self.stored_bytes += stored
            if (added := added + len(parts[-1])) > len(kept):
                break
        else:
            parts.append(self._decoder.decode(b"", final=True))
        if not any(parts):
            return False
        self._lines.number += self._text.count("\n", 0, self._position)
        self._text, self._position, self.has_moved = "".join([kept, *parts]), 0, True
        self._undecoded = bool(find_undecoded(self._text))
        return True

    def _locate(self, cause: str, position: int) -> str:
        return self._lines.locate(self._text.count("\n", 0, position), cause)

    def _fail(self, cause: str, position: int) -> NoReturn:
        near = self._text[position : position + 20]
        cause = f"not one JSON array: {cause}" + (f", at {near!r}" if near else "")
        raise ValueError(self._locate(cause, position)) from None
