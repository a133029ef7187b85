"""Where a reader would cut a text: after a paragraph, a sentence, a line or a word."""

from __future__ import annotations

import re
import unicodedata

_CLOSERS = "\"'”’»)\\]」』）》〉】"
_FULL_STOPS = "。！？｡"
_PAUSES = "，、；：､" + _FULL_STOPS
# Best first. The greedy opening makes each find its last place.
_BOUNDARIES = [
    re.compile(".*" + pattern, re.DOTALL).match
    for pattern in (
        r"\n[^\S\n]*\n",
        "\u2029",
        rf"[.!?…।؟۔։።{_FULL_STOPS}](?:[{_CLOSERS}]*(?=\s)"
        rf"|(?<=[{_FULL_STOPS}])[{_CLOSERS}]*(?=[^{_CLOSERS}{_FULL_STOPS}]))",
        r"\n",
        rf"(?:\S(?=\s)|[{_PAUSES}](?=[^{_CLOSERS}]))",
    )
]
_NOT_SPACE = re.compile(r"\S").search
_WORD_START = re.compile(rf"(?<=[\s{_PAUSES}])[^\s{_CLOSERS}]").search
_JOINER = "\u200d"
_MOST_MARKS = 8


def skip_space(text: str, position: int) -> int:
    """The first place from `position` on that is not whitespace, or the text's length."""
    match = _NOT_SPACE(text, position)
    return match.start() if match else len(text)


def best_end(text: str, floor: int, limit: int) -> int:
    """The last boundary of the best kind after `floor` and up to `limit`, else `limit`."""
    # What makes a boundary lies behind it, and may be past the limit.
    horizon = skip_space(text, limit) + 1
    for last_boundary in _BOUNDARIES:
        if (match := last_boundary(text, floor, horizon)) and (kept := match[0].rstrip()):
            return floor + len(kept)
    for end in range(limit, max(floor, limit - _MOST_MARKS), -1):
        if not _continues(text, end):
            return end
    return limit


def best_start(text: str, first: int, last: int) -> int:
    """The first word start from `first` to `last`, else the first place with no whitespace."""
    match = _WORD_START(text, first, last + 1)
    return match.start() if match else skip_space(text, first)


def _continues(text: str, position: int) -> bool:
    """Whether a cut here would part a letter from its accent, or an emoji from the rest."""
    if position >= len(text):
        return False
    joined = _JOINER in text[position - 1 : position + 1]
    return joined or unicodedata.category(text[position]).startswith("M")
