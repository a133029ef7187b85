"""Extracts the document, a text or a chat, from a line of JSON or a row of Parquet."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from piecemill.calls.texts import check_text
from piecemill.chat.records import options_of, with_roles

TEXT, MESSAGES = "text", "messages"
_JSON_TYPES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    float: "a number",
    int: "a number",
}

# Takes the messages and the options of `encode_chat`.
EncodeChat = Callable[[list[Any], dict[str, Any]], Any]


def describe(value: object) -> str:
    """Name the type of a JSON value, for an error message."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return _JSON_TYPES.get(type(value), type(value).__name__)


class Field:
    """Selects a field of each record. The first valid record decides between chats and texts.

    A chat is encoded as soon as it is read, so that an error in it is reported with its line.
    """

    def __init__(self, name: str, encode_chat: EncodeChat | None = None) -> None:
        self.name, self._encode_chat = name, encode_chat
        self.has_chats: bool | None = None if encode_chat else False

    def expect_texts(self) -> bool:
        """Accept only texts from now on. Returns False, and does nothing, after any chat."""
        self.has_chats = bool(self.has_chats)
        return not self.has_chats

    def document(self, record: dict[str, Any]) -> Any:
        """Return a `str` or an encoded chat. A ValueError says what is wrong with the record."""
        name = self.name
        if name == TEXT and self.has_chats is not False and MESSAGES in record:
            name = MESSAGES if self.has_chats or TEXT not in record else TEXT
        holder, value = _find(record, name)
        if isinstance(value, str) and not self.has_chats:
            check_text(f"the field {name!r}", value)
            self.has_chats = False
            return value
        is_chat = isinstance(value, list) and any(isinstance(item, dict) for item in value)
        if is_chat and self._encode_chat and self.has_chats is not False:
            try:
                encoded = self._encode_chat(with_roles(value), options_of(holder))
            except TypeError as error:
                raise ValueError(str(error)) from None
            self.has_chats = True
            return encoded
        wanted = "a list of messages" if self.has_chats else "a string"
        raise ValueError(f"the field {name!r} is {describe(value)}, not {wanted}")


def _find(record: dict[str, Any], name: str) -> tuple[dict[str, Any], Any]:
    """Look up a field such as `data.turns.0.text`. Returns its enclosing object and its value."""
    if name in record:
        return record, record[name]
    holder, value = record, record
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            holder, value = value, value[step]
        else:
            fields = ", ".join(repr(key[:40]) for key in list(record)[:10]) or "none"
            raise ValueError(f"there is no field {name!r}; the line has {fields}")
    return holder, value
