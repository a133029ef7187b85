"""Shortens a chat to a budget of tokens."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from piecemill.chat.copying import fields_of

_KEPT_ROLES = ("system", "developer")
_USER_ROLES = ("user", "human")
_TOOL_ROLES = ("tool", "ipython", "function", "observation")


def reusable(message: Any) -> Any:
    """The message itself, or a copy if reading it would use up an iterator in it."""
    fields = fields_of(message)
    if fields is None or not any(isinstance(value, Iterator) for value in fields.values()):
        return message
    return {k: list(value) if isinstance(value, Iterator) else value for k, value in fields.items()}


def fit(
    messages: list[Any],
    max_length: int,
    cut: int | None,
    count: Callable[[list[Any]], int],
    token_ends: Callable[[str], list[int]],
) -> list[Any]:
    """`Tokenizer.fit_chat`. Every chat that it returns has been counted."""
    if count(messages) <= max_length:
        return messages
    rows = [fields_of(message) or {} for message in messages]
    roles = [str(row.get("role")).lower() for row in rows]

    def kept_from(start: int, chat: list[Any]) -> list[Any]:
        return [m for n, m in enumerate(chat) if n >= start or roles[n] in _KEPT_ROLES]

    newest_first = _turn_starts(rows, roles) or [0]
    turns = _how_many(newest_first, lambda start: count(kept_from(start, messages)) <= max_length)
    if turns:
        return kept_from(newest_first[turns - 1], messages)
    last, needed = newest_first[0], count(kept_from(newest_first[0], messages))
    too_long = f"the system messages and the last turn take {needed:,} tokens, over {max_length:,}"
    if cut is None:
        raise ValueError(f"{too_long}; pass cut=-1, or the index of another message to shorten")
    if cut < last and roles[cut] not in _KEPT_ROLES:
        raise ValueError(f"{too_long}, and message {cut}, which cut names, is not among them")

    def shortened(length: int) -> list[Any]:
        message = {**rows[cut], "content": _head(rows[cut]["content"], length)}
        return kept_from(last, [*messages[:cut], message, *messages[cut + 1 :]])

    lengths = token_ends("".join(_texts(rows[cut].get("content"))))
    if tokens := _how_many(lengths, lambda length: count(shortened(length)) <= max_length):
        return shortened(lengths[tokens - 1])
    raise ValueError(f"{too_long}, and shortening message {cut} does not save enough")


def _turn_starts(rows: Sequence[Mapping[Any, Any]], roles: list[str]) -> list[int]:
    """The user's messages, newest first, except those between a tool call and its results."""
    starts, awaits_call = [], False
    for number, role in reversed(list(enumerate(roles))):
        if role in _TOOL_ROLES or (role in _USER_ROLES and _is_result(rows[number])):
            awaits_call = True
        elif role in _USER_ROLES and not awaits_call:
            starts.append(number)
        elif role not in _USER_ROLES + _KEPT_ROLES:
            awaits_call = False
    return starts


def _how_many(choices: Sequence[int], fits: Callable[[int], bool]) -> int:
    """How many of these ever longer choices fit. The last of those has been tried.

    It doubles before it bisects, so the work grows with the budget and not with the chat.
    """
    low, high = 0, 1
    while high <= len(choices) and fits(choices[high - 1]):
        low, high = high, 2 * high
    high = min(high - 1, len(choices))
    return bisect_left(choices, True, low, high, key=lambda choice: not fits(choice))


def _is_result(message: Mapping[Any, Any]) -> bool:
    """Whether a user's message holds a tool's result, as in Anthropic's and Qwen's forms."""
    if "".join(_texts(content := message.get("content"))).startswith("<tool_response>"):
        return True
    parts = [fields_of(part) or {} for part in _parts(content)]
    return any(part.get("type") == "tool_result" for part in parts)


def _parts(content: Any) -> list[Any]:
    if isinstance(content, str) or "type" in (fields_of(content) or {}):
        return [content]
    return list(content) if isinstance(content, Sequence) or hasattr(content, "tolist") else []


def _text_of(part: Any) -> str:
    text = part if isinstance(part, str) else (fields_of(part) or {}).get("text")
    return text if isinstance(text, str) else ""


def _texts(content: Any) -> list[str]:
    return list(map(_text_of, _parts(content)))


def _head(content: Any, length: int) -> Any:
    """The content with only its first `length` characters of text. Other parts stay."""
    if isinstance(content, str):
        return content[:length]
    parts = []
    for part in _parts(content):
        text = _text_of(part)
        if len(text) <= length:
            parts.append(part)
        elif length:
            parts.append({"type": "text", "text": text[:length]})
        length = max(length - len(text), 0)
    return parts
