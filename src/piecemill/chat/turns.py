"""Which message each stretch of a chat's text was written for.

Templates go through the messages in a loop. So a copy of the template writes a sign at each round
of each loop, and wherever it picks a message out of a list. The signs are lone surrogates, as in
`marks`, and without them the text must be the true one.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from jinja2 import Template, nodes
from jinja2.visitor import NodeTransformer

from piecemill.chat.inputs import Chat
from piecemill.chat.literals import apply
from piecemill.chat.rendering import blaming_template
from piecemill.chat.sandbox import Sandbox, run

_LOOP, _ROUND, _DONE, _ASSISTANT, _OTHER = map(chr, range(0xD800, 0xD805))
_SIGN = re.compile(f"([{_LOOP}-{_OTHER}])")


class Stretch(NamedTuple):
    """Text that was written for an assistant's message."""

    start: int
    end: int
    # Whether another message, such as a tool's, is written in the midst of this one, from `end` on.
    is_interrupted: bool


def _owner(value: object) -> str:
    if not (isinstance(value, dict) and "role" in value):
        return ""
    return _ASSISTANT if value["role"] in ("assistant", "model") else _OTHER


def _write(*signs: str | nodes.Node) -> nodes.Output:
    parts = [
        nodes.TemplateData(sign) if isinstance(sign, str) else apply("owner of", sign)
        for sign in signs
    ]
    return nodes.Output(parts, lineno=1)


def _names(target: nodes.Node) -> list[nodes.Node]:
    names = [target] if isinstance(target, nodes.Name) else target.find_all(nodes.Name)
    return [nodes.Name(name.name, "load", lineno=name.lineno) for name in names]


class _Signer(NodeTransformer):
    def __init__(self, everywhere: bool) -> None:
        self._everywhere = everywhere

    def visit_For(self, node: nodes.For) -> list[nodes.Node]:
        self.generic_visit(node)
        node.body.insert(0, _write(_ROUND, *_names(node.target)))
        return [_write(_LOOP), node, _write(_DONE)]

    def visit_Assign(self, node: nodes.Assign) -> list[nodes.Node]:
        picks = isinstance(node.node, nodes.Getitem)
        return [node, _write(*_names(node.target))] if picks else [node]

    def visit_Macro(self, node: nodes.Node) -> nodes.Node:
        # The template may look at what these write.
        return self.generic_visit(node) if self._everywhere else node

    visit_AssignBlock = visit_FilterBlock = visit_CallBlock = visit_Macro


@lru_cache(64)
def _signed(source: str, everywhere: bool) -> Template:
    sandbox = Sandbox()
    sandbox.filters["owner of"] = _owner
    return sandbox.build(_Signer(everywhere).visit(sandbox.parse(source)))


def assistant_stretches(chat: Chat, whole: str) -> list[Stretch]:
    """In order, and none empty. There are none if the template's loops do not show them."""
    for everywhere in (False, True):
        template = blaming_template(_signed, chat.source, everywhere)
        parts = _SIGN.split(blaming_template(run, template, chat.variables))
        if "".join(parts[::2]) == whole and (stretches := _read(parts)):
            return stretches
    return []


def _read(parts: list[str]) -> list[Stretch]:
    """`parts` has text and signs by turns."""
    stretches: list[Stretch] = []
    # For each loop that is running, its round's message: that one's sign and a number of its own.
    owners: list[tuple[str, int] | None] = []
    position, previous = len(parts[0]), None
    for number, (sign, text) in enumerate(zip(parts[1::2], parts[2::2], strict=True)):
        if sign == _LOOP:
            owners.append(None)
        elif sign == _DONE:
            del owners[-1:]
        elif owners and sign == _ROUND:
            owners[-1] = None
        elif owners and owners[-1] is None:
            owners[-1] = sign, number
        if not text:
            continue
        owner = next(filter(None, reversed(owners)), None)
        end = position + len(text)
        if owner and owner[0] == _ASSISTANT:
            start = stretches.pop().start if owner == previous else position
            stretches.append(Stretch(start, end, False))
        elif previous and previous[0] == _ASSISTANT and previous in owners:
            stretches[-1] = stretches[-1]._replace(is_interrupted=True)
        position, previous = end, owner
    return stretches
