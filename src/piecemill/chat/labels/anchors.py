"""Finds where each text of each message lies in the rendered chat.

The chat is rendered once more with a numbered anchor at both ends of each text, as in
"Zq7Q3qZHello!Zq7Q3qZ". Wherever the template moves, joins or escapes the text, the anchors go with
it. With them removed the result must equal the true text, which proves that they changed nothing.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from jinja2 import nodes

from piecemill.chat.inputs import REASONING, Chat, Message
from piecemill.chat.rendering import blaming_template, sandbox, whole_text

_END_OF_REASONING = re.compile("think|thought|reason|channel", re.IGNORECASE)
# These keys hold names that templates compare, and not text that they write.
_UNMARKED_KEYS = ("type", "id", "tool_call_id")


class AnchoredText(NamedTuple):
    """A stretch of a message's text that has an anchor at each end."""

    message: int
    by_model: bool
    is_reasoning: bool = False


class Anchor(NamedTuple):
    """The place of an anchor in the true text, and the number of its piece."""

    position: int
    piece: int


class Rendering(NamedTuple):
    """A text with its anchors taken out, and their places."""

    text: str
    anchors: list[Anchor]

    @property
    def tail(self) -> str:
        """What the template wrote after the last anchor."""
        return self.text[self.anchors[-1].position :] if self.anchors else self.text

    @property
    def last_piece(self) -> int | None:
        return self.anchors[-1].piece if self.anchors else None


def _sought(tree: nodes.Template) -> Iterator[nodes.Node]:
    for node in tree.find_all((nodes.Call, nodes.Filter, nodes.Compare, nodes.Assign)):
        if isinstance(node, nodes.Compare):
            yield from (node.expr, *(operand.expr for operand in node.ops))
        else:
            yield from [node.node] if isinstance(node, nodes.Assign) else node.args  # type: ignore[attr-defined]


@lru_cache(64)
def _separators(source: str) -> re.Pattern[str]:
    """The signs and tags, such as "</think>", that a template may look for in a text.

    Anchors go beside these and not around them, so that `startswith` and `split` work as before.
    """
    tree = blaming_template(sandbox().parse, source)
    constants = (node.value for node in _sought(tree) if isinstance(node, nodes.Const))
    texts = {value.strip() for value in constants if isinstance(value, str)} | {"</think>"}
    signs = sorted((text for text in texts if re.search(r"[^\w\s]", text)), key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, signs))})")


class AnchoredChat:
    """A copy of a chat in which the texts have anchors.

    Attributes:
        messages: The anchored messages.
        pieces: What each anchor's number stands for.
    """

    def __init__(self, chat: Chat, text: str, model_roles: Collection[str], names: bool) -> None:
        """`text` is the true text. With `names`, names of tools and speakers get anchors too."""
        self._chat, self._names, self._separators = chat, names, _separators(chat.source)
        # No anchor can be forged, because the true text does not contain this prefix in any case.
        taken = set(re.findall(r"zq(\d+)q", text.lower()))
        self._prefix = next(f"Zq{n}Q" for n in count(7) if str(n) not in taken)
        self._anchor = re.compile(rf"{self._prefix}(\d+)qZ", re.IGNORECASE)
        self.pieces: list[AnchoredText] = []
        self.messages = [
            self._message(number, message, message.get("role") in model_roles)
            for number, message in enumerate(chat.messages)
        ]

    def render(self, messages: list[Message], prompt: bool, all_tools: bool = True) -> Rendering:
        """Render some of the anchored messages. Raises ValueError if the template fails.

        Writing out many tools takes most of a short rendering's time, so one may stand for all.
        """
        tools = self._chat.variables["tools"]
        tools = tools[:1] if tools and not all_tools else tools
        chat = self._chat.having(messages=messages, add_generation_prompt=prompt, tools=tools)
        parts = self._anchor.split(whole_text(chat))
        anchors, position = [], 0
        for text, number in zip(parts[::2], parts[1::2], strict=False):
            position += len(text)
            anchors.append(Anchor(position, int(number)))
        return Rendering("".join(parts[::2]), anchors)

    def _message(self, number: int, message: Message, by_model: bool) -> Message:
        own, foreign = AnchoredText(number, by_model), AnchoredText(number, False)
        copy = dict(message)
        # The same reasoning stands under several names, of which a template writes one.
        reasoning = next((message[name] for name in REASONING if message.get(name)), None)
        anchored = self._value(reasoning, own._replace(is_reasoning=True))
        for key, value in message.items():
            if key in REASONING and value == reasoning:
                copy[key] = anchored
            elif key == "tool_responses" or (key == "name" and self._names):
                copy[key] = self._value(value, foreign)
            elif key in ("content", "tool_calls", "tool_plan", "function_call", *REASONING):
                copy[key] = self._value(value, own)
        return copy

    def _value(self, value: Any, piece: AnchoredText, key: Any = None) -> Any:
        if type(value) is str:
            if key in _UNMARKED_KEYS or (key == "name" and not self._names):
                return value
            # Anthropic signs reasoning. A template that omits the signature has not removed that.
            if key == "signature" and piece.is_reasoning:
                return value
            return self._text(value, piece)
        if type(value) is dict:
            if value.get("type") in REASONING:
                piece = piece._replace(is_reasoning=True)
            return {key: self._value(item, piece, key) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._value(item, piece) for item in value)
        return value

    def _text(self, text: str, piece: AnchoredText) -> str:
        # The texts between separators are at the even places.
        parts = self._separators.split(text)
        ends = [n for n in range(1, len(parts), 2) if _END_OF_REASONING.search(parts[n])]
        for place in range(0, len(parts), 2):
            # Anchors go inside the whitespace at a text's ends, which templates trim.
            if core := (part := parts[place]).strip():
                is_reasoning = bool(ends) and place < ends[-1]
                self.pieces.append(piece._replace(is_reasoning=True) if is_reasoning else piece)
                anchor = f"{self._prefix}{len(self.pieces) - 1}qZ"
                parts[place] = part.replace(core, anchor + core + anchor, 1)
        return "".join(parts)
