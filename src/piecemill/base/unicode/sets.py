"""Sets of code points, stored as inversion lists: the sorted points where membership changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class CharacterSet:
    """An immutable set with `|`, `&`, `-` and `~`."""

    def __init__(self, edges: NDArray[np.int64]) -> None:
        self._edges = edges

    @classmethod
    def of(cls, ranges: ArrayLike) -> CharacterSet:
        """Build a set from inclusive (first, last) ranges, which may be unsorted or overlap."""
        rows = np.array(ranges, np.int64).reshape(-1, 2)
        starts, ends = np.sort(rows[:, 0]), np.sort(rows[:, 1]) + 1
        gaps = starts[1:] > ends[:-1]
        edges = (starts[:1], starts[1:][gaps], ends[:-1][gaps], ends[-1:])
        return cls(np.sort(np.concatenate(edges)))

    def ranges(self) -> NDArray[np.int64]:
        """Sorted, inclusive rows of (first, last)."""
        return np.asarray(self._edges.reshape(-1, 2) - np.array([0, 1]))

    def holds(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Whether each of `points` is a member."""
        return np.asarray(np.searchsorted(self._edges, np.asarray(points), "right") % 2 == 1)

    def covers(self, ranges: NDArray[Any]) -> bool:
        """Whether the set contains every point of these inclusive (first, last) ranges."""
        places = np.searchsorted(self._edges, ranges, "right")
        return bool(((places[:, 0] == places[:, 1]) & (places[:, 0] % 2 == 1)).all())

    def _combine(self, other: CharacterSet, keep: Callable[[Any, Any], Any]) -> CharacterSet:
        points = np.sort(np.concatenate((self._edges, other._edges)))
        inside = keep(self.holds(points), other.holds(points))
        return CharacterSet(points[inside != np.concatenate(([False], inside))[:-1]])

    def __contains__(self, point: int) -> bool:
        return bool(self.holds(point))

    def __or__(self, other: CharacterSet) -> CharacterSet:
        return self._combine(other, np.logical_or)

    def __and__(self, other: CharacterSet) -> CharacterSet:
        return self._combine(other, np.logical_and)

    def __sub__(self, other: CharacterSet) -> CharacterSet:
        return self._combine(other, np.greater)

    def __invert__(self) -> CharacterSet:
        return EVERYTHING - self


EVERYTHING = CharacterSet.of([(0, 0xD7FF), (0xE000, 0x10FFFF)])
