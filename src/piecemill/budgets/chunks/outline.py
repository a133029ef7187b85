"""Finds the blocks of a Markdown or plain document that a chunk should not cut.

The blocks are list items, table rows, code blocks and headings, and the functions and HTML tags
that `source_code.py` finds.

Parsing a whole text would take longer than tokenizing it. So only code fences are found in advance,
and all other blocks are recognised from the lines around a proposed cut.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from piecemill.budgets.chunks.boundaries import (
    ITEM_MARK,
    KEPT_WHOLE,
    last_match,
    skip_space,
    without_space,
)
from piecemill.budgets.chunks.source_code import SourceCode


class Block(NamedTuple):
    """A span of the text that should stay in one chunk."""

    start: int
    end: int
    # "code" for a function or an HTML tag, "whole" for a list item, table row or code block,
    # "heading" for a heading, and "header" for a table's header. The last two include the first
    # character of the following text, so that a cut directly after them cuts the block.
    kind: str


# The patterns start at a line break, which `re` finds quickly. This prefix gives the first line a
# line break too, so positions in `Outline._lines` are `_SHIFT` greater than those in the text.
_OPENING = "\n\n"
_SHIFT = len(_OPENING)
# The deepest indent that is recognised, in characters.
_DEEPEST = 24
# At most this many consecutive headings are kept together with the text that follows them.
LONGEST_CHAIN = 12
# After a lone backtick or tilde, this many characters are searched for a fence.
_STRIDE = 512
_INDENT, _CODE_INDENT = rf"[ \t]{{0,{_DEEPEST}}}", r"(?:    |\t)"
_BLANK, _REST = r"[ \t\r]*\n", r"[^\n]*"
_MARK, _HASHES = rf"{ITEM_MARK}[ \t\xa0]", r"#{1,6}[ \t\xa0]"
_BLOCK_MARK = rf"(?:{_MARK}|{_HASHES}|\||```|~~~|---|===)"
_NEW_BLOCK = rf"[ \t]*{_BLOCK_MARK}"

_FENCE = re.compile(rf"\n[ \t]*(?:{_MARK}+)?(```+(?=[^`\n]*\n)|~~~+)({_REST})").match
# A list item continues over lines that are indented more deeply, and over wrapped lines.
_ITEM = re.compile(
    rf"\n({_INDENT}){_REST}(?:\n(?:(?:{_BLANK})*\1[ \t]|(?!{_NEW_BLOCK}))[ \t]*\S{_REST})*"
).match
_CODE_START = re.compile(rf"\n\r?\n{_CODE_INDENT}[ \t]*(?=\S)").search
_AFTER_CODE = re.compile(rf"\n(?!{_CODE_INDENT}|{_BLANK})").search
_ENDS_PARAGRAPH = re.compile(rf"\n{_BLANK}|\n\Z").match
# Matches blank lines followed by an unindented line. Only fenced code can span such a break.
_AT_BREAK = re.compile(rf"(?:{_BLANK}){{2,9}}\S").match
_LAST_UNINDENTED = last_match(r"\n(?= {0,3}\S)")
_LAST_BLOCK = last_match(rf"\n(?=(?=([ \t]*))\1{_BLOCK_MARK})")
_LAST_BLOCK_OR_ROW = last_match(rf"\n(?={_NEW_BLOCK}|[^\n|]{{0,80}}\|)")

_SIGNS, _LONGEST_TITLE = frozenset("#=-~^*|: "), 90
_UNDERLINE = rf"(?:===+|---+|~~~~+|\^\^\^+|\*\*\*+){_BLANK}"
_RULE = r"(?=[-: ]*\|)[:| ]*-[-:| ]*\r?\n"
_TITLE = rf"[A-ZÀ-ÞА-Я][^\n]{{0,70}}(?<![\s.,;:!?…\"”]){_BLANK}"
_SECTION = r"(?:(?:\d{1,2}|[IVX]{1,4})\.? +)?"
# Matches a heading or a table's header at the start of a line. Text from a PDF has no markup, so a
# short line also counts as a heading if it is numbered, stands alone, or lies between the end of
# one sentence and the start of another.
HEADING = re.compile(
    rf"(?P<header>(?:{_REST}\n)?{_RULE})"
    rf"|(?P<underline>{_UNDERLINE})"
    rf"| {{0,3}}(?:{_HASHES}{_REST}|(?:\d+\.)+\d+\.? +{_TITLE}|\S{_REST}\n{_UNDERLINE})"
    rf"|(?:(?<=\n\n)|(?<=\n\r\n))(?:\d+\.? +|\*\*)?{_TITLE}(?={_BLANK}(?!{_MARK}))"
    rf"|(?:(?<=[.!?\n]\n)|(?<=[.!?\n]\r\n)|(?=\f))\f?{_SECTION}"
    rf"(?=[^\r\n.|]{{1,48}}\r?\n[A-ZÀ-ÞА-Я\[]){_TITLE}"
).match
_IS_RULE = re.compile(_RULE).match
# A line is a table row if it starts with "|", or if both it and an adjacent line contain one.
_ROW = re.compile(rf"{_INDENT}(?:(?P<sure>\|)|[^\n|]*\|){_REST}(?P<next>(?=\n[^\n|]*\|))?").match


@cache
def _last_item(deepest: int) -> Callable[[str, int, int], re.Match[str] | None]:
    """Make a function that finds the last list item whose indent is at most `deepest`.

    It also matches an unindented paragraph, which ends every open list. No group is set then.
    """
    # A look-ahead plus a backreference acts as an atomic group, so shorter indents are not tried.
    indent = rf"(?=([ \t]{{0,{deepest}}}))\1"
    return last_match(rf"\n(?:{indent}(?=[^a-zA-Z\s]|.[.)]|[ivxIVX][ivxIVX]){_MARK}|\r?\n\S)")


class Outline:
    """The blocks of one text, which may nest.

    `fits(start, end)` says if a slice fits a chunk. One that ends at `reach(start)` does not.
    """

    def __init__(
        self, text: str, fits: Callable[[int, int], bool], reach: Callable[[int], int]
    ) -> None:
        self._text, self._fits = text, fits
        self._lines = f"{_OPENING}{text}\n"
        self._source = SourceCode(self._lines, lambda start: reach(start - _SHIFT) + _SHIFT)
        # The start and end of each fenced code block, in one sorted list. So a position is inside
        # such a block if bisecting for it gives an odd index.
        self._fences = list(_fences(self._lines))
        self._ends: dict[int, int] = {}
        self._is_kept: dict[Block, bool] = {}
        # Two cached spans: the last chunk that cut no block, and the last indented code block,
        # which may be many chunks long.
        self.last_clean = self._code = (0, 0)

    def broken(self, first: int, place: int) -> Block | None:
        """The outermost block that a chunk from `first` to `place` would cut, or None.

        Functions and tags come before other blocks. A block is ignored if it starts before `first`,
        is too large for any chunk, or was passed to `allow_cut`.
        """
        if (first, place) == self.last_clean:
            return None
        # A cut in blank lines is judged by the line before them.
        text = self._text
        last = without_space(text, first, place) if text[place - 1].isspace() else place
        source, floor, last = self._source, first + _SHIFT - 1, last + _SHIFT
        if last > source.quiet_until:
            if source.is_between_methods(floor, last) and not bisect_left(self._fences, last) % 2:
                self.last_clean = (first, place)
                return None
            code = source.around(floor, last)
            if code and (block := self._first_kept(code, first, place)):
                return block
        others = self._near(floor + 1, last)
        if others and (block := self._first_kept(others, first, place)):
            return block
        self.last_clean = (first, place)
        return None

    def _first_kept(
        self, blocks: list[tuple[int, int, str]], first: int, place: int
    ) -> Block | None:
        for start, end, kind in blocks:
            if first <= start - _SHIFT < place < end - _SHIFT:
                block = Block(start - _SHIFT, end - _SHIFT, kind)
                if (is_kept := self._is_kept.get(block)) is None:
                    is_kept = kind not in KEPT_WHOLE or self._fits(block.start, block.end)
                    self._is_kept[block] = is_kept
                if is_kept:
                    return block
        return None

    def allow_cut(self, block: Block) -> None:
        """Let a block be cut after all."""
        self._is_kept[block] = False

    def chain(self, first: int, block: Block) -> tuple[int, list[Block]]:
        """Search backwards from a block for the nearest position where a chunk may end.

        The position just before a block may be inside another one, such as its heading. Returns the
        position (or `first` if there is none) and all the blocks that were passed.
        """
        blocks = [block]
        while len(blocks) <= LONGEST_CHAIN:
            place = without_space(self._text, first, blocks[-1].start)
            if not (earlier := self.broken(first, place)):
                return place, blocks
            blocks.append(earlier)
        return first, blocks

    def last_start(self, floor: int, limit: int) -> int:
        """The start of the last line between `floor` and `limit` that begins a block, or 0."""
        lines, stop = self._lines, limit + _SHIFT
        # The bullet or other mark that identifies the line may lie beyond the limit.
        line_end = lines.find("\n", stop, stop + 2 * _DEEPEST)
        floor, stop = floor + _SHIFT, stop + 2 * _DEEPEST if line_end < 0 else line_end
        search = _LAST_BLOCK if lines.find("|", floor, stop) < 0 else _LAST_BLOCK_OR_ROW
        match = search(lines, floor, stop)
        return match.end() - _SHIFT if match else 0

    def _near(self, first: int, place: int) -> list[tuple[int, int, str]]:
        """The blocks that may contain `place`, outermost first. Positions index `_lines`."""
        lines, floor = self._lines, first - _DEEPEST if first > _DEEPEST else 0
        if self._fences and (edge := bisect_left(self._fences, place)) % 2:
            start, end = self._fences[edge - 1 : edge + 1]
            return [*self._items(floor, start), (start, end, "whole")]
        at_break = _AT_BREAK(lines, place)
        found = [] if at_break else self._items(floor, place)
        if not (line := lines.rfind("\n", floor, place) + 1):
            return found
        line_end = lines.index("\n", place)
        if lines.startswith(("    ", "\t"), line):
            if not at_break and not self._code[0] < floor < place < self._code[1]:
                found += self._indented_code(floor, place)
            # An indented line is no heading, but it may belong to a table.
            if lines.find("|", line, lines.find("\n", line_end + 1)) < 0:
                return found
        if place < line_end and lines.find("|", line, line_end) >= 0:
            found += self._row(floor, line)
        # A line's length and last character rule out most lines without running the slow regex.
        is_plain = lines[line_end - 1] in ".,;:" or line_end - line > _LONGEST_TITLE
        if (
            is_plain
            and lines[line] not in _SIGNS
            and lines[line_end + 1 : line_end + 2] not in _SIGNS
        ):
            return found
        if match := HEADING(lines, line):
            found += self._heading(first, match)
        return found

    def _items(self, floor: int, place: int) -> list[tuple[int, int, str]]:
        lines = self._lines
        found: list[tuple[int, int, str]] = []
        # A cut may come directly after an item's bullet.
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
            _, end = self._code = opening.end(), self._end(_AFTER_CODE, opening.end())
            # If no blank line follows, this is only a paragraph with an indented first line.
            if _ENDS_PARAGRAPH(lines, lines.index("\n", end)):
                yield opening.end(), end, "whole"

    def _end(self, extent: Callable[[str, int], re.Match[str] | None], start: int) -> int:
        """Where the block at `start` ends. It is cached, as a block may span many chunks."""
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
            # This line is an underline, so the heading starts on the line above. If that line is
            # blank, this one is an overline or a horizontal rule.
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
        # A bare line of more than three tildes underlines a heading, and does not open a fence.
        elif not opened and (mark[0] == "`" or not is_bare or len(mark) == 3):
            opened = fence


def _lines_with(lines: str, mark: str) -> Iterator[int]:
    """Yield the position of the line break before each line that contains `mark`.

    It searches for the mark's first character first, because that is much faster.
    """
    at = 0
    while (at := lines.find(mark[0], at)) >= 0:
        if (found := lines.find(mark, at, at + _STRIDE + len(mark))) < 0:
            at += _STRIDE
        else:
            yield lines.rfind("\n", 0, found)
            at = lines.index("\n", found)
