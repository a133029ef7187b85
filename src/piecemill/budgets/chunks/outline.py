"""The parts of a Markdown or plain document that a reader would not cut.

Parsing a whole text would take longer than tokenizing it. So only code fences are found ahead,
and all else is read from the lines round a proposed cut.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from piecemill.budgets.chunks.boundaries import ITEM_MARK, last_match, skip_space, without_space


class Part(NamedTuple):
    """A stretch of the text."""

    start: int
    end: int
    # "whole" is an item, a row or a code block. The others, of which "header" is a table's, reach
    # one character into what follows them.
    kind: str


# Patterns start at a line break, which `re` finds quickly. This gives the first line one.
_OPENING = "\n\n"
_SHIFT = len(_OPENING)
_DEEPEST = 24
# Headings in a row that are kept with what follows them.
LONGEST_CHAIN = 12
_INDENT, _CODE_INDENT = rf"[ \t]{{0,{_DEEPEST}}}", r"(?:    |\t)"
_BLANK, _REST = r"[ \t\r]*\n", r"[^\n]*"
_MARK, _HASHES = rf"{ITEM_MARK}[ \t\xa0]", r"#{1,6}[ \t\xa0]"
_NEW_PART = rf"[ \t]*(?:{_MARK}|{_HASHES}|\||```|~~~|---|===)"

_FENCE = re.compile(rf"\n[ \t]*(?:{_MARK}+)?(```+(?=[^`\n]*\n)|~~~+)({_REST})").match
# An item goes on over deeper lines, and over any that are merely wrapped.
_ITEM = re.compile(
    rf"\n({_INDENT}){_REST}(?:\n(?:(?:{_BLANK})*\1[ \t]|(?!{_NEW_PART}))[ \t]*\S{_REST})*"
).match
_CODE_START = re.compile(rf"\n\r?\n{_CODE_INDENT}[ \t]*(?=\S)").search
_CODE = re.compile(rf"{_REST}(?:\n(?:{_BLANK})*{_CODE_INDENT}[ \t]*\S{_REST})*").match
_ENDS_PARAGRAPH = re.compile(rf"\n{_BLANK}|\n\Z").match
# Nothing but a fence reaches across a blank line to an unindented one.
_AT_BREAK = re.compile(rf"(?:{_BLANK}){{2,9}}\S").match
_LAST_UNINDENTED = last_match(r"\n(?= {0,3}\S)")
_LAST_PART = last_match(rf"\n(?={_NEW_PART}|[^\n|]{{0,80}}\|)")

_SIGNS, _LONGEST_TITLE = frozenset("#=-~^*|: "), 90
_UNDERLINE = rf"(?:===+|---+|~~~~+|\^\^\^+|\*\*\*+){_BLANK}"
_RULE = r"(?=[-: ]*\|)[:| ]*-[-:| ]*\r?\n"
_TITLE = rf"[A-ZÀ-ÞА-Я][^\n]{{0,70}}(?<![\s.,;:!?…\"”]){_BLANK}"
_SECTION = r"(?:(?:\d{1,2}|[IVX]{1,4})\.? +)?"
# From a line's start. A PDF's headings are short lines that have a number, stand alone, or lie
# between one sentence's end and another's start.
_HEADING = re.compile(
    rf"(?P<header>(?:{_REST}\n)?{_RULE})"
    rf"|(?P<underline>{_UNDERLINE})"
    rf"| {{0,3}}(?:{_HASHES}{_REST}|(?:\d+\.)+\d+\.? +{_TITLE}|\S{_REST}\n{_UNDERLINE})"
    rf"|(?:(?<=\n\n)|(?<=\n\r\n))(?:\d+\.? +|\*\*)?{_TITLE}(?={_BLANK}(?!{_MARK}))"
    rf"|(?:(?<=[.!?\n]\n)|(?<=[.!?\n]\r\n)|(?=\f))\f?{_SECTION}"
    rf"(?=[^\n.|]{{1,48}}\n[A-ZÀ-ÞА-Я\[]){_TITLE}"
).match
_IS_RULE = re.compile(_RULE).match
# A row starts with a bar, or has one as a neighbouring line does.
_ROW = re.compile(rf"{_INDENT}(?:(?P<sure>\|)|[^\n|]*\|){_REST}(?P<next>(?=\n[^\n|]*\|))?").match


@cache
def _last_item(deepest: int) -> Callable[[str, int, int], re.Match[str] | None]:
    """Finds the last item with at most this indent, or the unindented paragraph that ends all."""
    # Looking ahead and then matching the group takes the indent once, without trying shorter ones.
    indent = rf"(?=([ \t]{{0,{deepest}}}))\1"
    return last_match(rf"\n(?:{indent}(?=[^a-zA-Z\s]|.[.)]|[ivxIVX][ivxIVX]){_MARK}|\r?\n\S)")


class Outline:
    """A text's parts, which may nest. `fits` says whether a slice could be one chunk."""

    def __init__(self, text: str, fits: Callable[[int, int], bool]) -> None:
        self._text, self._fits = text, fits
        self._lines = f"{_OPENING}{text}\n"
        # Where each fenced block starts and ends, in turn.
        self._fences = list(_fences(self._lines))
        self._ends: dict[int, int] = {}
        self._is_kept: dict[Part, bool] = {}
        # The last chunk that broke nothing, and the last indented block, which may span many.
        self.last_clean = self._code = (0, 0)

    def broken(self, first: int, place: int) -> Part | None:
        """The outermost part that a chunk from `first` to `place` would break, and should not."""
        if (first, place) == self.last_clean:
            return None
        # A cut in blank lines is judged by the line before them.
        text = self._text
        last = without_space(text, first, place) if text[place - 1].isspace() else place
        for start, end, kind in self._near(first + _SHIFT, last + _SHIFT):
            if first <= start - _SHIFT < place < end - _SHIFT:
                part = Part(start - _SHIFT, end - _SHIFT, kind)
                if (is_kept := self._is_kept.get(part)) is None:
                    is_kept = kind != "whole" or self._fits(part.start, part.end)
                    self._is_kept[part] = is_kept
                if is_kept:
                    return part
        self.last_clean = (first, place)
        return None

    def give_up(self, part: Part) -> None:
        """Let a part be cut after all."""
        self._is_kept[part] = False

    def chain(self, first: int, part: Part) -> tuple[int, list[Part]]:
        """The last place before a part where a chunk may end, or `first`, and the parts between."""
        parts = [part]
        while len(parts) <= LONGEST_CHAIN:
            place = without_space(self._text, first, parts[-1].start)
            if not (earlier := self.broken(first, place)):
                return place, parts
            parts.append(earlier)
        return first, parts

    def last_start(self, floor: int, limit: int) -> int:
        """The start of the last line from `floor` up to `limit` that opens a part, or else 0."""
        lines, stop = self._lines, limit + _SHIFT
        # The line's mark may lie beyond the limit.
        line_end = lines.find("\n", stop, stop + 2 * _DEEPEST)
        match = _LAST_PART(lines, floor + _SHIFT, stop + 2 * _DEEPEST if line_end < 0 else line_end)
        return match.end() - _SHIFT if match else 0

    def _near(self, first: int, place: int) -> list[tuple[int, int, str]]:
        """The parts that may lie round a place, the outermost first. Places are in `_lines`."""
        lines, floor = self._lines, first - _DEEPEST if first > _DEEPEST else 0
        if (edge := bisect_left(self._fences, place)) % 2:
            start, end = self._fences[edge - 1 : edge + 1]
            return [*self._items(floor, start), (start, end, "whole")]
        at_break = _AT_BREAK(lines, place)
        found = [] if at_break else self._items(floor, place)
        if not (line := lines.rfind("\n", floor, place) + 1):
            return found
        line_end = lines.index("\n", place)
        if not at_break and lines.startswith(("    ", "\t"), line):
            found += self._indented_code(floor, place)
        if place < line_end and lines.find("|", line, line_end) >= 0:
            found += self._row(floor, line)
        # Most lines are told from a heading by their ends.
        is_plain = lines[line_end - 1] in ".,;:" or line_end - line > _LONGEST_TITLE
        if (
            is_plain
            and lines[line] not in _SIGNS
            and lines[line_end + 1 : line_end + 2] not in _SIGNS
        ):
            return found
        if match := _HEADING(lines, line):
            found += self._heading(first, match)
        return found

    def _items(self, floor: int, place: int) -> list[tuple[int, int, str]]:
        lines = self._lines
        found: list[tuple[int, int, str]] = []
        # A cut may come right behind an item's mark.
        horizon, deepest = place + 1, _DEEPEST
        while deepest >= 0 and (match := _last_item(deepest)(lines, floor, horizon)):
            if not match.lastindex:
                break
            horizon, start = match.start(1) - 1, match.end(1)
            if not bisect_left(self._fences, start) % 2:
                deepest = len(match[1]) - 1
                found.insert(0, (start, self._end(_ITEM, horizon), "whole"))
        return found

    def _indented_code(self, floor: int, place: int) -> Iterator[tuple[int, int, str]]:
        lines = self._lines
        above = _LAST_UNINDENTED(lines, floor, place)
        if opening := _CODE_START(lines, above.end() if above else floor, place):
            if self._code[0] < opening.end() < self._code[1]:
                return
            _, end = self._code = opening.end(), self._end(_CODE, opening.end())
            # Otherwise it is only the first line of a paragraph.
            if _ENDS_PARAGRAPH(lines, lines.index("\n", end)):
                yield opening.end(), end, "whole"

    def _end(self, extent: Callable[[str, int], re.Match[str] | None], start: int) -> int:
        """Remembered, as a part may be far longer than a chunk."""
        if start not in self._ends:
            match = extent(self._lines, start)
            self._ends[start] = without_space(self._lines, start, match.end() if match else start)
        return self._ends[start]

    def _row(self, floor: int, line: int) -> Iterator[tuple[int, int, str]]:
        lines = self._lines
        if row := _ROW(lines, line):
            above = lines[max(lines.rfind("\n", floor, line - 1), floor) : line]
            if (
                row["sure"]
                or row["next"] is not None
                or "|" in above
                or line < floor + 2 * _DEEPEST
            ):
                yield skip_space(lines, line), without_space(lines, line, row.end()), "whole"

    def _heading(self, first: int, match: re.Match[str]) -> Iterator[tuple[int, int, str]]:
        lines, start = self._lines, match.start()
        if match["underline"] or _IS_RULE(lines, start):
            # The heading itself is the line above. With none, this is an overline or a mere rule.
            above = max(lines.rfind("\n", first, start - 1) + 1, first)
            if lines[above:start].strip() and not bisect_left(self._fences, start - 2) % 2:
                start = above
            elif lines[match.end() : match.end() + 1].isspace():
                return
        if (end := skip_space(lines, match.end())) < len(lines):
            yield skip_space(lines, start), end + 1, "header" if match["header"] else "heading"


def _fences(lines: str) -> Iterator[int]:
    opened = None
    for line in sorted({*_lines_with(lines, "```"), *_lines_with(lines, "~~~")}):
        if not (fence := _FENCE(lines, line)):
            continue
        mark, is_bare = fence[1], not fence[2].strip()
        if opened and is_bare and mark.startswith(opened[1]):
            yield from (opened.start(1), fence.end(1))
            opened = None
        # A longer row of tildes underlines a heading.
        elif not opened and (mark[0] == "`" or not is_bare or len(mark) == 3):
            opened = fence


def _lines_with(lines: str, mark: str) -> Iterator[int]:
    """The line break before each line that holds the mark. One character is far quicker to find."""
    at = lines.find(mark[0])
    while at >= 0 and (at := lines.find(mark, at)) >= 0:
        yield lines.rfind("\n", 0, at)
        at = lines.find(mark[0], lines.index("\n", at))
