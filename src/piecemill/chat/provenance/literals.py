"""Marks the control tokens that a template holds, in its syntax tree."""

from __future__ import annotations

from collections.abc import Iterator

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from piecemill.chat.provenance.marks import WITHOUT_MARKS, Marks
from piecemill.chat.rendering.instrumentation import apply


def _within(node: nodes.Node) -> Iterator[nodes.Node]:
    yield node
    yield from node.find_all(nodes.Node)


def texts_in(tree: nodes.Node) -> set[str]:
    """The literal texts in a template or an expression."""
    values = (getattr(node, "data", None) or getattr(node, "value", None) for node in _within(tree))
    return {value for value in values if isinstance(value, str)}


def words_in(tree: nodes.Node) -> set[str]:
    """The keys and values that a template may look for."""
    attributes = {node.attr for node in tree.find_all(nodes.Getattr)}
    return attributes | set(filter(str.isidentifier, texts_in(tree)))


def roles_in(tree: nodes.Node) -> set[str]:
    """The roles that a template tests for."""
    compared = map(words_in, tree.find_all(nodes.Compare))
    return {word for words in compared if "role" in words for word in words}


class Marker(NodeTransformer):
    """Marks the literals of a syntax tree in place. A `MarkAwareSandbox` must compile it."""

    def __init__(self, marks: Marks) -> None:
        self._marks = marks

    def visit_Const(self, node: nodes.Const) -> nodes.Const:
        if isinstance(node.value, str):
            node.value = self._marks.put(node.value)
        return node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.TemplateData:
        node.data = self._marks.put(node.data)
        return node

    def visit_Pair(self, node: nodes.Pair) -> nodes.Pair:
        node.key, node.value = apply(WITHOUT_MARKS, node.key), self.visit(node.value)
        return node

    def visit_Compare(self, node: nodes.Compare) -> nodes.Compare:
        sides = [node.expr, *(operand.expr for operand in node.ops)]
        fixed = [s for s in sides if not any(isinstance(n, nodes.Name) for n in _within(s))]
        held = "".join(text for side in fixed for text in texts_in(side))
        # Marks cannot change a comparison with a constant that has no character with a mark.
        if len(sides) - len(fixed) > 1 or not self._marks.of.keys().isdisjoint(held):
            node.expr, *others = (s if s in fixed else apply(WITHOUT_MARKS, s) for s in sides)
            for operand, other in zip(node.ops, others, strict=True):
                operand.expr = other
        return node
