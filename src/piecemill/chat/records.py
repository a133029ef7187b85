"""A chat as JSON has it: a list of messages, or an object such as a request or a dataset's row."""

from __future__ import annotations

import json
from typing import Any

# What an object may have beside its messages. Anything else, such as "model", is passed over.
OPTIONS = (
    "tools",
    "documents",
    "add_generation_prompt",
    "continue_final_message",
    "chat_template_kwargs",
)


def options_of(record: dict[str, Any]) -> dict[str, Any]:
    """The options of `encode_chat` that an object states."""
    options = {name: record[name] for name in OPTIONS if record.get(name) is not None}
    for name in ("tools", "documents", "chat_template_kwargs"):
        # Datasets keep these as JSON text, since their shape differs from row to row.
        if isinstance(options.get(name), str):
            options[name] = _parsed(options[name] or "null", name)
    if not isinstance(options.get("chat_template_kwargs") or {}, dict):
        raise ValueError("chat_template_kwargs must be an object")
    return options


def with_roles(messages: list[Any]) -> list[Any]:
    """The messages, if each has a role. Many templates would pass over the others in silence."""
    for number, message in enumerate(messages):
        if isinstance(message, dict) and not isinstance(message.get("role"), str):
            fields = ", ".join(repr(key[:40]) for key in list(message)[:10]) or "none"
            raise ValueError(f"message {number} has no text as its 'role'; its fields are {fields}")
    return messages


def read_chat(text: str) -> tuple[list[Any], dict[str, Any]]:
    """The messages and options in a JSON text."""
    record = _parsed(text.removeprefix("\ufeff"), "the chat")
    if isinstance(record, list):
        return with_roles(record), {}
    if isinstance(record, dict) and isinstance(record.get("messages"), list):
        return with_roles(record["messages"]), options_of(record)
    raise ValueError("a chat must be a list of messages, or an object with one as 'messages'")


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"{what} is not JSON: {error}") from None
    except RecursionError:
        raise ValueError(f"{what} is nested too deeply") from None
