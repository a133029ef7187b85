"""Edits a template's syntax tree to enforce the time and size limits where Jinja has no hook.

Each edit only wraps a node in one of the sandbox's filters. Jinja still generates all of the code.
"""

from __future__ import annotations

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

# These filter names contain spaces, so they cannot clash with a filter that a template names.
TICK, CHECKED, BUILT, WRITTEN = "a tick", "if checked", "once built", "once written"
CALL_METHOD = "call a method"
FILTERS = (TICK, CHECKED, BUILT, WRITTEN, CALL_METHOD)


def apply(name: str, subject: nodes.Node, *arguments: nodes.Node) -> nodes.Filter:
    """The node for `subject | name(arguments)`."""
    return nodes.Filter(subject, name, list(arguments), [], None, None, lineno=subject.lineno or 1)


def _is_literal(node: nodes.Node) -> bool:
    if isinstance(node, nodes.List | nodes.Tuple):
        return all(map(_is_literal, node.items))
    return isinstance(node, nodes.Const)


def _wrapped(name: str, node: nodes.Expr) -> nodes.Expr:
    return node if _is_literal(node) else apply(name, node)


class Instrumenter(NodeTransformer):
    """Changes a tree in place. Children are visited first, so no new node is wrapped again."""

    def visit_For(self, node: nodes.For) -> nodes.For:
        self.generic_visit(node)
        # Inside a macro or a `set` block, the body's text piles up where the output limit cannot
        # see it. So every iteration counts that text against the time limit.
        size = sum(len(text.data) for text in node.find_all(nodes.TemplateData))
        size += sum(len(str(constant.value)) for constant in node.find_all(nodes.Const))
        node.body.insert(0, nodes.ExprStmt(apply(TICK, nodes.Const(size)), lineno=node.lineno))
        if node.test is not None:
            # An item that fails the loop's test never reaches the body, so the test ticks too.
            node.test = nodes.Or(apply(TICK, nodes.Const(0)), node.test, lineno=node.lineno)
        return node

    def visit_Compare(self, node: nodes.Compare) -> nodes.Compare:
        self.generic_visit(node)
        first, *others = node.ops
        is_search = first.op in ("in", "notin")
        if others or not (_is_literal(node.expr) or _is_literal(first.expr)):
            node.expr = _wrapped(CHECKED, node.expr)
            for operand in node.ops:
                operand.expr = _wrapped(CHECKED, operand.expr)
        elif is_search and _is_literal(node.expr):
            # Comparing with a literal is quick, but `in` compares once for each item searched.
            first.expr = _wrapped(BUILT, first.expr)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Concat:
        self.generic_visit(node)
        node.nodes = [_wrapped(WRITTEN, term) for term in node.nodes]
        return node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Expr:
        self.generic_visit(node)
        # Slices do not go through the sandbox's `getitem`.
        return apply(BUILT, node) if isinstance(node.arg, nodes.Slice) else node

    def visit_Pair(self, node: nodes.Pair) -> nodes.Pair:
        self.generic_visit(node)
        node.key = _wrapped(CHECKED, node.key)
        return node

    def visit_CallBlock(self, node: nodes.CallBlock) -> nodes.CallBlock:
        call = node.call
        self.generic_visit(node)
        node.call = call  # Jinja needs a call here, not a filter.
        return node

    def visit_Call(self, node: nodes.Call) -> nodes.Expr:
        self.generic_visit(node)
        callee = node.node
        if not isinstance(callee, nodes.Getattr) or node.kwargs or node.dyn_args or node.dyn_kwargs:
            return node
        # One filter is several times faster than `getattr` followed by `call`.
        return apply(CALL_METHOD, callee.node, nodes.Const(callee.attr), *node.args)
