"""The truncation and padding settings of `tokenizers`, with its defaults and its JSON."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, get_args

import msgspec

from piecemill.base import limits
from piecemill.base.arguments import choice, integer
from piecemill.calls.texts import check_text
from piecemill.rows import plan
from piecemill.rows.padding import padded_width
from piecemill.rows.plan import Side
from piecemill.spec.component import Count

_ID_MAX = 2**31 - 1
_Direction = Literal["Right", "Left"]
_STRATEGIES = {
    "LongestFirst": "longest_first",
    "OnlyFirst": "only_first",
    "OnlySecond": "only_second",
}


class Truncation(NamedTuple):
    """The arguments of `enable_truncation`."""

    max_length: int
    stride: int = 0
    strategy: plan.Truncation = "longest_first"
    direction: Side = "right"

    def checked(self) -> Truncation:
        """A validated copy with plain ints. A bad field raises an error that names it."""
        choice("strategy", self.strategy, get_args(plan.Truncation))
        choice("direction", self.direction, get_args(Side))
        return self._replace(
            max_length=integer("max_length", self.max_length, 0),
            stride=integer("stride", self.stride, 0),
        )

    def stored(self) -> dict[str, object]:
        """The setting as a `tokenizer.json` stores it."""
        strategy = self.strategy.title().replace("_", "")
        return self._asdict() | {"strategy": strategy, "direction": self.direction.title()}


class Padding(NamedTuple):
    """The arguments of `enable_padding`."""

    direction: Side = "right"
    pad_id: int = 0
    pad_type_id: int = 0
    pad_token: str = "[PAD]"
    length: int | None = None
    pad_to_multiple_of: int | None = None

    def checked(self) -> Padding:
        """A validated copy with plain ints. A bad field raises an error that names it."""
        choice("direction", self.direction, get_args(Side))
        check_text("pad_token", self.pad_token)
        length, multiple = (
            None if value is None else integer(name, value, 0, limits.PADDED_CELLS)
            for name, value in zip(self._fields[-2:], self[-2:], strict=True)
        )
        return self._replace(
            pad_id=integer("pad_id", self.pad_id, 0, _ID_MAX),
            pad_type_id=integer("pad_type_id", self.pad_type_id, 0, _ID_MAX),
            length=length,
            pad_to_multiple_of=multiple,
        )

    def width(self, longest: int, rows: int) -> int:
        """The length to which the shorter rows of a batch are padded."""
        least = longest if self.length is None else self.length
        return padded_width(least, self.pad_to_multiple_of or 1, rows)

    def stored(self) -> dict[str, object]:
        """The setting as a `tokenizer.json` stores it."""
        fields = self._asdict() | {"direction": self.direction.title()}
        length = fields.pop("length")
        return {"strategy": "BatchLongest" if length is None else {"Fixed": length}, **fields}


class _StoredTruncation(msgspec.Struct):
    max_length: int
    stride: int
    strategy: Literal["LongestFirst", "OnlyFirst", "OnlySecond"]
    direction: _Direction = "Right"


class _Fixed(msgspec.Struct):
    Fixed: Count


class _StoredPadding(msgspec.Struct):
    strategy: Literal["BatchLongest"] | _Fixed
    direction: _Direction
    pad_id: Count
    pad_type_id: Count
    pad_token: str
    pad_to_multiple_of: Count | None = None


def read_truncation(text: bytes) -> Truncation | None:
    """The truncation that a file stores."""
    stored: Any = msgspec.json.decode(text, type=_StoredTruncation | None)
    if stored is None:
        return None
    strategy: Any = _STRATEGIES[stored.strategy]
    side = stored.direction.lower()
    return Truncation(stored.max_length, stored.stride, strategy, side).checked()


def read_padding(text: bytes) -> Padding | None:
    """The padding that a file stores."""
    stored: Any = msgspec.json.decode(text, type=_StoredPadding | None)
    if stored is None:
        return None
    fields = msgspec.structs.asdict(stored) | {"direction": stored.direction.lower()}
    return Padding(length=getattr(fields.pop("strategy"), "Fixed", None), **fields).checked()
