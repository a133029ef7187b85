"""Reads the input of `train`, both texts and files, in batches of bounded size."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from piecemill.calls.texts import check_text

_BATCH_CHARACTERS = 1 << 21
# A block of a file is copied a few times before it is counted, so it should fit the CPU's cache.
_BLOCK_BYTES = 1 << 19
# Each text counts as this many extra characters, so that empty texts also fill a batch.
_PER_TEXT = 32
_SAMPLE_TEXTS = 20
_DATA_NAME = re.compile(r"\S+\.(txt|jsonl?|ndjson|parquet|gz|zst|xz|bz2)")


class TextBatch(NamedTuple):
    """Consecutive texts of the input."""

    texts: Any
    # Characters, or bytes of a file, for the progress bar.
    size: int
    # The index of the first text in `texts_or_paths`, or None if the texts are from a file.
    first_row: int | None = None

    def check_texts(self) -> None:
        """Raise an error that gives the row of the first malformed text, if there is one."""
        if self.first_row is not None:
            for row, text in enumerate(self.texts, self.first_row):
                check_text(f"row {row} of texts_or_paths", text)


def batches(source: object, **reading: Any) -> Iterator[TextBatch]:
    """Check the source now, and read it lazily. `reading` has options for `read_documents`."""
    if isinstance(source, os.PathLike):
        source = [source]
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            f"texts_or_paths must be an iterable of str or of Path, not {type(source).__name__}; "
            "write [text] for one text and Path(name) for a file"
        )
    if hasattr(source, "columns"):
        raise TypeError(f"texts_or_paths must be one column, not a {type(source).__name__}")
    if isinstance(source, list | tuple) and source and isinstance(source[0], os.PathLike):
        # Report a missing file now, rather than after reading all the files before it.
        for path in source:
            if isinstance(path, os.PathLike):
                os.stat(path)
    return _refusing_file_names(_read(source, reading))


def _refusing_file_names(batches: Iterator[TextBatch]) -> Iterator[TextBatch]:
    """Refuse file names given as `str`, which would be trained on as if they were texts.

    A text can match a file's name by chance, so at least half of the first texts must match.
    """
    for batch in batches:
        first = [] if batch.first_row is None else batch.texts[:_SAMPLE_TEXTS]
        names = list(filter(os.path.isfile, first))
        if names and 2 * len(names) >= len(first):
            raise ValueError(
                f"{names[0]!r} names a file, but a str is taken as a text; "
                f"write Path({names[0]!r}) to train on what the file holds"
            )
        # These are probably mistyped names or patterns. A long list of names may be real data.
        if 0 < len(first) < _SAMPLE_TEXTS and all(map(_DATA_NAME.fullmatch, first)):
            raise ValueError(
                f"{first[0]!r} looks like a file's name, though there is no such file, and a str "
                "is taken as a text; give a Path for each file"
            )
        yield batch
        if first:
            break
    yield from batches


def _read(source: Iterable[Any], reading: dict[str, Any]) -> Iterator[TextBatch]:
    texts: list[str] = []
    room, row = _BATCH_CHARACTERS, 0
    for item in source:
        if not isinstance(item, str) and hasattr(item, "as_py"):
            item = item.as_py()
        if isinstance(item, str):
            texts.append(item)
            room -= len(item) + _PER_TEXT
            if room > 0:
                continue
        yield _gathered(texts, room, row)
        texts, room, row = [], _BATCH_CHARACTERS, row + len(texts)
        if isinstance(item, os.PathLike):
            from piecemill.corpus.reading import read_documents

            for batch in read_documents(
                [item], batch_bytes=_BLOCK_BYTES, encode_chat=_texts_of_chat, **reading
            ):
                found = batch.texts
                if isinstance(found, list) and found and isinstance(found[0], list):
                    found = [text for chat in found for text in chat]
                yield TextBatch(found, batch.stored_bytes)
            row += 1
        elif not isinstance(item, str):
            kind = type(item).__name__
            raise TypeError(f"row {row} of texts_or_paths must be a str or a Path, not {kind}")
    yield _gathered(texts, room, row)


def _texts_of_chat(messages: list[Any], options: dict[str, Any]) -> list[str]:
    """The reasoning, text and tool calls of each message. A new vocabulary has no chat template."""
    texts = []
    for number, message in enumerate(messages):
        for key in ("reasoning_content", "reasoning", "thinking", "content", "tool_calls"):
            value = message.get(key) or []
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, dict) and "type" in part and key == "content":
                    # A part such as an image has no text.
                    part = part.get("text") or part.get("thinking") or ""
                text = (
                    part
                    if isinstance(part, str)
                    else json.dumps(part, ensure_ascii=False, default=str)
                )
                check_text(f"message {number}", text)
                texts.append(text)
    return texts


def _gathered(texts: list[str], room: int, row: int) -> TextBatch:
    return TextBatch(texts, _BATCH_CHARACTERS - room - _PER_TEXT * len(texts), row)
