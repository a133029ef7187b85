"""Copies a caller's objects into JSON's types, so that a template cannot call their methods."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, MethodType
from typing import Any

_SCALARS = frozenset((int, float, bool, type(None)))
# The fields of a message whose values templates write out.
_WRITTEN_FIELDS = ("role", "content", "tool_calls", "tool_responses")
# The keys under which a part holds pixels or samples. Templates write only a placeholder for them.
_MEDIA = ("image", "video", "audio", "input_image", "input_audio", "data")


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a mapping, a dataclass or a pydantic model, or None for anything else."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if callable(getattr(value, "model_dump", None)) else None


def plain(value: Any, lossless: bool = False) -> Any:
    """A deep copy in JSON's types.

    Any other object becomes the name of its type, such as "<ndarray>", as in transformers. With
    `lossless`, an array or an iterator becomes a list instead, and other objects are a TypeError.
    """
    kind = type(value)
    if kind is str:
        value.encode()  # This raises for a lone surrogate, which could pass for one of our marks.
        return value
    if kind in _SCALARS:
        return value
    if kind is dict:
        copy = {}
        for key, item in value.items():
            if not (type(item) is str and item.isascii()):
                item = plain(item, lossless and not _is_media(value, key))
            copy[key if type(key) is str and key.isascii() else plain(key)] = item
        return copy
    if isinstance(value, list | tuple):
        items = [plain(item, lossless) for item in value]
        return items if lossless or isinstance(value, list) else tuple(items)
    if isinstance(value, str):
        return plain(str.__str__(value))
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    if kind.__module__ == "numpy" and (lossless or not hasattr(value, "__len__")):
        return plain(value.tolist(), lossless)
    if (fields := fields_of(value)) is not None:
        return plain(dict(fields), lossless)
    if not lossless:
        return f"<{kind.__name__}>"
    if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
        return plain(list(value), lossless)
    raise TypeError(
        f"it holds a {kind.__name__}, which a template cannot write; convert it to text"
    )


def _is_media(holder: dict[Any, Any], key: Any) -> bool:
    return key in _MEDIA and isinstance(kind := holder.get("type"), str) and kind.startswith(_MEDIA)


def plain_rows(name: str, given: Any, lossless: bool) -> list[dict[Any, Any]]:
    """A copy of the argument `messages`, `tools` or `documents`."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of dicts, not {type(given).__name__}")
    rows = []
    for number, row in enumerate(given):
        if name == "tools" and isinstance(row, FunctionType | MethodType):
            row = _schema_of(row)
        if type(fields := row) is not dict and (fields := fields_of(row)) is None:
            raise TypeError(f"row {number} of {name} must be a dict, not {type(row).__name__}")
        try:
            is_message = lossless and name == "messages"
            rows.append(_plain_message(fields) if is_message else plain(fields, lossless))
        except TypeError as error:
            raise TypeError(f"row {number} of {name}: {error}") from None
    return rows


def _plain_message(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    # A message may carry other fields, such as a timestamp, that no template reads.
    copy = {}
    for key, value in fields.items():
        copy[key if type(key) is str and key.isascii() else plain(key)] = (
            value
            if type(value) is str and value.isascii()
            else plain(value, key in _WRITTEN_FIELDS)
        )
    return copy


def _schema_of(function: Any) -> Any:
    if find_spec("transformers") is None:
        raise TypeError("a function as a tool needs transformers; pass its JSON schema instead")
    return import_module("transformers.utils").get_json_schema(function)
