"""Where a reader would cut a text: after a paragraph, a sentence, a line or a word."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Protocol

_CLOSERS = "\"'”’»)\\]」』）》〉】"
_FULL_STOPS = "。！？｡"
_PAUSES = "，、；：､" + _FULL_STOPS


def last_match(pattern: str) -> Callable[[str, int, int], re.Match[str] | None]:
    """Finds the pattern's last match in a range, by opening with all that comes before it."""
    return re.compile("(?s:.*)" + pattern).match


_PARAGRAPH = last_match(r"\n(?=[^\S\n]*\n)")
_LESSER_KINDS = _SEPARATOR, _SENTENCE, _LINE, _WORD = tuple(
    last_match(pattern)
    for pattern in (
        "\u2029",
        rf"[.!?…।؟۔։።{_FULL_STOPS}](?:[{_CLOSERS}]*(?=\s)"
        rf"|(?<=[{_FULL_STOPS}])[{_CLOSERS}]*(?=[^{_CLOSERS}{_FULL_STOPS}]))",
        r"\n",
        rf"(?:\S(?=\s)|[{_PAUSES}](?=[^{_CLOSERS}]))",
    )
)
_NUMBER = r"(?:\d{1,3}(?:\.\d{1,3}){0,4}|[a-zA-Z]|[ivx]{2,4}|[IVX]{2,4})"
# Text from a PDF has the Symbol font's bullets as private characters.
ITEM_MARK = rf"(?:[-*+•◦▪‣●■○\uf0a7\uf0b7]|{_NUMBER}[.)]|\({_NUMBER}\)|\[\d{{1,3}}\])"
_IS_ITEM_MARK = re.compile(ITEM_MARK).fullmatch
# Those that seldom end a sentence, those that stand before a number, and those that may end one.
_ABBREVIATIONS = frozenset(
    """al approx ca cf dept dr eg eq eqs esp fig figs ie incl jr mr mrs mt proc prof resp sr st
    viz vs bzw evtl ggf inkl vgl mme mlle sra dra г ул см рис проф напр""".split()  # noqa: SIM905
)
_BEFORE_NUMBERS = frozenset(
    """abb art bd ch chap kap no nos nr núm p pág para pp ref refs sec sect tab ver vol vols
    гл стр табл jan feb mar apr jun jul aug sep sept oct nov dec""".split()  # noqa: SIM905
)
_MAY_END = frozenset(("co", "corp", "etc", "inc", "ltd", "ms", "usw"))
_TITLES = frozenset(("Capt", "Col", "Gen", "Gov", "Lt", "Ms", "Rep", "Rev", "Sen", "Sgt"))
_DOTTED = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]").fullmatch
# As in "z. B." and "т. е.".
_SPACED = re.compile(r"\b[^\W\d_]\.[^\S\n][^\W\d_]\.").match
_LONG_WORD = re.compile(r"\w{7}.").fullmatch
_LONGEST_WORD = 24
# Places of one kind that are turned down before the next kind is tried.
_TRIES = 12
_NOT_SPACE = re.compile(r"\S").search
_WORD_START = re.compile(rf"(?<=[\s{_PAUSES}])[^\s{_CLOSERS}]").search
_JOINER = "\u200d"
_MOST_MARKS = 8


class Parts(Protocol):
    """An `Outline`."""

    def broken(self, first: int, place: int) -> tuple[int, int, str] | None: ...
    def last_start(self, floor: int, limit: int) -> int: ...


def skip_space(text: str, position: int) -> int:
    """The first place from `position` on that is not whitespace, or the text's length."""
    match = _NOT_SPACE(text, position)
    return match.start() if match else len(text)


def without_space(text: str, floor: int, end: int) -> int:
    """`end`, moved back over whitespace as far as `floor`."""
    while end > floor:
        start = end - 32 if end - 32 > floor else floor
        if kept := text[start:end].rstrip():
            return start + len(kept)
        end = start
    return end


def best_end(text: str, start: int, floor: int, limit: int, outline: Parts | None) -> int:
    """The last boundary of the best kind after `floor` and up to `limit`, else `limit`.

    It tries to break no part of the outline that begins from `start` on.
    """
    # What makes a boundary lies behind it, and may be past the limit.
    following = _NOT_SPACE(text, limit)
    furthest = following.end() if following else len(text) + 1
    # Most chunks end with a paragraph, whose last word does not matter.
    horizon, tries = furthest, _TRIES
    while (tries := tries - 1) and (match := _PARAGRAPH(text, floor, horizon)):
        end = match.end() - 1
        if text[end - 1].isspace():
            end = without_space(text, floor, end)
        if end <= floor:
            break
        if not outline or not (part := outline.broken(start, end)):
            return end
        horizon = part[0] + 1
    for kind in _LESSER_KINDS:
        if kind is _SEPARATOR and text.find("\u2029", floor, furthest) < 0:
            continue
        horizon, tries = furthest, _TRIES
        while tries := tries - 1:
            match, is_sure = kind(text, floor, horizon), kind is _SEPARATOR
            place = match.end() if match else floor
            # The start of an item or a row is as good as the end of a sentence.
            if kind is _SENTENCE and outline and (edge := outline.last_start(place, horizon - 1)):
                place, is_sure = edge, True
            if place <= floor or (end := without_space(text, floor, place)) <= floor:
                break
            if not is_sure and _leads_on(text, end):
                horizon = end
            elif outline and (part := outline.broken(start, end)):
                horizon = part[0] + 1
                if tries == 1 and part[2] != "whole":
                    # A run of headings, which would turn down every other kind too.
                    return best_end(text, start, floor, limit, None)
            else:
                return end
    for end in range(limit, max(floor, limit - _MOST_MARKS), -1):
        if not _continues(text, end):
            return end
    return limit


def best_start(text: str, first: int, last: int) -> int:
    """The first word start from `first` to `last`, else the first place with no whitespace."""
    match = _WORD_START(text, first, last + 1)
    return match.start() if match else skip_space(text, first)


def _leads_on(text: str, end: int) -> bool:
    """Whether the word that ends here is an abbreviation or a list's number."""
    if _LONG_WORD(text, max(end - 8, 0), end):
        return False
    before = text[max(end - _LONGEST_WORD, 0) : end]
    word = before.rsplit(None, 1)[-1]
    if _IS_ITEM_MARK(word):
        # It opens a line, or a number follows a pause in a list that runs on.
        earlier = before[: -len(word)].rstrip(" \t")[-1:]
        if earlier in "\n\f" or (earlier in ".:;" and word[0].isdigit() and len(word) < 4):
            return True
    if word[-1] != ".":
        return False
    stem = word[:-1].lstrip("([{\"'“‘*_")
    after = skip_space(text, end)
    lowered, following = stem.lower(), text[after : after + 1]
    if lowered in _ABBREVIATIONS or stem in _TITLES or _DOTTED(stem):
        return True
    if lowered in _BEFORE_NUMBERS and following.isdigit():
        return True
    if len(stem) == 1 and (_SPACED(text, end - 2) or _SPACED(text, max(end - 5, 0))):
        return True
    is_initial = len(stem) == 1 and stem.isupper()
    return is_initial or (lowered in _MAY_END and not following.isupper())


def _continues(text: str, position: int) -> bool:
    """Whether a cut here would part a letter from its accent, or an emoji from the rest."""
    if position >= len(text):
        return False
    joined = _JOINER in text[position - 1 : position + 1]
    return joined or unicodedata.category(text[position]).startswith("M")
