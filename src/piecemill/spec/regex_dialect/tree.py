"""A parsed regex. Case, flags, escapes and anchors are resolved, so a few kinds of node remain."""

from __future__ import annotations

from typing import Literal, NamedTuple

from piecemill.base.unicode.sets import CharacterSet


class Sequence(NamedTuple):
    """Its parts, one after the other."""

    parts: tuple[Node, ...]


class Choice(NamedTuple):
    """The first option that leads to a match."""

    options: tuple[Node, ...]


class Repeat(NamedTuple):
    """`most` may be infinite. The body of a loop never matches the empty text."""

    body: Node
    least: int
    most: float
    # "" is greedy, "?" lazy and "+" possessive.
    manner: str = ""


class Group(NamedTuple):
    """What follows its "(?" gives its kind: plain, atomic, or one of the four looks round."""

    kind: str
    body: Node


class Edge(NamedTuple):
    """One end of the text."""

    side: Literal["start", "end"]


# An int is that character, and a set is any one of its characters.
Node = int | CharacterSet | Sequence | Choice | Repeat | Group | Edge


def sequence(*parts: Node) -> Sequence:
    """The parts, one after the other."""
    return Sequence(parts)


def choice(*options: Node) -> Group:
    """The options, in a group of their own."""
    return Group(":", Choice(options))
