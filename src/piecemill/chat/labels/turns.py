"""Which message each stretch of a chat's text was written for.

Templates go through the messages in a loop. So a copy of the template writes a sign at each round
of each loop, and wherever it picks a message out of a list. The signs are lone surrogates, as in
`marks`, and without them the text must be the true one.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from jinja2 import Template, nodes
from jinja2.visitor import NodeTransformer

from piecemill.chat.inputs import Chat
from piecemill.chat.rendering import blaming_template, sandbox
from piecemill.chat.rendering.instrumentation import apply
from piecemill.chat.rendering.sandbox import Sandbox, run

_LOOP, _ROUND, _DONE, _ASSISTANT, _OTHER = map(chr, range(0xD800, 0xD805))
ASSISTANTS = ("assistant", "model")
_MOST_GATHERERS = 4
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
    return _ASSISTANT if value["role"] in ASSISTANTS else _OTHER


def _names(target: nodes.Node) -> list[nodes.Node]:
    names = [target] if isinstance(target, nodes.Name) else target.find_all(nodes.Name)
    return [nodes.Name(name.name, "load", lineno=name.lineno) for name in names]


class _Signer(NodeTransformer):
    """Puts in the signs, which go to the output or else to a namespace's attribute."""

    def __init__(self, everywhere: bool, gatherer: tuple[str, str] | None) -> None:
        self._everywhere, self._gatherer = everywhere, gatherer
        self._in_loop = False

    def _write(self, *signs: str | nodes.Node) -> nodes.Node:
        parts = [nodes.Const(s) if isinstance(s, str) else apply("owner of", s) for s in signs]
        if self._gatherer is None:
            return nodes.Output(parts, lineno=1)
        name, attribute = self._gatherer
        so_far = nodes.Getattr(nodes.Name(name, "load"), attribute, "load")
        return nodes.Assign(nodes.NSRef(name, attribute), nodes.Concat([so_far, *parts]), lineno=1)

    def visit_For(self, node: nodes.For) -> list[nodes.Node]:
        if self._gatherer and self._gatherer not in _gatherers(node):
            return [node]
        outer, self._in_loop = self._in_loop, True
        self.generic_visit(node)
        self._in_loop = outer
        node.body.insert(0, self._write(_ROUND, *_names(node.target)))
        return [self._write(_LOOP), node, self._write(_DONE)]

    def visit_Assign(self, node: nodes.Assign) -> list[nodes.Node]:
        picks = isinstance(node.node, nodes.Getitem) and self._in_loop
        return [node, self._write(*_names(node.target))] if picks else [node]

    def visit_Macro(self, node: nodes.Node) -> nodes.Node:
        # The template may look at what these write.
        return self.generic_visit(node) if self._everywhere else node

    visit_AssignBlock = visit_FilterBlock = visit_CallBlock = visit_Macro


def _gatherers(tree: nodes.Node) -> list[tuple[str, str]]:
    """Each `ns.text` of a `{% set ns.text = ns.text + ... %}`."""
    return [
        (node.target.name, node.target.attr)
        for node in tree.find_all(nodes.Assign)
        if isinstance(node.target, nodes.NSRef)
        and isinstance(node.node, nodes.Add | nodes.Concat)
        and any(read.attr == node.target.attr for read in node.node.find_all(nodes.Getattr))
    ]


@lru_cache(64)
def _signed(source: str, everywhere: bool, gatherer: tuple[str, str] | None) -> Template:
    own = Sandbox()
    own.filters["owner of"] = _owner
    return own.build(_Signer(everywhere, gatherer).visit(own.parse(source)))


@lru_cache(64)
def _ways(source: str) -> list[tuple[bool, tuple[str, str] | None]]:
    """How a template may be signed, the likeliest first."""
    gatherers = list(dict.fromkeys(_gatherers(sandbox().parse(source))))[:_MOST_GATHERERS]
    return [(False, None), (True, None), *((True, gatherer) for gatherer in gatherers)]


def assistant_stretches(chat: Chat, whole: str) -> list[Stretch]:
    """In order, and none empty. There are none if the template's loops do not show them."""
    for way in blaming_template(_ways, chat.source):
        # The true template has run, so a fault here is that of a sign.
        with suppress(ValueError):
            template = blaming_template(_signed, chat.source, *way)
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
