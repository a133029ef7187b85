"""The rows of one call. A column, such as the offsets, is computed when it is first read."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from operator import sub
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from piecemill.compat.tokenizers.columns import PaddedRows
from piecemill.compat.tokenizers.inputs import frozen_words
from piecemill.compat.tokenizers.recipe import Inputs, Recipe
from piecemill.compat.tokenizers.settings import Padding
from piecemill.compat.tokenizers.tokens import Span, Tokens
from piecemill.rows.engine import Rows
from piecemill.rows.layout import sources
from piecemill.rows.padding import place_in_row
from piecemill.rows.windows import Windows, pairings

if TYPE_CHECKING:
    from piecemill.rows.engine import Int32s, Int64s

_NO_PADDING = Padding()


class Encoded(Struct, gc=False):
    """The rows before padding."""

    rows: Rows
    # None if the engine truncated the rows itself.
    windows: Windows | None
    lengths: list[int]
    # The length to which shorter rows are padded.
    width: int


class LazyRows:
    """A row for each text or pair, or with `overflow` a row for each of their windows.

    Several threads may compute the same value at once. That is safe, because each gets the same
    result and stores it with one assignment.
    """

    # These are computed on first use. Class-level defaults add no time to a query.
    _encoded: Encoded | None = None
    _slot_lengths: Int64s | None = None
    _unfolded: LazyRows | None = None
    _last_matched_texts: tuple[tuple[int, int] | None, dict[int, str]] = None, {}

    def __init__(
        self,
        recipe: Recipe,
        texts: Inputs,
        pairs: Inputs | None,
        overflow: bool = False,
    ) -> None:
        if recipe.pretokenized:
            texts, pairs = frozen_words(texts), pairs and frozen_words(pairs)
        self.recipe, self._texts, self._pairs, self._overflow = recipe, texts, pairs, overflow
        self._columns: dict[str, PaddedRows] = {}

    def encode(self, offsets: bool = False) -> Encoded:
        """Compute every row's ids, and also their offsets if asked."""
        known = self._encoded
        if known is not None and (not offsets or known.rows.offsets is not None):
            return known
        rows, windows = self.recipe.encode(self._texts, self._pairs, self._overflow, offsets)
        bounds = rows.bounds.tolist()
        lengths, width = list(map(sub, bounds[1:], bounds)), 0
        if known is not None:
            width = known.width
        elif padding := self.recipe.padding:
            # Only first windows set the width. A later one is longer only if the first is empty.
            firsts = lengths
            if windows is not None and self._overflow:
                firsts = np.compress(~windows.numbers.any(1), lengths).tolist()
            width = padding.width(max(firsts), len(lengths))
        self._encoded = encoded = Encoded(rows, windows, lengths, width)
        return encoded

    def length(self, row: int) -> int:
        """The number of ids in a row, including padding."""
        encoded = self.encode()
        return max(encoded.lengths[row], encoded.width)

    def read(self, name: str, row: int) -> list[Any]:
        """A new list of one row of a column."""
        return (self._columns.get(name) or self.column(name)).row(row)

    def lists(self, name: str) -> list[list[Any]]:
        """New lists of every row of a column."""
        encoded, value = self.encode(), self.recipe.uniform.get(name)
        if value is None or encoded.width or self._overflow:
            return self.column(name).lists()
        return [[value] * length for length in encoded.lengths]

    def column(self, name: str) -> PaddedRows:
        """The column behind the `Encoding` property with this name."""
        if (column := self._columns.get(name)) is None:
            padding, encoded = self.recipe.padding or _NO_PADDING, self.encode()
            values, filler = self._values(name, encoded, padding)
            left = padding.direction == "left"
            column = PaddedRows(values, encoded.rows.bounds, encoded.width, filler, left)
            self._columns[name] = column
        return column

    def _values(self, name: str, encoded: Encoded, padding: Padding) -> tuple[Any, int]:
        """A column's rows end to end, and the value that pads them."""
        rows, aligned, count = encoded.rows, self.recipe.aligned, len(encoded.rows.ids)
        match name:
            case "ids":
                return rows.ids, padding.pad_id
            case "attention_mask":
                return _filled(count, 1), 0
            case "type_ids":
                return self._type_ids(encoded), padding.pad_type_id
            case "special_tokens_mask":
                return self._by_slot([slot.id >= 0 for slot in self.recipe.plan.slots]), 1
            case "sequence_ids":
                return self._by_slot(self.recipe.sequence_ids), -1
            case "offsets":
                return self.encode(True).rows.offsets if aligned else _filled((count, 2), 0), 0
            case _:
                words = self.encode(rows.words is None).rows.words if aligned else None
                return _filled(count, -1) if words is None else words, -1

    def _type_ids(self, encoded: Encoded) -> Int32s:
        layout, windows = self.recipe.layout, encoded.windows
        types = [slot.type_id for slot in layout.slots]
        if windows is not None and self._overflow:
            return self._by_slot(np.where(windows.numbers, layout.overflow_types, types))
        return self._by_slot(types) if any(types) else _filled(len(encoded.rows.ids), 0)

    def _by_slot(self, values: object) -> Int32s:
        """Expand one value per slot, or per slot of each row, into one value per token."""
        lengths = self._lengths_of_slots()
        return _filled(lengths.shape, values).repeat(lengths.ravel())

    def _lengths_of_slots(self) -> Int64s:
        encoded, layout = self.encode(), self.recipe.layout
        if encoded.windows is not None:
            return encoded.windows.lengths
        if self._slot_lengths is None:
            firsts = encoded.rows.first_lengths
            seconds = encoded.lengths - firsts - layout.added_count
            by_source = np.array([firsts, seconds, _filled(len(firsts), 1)])
            self._slot_lengths = by_source.T.take(sources(layout.slots), 1)
        return self._slot_lengths

    def _edges(self, row: int) -> list[int]:
        """Where each slot starts in a padded row, and where the last ends."""
        padding, encoded = self.recipe.padding or _NO_PADDING, self.encode()
        start = place_in_row(encoded.lengths[row], encoded.width, padding.direction).start
        return list(accumulate(self._lengths_of_slots()[row].tolist(), initial=start))

    def ranges(self, row: int) -> dict[int, Span]:
        """The token range of each sequence in a row."""
        edges, windows = self._edges(row), self.encode().windows
        numbers = [] if windows is None else windows.numbers[row].tolist()
        return {
            id: (edges[start], edges[end])
            for id, start, end, in_overflow in self.recipe.layout.sequences
            if in_overflow or not any(numbers[start:end])
        }

    def names(self, row: int) -> list[str]:
        """A row's tokens as text."""
        recipe, ids, edges = self.recipe, self.read("ids", row), self._edges(row)
        names: list[Any] = [(recipe.padding or _NO_PADDING).pad_token] * len(ids)
        for slot, source in enumerate(sources(recipe.plan.slots)):
            start, end = edges[slot], edges[slot + 1]
            if source == 2 or not recipe.aligned:
                names[start:end] = [recipe.layout.names[slot]] * (end - start)
                continue
            names[start:end] = map(recipe.engine.name, ids[start:end])
            if not recipe.engine.surface_ids.isdisjoint(ids[start:end]):
                matched_texts, skipped = self._matched_texts(row, slot, source, end - start)
                names[start:end] = (
                    matched_texts.get(index, name)
                    for index, name in enumerate(names[start:end], skipped)
                )
        return names

    def _matched_texts(
        self, row: int, slot: int, source: int, kept: int
    ) -> tuple[dict[int, str], int]:
        """The matched texts of the slot's whole input, and the index of the slot's first token."""
        recipe, windows = self.recipe, self.encode().windows
        number = row if windows is None else int(windows.rows[row])
        text = (self._pairs if source and self._pairs else self._texts)[number]
        # The windows of a long text are read one after another.
        key, matched_texts = self._last_matched_texts
        if key != (number, source):
            matched_texts = recipe.matched_texts(text)
            self._last_matched_texts = (number, source), matched_texts
        if windows is not None:
            return matched_texts, int(windows.starts[row, slot])
        return matched_texts, 0 if recipe.plan.side == "right" else recipe.bare.count(text) - kept

    def tokens(self, row: int) -> Tokens:
        """Every column of a row, without its overflow."""
        columns = {name: self.read(name, row) for name in _COLUMNS}
        return Tokens(**columns, tokens=self.names(row), ranges=self.ranges(row), overflowing=())

    def overflow(self, row: int) -> tuple[LazyRows, Sequence[int]]:
        """The rows that make up a row's `Encoding.overflowing`, and their numbers.

        In `tokenizers`, an overflow window of a pair has its own overflow: the later windows of
        whichever text is still at its first window.
        """
        if self.recipe.plan.budget is None:
            return self, ()
        unfolded = self if self._overflow else self._unfolded or self._unfold()
        windows: Any = unfolded.encode().windows
        number = windows.rows[row] if self._overflow else row
        first, end = windows.rows.searchsorted([number, number + 1]).tolist()
        if not self._overflow or row == first:
            return unfolded, range(first + 1, end)
        numbers, own = windows.numbers[first:end], windows.numbers[row]
        if np.count_nonzero(own) == len(self.recipe.plan.slots) - self.recipe.layout.added_count:
            return unfolded, ()
        counts = numbers.max(0) + 1
        wanted = own + pairings(np.where(own, 1, counts)[None])[1][1:]
        places = np.ravel_multi_index(numbers.T, counts).argsort() + first
        return unfolded, places[np.ravel_multi_index(wanted.T, counts)].tolist()

    def _unfold(self) -> LazyRows:
        unfolded = LazyRows(self.recipe, self._texts, self._pairs, overflow=True)
        unfolded.encode().width = self.encode().width
        self._unfolded = unfolded
        return unfolded


_COLUMNS = ("ids", "type_ids", "word_ids", "offsets", "special_tokens_mask", "attention_mask")


def _filled(shape: int | tuple[int, ...], value: Any) -> Int32s:
    """Like `np.full`, which takes three times as long for a query's few values."""
    values = np.empty(shape, np.int32)
    values[...] = value
    return values
