"""Escapes control characters, so that a user's text cannot send commands to a terminal."""

from __future__ import annotations

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with every control character but tab and newline written as an escape."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def naming_flags(message: str) -> str:
    """Make an error from the Python API name the command line's option."""
    return message.replace("pass adapt=False", "pass --no-adapt")
