"""Turns one column of a batch, such as its ids, into padded lists or a padded array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from piecemill.base.core import HAS_CORE
from piecemill.rows.padding import place_in_row

if TYPE_CHECKING:
    from piecemill.rows.engine import Int32s, Int64s


class PlainPaddedRows:
    """Rows that are stored end to end, and padded to `width` when they are read.

    This is the reference for `cpp/python/lists.cpp`. In lists, a negative value becomes None, and a
    line of a two-column array becomes a tuple.

    >>> values, bounds = np.array([7, -1, 9]), np.array([0, 2, 3])
    >>> PlainPaddedRows(values, bounds, width=2, filler=0, left=True).lists()
    [[7, None], [0, 9]]
    """

    def __init__(self, values: Int32s, bounds: Int64s, width: int, filler: int, left: bool):
        self._values, self._bounds = values, bounds
        self._width, self._filler, self._left = width, filler, left

    def row(self, row: int, /) -> list[Any]:
        """A new list of one row."""
        values = self._padded(row).tolist()
        if self._values.ndim == 2:
            return list(map(tuple, values))
        return [None if value < 0 else value for value in values]

    def lists(self) -> list[list[Any]]:
        """A new list of every row."""
        return list(map(self.row, range(len(self._bounds) - 1)))

    def array(self) -> Int64s:
        """The padded rows end to end."""
        return np.concatenate(list(map(self._padded, range(len(self._bounds) - 1))), dtype=np.int64)

    def _padded(self, row: int) -> Int32s:
        values = self._values[self._bounds[row] : self._bounds[row + 1]]
        padded = np.full((max(self._width, len(values)), *values.shape[1:]), self._filler, np.int32)
        padded[place_in_row(len(values), self._width, "left" if self._left else "right")] = values
        return padded


if TYPE_CHECKING or HAS_CORE:
    from piecemill._core import PaddedRows as PaddedRows
else:
    PaddedRows = PlainPaddedRows
