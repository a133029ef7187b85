"""Adapts messages to what a template takes, as a server does, and refuses to lose any of them."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

from piecemill.chat.adapting.forms import Forms, Speaker
from piecemill.chat.adapting.losses import (
    OPTIONAL,
    find_losses,
    function_of,
    is_parts,
    is_text_part,
    shape,
)
from piecemill.chat.inputs import Chat, Message
from piecemill.chat.rendering.time_limit import OutOfTimeError

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "gpt": "assistant",
}
_SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "ipython", "function", "observation"), "tool"),
}
# OpenAI's other names for a text part, and the key that holds the text.
_TEXT_TYPES = {"input_text": "text", "output_text": "text", "refusal": "refusal"}
# Where Llama, LangChain and Anthropic have a tool call's arguments.
_ARGUMENT_KEYS = ("parameters", "args", "input")
# The remembered shapes hold this many messages at most.
_REMEMBERED_MESSAGES = 100_000


class Adapter:
    """Adapts chats to one template, under one choice of its variables."""

    def __init__(self, chat: Chat, named_roles: set[str]) -> None:
        """`named_roles` has every role that the template's text names."""
        self._forms, self._named_roles = Forms(chat), named_roles
        self._roles_with_plain_text: set[str] = set()
        self._lossless_shapes: set[Hashable] = set()
        self._remembered_messages = 0

    def adapt(self, chat: Chat) -> None:
        """Change the chat's own copy of the messages. Raises if the template would lose any."""
        key = self.reshape(chat)
        if tools := chat.variables["tools"]:
            if "input_schema" not in chat.source:
                tools[:] = map(_usual_tool, tools)
            key += (frozenset((str(tool.get("type")), *tool) for tool in tools),)
        # If the template fails on the skeleton, the real rendering will give the error.
        if key in self._lossless_shapes or (losses := find_losses(chat)) is None:
            return
        if losses := [loss for loss in losses if not loss.startswith(OPTIONAL)]:
            more = f" and {len(losses) - 1} more" if len(losses) > 1 else ""
            raise ValueError(
                f"the chat template would leave out {losses[0]}{more}; use another template, or "
                "pass adapt=False to accept the loss"
            )
        self._remembered_messages += len(key)
        if self._remembered_messages > _REMEMBERED_MESSAGES:
            self._lossless_shapes, self._remembered_messages = set(), len(key)
        self._lossless_shapes.add(key)

    def reshape(self, chat: Chat) -> tuple[Hashable, ...]:
        """Put each message into a form that the template takes, and return their shapes."""
        shapes: list[Hashable] = []
        call_numbers: dict[str, int] = {}
        for number, message in enumerate(chat.messages):
            role, content = message.get("role"), message.get("content")
            is_plain = len(message) == 2 and type(role) is type(content) is str and content
            if is_plain and role in self._roles_with_plain_text:
                shapes.append(role)
                continue
            try:
                self._adapt_message(message)
            except ValueError as error:
                # A trial of the template timed out, which is not this message's fault.
                if isinstance(error.__cause__, OutOfTimeError):
                    raise
                raise ValueError(f"message {number} {error}") from None
            if is_plain and (role, content) == (message["role"], message["content"]):
                self._roles_with_plain_text.add(message["role"])
                shapes.append(role)
            else:
                shapes.append(shape(message, call_numbers))
        return tuple(shapes)

    def _adapt_message(self, message: Message) -> None:
        if type(role := message.get("role")) is not str:
            fields = ", ".join(repr(key)[:40] for key in list(message)[:10]) or "none"
            raise ValueError(f"has no text as its 'role'; its fields are {fields}")
        if role not in self._named_roles and (lower := role.lower()) in _ROLES:
            role = message["role"] = lower if lower in self._named_roles else _ROLES[lower]
        speaker = _SPEAKERS.get(role, "user")
        if calls := message.get("tool_calls"):
            if type(calls) is not list or not all(type(call) is dict for call in calls):
                raise ValueError("has tool_calls that are not a list of objects")
            speaker = "caller"
            for call in calls:
                self._adapt_arguments(function_of(call))
        else:
            # Clients send an empty list, which some templates take for a turn of calls.
            message.pop("tool_calls", None)
        # Some servers send the reasoning under one name, and an empty string under another.
        if message.get("reasoning_content") == "":
            reasoning = message.get("reasoning") or message.get("thinking") or ""
            message["reasoning_content"] = message["thinking"] = reasoning
        if not message.get("content") and type(message.get("refusal")) is str:
            message["content"] = message["refusal"]
        if "content" in message or not self._forms.takes(speaker, "null"):
            message.setdefault("content", "")
            message["content"] = self._adapted_content(message, speaker)

    def _adapted_content(self, message: Message, speaker: Speaker) -> Any:
        content, takes = message["content"], self._forms.takes
        if type(content) is dict and "type" in content and speaker != "tool":
            content = message["content"] = [content]
        if type(content) is list and (speaker != "tool" or is_parts(message) or _has_text(content)):
            parts = list(map(_usual_part, content))
            other = next((part for part in parts if not is_text_part(part)), None)
            if takes(speaker, "one part") and (other or len(parts) == 1 or takes(speaker, "parts")):
                return parts
            if other:
                raise ValueError(
                    f"has a part of type {other['type']!r}, but the chat template takes only text"
                )
            content = "\n".join(part["text"] for part in parts)
        if type(content) is str and not takes(speaker, "text"):
            return [{"type": "text", "text": content}]
        return content

    def _adapt_arguments(self, function: Message) -> None:
        if "name" not in function:
            raise ValueError("has a tool call with no function's 'name'")
        for key in _ARGUMENT_KEYS:
            if function.get(key) and not function.get("arguments"):
                function["arguments"] = function.pop(key)
        arguments, form = function.get("arguments"), self._forms.arguments
        if arguments is None or arguments == "":
            arguments = function["arguments"] = {}
        if type(arguments) is not str:
            if form == "text":
                function["arguments"] = json.dumps(arguments)
        elif form == "object":
            if (parsed := _parsed_object(arguments)) is not None:
                function["arguments"] = parsed
            elif not self._forms.writes_any_arguments:
                raise ValueError(f"has tool arguments that are no JSON object: {arguments[:60]!r}")


def _usual_tool(tool: Message) -> Message:
    """Convert Anthropic's form of a tool, in which templates would find no parameters."""
    if "input_schema" not in tool:
        return tool
    function = {key: tool[key] for key in ("name", "description") if key in tool}
    return {"type": "function", "function": function | {"parameters": tool["input_schema"]}}


def _has_text(content: list[Any]) -> bool:
    return any(type(part) is dict and str(part.get("type")) in _TEXT_TYPES for part in content)


def _usual_part(part: Any) -> Message:
    if type(part) is str:
        return {"type": "text", "text": part}
    if type(part) is not dict:
        raise ValueError(f"has a part that is {type(part).__name__}, not text or an object")
    # A table gives each part the keys of all parts, with nulls, and templates test for the keys.
    usual = {key: value for key, value in part.items() if value is not None}
    kind = usual.setdefault("type", next(iter(usual), None))
    if type(kind) is not str:
        raise ValueError("has a part with no type")
    if kind in _TEXT_TYPES:
        usual = {"type": "text", "text": usual.get(_TEXT_TYPES[kind])}
    if usual["type"] == "text" and not is_text_part(usual):
        raise ValueError(f"has a part of type {kind!r} with no text")
    return usual


def _parsed_object(text: str) -> Message | None:
    try:
        parsed = json.loads(text)
        # An escape can spell a lone surrogate, which could pass for one of our marks.
        if "\\u" in text:
            json.dumps(parsed, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return parsed if type(parsed) is dict else None
