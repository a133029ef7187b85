"""Parses the subset of the Protocol Buffers wire format that SentencePiece models use."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

_Value = TypeVar("_Value", int, bytes)
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_CUT_OFF = "the file is cut off or damaged: a field runs past its end"


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise ValueError(_CUT_OFF)


def fields(data: bytes, at: int = 0) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number, and its value: an int for a varint, else its bytes."""
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if number == 0 or wire_type not in (_VARINT, _SIZED, *_FIXED_SIZES):
            raise ValueError("the file is damaged: it has a field of no known type")
        value, at = (
            (_FIXED_SIZES[wire_type], at) if wire_type in _FIXED_SIZES else _varint(data, at)
        )
        if wire_type == _VARINT:
            yield number, value
            continue
        if value > len(data) - at:
            raise ValueError(_CUT_OFF)
        yield number, data[at : at + value]
        at += value


class Message:
    """A parsed message. If a field is repeated, its last value is kept."""

    def __init__(self, data: bytes) -> None:
        self._values = dict(fields(data))

    def with_field(self, number: int, value: int) -> Message:
        """A copy in which one field has another value."""
        copy = Message(b"")
        copy._values = self._values | {number: value}
        return copy

    def get(self, number: int, default: _Value) -> _Value:
        """A field, which must have the default's type."""
        value = self._values.get(number, default)
        if not isinstance(value, type(default)):
            raise ValueError(f"the file is damaged: field {number} has the wrong type")
        return value
