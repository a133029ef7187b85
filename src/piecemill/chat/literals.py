"""Marks the control tokens that a template holds, in its syntax tree."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from piecemill.chat.marks import Marks

# A template may make `<|user|>` of a message's role. A role such as "end" must make no token.
_ROLES = {"system", "developer", "user", "assistant", "model", "tool", "ipython", "observation"}
_FROM_USERS = {"messages", "tools", "documents"}


def _literal(node: nodes.Node) -> str | None:
    if isinstance(node, nodes.TemplateData):
        return node.data
    return node.value if isinstance(node, nodes.Const) and isinstance(node.value, str) else None


def _set_literal(node: nodes.Node, text: str) -> None:
    setattr(node, "data" if isinstance(node, nodes.TemplateData) else "value", text)


def _within(node: nodes.Node) -> Iterator[nodes.Node]:
    yield node
    yield from node.find_all(nodes.Node)


def _joined(node: nodes.Node) -> list[nodes.Node]:
    """The expressions that a node writes one behind the other."""
    if isinstance(node, nodes.Add):
        return _joined(node.left) + _joined(node.right)
    if isinstance(node, nodes.Concat | nodes.Output):
        return [leaf for child in node.nodes for leaf in _joined(child)]
    return [node]


class Literals:
    """The texts in a template.

    Attributes:
        tokens: The control tokens that it holds, or could put together.
    """

    def __init__(self, tree: nodes.Template, controls: Collection[str]) -> None:
        self._tree = tree
        texts = set(filter(None, map(_literal, _within(tree))))
        self._roles = _ROLES | {text.lower() for text in texts}
        # A loop's or a macro's variable has no value here, and neither have the call's.
        self._values: dict[str, list[nodes.Node | None]] = {name: [None] for name in _FROM_USERS}
        assigned = {id(node.target): node.node for node in tree.find_all(nodes.Assign)}
        for name in tree.find_all(nodes.Name):
            if name.ctx != "load":
                self._values.setdefault(name.name, []).append(assigned.get(id(name)))
        starts = {token[:end] for token in controls for end in range(1, len(token))}
        longest = max(map(len, starts), default=0)
        # Each literal that ends in the start of a token, with that start and what follows it.
        self._open: dict[int, tuple[str, nodes.Node]] = {}
        for chain in tree.find_all((nodes.Add, nodes.Concat, nodes.Output)):
            for node, following in pairwise(_joined(chain)):
                text = _literal(node) or ""
                ends = (text[-size:] for size in range(min(longest, len(text)), 0, -1))
                start = next((end for end in ends if end in starts), None)
                if start and (self._is_own(following) or self._is_role(following)):
                    self._open[id(node)] = start, following
        whole, opened = "\0".join(texts), tuple(start for start, _ in self._open.values())
        self.tokens = [token for token in controls if token in whole or token.startswith(opened)]

    def _is_own(self, node: nodes.Node | None, seen: tuple[str, ...] = ()) -> bool:
        """Whether nothing of a message, a tool or a document can be in an expression's value."""
        if isinstance(node, nodes.Name):
            values = [] if node.name in seen else self._values.get(node.name, [])
            return len(seen) < 4 and all(self._is_own(v, (*seen, node.name)) for v in values)
        if isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
            return node.node.name == "loop" and node.attr in ("index", "index0")
        if node is None or isinstance(node, nodes.Call | nodes.Getattr | nodes.Getitem):
            return False
        return all(self._is_own(child, seen) for child in node.iter_child_nodes(("test",)))

    @staticmethod
    def _is_role(node: nodes.Node) -> bool:
        names = (getattr(n, key, "") for n in _within(node) for key in ("name", "attr", "value"))
        return any(isinstance(name, str) and "role" in name for name in names)

    def mark(self, marks: Marks, filters: dict[str, Any]) -> None:
        """Change the tree, once, and add the filters that it then needs."""
        literals, roles = self, self._roles

        def by_role(plain: str, marked: str, role: object) -> str:
            return marked if isinstance(role, str) and role.lower() in roles else plain

        # No template can spell these names.
        filters |= {"by role": by_role, "without marks": marks.remove}

        class Marker(NodeTransformer):
            def visit_Const(self, node: nodes.Expr) -> nodes.Expr:
                if (text := _literal(node)) is None:
                    return node
                _set_literal(node, text := marks.put(text))
                start, following = literals._open.get(id(node), ("", node))
                if not (start and text.endswith(start)):
                    return node
                opened = nodes.Const(text[: -len(start)] + marks.opened(start))
                if literals._is_own(following):
                    return opened
                return apply("by role", nodes.Const(text), opened, following)

            visit_TemplateData = visit_Const

            def visit_Pair(self, node: nodes.Pair) -> nodes.Pair:
                node.key, node.value = apply("without marks", node.key), self.visit(node.value)
                return node

            def visit_Compare(self, node: nodes.Compare) -> nodes.Compare:
                node.expr, *others = self._compared([node.expr, *(op.expr for op in node.ops)])
                for operand, other in zip(node.ops, others, strict=True):
                    operand.expr = other
                return node

            def _compared(self, sides: list[nodes.Expr]) -> list[nodes.Expr]:
                """Marks cannot change a comparison with a constant that has no such character."""
                fixed = [s for s in sides if not any(isinstance(n, nodes.Name) for n in _within(s))]
                held = "".join(_literal(node) or "" for side in fixed for node in _within(side))
                if len(sides) - len(fixed) < 2 and marks.of.keys().isdisjoint(held):
                    return sides
                return [s if s in fixed else apply("without marks", s) for s in sides]

        Marker().visit(self._tree)


def apply(name: str, subject: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    """The node for `subject | name(arguments)`."""
    return nodes.Filter(subject, name, list(arguments), [], None, None, lineno=subject.lineno or 1)
