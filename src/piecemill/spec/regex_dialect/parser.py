"""Reads a regex's structure into a tree, by recursive descent."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from piecemill.base import limits, unicode
from piecemill.base.unicode.sets import EVERYTHING, CharacterSet
from piecemill.spec.regex_dialect.characters import CharacterReader, set_of
from piecemill.spec.regex_dialect.tree import Choice, Edge, Group, Node, Repeat, choice, sequence

# These are PCRE2's limits. We apply them to every regex, so that both engines reject the same ones.
_MOST_REPEATS = 65535
_LONGEST_LOOKBEHIND = 255
_SIMPLE_REPEATS = {"?": (0, 1), "*": (0, inf), "+": (1, inf)}
_INTERVAL = r"\{(?:([0-9]+)|([0-9]+),([0-9]*)|,([0-9]+))\}"


class Part(NamedTuple):
    """A node, with the fewest and most characters that it matches."""

    node: Node
    least: float = 1
    most: float = 1


class Parser(CharacterReader):
    """Parses one pattern."""

    def __init__(self, source: str, version: str) -> None:
        super().__init__(source, version)
        self.flags: frozenset[str] = frozenset()
        self.in_lookbehind = False
        # Whether a branch of the current look-behind can match texts of different lengths.
        self.varying_length = False
        # Whether the current look-behind contains an anchor that is translated to a look-ahead.
        self.looks_ahead = False
        # The last few case-insensitive literals, case-folded. They are kept to detect sequences
        # such as "ss", which Oniguruma would also match with the single letter "ß".
        self.folded = ""

    def parse(self) -> Node:
        """The whole pattern."""
        whole = self._alternatives()
        if self.position < len(self.source):
            self.refuse("`)` closes nothing")
        return whole.node

    def _alternatives(self) -> Part:
        options = [self._sequence()]
        while self.take("|"):
            self.folded = ""
            options.append(self._sequence())
        nodes, least, most = zip(*options, strict=True)
        return Part(Choice(nodes) if len(nodes) > 1 else nodes[0], min(least), max(most))

    def _sequence(self) -> Part:
        parts = []
        self._skip_comments()
        while self.position < len(self.source) and not self.peek("|", ")"):
            parts.append(self._repeats(self._atom()))
        nodes, least, most = zip(*parts or [Part(sequence(), 0, 0)], strict=True)
        self.varying_length |= self.in_lookbehind and least != most
        return Part(sequence(*nodes) if len(nodes) > 1 else nodes[0], sum(least), sum(most))

    def _skip_comments(self) -> None:
        spaces = r"|[ \t\n\r\f]|#[^\n]*" if "x" in self.flags else ""
        self.match(rf"(?s:\(\?#(?:[^\\)]|\\.)*\){spaces})*")

    def _repeats(self, part: Part) -> Part:
        """Read the quantifiers after an atom. Each applies to the atom with its earlier ones."""
        stacked = 0
        self._skip_comments()
        while repeat := self._repeat():
            least, most, manner = repeat
            if part.most == 0 or (part.least == 0 and most > 1):
                self.refuse("a repeat of what can match nothing is not supported")
            limits.check("the regex's nesting", self.depth + stacked, limits.NESTING)
            if max(least * part.least, 0 if most == inf else most) > _MOST_REPEATS:
                self.refuse(f"a repeat past {_MOST_REPEATS:,} is not supported")
            if manner == "+" and self.in_lookbehind:
                self.refuse("a possessive repeat in a look-behind is not supported")
            node = Repeat(Group(":", part.node) if stacked else part.node, least, most, manner)
            part = Part(node, part.least * least, most and part.most * most)
            stacked += 1
            self._skip_comments()
        return part

    def _repeat(self) -> tuple[int, float, str] | None:
        """Read one quantifier as (minimum, maximum, manner), with `manner` as in `Repeat`."""
        if found := self.match(r"([?*+])([?+]?)"):
            return (*_SIMPLE_REPEATS[found[1]], found[2])
        if not (found := self.match(_INTERVAL)):
            return None
        if len(found[0]) > 20:
            self.refuse(f"a repeat past {_MOST_REPEATS:,} is not supported")
        # In Oniguruma, `+` after an interval is a second quantifier and does not mean possessive.
        # Likewise, `?` after an exact count does not mean lazy.
        if found[1]:
            return int(found[1]), int(found[1]), ""
        least, most = int(found[2] or 0), found[3] or found[4]
        if most and int(most) < least:
            self.refuse(f"the reversed interval `{found[0]}` is not supported")
        return least, int(most) if most else inf, "?" * self.take("?")

    def _atom(self) -> Part:
        if self._repeat():
            self.refuse("a repeat has nothing to repeat")
        if self.take("("):
            return self._group()
        if found := self.match(r"[$^]|\\[AzZbB]"):
            return Part(self._anchor(found[0][-1]), 0, 0)
        if self.take("["):
            return self._set(self.brackets("i" in self.flags))
        if self.take(r"\O") or ("m" in self.flags and self.take(".")):
            return self._set(EVERYTHING)
        if self.take(r"\N") or self.take("."):
            return self._set(~set_of("\n"))
        if not self.in_lookbehind and self.take(r"\R"):
            breaks = self._set(set_of("\n\v\f\r\x85\u2028\u2029"))
            return Part(Group(">", Choice((sequence(*b"\r\n"), breaks.node))), 1, 2)
        character = self.character(in_brackets=False)
        return self._literal(character) if isinstance(character, int) else self._set(character)

    def _set(self, members: CharacterSet) -> Part:
        self.folded = ""
        return Part(members)

    def _literal(self, point: int) -> Part:
        if "i" in self.flags:
            long_folds = unicode.strings("long_folds")
            self.folded = self.folded[-2:] + chr(point).casefold()
            for letter, fold in long_folds.items():
                if self.folded.endswith(fold):
                    self.refuse(
                        f"ignoring case in {fold!r}, which is also {letter}, is not supported"
                    )
            if partners := unicode.strings("case_partners").get(chr(point)):
                return Part(set_of(partners))
        return Part(point)

    def _anchor(self, sign: str) -> Node:
        if self.in_lookbehind and sign in "zZ":
            self.refuse(f"`\\{sign}` in a look-behind is not supported")
        self.looks_ahead |= self.in_lookbehind and sign != "A"
        if sign in "bB":
            word = self.table("bare_word")
            after_word, after_other = ("!", "=") if sign == "b" else ("=", "!")
            return choice(
                sequence(Group("<=", word), Group(after_word, word)),
                sequence(Group("<!", word), Group(after_other, word)),
            )
        start, end, newline = Edge("start"), Edge("end"), ord("\n")
        anchors: dict[str, Node] = {
            "^": choice(start, sequence(Group("<=", newline), Group("!", end))),
            "$": Group("!", ~set_of("\n")),
            "A": start,
            "z": end,
            "Z": Group("=", sequence(Repeat(newline, 0, 1), end)),
        }
        return anchors[sign]

    def _group(self) -> Part:
        """Read a group from just after its `(`. Captures are dropped, as nothing refers to them."""
        self.descend()
        outer = self.flags, self.in_lookbehind
        kind, closed = ":", True
        if found := self.match(r"\?([:=!>]|<[=!])"):
            kind = found[1]
        elif found := self.match(r"\?(?=[imx-])([imx]*)(?:-([imx]+))?([:)])"):
            self.flags = (self.flags | set(found[1])) - set(found[2] or "")
            # Flags without a body, as in `(?i)`, apply to the end of the enclosing group, even
            # across `|`.
            closed = found[3] == ":"
        elif not self.match(r"\?<[^\W\d]\w*>|\?'[^\W\d]\w*'") and self.peek("?", "*"):
            self.refuse(f"the group `({self.source[self.position :][:2]}` is not supported")
        if self.in_lookbehind and kind != ":":
            self.refuse(f"`(?{kind}` in a look-behind is not supported")
        self.in_lookbehind |= kind.startswith("<")
        body = self._alternatives()
        if closed and not self.take(")"):
            self.refuse("a `(` is never closed")
        self.flags, self.in_lookbehind = outer
        self.depth -= 1
        if kind.startswith("<"):
            self._check_lookbehind(body)
        node = Group(kind, body.node)
        return body._replace(node=node) if kind in (":", ">") else Part(node, 0, 0)

    def _check_lookbehind(self, body: Part) -> None:
        if body.most > _LONGEST_LOOKBEHIND:
            self.refuse(f"a look-behind of over {_LONGEST_LOOKBEHIND} characters is not supported")
        # Most anchors are translated to look-aheads. Inside a look-behind of varying length, PCRE2
        # does not let a look-ahead see the text that follows the look-behind.
        if self.varying_length and self.looks_ahead:
            self.refuse("an anchor in a look-behind of varying length is not supported")
        self.varying_length = self.looks_ahead = False
