"""Ways to find things in text: patterns, classes of characters and sets of strings."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from typing import Any

from piecemill.base import unicode
from piecemill.spec.component import Pattern

Span = tuple[int, int]
Finder = Callable[[str], Iterator[Span]]


def finder(pattern: Pattern) -> Finder:
    """A function that gives the span of each match in a text."""
    if pattern.string is not None:
        return partial(matches, re.compile(re.escape(pattern.string)))
    import regex

    from piecemill.spec.regex_dialect import translate

    return partial(matches, regex.compile(translate(pattern, "python"), regex.VERSION0))


def matches(compiled: Any, text: str) -> Iterator[Span]:
    """Yield match spans as `tokenizers` does, skipping an empty match right after another match.

    >>> list(matches(re.compile("a*"), "baac"))  # `re` also finds (3, 3).
    [(0, 0), (1, 3), (4, 4)]
    """
    position, last_end = 0, -1
    while text and position <= len(text) and (match := compiled.search(text, position)):
        if match.start() == match.end() == last_end:
            position += 1
        else:
            yield match.span()
            position = last_end = match.end()


def class_lookup(rows: list[list[int]]) -> Callable[[str], int]:
    """Make a function that finds a character's value in sorted (first, last, value) ranges.

    The function returns 0 for a character that is in no range.
    """
    firsts = [row[0] for row in rows]

    @lru_cache(maxsize=2**16)
    def lookup(character: str) -> int:
        index = bisect_right(firsts, ord(character)) - 1
        return rows[index][2] if index >= 0 and ord(character) <= rows[index][1] else 0

    return lookup


@cache
def value_in(name: str) -> Callable[[str], int]:
    """A function that returns a character's value in the table `unicode.classes(name)`."""
    return class_lookup(unicode.classes(name).tolist())


@cache
def member_of(name: str) -> Callable[[str], int]:
    """A function that tests whether a character is in the table `unicode.ranges(name)`."""
    return class_lookup([[first, last, 1] for first, last in unicode.ranges(name).tolist()])


@cache
def whitespace() -> str:
    """Unicode's whitespace characters. `str.isspace` accepts four control characters more."""
    rows = unicode.ranges("whitespace").tolist()
    return "".join(chr(point) for first, last in rows for point in range(first, last + 1))


class Prefixes:
    """Finds which of many strings begin at a position. It does the job of the core's trie.

    >>> Prefixes({"t": 7, "tide": 8, "tie": 9}).at("a tide", 2)
    [(3, 7), (6, 8)]
    """

    def __init__(self, values: Mapping[str, int]) -> None:
        self._values = values
        self._lengths: dict[str, list[int]] = {}
        for initial, length in sorted({(string[0], len(string)) for string in values if string}):
            self._lengths.setdefault(initial, []).append(length)

    def at(self, text: str, start: int) -> list[tuple[int, int]]:
        """The end and the value of each string that begins at `start`, shortest first."""
        found = []
        for length in self._lengths.get(text[start], ()):
            if start + length > len(text):
                break
            if (value := self._values.get(text[start : start + length])) is not None:
                found.append((start + length, value))
        return found
