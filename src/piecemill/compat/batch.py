"""A batch of plain texts or pairs. Ids come in one call, and the rest only when it is read."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise, repeat
from operator import sub
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from piecemill.compat.recipe import Recipe, as_spans
from piecemill.compat.tokens import Span, Tokens, pad
from piecemill.rows.layout import slot_lengths

if TYPE_CHECKING:
    from piecemill.rows.engine import Int32s

_Item = TypeVar("_Item")


class _Ids(NamedTuple):
    flat: Int32s
    bounds: list[int]
    first_lengths: list[int]
    width: int


class Batch:
    """Its methods give one row's columns, padded. The recipe must be plain."""

    __slots__ = ("_ids", "_pairs", "_recipe", "_texts")

    def __init__(self, recipe: Recipe, texts: tuple[str, ...], pairs: tuple[str, ...] | None):
        self._recipe, self._texts, self._pairs = recipe, texts, pairs
        self._ids: _Ids | None = None

    def encode(self) -> _Ids:
        """Find every row's ids."""
        encoder, padding = self._recipe.encoder, self._recipe.padding
        flat, edges, first_lengths, _, _ = encoder.encode_rows(self._texts, self._pairs, False)
        bounds, width = edges.tolist(), 0
        if padding is not None:
            width = padding.width(max(map(sub, bounds[1:], bounds)), len(self._texts))
        self._ids = found = _Ids(flat, bounds, first_lengths.tolist(), width)
        return found

    def length(self, row: int) -> int:
        """How many ids, with padding."""
        _, bounds, _, width = self._ids or self.encode()
        return max(bounds[row + 1] - bounds[row], width)

    def ids(self, row: int) -> list[int]:
        """`Encoding.ids`."""
        flat, bounds, _, width = self._ids or self.encode()
        ids: list[int] = flat[bounds[row] : bounds[row + 1]].tolist()
        padding = self._recipe.padding
        return ids if padding is None else self._padded(ids, width, padding.pad_id)

    def attention_mask(self, row: int) -> list[int]:
        """`Encoding.attention_mask`."""
        _, bounds, _, width = self._ids or self.encode()
        return self._padded([1] * (bounds[row + 1] - bounds[row]), width, 0)

    def type_ids(self, row: int) -> list[int]:
        """`Encoding.type_ids`."""
        padding = self._recipe.padding
        values = [slot.type_id for slot in self._recipe.plan.slots]
        return self._by_slot(row, values, 0 if padding is None else padding.pad_type_id)

    def special_tokens_mask(self, row: int) -> list[int]:
        """`Encoding.special_tokens_mask`."""
        return self._by_slot(row, [int(slot.id >= 0) for slot in self._recipe.plan.slots], 1)

    def all_offsets(self) -> list[list[Span]]:
        """`Encoding.offsets` of every row, which is far quicker than asking each."""
        _, bounds, _, width = self._ids or self.encode()
        spans = as_spans(self._recipe.encoder.encode_rows(self._texts, self._pairs, True)[3])
        return [self._padded(spans[start:end], width, (0, 0)) for start, end in pairwise(bounds)]

    def tokens(self, row: int, overflow: bool) -> Tokens:
        """Every column, for which the row is encoded again."""
        texts = [self._texts[row]] if self._pairs is None else [self._texts[row], self._pairs[row]]
        tokens, padding = self._recipe.row(texts, overflow, row), self._recipe.padding
        if padding is None:
            return tokens
        return pad(tokens, (self._ids or self.encode()).width, padding)

    def _by_slot(self, row: int, values: list[int], filler: int) -> list[int]:
        _, bounds, first_lengths, width = self._ids or self.encode()
        total = bounds[row + 1] - bounds[row]
        if not any(values):
            return self._padded([0] * total, width, filler)
        column = []
        lengths = slot_lengths(self._recipe.plan.slots, total, first_lengths[row])
        for value, length in zip(values, lengths, strict=True):
            column += [value] * length
        return self._padded(column, width, filler)

    def _padded(self, column: list[_Item], width: int, filler: _Item) -> list[_Item]:
        padding, spare = self._recipe.padding, width - len(column)
        if padding is None or spare <= 0:
            return column
        if padding.direction == "left":
            return [filler] * spare + column
        column += [filler] * spare
        return column


def is_pair(item: object) -> bool:
    """Whether a row of a batch has two parts."""
    return isinstance(item, (list, tuple)) and len(item) == 2


def as_words(words: Any) -> Sequence[str]:
    """A pre-tokenized text."""
    words = words.tolist() if hasattr(words, "tolist") else words
    if not isinstance(words, (list, tuple)) or not all(map(isinstance, words, repeat(str))):
        raise TypeError("a pre-tokenized text must be a list of str")
    return words


def as_word_lists(item: Any) -> Sequence[Sequence[str]]:
    """A pre-tokenized row of a batch: one list of words, or two."""
    if is_pair(item) and not isinstance(item[0], str):
        return [as_words(item[0]), as_words(item[1])]
    return [as_words(item)]
