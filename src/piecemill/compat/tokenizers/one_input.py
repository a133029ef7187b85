"""The rows of one short text or pair, made of lists.

`LazyRows` takes dozens of NumPy steps whatever the size, which a batch repays and a query does not.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from piecemill.compat.tokenizers.columns import PaddedRows
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.recipe import Input, Recipe
from piecemill.rows.engine import Rows
from piecemill.rows.windows import few_windows

# In characters or words. Beyond these, arrays are quicker, or the engine's stopping early is.
_LONGEST_TEXT, _LONGEST_PLAIN_TEXT, _MOST_WORDS = 6000, 400, 1000
_COUNTING = np.arange(_MOST_WORDS)


class OneInput(LazyRows):
    """Made by `one_input`. What it does not override is seldom read, and is done as for a batch.

    Attributes:
        count: How many rows it has.
        width: The length that the shorter ones get.
    """

    def __init__(
        self, recipe: Recipe, text: Input, pair: Input | None, overflow: bool, offsets: bool
    ) -> None:
        pieces: Any
        if recipe.pretokenized:
            pieces = text = tuple(text)
            middle = len(text)
            if pair is not None:
                pair = tuple(pair)
                pieces += pair
        else:
            pieces, middle = (text,) if pair is None else (text, pair), 1
        self.recipe, self._overflow, self._pieces, self._middle = recipe, overflow, pieces, middle
        self._texts, self._pairs, self._columns = (text,), None if pair is None else (pair,), {}
        self._lists: dict[str, list[list[Any]]] = {}
        self._tokens = tokens = recipe.bare.encode_rows(pieces, None, offsets)
        self._ids = ids = tokens.ids.tolist()
        self._split = split = len(ids) if pair is None else tokens.bounds.item(middle)
        self._windows = windows = few_windows(
            split, len(ids) - split, recipe.plan, recipe.stride, overflow
        )
        self.count, self.width = len(windows), 0
        self._first_length = 0
        for part in windows[0] if windows else ():
            self._first_length += part[2] - part[1] if part else 1
        if recipe.padding:
            self.width = recipe.padding.width(self._first_length, len(windows))

    def length(self, row: int) -> int:
        return max(sum(self._sizes(row)), self.width)

    def read(self, name: str, row: int) -> list[Any]:
        if self.count == 1:
            return self.lists(name)[0]
        # Each window's would otherwise list the whole text again.
        if (known := self._lists.get(name)) is None:
            known = self._lists[name] = self.lists(name)
        return known[row][:]

    def lists(self, name: str) -> list[list[Any]]:
        """New lists of a column of every row."""
        recipe, openings = self.recipe, None
        if name in recipe.uniform and self.count == 1 and not self.width:
            return [[recipe.uniform[name]] * self._first_length]
        by_slot, in_overflow, filler = recipe.blanks[name]
        values = self._ids if name == "ids" else None
        if name == "word_ids" and recipe.aligned:
            values = self._words()
        elif name == "offsets" and recipe.aligned:
            values, openings = _listed(self._aligned().offsets), self._openings()
        rows = []
        for window in self._windows:
            row: list[Any] = []
            for slot, part in enumerate(window):
                if part is None:
                    row.append(by_slot[slot])
                    continue
                number, start, end = part
                if values is None:
                    row += [(in_overflow if number else by_slot)[slot]] * (end - start)
                    continue
                row += values[start:end]
                if openings and start < end:
                    row[start - end] = openings[start]
            if self.width > len(row) and recipe.padding:
                spare = [filler] * (self.width - len(row))
                row = spare + row if recipe.padding.direction == "left" else row + spare
            rows.append(row)
        return rows

    def overflow(self, row: int) -> tuple[LazyRows, Sequence[int]]:
        budget = self.recipe.plan.budget
        if budget is None or len(self._ids) <= budget:
            return self, ()
        unfolded = self if self._overflow else self._unfolded or self._unfold()
        if row == 0 and isinstance(unfolded, OneInput):
            return unfolded, range(1, unfolded.count)
        return super().overflow(row)

    def _unfold(self) -> LazyRows:
        pair = self._pairs and self._pairs[0]
        unfolded: LazyRows
        if one := one_input(self.recipe, self._texts[0], pair, True):
            unfolded, one.width = one, self.width
        else:
            unfolded = LazyRows(self.recipe, self._texts, self._pairs, overflow=True)
            unfolded.encode().width = self.width
        self._unfolded = unfolded
        return unfolded

    def _aligned(self) -> Rows:
        if self._tokens.offsets is None:
            self._tokens = self.recipe.bare.encode_rows(self._pieces, None, True)
        return self._tokens

    def _words(self) -> Any:
        if not self.recipe.pretokenized:
            return _listed(self._aligned().words)
        bounds, middle = self._tokens.bounds, self._middle
        words = _COUNTING[:middle]
        if self._pairs:
            words = np.concatenate((words, _COUNTING[: len(self._pieces) - middle]))
        return words.repeat(bounds[1:] - bounds[:-1]).tolist()

    def _openings(self) -> list[Any] | None:
        """`openings` of `fill_windows`."""
        encoder, budget = self.recipe.opening, self.recipe.plan.budget
        if encoder is None or budget is None or len(self._ids) <= budget:
            return None
        if not self._overflow and self.recipe.plan.side == "right":
            return None
        return _listed(encoder.encode_rows(self._pieces, None, True).offsets)

    def _sizes(self, row: int) -> list[int]:
        return [part[2] - part[1] if part else 1 for part in self._windows[row]]

    def _edges(self, row: int) -> list[int]:
        sizes, padding, start = self._sizes(row), self.recipe.padding, 0
        if padding is not None and padding.direction == "left":
            start = max(self.width - sum(sizes), 0)
        return list(accumulate(sizes, initial=start))

    def _numbers(self, row: int) -> list[int]:
        return [part[0] if part else 0 for part in self._windows[row]]

    def _origin(self, row: int, slot: int, source: int) -> tuple[int, int | None]:
        part: Any = self._windows[row][slot]
        return 0, part[1] - source * self._split


def _listed(values: Any) -> list[Any]:
    return PaddedRows(values, np.array((0, len(values))), 0, 0, False).row(0)


def one_input(
    recipe: Recipe, text: Any, pair: Any, overflow: bool = False, offsets: bool = False
) -> OneInput | None:
    """None if `LazyRows` is the better way."""
    if recipe.pretokenized:
        if type(text) not in (list, tuple) or not (pair is None or type(pair) in (list, tuple)):
            return None
        most = _MOST_WORDS
    else:
        most = _LONGEST_TEXT if overflow or recipe.encoder is None else _LONGEST_PLAIN_TEXT
    if len(text) + (0 if pair is None else len(pair)) > most:
        return None
    rows = OneInput(recipe, text, pair, overflow, offsets)
    return rows if rows.count else None


def few_inputs(
    recipe: Recipe, texts: tuple[Any, ...], pairs: Any, overflow: bool, offsets: bool
) -> list[OneInput] | None:
    """`one_input` of each, padded as one batch. None if `LazyRows` is the better way."""
    batch = []
    for number, text in enumerate(texts):
        if pairs and pairs[number] is None:
            return None
        if (rows := one_input(recipe, text, pairs and pairs[number], overflow, offsets)) is None:
            return None
        batch.append(rows)
    if recipe.padding and len(batch) > 1:
        widest, count = max(rows.width for rows in batch), sum(rows.count for rows in batch)
        for rows in batch:
            rows.width = recipe.padding.width(widest, count)
    return batch
