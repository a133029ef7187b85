"""Finds what a template would leave out of a chat.

Searching the real text would not do, since a short message such as "OK" may also occur elsewhere.
So we render a skeleton of the chat, which has a unique word in place of each text, and see which
words are missing. The result depends only on the chat's `shape`, so callers can remember it.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

from piecemill.chat.inputs import REASONING, Chat, Message
from piecemill.chat.rendering import text_or_none

# A number stays a number, since some templates write only strings. These digits come before it.
_NUMBER = "730491"
_WORD = re.compile(rf"zq(\d+)word|{_NUMBER}(\d{{8}})", re.IGNORECASE)
# No template reads this key. If it appears in the output, the template has printed a whole content
# part as a Python or JSON object instead of its text.
_CANARY = "zqcanary"
# A template is allowed to leave out an assistant's text beside a tool call. The description of such
# a loss starts with this word.
OPTIONAL = "optional"
# Where a message with no content may have its text, as Gemini's has in "parts".
_OTHER_CONTENT = ("parts", "text", "value", "message", "audio")
_EMPTY: tuple[object, ...] = (None, "", [], [{"type": "text", "text": ""}])


def is_parts(message: Message) -> bool:
    """Whether the content is a list of parts, and not text or a tool's structured result."""
    content = message.get("content")
    if type(content) is not list:
        return False
    return message["role"] != "tool" or not content or any(map(is_text_part, content))


def is_text_part(part: Any) -> bool:
    """Whether this is a text part in the usual form."""
    return type(part) is dict and part.get("type") == "text" and type(part.get("text")) is str


def function_of(call: Any) -> Any:
    """The part of a tool call, or of a tool, that has its name."""
    return call["function"] if type(call) is dict and type(call.get("function")) is dict else call


def shape(message: Message, call_numbers: dict[str, int]) -> Hashable:
    """A cache key with every property of a message that decides whether a template writes it.

    Some templates find a result by its call's id, so `call_numbers` numbers the ids of a chat.
    """
    content = message.get("content")
    form: tuple[object, ...] = type(content), bool(content)
    if is_parts(message):
        form = tuple((part["type"], bool(part.get("text"))) for part in message["content"])
    calls = message.get("tool_calls", ())
    ids = [call.get("id") for call in calls] + [message.get("tool_call_id")]
    numbers = [call_numbers.setdefault(id, len(call_numbers)) for id in map(str, ids)]
    call_forms = [(str(call.get("type")), *call) for call in calls]
    return message["role"], form, *message, *map(bool, message.values()), *numbers, *call_forms


class _Skeleton:
    """Builds the skeleton, and remembers what each word stands for."""

    def __init__(self) -> None:
        self.meanings: list[str] = []

    def word(self, meaning: str) -> str:
        self.meanings.append(meaning)
        return f"Zq{len(self.meanings) - 1}word"

    def message(self, number: int, message: Message) -> Message:
        name = f"message {number} (role {message['role']!r})"
        # Long reasoning would only slow the rendering.
        copy = message | {field: "Hm." for field in REASONING if message.get(field)}
        if calls := message.get("tool_calls"):
            copy["tool_calls"] = [
                self._call(call, f"tool call {n} of {name}") for n, call in enumerate(calls)
            ]
        is_empty = not calls and message.get("content") in _EMPTY
        for field in ("function_call", "tool_responses", *(_OTHER_CONTENT if is_empty else ())):
            if message.get(field):
                copy[field] = self._data(message[field], f"the {field} of {name}")
        content, prefix = message.get("content"), f"{OPTIONAL} " if calls else ""
        if is_parts(message):
            copy["content"] = [
                part
                | {"text": part["text"] and self.word(f"{prefix}part {n} of {name}"), _CANARY: 1}
                if is_text_part(part)
                else part | {_CANARY: 1}
                for n, part in enumerate(message["content"])
            ]
        elif content not in _EMPTY:
            copy["content"] = self._data(content, prefix + name)
        return copy

    def _call(self, call: Message, meaning: str) -> Message:
        function, word = function_of(call), self.word(meaning)
        is_text = type(function.get("arguments")) is str
        changed = function | {"arguments": f'{{"a": "{word}"}}' if is_text else {"a": word}}
        return changed if function is call else call | {"function": changed}

    def _data(self, value: Any, meaning: str) -> Any:
        """Copy the value with one word for all its strings and numbers. Any one may appear."""
        number = int(f"{_NUMBER}{len(self.meanings):08}")
        word, count = self.word(meaning), 0

        def replaced(item: Any) -> Any:
            nonlocal count
            if type(item) is dict:
                return {k: v if k == "type" else replaced(v) for k, v in item.items()}
            if type(item) is list:
                return list(map(replaced, item))
            if item is None:
                return None
            count += 1
            return word if type(item) is str else number

        copy = replaced(value)
        if count == 0:
            self.meanings.pop()
        return copy

    def tools(self, tools: list[Message]) -> list[Message]:
        """Replace only the descriptions, because some templates know built-in tools by name."""
        word = self.word("the tools")
        described = [function_of(tool) | {"description": word} for tool in tools]
        return [
            function if function_of(tool) is tool else tool | {"function": function}
            for tool, function in zip(tools, described, strict=True)
        ]


def find_losses(chat: Chat) -> list[str] | None:
    """Name what the template leaves out or garbles. Returns None if the template fails."""
    skeleton = _Skeleton()
    messages = [skeleton.message(n, message) for n, message in enumerate(chat.messages)]
    tools = chat.variables["tools"]
    chat = chat.having(messages=messages, tools=tools and skeleton.tools(tools))
    if (text := text_or_none(chat)) is None:
        return None
    shown = {int(word or number) for word, number in _WORD.findall(text)}
    losses = [meaning for n, meaning in enumerate(skeleton.meanings) if n not in shown]
    # A template may print tools without their descriptions, and documents and media get no word.
    # These count as written if removing them changes the rendered text.
    if "the tools" in losses and text != text_or_none(chat.having(tools=None)):
        losses.remove("the tools")
    if chat.variables["documents"] and text == text_or_none(chat.having(documents=None)):
        losses.append("the documents")
    if _CANARY in text:
        return [*losses, _printed_list(chat)]
    for (role, kind), (number, place) in _media(messages).items():
        without = [_without_parts(m, kind) if m["role"] == role else m for m in messages]
        if text == text_or_none(chat.having(messages=without)):
            losses.append(f"part {place} (type {kind!r}) of message {number} (role {role!r})")
    return losses


def _printed_list(chat: Chat) -> str:
    numbers = [str(n) for n, message in enumerate(chat.messages) if is_parts(message)]
    return f"the parts of message {' or '.join(numbers[:5])}, for which it would print a list"


def _media(messages: list[Message]) -> dict[tuple[str, str], tuple[int, int]]:
    """For each role and each type of part that is not text, where the first such part is."""
    found: dict[tuple[str, str], tuple[int, int]] = {}
    for number, message in enumerate(messages):
        for place, part in enumerate(message["content"] if is_parts(message) else ()):
            if not is_text_part(part) and part["type"] not in REASONING:
                found.setdefault((message["role"], part["type"]), (number, place))
    return found


def _without_parts(message: Message, kind: str) -> Message:
    if not is_parts(message):
        return message
    return message | {"content": [part for part in message["content"] if part["type"] != kind]}
