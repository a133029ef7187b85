"""The lines of JSON Lines."""

from __future__ import annotations

import json
import re
from itertools import islice

from piecemill.calls.texts import check_text

_JSON_TYPES = {dict: "an object", list: "an array", str: "a string", float: "a number"}
# Python refuses to convert very long integers, and no number is ever used.
_parse_json = json.JSONDecoder(parse_int=float).decode
_LINE = re.compile(rb"\S[^\r\n]*")
_LINES_TO_JUDGE = 20


def field_of(line: str, field: str) -> str:
    """A line's text. A ValueError says what is wrong with the line."""
    if line.lstrip(" \t").startswith("["):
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


def looks_like_json_lines(start: bytes) -> bool:
    """Whether half of the first lines are records, so that no one odd line decides."""
    votes = [_is_record(line[0]) for line in islice(_LINE.finditer(start), _LINES_TO_JUDGE)]
    return any(votes) and 2 * sum(votes) >= len(votes)


def _is_record(line: bytes) -> bool:
    # Prose has lines such as `"Yes."` and `[1]`, which are JSON too.
    text = line.decode("utf-8-sig", "replace").rstrip(" \t,")
    if not text.startswith(("{", "[")) or '"' not in text:
        return False
    try:
        _parse_json(text)
    except (ValueError, RecursionError):
        return False
    return True
