"""The nodes of a parsed regex.

The parser resolves case, flags, escapes and anchors, so only a few kinds of node are needed.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from piecemill.base.unicode.sets import CharacterSet


class Sequence(NamedTuple):
    """Matches its parts one after the other."""

    parts: tuple[Node, ...]


class Choice(NamedTuple):
    """An alternation. The first option that leads to a match wins."""

    options: tuple[Node, ...]


class Repeat(NamedTuple):
    """A quantified node. `most` may be infinite. A loop's body never matches the empty text."""

    body: Node
    least: int
    most: float
    # "" is greedy, "?" lazy and "+" possessive.
    manner: str = ""


class Group(NamedTuple):
    """A non-capturing group, an atomic group or a lookaround."""

    # The characters after "(?": one of ":", ">", "=", "!", "<=" and "<!".
    kind: str
    body: Node


class Edge(NamedTuple):
    """One end of the text."""

    side: Literal["start", "end"]


# An int matches that code point, and a CharacterSet matches any one of its members.
Node = int | CharacterSet | Sequence | Choice | Repeat | Group | Edge


def sequence(*parts: Node) -> Sequence:
    """The parts, one after the other."""
    return Sequence(parts)


def choice(*options: Node) -> Group:
    """The options, in a group of their own."""
    return Group(":", Choice(options))
