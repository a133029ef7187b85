"""Finds the functions and HTML tags that a proposed cut would split. `Outline` calls this.

No language is parsed. A function is recognised by its first line and ends where its indentation
does, which works for Python, Ruby and conventionally formatted code in languages with braces.

All positions index a text in which every line, even the first, follows a line break.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache

from piecemill.budgets.chunks.boundaries import last_match, without_space

# The deepest indent of a function that is recognised, in characters.
_DEEPEST = 48
# How far past a cut the first line of a function, or its opening brace, is looked for.
_LOOK_AHEAD = 400
_NEVER = sys.maxsize

_DEF = r"(?:async )?def [\w.?!]+(?: ?[(\[]|\r?\n)"
_DECORATOR = r"(?:@\w|#\[)"
# A C label, or Rust's `where`. These belong to a function although they are not indented.
_LABEL = r"(?:(?!try|else)\w+:|where)\r?\n"
# A line that starts a statement, unlike a comment, a label or a lone bracket.
_STATEMENT = rf"(?:(?!{_LABEL})[\w~@]|#\[)"
_CONTROL = r"(?:if|else|elif|for|while|do|switch|match|try|catch|with|return|class|def)\b"
_MAY_BE_HEADER = re.compile(rf"(?!{_CONTROL})[\w~][^\n(;]{{0,200}}(?:\(|=>)").match
# A return type or a template's parameters, on a line of their own.
_TYPE = r"(?:template\b.*|[\w:<>,*& ]{0,80}[\w>*&])\r?\n"
_IS_DECORATOR = re.compile(_DECORATOR).match
_IS_TYPE = re.compile(rf"{_TYPE}[ \t]*\Z").match
_IS_COMMENT = re.compile(r"[ \t]*(?:#|//|/\*|\*[\s/])").match
# This skips the rest of a line and any decorators, and reaches the end of the next line.
_NEXT_LINE = re.compile(rf".*\s*(?:{_DECORATOR}.*\s*)*.*\n?").match
_UP_TO_DEF = re.compile(rf".*\n(?:[ \t]*\S.*\n)*?[ \t]*{_DEF}").match
_BLANK_LINE = re.compile(r"[ \t\r]*\n[ \t\r]*\n").match
_BEFORE_METHOD = re.compile(rf"(?:\r?\n){{2,4}}    (?:@\w|{_DEF})").match
# These lines go on with a function although they are indented like its first line.
_CONTINUES = re.compile(r"[{)\]>]|\}.*\{\r?\n|rescue\b|ensure\b").match
_CLOSER = re.compile(r"\}.*|end(?=\s)").match
_NEXT_DEF = re.compile(r"def [\w.?!]+(?: ?[(\[]|\r?\n)").search
_OUTSIDE_BRACES = re.compile(rf"(?:\r?\n){{2,4}}(?!{_LABEL})\w").match

_ATTRIBUTE = r"""(?:\s+|(?<=["']))[^\s<>"'=/]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+))?"""
TAG = rf"<(?:/?[A-Za-z][\w:.-]*(?:{_ATTRIBUTE})*\s*/?|[!?][^<>]*)>"
_TAG = re.compile(TAG).match
_VALUES_WITH_BRACKET = re.compile(r"""=\s*(?:"[^"<>]*|'[^'<>]*)[<>]""").finditer

_Matcher = Callable[[str, int, int], re.Match[str] | None]


@cache
def _last_line(deepest: int, opening: str) -> _Matcher:
    """Make a function that finds the last line that starts so, indented by at most `deepest`."""
    # A look-ahead plus a backreference acts as an atomic group, so shorter indents are not tried.
    return last_match(rf"\n(?=([ \t]{{0,{deepest}}}))\1(?={opening})")


@cache
def _next_outdented(indent: int) -> _Matcher:
    """Make a function that finds the next line that is indented by no more than `indent`.

    It passes over comments and labels, which may be at the margin inside a function.
    """
    return re.compile(rf"\n(?![ \t]{{{indent + 1}}})[ \t]*(?=\S)(?!#(?!\[)|//|{_LABEL})").search


class SourceCode:
    """The functions and tags of one text.

    `reach(start)` is a position so far on that a slice from `start` to it cannot fit in a chunk.
    No search goes further, which keeps the time linear.
    """

    def __init__(self, lines: str, reach: Callable[[int], int]) -> None:
        self._lines, self._reach = lines, reach
        self._ends: dict[int, int] = {}
        # Where the next "def", "{" and "<" are. A cut before `quiet_until` is near none of them, so
        # most cuts in prose need no call to `around`.
        self._def = self._brace = self._bracket = self.quiet_until = -1

    def is_between_methods(self, floor: int, place: int) -> bool:
        """Whether a Python method follows `place`, in a class that began before `floor`.

        Most cuts in Python are like this, and no function, tag or list item can span them.
        """
        lines = self._lines
        return bool(_BEFORE_METHOD(lines, place)) and not _next_outdented(3)(lines, floor, place)

    def around(self, floor: int, place: int) -> list[tuple[int, int, str]]:
        """The functions and tags after `floor` that may contain `place`, outermost first.

        `floor` must not decrease from one call to the next.
        """
        lines, limit, found = self._lines, place + _LOOK_AHEAD, []
        if self._def < floor:
            self._def = match.start() if (match := _NEXT_DEF(lines, floor)) else _NEVER
        if self._brace < floor:
            self._brace = _next_opening(lines, floor)
        if self._bracket < floor:
            self._bracket = at if (at := lines.find("<", floor)) >= 0 else _NEVER
        self.quiet_until = min(self._def - _LOOK_AHEAD, self._brace - _LOOK_AHEAD, self._bracket)
        if self._def < limit:
            found = self._functions(floor, place, _DEF)
        if self._brace < limit and not _OUTSIDE_BRACES(lines, place):
            found += self._functions(floor, place, _STATEMENT)
        if self._bracket < place:
            found += self._tags(floor, place)
        found.sort()
        return found

    def _tags(self, floor: int, place: int) -> Iterator[tuple[int, int, str]]:
        lines = self._lines
        bracket = lines.rfind("<", floor, place)
        starts = [bracket] if lines.find(">", bracket, place) < 0 else []
        # An attribute's value may contain a bracket that opens or closes no tag.
        if (equals := lines.find("=", self._bracket, place)) >= 0:
            for value in _VALUES_WITH_BRACKET(lines, equals, place):
                starts.append(lines.rfind("<", floor, value.start()))
        for start in starts:
            if start >= 0 and (tag := _TAG(lines, start, self._reach(start))):
                yield start, tag.end(), "code"

    def _functions(self, floor: int, place: int, opening: str) -> list[tuple[int, int, str]]:
        """Look for functions on ever less indented lines, upwards from the line after `place`."""
        lines, deepest, is_def = self._lines, _DEEPEST, opening is _DEF
        found: list[tuple[int, int, str]] = []
        at_blank_line = _BLANK_LINE(lines, place)
        following = _NEXT_LINE(lines, place, place + _LOOK_AHEAD)
        start = following.end() if following else place
        if (
            is_def
            and not at_blank_line
            and lines.find("@", max(floor, place - _LOOK_AHEAD), place) >= 0
        ):
            # The cut may be inside a decorator of several lines.
            following = _UP_TO_DEF(lines, place, place + _LOOK_AHEAD)
            start = following.end() if following else start
        while deepest >= 0 and (line := _last_line(deepest, opening)(lines, floor, start)):
            start, first = line.span(1)
            indent = first - start
            # A line after the cut rules out deeper functions only if the cut is between the two.
            if start <= place or at_blank_line:
                deepest = indent - 1
            if not is_def and not _MAY_BE_HEADER(lines, first):
                continue
            # A function after a blank line has no decorator or comment before the cut.
            if start > place and at_blank_line:
                continue
            if (end := self._ends.get(first)) is None:
                end = self._ends[first] = self._end(first, indent, is_def)
            if end > place:
                found += [(at, end, "code") for at in self._starts(floor, start, indent, is_def)]
            if is_def and start <= self._def:
                break  # There is no earlier "def".
        return found

    def _end(self, first: int, indent: int, is_def: bool) -> int:
        """The end of the function that starts at `first`, or 0 if it is none after all."""
        lines, reach, at = self._lines, self._reach(first), first
        while line := _next_outdented(indent)(lines, at, reach):
            end, at = line.span()
            is_level = at - end - 1 == indent
            if is_level and _CONTINUES(lines, at):
                continue
            # The lines of a Python string need not be indented, so go on after its closing quotes.
            if is_def and not (is_level and indent) and (quotes := _open_quotes(lines, first, end)):
                if (at := lines.find(quotes, end, reach)) < 0:
                    return 0
                continue
            if is_level and (closer := _CLOSER(lines, at, reach)):
                return without_space(lines, first, closer.end())
            break
        else:
            end = reach
        end = without_space(lines, first, end)
        # Comments that follow the function are not part of it.
        while (above := lines.rfind("\n", first, end) + 1) and (
            _IS_COMMENT(lines, above) and not lines[above : above + indent + 1].isspace()
        ):
            end = without_space(lines, first, above)
        return end if is_def or lines[first:end].rstrip("();,")[-1:] == "}" else 0

    def _starts(self, floor: int, start: int, indent: int, is_def: bool) -> set[int]:
        """Where a function starts: alone, with its decorators, and with the comment above those."""
        lines, starts = self._lines, {start}
        if lines.endswith(("\n\n", "\n\r\n"), 0, start):
            return starts
        while (above := _last_line(indent, _STATEMENT)(lines, floor, start)) and (
            len(above[1]) == indent
            and (
                _IS_DECORATOR(lines, above.end())
                or (not is_def and _IS_TYPE(lines, above.end(), start))
            )
        ):
            start = above.start(1)
        starts.add(start)
        while (line := lines.rfind("\n", floor, start - 1) + 1) and _IS_COMMENT(lines, line):
            start = line
        return {*starts, start}


def _open_quotes(lines: str, start: int, end: int) -> str | None:
    """The triple quotes of a string that opens in this range and does not close in it."""
    return next((quotes for quotes in ('"""', "'''") if lines.count(quotes, start, end) % 2), None)


def _next_opening(lines: str, at: int) -> int:
    """The next brace that may open a function's body. `find` is much faster than a regex."""
    while (at := lines.find("{", at) + 1) and not lines[at].isspace():
        pass
    return at or _NEVER
