"""Extracts the document, a text or a chat, from a record of JSON or a row of a table."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from piecemill.calls.texts import check_text
from piecemill.chat import records

TEXT = "text"
_JSON_TYPES = {
    dict: "an object",
    list: "an array",
    str: "a string",
    float: "a number",
    int: "a number",
}
_ARRAY_OF_OBJECTS = re.compile(r"\s*\[\s*\{")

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
    With `prefer_chats`, a record that has both a chat and a "text" is a chat.
    """

    def __init__(
        self, name: str, encode_chat: EncodeChat | None = None, prefer_chats: bool = False
    ) -> None:
        self.name, self._encode_chat, self._prefer_chats = name, encode_chat, prefer_chats
        self.has_chats: bool | None = None

    def expect_texts(self) -> bool:
        """Accept only texts from now on. Returns False, and does nothing, after any chat."""
        self.has_chats = bool(self.has_chats)
        return not self.has_chats

    @property
    def takes_any_string(self) -> bool:
        """Whether every string in the field is a text, so that a faster reader can extract them."""
        return self.has_chats is False and self.name not in records.MESSAGE_LISTS

    def looks_for_chat(self, keys: Collection[str]) -> bool:
        """Whether a record with these keys is read as a chat if it has the keys of one."""
        is_open = self.name == TEXT and self.has_chats is not False
        return is_open and bool(self.has_chats or self._prefer_chats or TEXT not in keys)

    def holds_messages(self, value: object) -> bool:
        """Whether the field's value is a list of messages, or such a list as JSON text."""
        if not isinstance(value, str):
            return isinstance(value, list) and any(isinstance(item, dict) for item in value)
        if self.name == TEXT or self.takes_any_string or not _ARRAY_OF_OBJECTS.match(value):
            return False
        if self.has_chats or self.name in records.MESSAGE_LISTS:
            return True
        try:
            return self._encode_chat is not None and all(map(records.is_message, json.loads(value)))
        except (ValueError, RecursionError):
            return False

    def check_columns(self, names: Sequence[str], where: str, what: str) -> None:
        """Raise a ValueError unless a table has the field, or a chat's columns, exactly once."""
        is_chat = self.looks_for_chat(names) and records.chat_key(dict.fromkeys(names, True))
        for name in [key for key in records.KEYS if key in names] if is_chat else [self.name]:
            if names.count(name) != 1:
                raise ValueError(
                    f"{where}there must be one column {name!r}; {what} has {records.listed(names)}"
                )

    def document(self, record: dict[str, Any], what: str = "line") -> Any:
        """Return a `str` or an encoded chat. A ValueError says what is wrong with the record."""
        if self.looks_for_chat(record) and records.chat_key(record):
            return self._chat(*records.chat_of(record))
        holder, value = _find(record, self.name, what)
        if self.holds_messages(value):
            return self._chat(*records.chat_in(holder, value, self.name))
        if isinstance(value, str) and not self.has_chats:
            check_text(f"the field {self.name!r}", value)
            self.has_chats = False
            return value
        wanted = "a list of messages" if self.has_chats else "a string"
        raise ValueError(f"the field {self.name!r} is {describe(value)}, not {wanted}")

    def _chat(self, messages: list[Any], options: dict[str, Any]) -> Any:
        if self._encode_chat is None:
            raise ValueError("a chat, where only texts are read")
        if self.has_chats is False:
            raise ValueError(f"the field {self.name!r} is an array, not a string as before")
        try:
            encoded = self._encode_chat(messages, options)
        except TypeError as error:
            raise ValueError(str(error)) from None
        self.has_chats = True
        return encoded


def _find(record: dict[str, Any], name: str, what: str) -> tuple[dict[str, Any], Any]:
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
            raise ValueError(f"there is no field {name!r}; the {what} has {records.listed(record)}")
    return holder, value
