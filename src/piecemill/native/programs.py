"""Turns a regex's syntax tree into the graph from which the core builds an automaton.

`cpp/stages/split/split_rule.hpp` describes the graph.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from piecemill.base.core import core
from piecemill.base.unicode.sets import EVERYTHING, CharacterSet
from piecemill.spec.regex_dialect.tree import Choice, Edge, Group, Node, Repeat, Sequence

_Kind = core.RegexNode
_FAIL, _MATCH = 0, 1
# A counted repeat such as {1,5000} is unrolled, so even a short regex can exceed this.
_MOST_NODES = 2048


class Inexpressible(Exception):
    """The automaton cannot express this pre-tokenizer, so the planner must use another splitter."""


class Program:
    """A regex as a graph. `nodes` has rows of (kind, test, yes, no), and `start` is the entry."""

    def __init__(self, tree: Node, number_of: Callable[[int | CharacterSet], int]) -> None:
        """`number_of` returns the number by which nodes refer to a character or a set of them."""
        self._number_of = number_of
        self.nodes: list[tuple[int, int, int, int]] = [(_Kind.END, 0, 0, 0)] * 2
        self.start = self._write(tree, _MATCH)

    def _add(self, kind: int, test: int, yes: int, no: int = _FAIL) -> int:
        if len(self.nodes) == _MOST_NODES:
            raise Inexpressible
        self.nodes.append((kind, test, yes, no))
        return len(self.nodes) - 1

    def _prefer(self, first: int, second: int) -> int:
        return self._add(_Kind.IF_MATCHES, first, first, second)

    def _write(self, tree: Node, then: int) -> int:
        """Add nodes that match `tree` and then continue at the node `then`. Return their entry."""
        match tree:
            case int() | CharacterSet():
                return self._add(_Kind.TAKE, self._number_of(tree), then)
            case Sequence(parts):
                for part in reversed(parts):
                    then = self._write(part, then)
                return then
            case Choice(options):
                others = self._write(options[-1], then)
                for option in reversed(options[:-1]):
                    others = self._prefer(self._write(option, then), others)
                return others
            case Repeat(manner="+"):
                return self._atomic(tree._replace(manner=""), then)
            case Repeat():
                return self._repeat(tree, then)
            case Edge(side):
                return self._write(Group("<!" if side == "start" else "!", EVERYTHING), then)
            case Group(":", body):
                return self._write(body, then)
            case Group(">", body):
                return self._atomic(body, then)
            case Group(kind, body):
                ways = (then, _FAIL) if kind.endswith("=") else (_FAIL, then)
                if not kind.startswith("<"):
                    return self._add(_Kind.IF_MATCHES, self._write(body, _MATCH), *ways)
                if not isinstance(body, int | CharacterSet):
                    raise Inexpressible
                return self._add(_Kind.IF_AFTER, self._number_of(body), *ways)

    def _repeat(self, repeat: Repeat, then: int) -> int:
        body, least, most, manner = repeat

        def more_or_stop(more: int) -> int:
            return self._prefer(then, more) if manner == "?" else self._prefer(more, then)

        rest = then
        if most == inf:
            # The body must lead to the loop's choice, which can only be built after the body. So
            # reserve a node now, and move the choice into it afterwards.
            rest = self._add(_Kind.END, 0, 0)
            once = self._write(body, rest)
            more_or_stop(once)
            self.nodes[rest] = self.nodes.pop()
            rest, least = (once, least - 1) if least else (rest, 0)
        else:
            for _ in range(int(most) - least):
                rest = more_or_stop(self._write(body, rest))
        for _ in range(least):
            rest = self._write(body, rest)
        return rest

    def _atomic(self, body: Node, then: int) -> int:
        """Add an atomic group, whose body makes its choices as if nothing came after it.

        The body is written twice. The first copy ends in a match. The second continues at `then`,
        but its choices test the nodes of the first.
        """
        first = len(self.nodes)
        end = self._prefer(_MATCH, _MATCH)
        start = self._write(body, end)
        shift = len(self.nodes) - first

        def copy_of(node: int) -> int:
            return then if node == end else node + shift if node > end else node

        for kind, test, yes, no in self.nodes[first:]:
            self._add(kind, test, copy_of(yes), copy_of(no))
        return copy_of(start)
