"""Finds the headings above a chunk, for `Chunk.headings`.

Choosing cuts only needs to look at the lines around each cut, but this needs a pass over the whole
text. So that pass is deferred until a chunk is first asked for its headings.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from piecemill.budgets.chunks.outline import HEADING
from piecemill.budgets.chunks.titles import html_title, markdown_title

_FRONT_MATTER = re.compile(r"\n---[ \t\r]*\n[\w-]+:(?s:.*?)\n(?:---|\.\.\.)[ \t\r]*(?=\n)").match
_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
# The lines that matter in a document with markup. Each match starts at the preceding line break.
_MARKUP = re.compile(
    r"\n(?=[ \t]*[-#=~^*+`<\d]|def |class |import |from |\w+ = )(?:"
    r" {0,3}(?P<hashes>#{1,6})(?=\s)(?P<title>.*)"
    r"| {0,3}(?P<underline>=+|-+|~{4,}|\^{3,}|\*{3,})[ \t\r]*(?=\n)"
    rf"|[ \t]*(?:{_BULLET}[ \t]*)?(?P<fence>```+(?=[^`\n]*\n)|~~~+)"
    r"| {0,3}(?P<hidden><!--|<(?:pre|script|style)\b)"
    r"| {0,3}(?P<html><.*)"
    r"|(?P<program>#!/|#(?:include [<\"]|pragma |ifn?def |define )"
    r"|(?:def|class) \w+(?:\(.*)?[:,(]\r?\n"
    r"|import [\w.]+\r?\n|from [\w.]+ import |\w+ = [\w.]*[(\[{'\"])"
    r")"
).search
_IS_MARKDOWN = re.compile(r"\n(?:#{1,6} |```|===|---)").search
_IS_RST = re.compile(r"\n\.\. \w|::\r?\n\r?\n[ \t]").search
_IS_PAGE = re.compile(r"\s*<(?:!doctype|\?xml|html|head|body)\b", re.I).match
_HTML_MARKUP = re.compile(
    r"<(?:(?P<hidden>!--|(?:pre|script|style)\b)"
    r"|h(?P<level>[1-6])(?:\s[^<>]*)?>(?P<title>(?:(?!<h[1-6]).)*?)</h(?P=level)\s*>)",
    re.I | re.S,
).search
# A line that cannot be part of an underlined title.
_NOT_A_TITLE = re.compile(rf"[ \t]*(?:{_BULLET}|[>|]|</?(?:div|p|table|details)\b)").match
_IS_ADORNMENT = re.compile(r"\s*([-=~^*_])\1\1+\s*").fullmatch
_LAST_HASHES = re.compile(r"(?<![^ \t])#+\Z").sub
_SHORT_LINES = re.compile(r"\n(?= {0,3}\f?(?:\*\*)?[\dA-ZÀ-ÞА-Я].{0,120}\n)").finditer
_NUMBER = re.compile(r"(?:\d+(?:\.\d+)*|[IVX]+(?=\.))(?=\.? )").match
_IS_ELEMENT = re.compile(r"<[hH][1-6]").match
# In plain text, a heading with no number ranks below those with one, unless it is in capitals.
_UNNUMBERED = 99


class _Heading(NamedTuple):
    start: int
    end: int
    level: int
    title: str
    # The character that underlines the title, twice if there is an overline too.
    adornment: str = ""


class Headings:
    """The headings of one text. All of the text's chunks share this object."""

    __slots__ = ("_index", "_text")

    def __init__(self, text: str) -> None:
        self._text = text
        self._index: tuple[list[int], list[int], list[tuple[str, ...]]] | None = None

    def above(self, start: int, end: int) -> tuple[str, ...]:
        """The titles above a slice's first line of text, counting those that open the slice."""
        if self._index is None:
            self._index = _index(self._text)
        starts, ends, paths = self._index
        passed = bisect_right(ends, start)
        while passed < len(starts) and starts[passed] < end:
            gap = self._text[start : starts[passed]]
            # The tags that enclose an HTML heading are not text.
            if _IS_ELEMENT(self._text, starts[passed]):
                gap = html_title(gap)
            if gap.strip():
                break
            start, passed = ends[passed], passed + 1
        return paths[passed]


def _index(text: str) -> tuple[list[int], list[int], list[tuple[str, ...]]]:
    """Each heading's start and end, and the open titles after 0, 1, 2 ... headings."""
    # The added line break makes each position one greater. A BOM is replaced to the same effect.
    has_bom = text.startswith("\ufeff")
    lines, shift = f"\n{text[has_bom:]}\n", 0 if has_bom else 1
    found = list(_in_html(lines, 0, len(lines))) if _is_html(lines) else _in_document(lines)
    stack: list[_Heading] = []
    paths: list[tuple[str, ...]] = [()]
    for heading in found:
        while stack and stack[-1].level >= heading.level:
            stack.pop()
        stack.append(heading)
        paths.append(tuple(each.title for each in stack if each.title))
    starts = [heading.start - shift if heading.start > 1 else 0 for heading in found]
    return starts, [heading.end - shift for heading in found], paths


def _is_html(lines: str) -> bool:
    """Whether the text is a web page or a part of one. Markdown too may start with a tag."""
    return bool(_IS_PAGE(lines) or (lines.lstrip()[:1] == "<" and not _IS_MARKDOWN(lines)))


def _in_document(lines: str) -> list[_Heading]:
    """The headings of Markdown or reStructuredText, or else those of plain text."""
    found: list[_Heading] = []
    front_matter = _FRONT_MATTER(lines)
    at = front_matter.end() if front_matter else 0
    # An underlined title starts after `floor`, which is the end of the last block that was seen.
    floor, has_fences = at, False
    while match := _MARKUP(lines, at):
        start, at = match.start() + 1, match.end()
        if match["program"]:
            # The text is source code, where "#" starts a comment, unless it also has code fences.
            if not has_fences and "\n```" not in lines:
                return []
            has_fences, at = True, start
            continue
        if match["html"]:
            found += (tags := list(_in_html(lines, start, at)))
            floor = at if tags else floor
            continue
        if match["hashes"]:
            title = markdown_title(_LAST_HASHES("", match["title"].strip()))
            found.append(_Heading(start, at, len(match["hashes"]), title))
        elif match["hidden"]:
            at = _after_hidden(lines, match["hidden"][1:], at, len(lines))
        elif match["underline"] and (heading := _underlined(lines, floor, match)):
            found.append(heading)
        elif (mark := match["fence"] or match["underline"])[0] in "`~":
            has_fences, at = True, _after_fence(lines, mark, match)
        elif lines[start - 2] in "\r\n" and len(mark) > 2:
            continue  # This may be an overline.
        floor = at
    if not found:
        return [] if has_fences else list(_in_plain_text(lines))
    underlined = [heading for heading in found if heading.adornment]
    if underlined and not has_fences and _IS_RST(lines):
        found = underlined  # There, "#" is a comment or a shell prompt in an example.
    adornments = list(dict.fromkeys(heading.adornment for heading in found))
    if "" in adornments or {*adornments} <= {"=", "-"}:
        return found
    # reStructuredText ranks its adornments in the order of their first use.
    return [heading._replace(level=adornments.index(heading.adornment)) for heading in found]


def _underlined(lines: str, floor: int, match: re.Match[str]) -> _Heading | None:
    """The heading that a line of `=`, `-` or the like makes of the paragraph above it, if any."""
    mark, end = match["underline"], match.start()
    start, adornment = end + 1, mark[0]
    title: list[str] = []
    while (line := lines.rfind("\n", floor, start - 1) + 1) and (
        content := lines[line : start - 1].strip()
    ):
        if _IS_ADORNMENT(content):
            if content == mark and len(title) == 1 and len(mark) >= len(title[0]):
                start, adornment = line, adornment * 2
            break
        # Only reStructuredText has underlines as long as the title, and titles such as "1. Tides".
        if _NOT_A_TITLE(lines, line) and (title or len(mark) < len(content) or content[0] in ">|"):
            return None
        start = line
        title.append(content)
    if not title or lines.startswith(("    ", "\t"), start):
        return None
    if mark[0] not in "=-" and (len(title) > 1 or len(mark) < len(title[0])):
        return None
    level = "=-~^*".index(mark[0]) + 1
    return _Heading(start, match.end(), level, markdown_title(" ".join(title[::-1])), adornment)


def _after_fence(lines: str, mark: str, opening: re.Match[str]) -> int:
    """The end of a fenced code block. One that is never closed runs to the end of the text."""
    deepest = opening[0].index(mark) - 1 + 3
    pattern = rf"\n[ \t]{{0,{min(deepest, 64)}}}({mark[0]}{{3,}})[ \t\r]*(?=\n)"
    closings = re.compile(pattern).finditer(lines, opening.end())
    return next((line.end() for line in closings if len(line[1]) >= len(mark)), len(lines))


def _after_hidden(lines: str, name: str, at: int, stop: int) -> int:
    """The end of an HTML comment, or of an element whose content has no headings."""
    closing = re.compile("-->" if name == "!--" else f"</{name}", re.I).search(lines, at, stop)
    return closing.end() if closing else stop


def _in_html(lines: str, at: int, stop: int) -> Iterator[_Heading]:
    while match := _HTML_MARKUP(lines, at, stop):
        at = match.end()
        if match["hidden"]:
            at = _after_hidden(lines, match["hidden"], at, stop)
        else:
            yield _Heading(*match.span(), int(match["level"]), html_title(match["title"]))


def _in_plain_text(lines: str) -> Iterator[_Heading]:
    """The lines that `Outline` takes for headings in text with no markup, as from a PDF."""
    # `HEADING` looks for a blank line above. The last line heads nothing, so it must not match.
    lines = "\n" + lines.rstrip()
    for line in _SHORT_LINES(lines):
        match = HEADING(lines, line.end())
        if match and not match["header"] and "\n" not in (title := match[0].strip()):
            number = _NUMBER(title)
            level = number[0].count(".") + 1 if number else 1 if title.isupper() else _UNNUMBERED
            yield _Heading(match.start() - 1, match.end() - 1, level, markdown_title(title))
