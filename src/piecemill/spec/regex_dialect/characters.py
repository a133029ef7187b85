"""Reads the parts of a regex that stand for one character: escapes, properties and brackets."""

from __future__ import annotations

import re
from itertools import compress
from typing import NoReturn

from piecemill.base import limits, unicode
from piecemill.base.unicode.sets import EVERYTHING, CharacterSet
from piecemill.spec.regex_dialect.writer import CATEGORIES

_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "a": 7, "e": 27, "b": 8}
_SHORTHANDS = {"s": "whitespace", "d": "Nd", "w": "p:word", "h": "p:xdigit"}
_CATEGORY_NAMES = {n.lower(): n for major, minors in CATEGORIES.items() for n in (major, *minors)}
_POSIX = "alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit"


class CharacterReader:
    """A cursor in a regex, with methods that read its characters and character classes."""

    def __init__(self, source: str, version: str) -> None:
        self.source = source
        self.version = version
        self.position = 0
        self.depth = 0

    def refuse(self, cause: str) -> NoReturn:
        """Raise a ValueError that gives the regex, the cause and the current position."""
        shown = self.source if len(self.source) <= 80 else self.source[:80] + "..."
        where = f"near index {self.position}"
        raise ValueError(f"cannot use the regex {shown!r}: {cause} ({where})") from None

    def peek(self, *texts: str) -> bool:
        """Whether one of `texts` comes next."""
        return self.source.startswith(texts, self.position)

    def take(self, text: str) -> bool:
        """Step over `text` if it comes next."""
        found = self.peek(text)
        self.position += len(text) * found
        return found

    def match(self, syntax: str) -> re.Match[str] | None:
        """Step over a match of `syntax` if one comes next."""
        found = re.compile(syntax).match(self.source, self.position)
        if found:
            self.position = found.end()
        return found

    def next(self) -> str:
        """Step over one character."""
        if self.position == len(self.source):
            self.refuse("it ends inside a group, a class or an escape")
        self.position += 1
        return self.source[self.position - 1]

    def descend(self) -> None:
        """Enter a group or a bracketed class, and check the limit on nesting."""
        self.depth += 1
        limits.check("the regex's nesting", self.depth, limits.NESTING)

    def table(self, name: str) -> CharacterSet:
        """One of the Unicode tables."""
        return CharacterSet.of(unicode.ranges(name, self.version))

    def character(self, in_brackets: bool) -> int | CharacterSet:
        """A plain or escaped character, or a class such as `\\d`."""
        if not self.take("\\"):
            return self._checked(ord(self.next()))
        if found := self.match(r"x\{([0-9a-fA-F]{1,8})\}|u([0-9a-fA-F]{4})"):
            return self._checked(int(found[1] or found[2], 16))
        if found := self.match(r"x([0-9a-fA-F]{1,2})|(0[0-7]{0,2})"):
            point = int(found[1], 16) if found[1] else int(found[2], 8)
            if point > 127:
                self.refuse(f"the raw byte `\\{found[0]}` is not supported")
            return point
        if found := self.match(r"([pP])\{(\^?)([^}]*)\}"):
            members = self._property(found[3], in_brackets)
            return ~members if (found[1] == "P") != bool(found[2]) else members
        letter = self.next()
        if not (letter.isascii() and letter.isalnum()):
            return self._checked(ord(letter))
        if letter in _CONTROLS:
            return _CONTROLS[letter]
        if letter.lower() not in _SHORTHANDS:
            self.refuse(f"the escape `\\{letter}` is not supported")
        members = self._class(_SHORTHANDS[letter.lower()], in_brackets)
        return ~members if letter.isupper() else members

    def _checked(self, point: int) -> int:
        if 0xD800 <= point < 0xE000 or point > 0x10FFFF:
            self.refuse(f"U+{point:04X} is not a character")
        return point

    def _class(self, name: str, in_brackets: bool) -> CharacterSet:
        # In Oniguruma, `\w` matches slightly different characters inside and outside brackets.
        return self.table("bare_word" if name == "p:word" and not in_brackets else name)

    def _property(self, name: str, in_brackets: bool) -> CharacterSet:
        key = re.sub("[ _-]", "", name).lower()
        try:
            return self._class(_CATEGORY_NAMES.get(key, "p:" + key), in_brackets)
        except KeyError:
            self.refuse(f"the property `\\p{{{name}}}` is not supported")

    def brackets(self, ignore_case: bool) -> CharacterSet:
        """Read a bracketed class. The cursor must be just after its `[`."""
        self.descend()
        negated = self.take("^")
        members = self._union(at_start=True)
        while self.take("&&"):
            members &= self._union(at_start=False)
        self.take("]")
        self.depth -= 1
        if ignore_case:
            members = self._fold(members)
        return EVERYTHING - members if negated else members & EVERYTHING

    def _union(self, at_start: bool) -> CharacterSet:
        ranges: list[list[int]] = []
        start = self.position
        while (at_start and self.position == start and self.peek("]")) or not self.peek("]", "&&"):
            first = last = self._item()
            if self.peek("-") and not self.peek("-]", "-&&"):
                self.take("-")
                last = self._item()
                if not (isinstance(first, int) and isinstance(last, int) and first <= last):
                    self.refuse("a range must go from one character up to another")
            if isinstance(first, CharacterSet):
                ranges += first.ranges().tolist()
            elif isinstance(last, int):
                ranges.append([first, last])
        if self.position == start:
            self.refuse("`&&` needs a class on each side")
        return CharacterSet.of(ranges)

    def _item(self) -> int | CharacterSet:
        if found := self.match(rf"\[:(\^?)({_POSIX}):\]"):
            members = self.table("posix_punct" if found[2] == "punct" else "p:" + found[2])
            return ~members if found[1] else members
        if self.peek("[:"):
            self.refuse("`[:` opens no known POSIX class")
        return self.brackets(ignore_case=False) if self.take("[") else self.character(True)

    def _fold(self, members: CharacterSet) -> CharacterSet:
        if members.holds(unicode.mapping("long_folds")[0]).any():
            self.refuse("ignoring case in a class with a letter such as ß is not supported")
        is_member = members.holds(unicode.mapping("case_partners")[0]).tolist()
        found = "".join(compress(unicode.strings("case_partners").values(), is_member))
        return members | set_of(found)


def set_of(characters: str) -> CharacterSet:
    """The set of the characters of a string."""
    return CharacterSet.of([(ord(c), ord(c)) for c in characters])
