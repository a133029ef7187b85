"""Marks the control tokens that a template makes of a role, as in `'<|' + message.role + '|>'`.

The text before the role gets a mark whenever the role completes a token. This is only a shortcut:
it spares such chats the second rendering of `blanking.py`, which handles every assembled token.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from jinja2 import nodes

from piecemill.chat.provenance.marks import Marks


class RoleToken(NamedTuple):
    """A role between two literal texts."""

    # Where the text before the role is held: a list and an index, or a node's fields and a name.
    holder: Any
    place: int | str
    role: nodes.Expr
    # The token that each role makes, and how many of its characters come before the role.
    tokens: dict[str, str]
    opening: int


def _literal(node: nodes.Node) -> str:
    value = getattr(node, "data", None) or getattr(node, "value", None)
    return value if isinstance(value, str) else ""


def _runs(tree: nodes.Node) -> Iterator[tuple[Any, int | str, nodes.Expr, nodes.Node]]:
    """Each run of three concatenated terms: where the first is stored, and the other two."""
    for node in tree.find_all((nodes.Output, nodes.Concat, nodes.Add)):
        if isinstance(node, nodes.Output | nodes.Concat):
            for place in range(len(terms := node.nodes) - 2):
                yield terms, place, terms[place + 1], terms[place + 2]
        elif isinstance(node, nodes.Add) and isinstance(inner := node.left, nodes.Add):
            holder, name = (
                (inner.left, "right") if isinstance(inner.left, nodes.Add) else (inner, "left")
            )
            yield vars(holder), name, inner.right, node.right


def _message_names(tree: nodes.Node) -> set[str]:
    """The variables that only ever stand for a message in a loop."""
    loops = [
        loop.target
        for loop in tree.find_all(nodes.For)
        if isinstance(loop.iter, nodes.Name) and loop.iter.name.endswith("messages")
    ]
    stores = [name for name in tree.find_all(nodes.Name) if name.ctx != "load"]
    others = {name.name for name in stores if not any(name is target for target in loops)}
    return {name.name for name in stores} - others


def _is_role(node: nodes.Node, messages: set[str]) -> bool:
    if isinstance(node, nodes.Getitem):
        key = _literal(node.arg)
    elif isinstance(node, nodes.Getattr):
        key = node.attr
    else:
        return False
    return key == "role" and isinstance(node.node, nodes.Name) and node.node.name in messages


def find_role_tokens(
    tree: nodes.Node, controls: Collection[str], roles: Collection[str]
) -> list[RoleToken]:
    """The places in a template where one of these roles completes a control token."""
    messages, role_tokens = _message_names(tree), []
    for holder, place, role, following in _runs(tree):
        if not _is_role(role, messages):
            continue
        before, after = _literal(holder[place]), _literal(following)
        openings: dict[int, dict[str, str]] = {}
        for token in controls:
            for name in roles:
                start, _, end = token.partition(name) if name in token else ("", "", "")
                if start and end and before.endswith(start) and after.startswith(end):
                    openings.setdefault(len(start), {})[name] = token
        if len(openings) == 1:
            opening, tokens = openings.popitem()
            role_tokens.append(RoleToken(holder, place, role, tokens, opening))
    return role_tokens


def mark_role_token(role_token: RoleToken, marks: Marks) -> None:
    """Change the tree to mark the text before the role, for the roles that make a token."""
    holder, place, role, tokens, opening = role_token
    before = _literal(holder[place])
    marked = before[:-opening] + marks.of[before[-opening]] + before[len(before) - opening + 1 :]
    test = nodes.Compare(role, [nodes.Operand("in", nodes.Const(tuple(sorted(tokens))))])
    choice = nodes.CondExpr(test, nodes.Const(marked), nodes.Const(before))
    holder[place] = choice.set_lineno(role.lineno)
