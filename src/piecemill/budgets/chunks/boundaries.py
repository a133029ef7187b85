"""Finds natural places to cut a text: after a paragraph, a sentence, a line or a word."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Protocol

_CLOSERS = "\"'”’»)\\]」』）》〉】"
_FULL_STOPS = "。！？｡"
_PAUSES = "，、；：､" + _FULL_STOPS


def last_match(pattern: str) -> Callable[[str, int, int], re.Match[str] | None]:
    """Make a function that finds the last match in a range, by putting a greedy `.*` in front."""
    return re.compile("(?s:.*)" + pattern).match


_PARAGRAPH = last_match(r"\n(?=[^\S\n]*\n)")
# The other kinds of boundary, best first. U+2029 is Unicode's paragraph separator.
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
# The bullet or number of a list item. In text extracted from a PDF, the Symbol font's bullets
# appear as private-use characters.
ITEM_MARK = rf"(?:[-*+•◦▪‣●■○\uf0a7\uf0b7]|{_NUMBER}[.)]|\({_NUMBER}\)|\[\d{{1,3}}\])"
_IS_ITEM_MARK = re.compile(ITEM_MARK).fullmatch
# These abbreviations seldom end a sentence.
_ABBREVIATIONS = frozenset(
    """al approx ca cf dept dr eg eq eqs esp fig figs ie incl jr mr mrs mt proc prof resp sr st
    viz vs bzw evtl ggf inkl vgl mme mlle sra dra г ул см рис проф напр""".split()  # noqa: SIM905
)
# These words are abbreviations if a number follows, as in "no. 5".
_BEFORE_NUMBERS = frozenset(
    """abb art bd ch chap kap no nos nr núm p pág para pp ref refs sec sect tab ver vol vols
    гл стр табл jan feb mar apr jun jul aug sep sept oct nov dec""".split()  # noqa: SIM905
)
# These abbreviations end a sentence if a capital letter follows.
_MAY_END = frozenset(("co", "corp", "etc", "inc", "ltd", "ms", "usw"))
_TITLES = frozenset(("Capt", "Col", "Gen", "Gov", "Lt", "Ms", "Rep", "Rev", "Sen", "Sgt"))
_DOTTED = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]").fullmatch
# An abbreviation with a space inside, such as "z. B." or "т. е.".
_SPACED = re.compile(r"\b[^\W\d_]\.[^\S\n][^\W\d_]\.").match
_LONG_WORD = re.compile(r"\w{7}.").fullmatch
_LONGEST_WORD = 24
# Limits how many boundaries of one kind are rejected before the next kind is tried.
_TRIES = 12
_NOT_SPACE = re.compile(r"\S").search
_WORD_START = re.compile(rf"(?<=[\s{_PAUSES}])[^\s{_CLOSERS}]").search
_JOINER = "\u200d"
_MOST_MARKS = 8
# The kinds of `outline.Block` that stay whole if they fit. The others stay with the following text.
KEPT_WHOLE = ("whole", "code")
# A longer run of spaces is not treated as indentation.
_LONGEST_INDENT = 256


class OutlineLike(Protocol):
    """The methods of `Outline` that this file needs. Importing that class would be circular."""

    def broken(self, first: int, place: int) -> tuple[int, int, str] | None: ...
    def last_start(self, floor: int, limit: int) -> int: ...


def skip_space(text: str, position: int) -> int:
    """The first place from `position` on that is not whitespace, or the text's length."""
    match = _NOT_SPACE(text, position)
    return match.start() if match else len(text)


def with_indent(text: str, position: int) -> int:
    """The start of the line if only its indentation precedes `position`, or else `position`."""
    if not position or text[position - 1] not in " \t":
        return position
    floor = position - _LONGEST_INDENT if position > _LONGEST_INDENT else 0
    start = floor + len(text[floor:position].rstrip(" \t"))
    return start if not start or text[start - 1] in "\n\r" else position


def without_space(text: str, floor: int, end: int) -> int:
    """Move `end` back over whitespace, but not past `floor`."""
    while end > floor:
        start = end - 32 if end - 32 > floor else floor
        if kept := text[start:end].rstrip():
            return start + len(kept)
        end = start
    return end


def best_end(text: str, start: int, floor: int, limit: int, outline: OutlineLike | None) -> int:
    """Choose where a chunk that begins at `start` ends, after `floor` and no later than `limit`.

    The result is the last boundary of the best kind in that range. If the range has no boundary, it
    is `limit`, moved back if that would separate an accent from its letter or split an emoji.

    A boundary is skipped if it is inside a block of the outline, such as a list item, that begins
    at or after `start`.
    """
    # A boundary is recognised by the characters that follow it, which may lie past the limit.
    following = _NOT_SPACE(text, limit)
    furthest = following.end() if following else len(text) + 1
    # Most chunks end at a paragraph break. That case comes first, and needs no check for
    # abbreviations.
    horizon, tries = furthest, _TRIES
    while (tries := tries - 1) and (match := _PARAGRAPH(text, floor, horizon)):
        end = match.end() - 1
        if text[end - 1].isspace():
            end = without_space(text, floor, end)
        if end <= floor:
            break
        if not outline or not (block := outline.broken(start, end)):
            return end
        horizon = block[0] + 1
        # A block that runs past the limit rules out the lesser boundaries inside it too.
        if block[1] > limit and block[2] in KEPT_WHOLE:
            furthest = horizon
    for kind in _LESSER_KINDS:
        if furthest <= floor:
            break
        if kind is _SEPARATOR and text.find("\u2029", floor, furthest) < 0:
            continue
        horizon, tries = furthest, _TRIES
        while tries := tries - 1:
            match, is_sure = kind(text, floor, horizon), kind is _SEPARATOR
            place = match.end() if match else floor
            # The start of a list item or table row ranks the same as the end of a sentence.
            if kind is _SENTENCE and outline and (edge := outline.last_start(place, horizon - 1)):
                place, is_sure = edge, True
            if place <= floor or (end := without_space(text, floor, place)) <= floor:
                break
            if not is_sure and _is_abbreviation_or_bullet(text, end):
                horizon = end
            elif outline and (block := outline.broken(start, end)):
                horizon = block[0] + 1
                if block[2] in KEPT_WHOLE:
                    furthest = horizon if block[1] > limit else furthest
                elif tries == 1:
                    # A long run of headings would also reject every other kind of boundary, so
                    # ignore the outline.
                    return best_end(text, start, floor, limit, None)
            else:
                return end
    for end in range(limit, max(floor, limit - _MOST_MARKS), -1):
        if not _is_inside_grapheme(text, end):
            return end
    return limit


def best_start(text: str, first: int, last: int) -> int:
    """The first word start between `first` and `last`, or else the first non-space from `first`."""
    match = _WORD_START(text, first, last + 1)
    return match.start() if match else skip_space(text, first)


def _is_abbreviation_or_bullet(text: str, end: int) -> bool:
    """Whether the word before `end` is an abbreviation or a list item's bullet or number.

    A cut after such a word would look like the end of a sentence without being one.
    """
    if _LONG_WORD(text, max(end - 8, 0), end):
        return False
    before = text[max(end - _LONGEST_WORD, 0) : end]
    word = before.rsplit(None, 1)[-1]
    if _IS_ITEM_MARK(word):
        # It is a list item's mark if it starts a line, or if it is a short number after punctuation
        # in an inline list, as in "Steps: 1. Mix".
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


def _is_inside_grapheme(text: str, position: int) -> bool:
    """Whether a cut here would separate an accent from its letter, or split a joined emoji."""
    if position >= len(text):
        return False
    joined = _JOINER in text[position - 1 : position + 1]
    return joined or unicodedata.category(text[position]).startswith("M")
