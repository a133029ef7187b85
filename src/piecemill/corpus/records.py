"""Parses lines of JSON Lines, and recognizes that format in a file with another suffix."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Any

from piecemill.corpus.fields import describe


def _integer(digits: str) -> int | float:
    # Python refuses to convert very long integers.
    return int(digits) if len(digits) < 600 else float(digits)


DECODER = json.JSONDecoder(parse_int=_integer)
_LINE = re.compile(rb"\S[^\r\n]*")
_SAMPLE_LINES = 20


def record_of(line: str) -> dict[str, Any]:
    """Parse a line's object. A ValueError says what is wrong with the line."""
    if line.lstrip(" \t").startswith("["):
        raise ValueError(
            "an array, where JSON Lines has one object a line; "
            "if the file is one array, give the input format 'json'"
        )
    try:
        record = DECODER.decode(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise ValueError(f"not one JSON object on a line: {cause}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError(f"{describe(record)}, where JSON Lines has one object a line")
    return record


def looks_like_json_lines(start: bytes) -> bool:
    """Whether at least half of the first lines are records. One odd line should not decide."""
    votes = [_is_record(line[0]) for line in islice(_LINE.finditer(start), _SAMPLE_LINES)]
    return any(votes) and 2 * sum(votes) >= len(votes)


def _is_record(line: bytes) -> bool:
    # Prose has lines such as `"Yes."` and `[1]`, which are JSON too.
    text = line.decode("utf-8-sig", "replace").rstrip(" \t,")
    if not text.startswith(("{", "[")) or '"' not in text:
        return False
    try:
        DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
