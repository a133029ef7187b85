"""Builds the core's per-character lookup tables from Unicode data."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from piecemill.base import unicode
from piecemill.base.core import core


def characters(text: Iterable[str]) -> list[tuple[int, int]]:
    """Return a (first, last) range of code points for each character."""
    return [(ord(character), ord(character)) for character in text]


def table(*layers: tuple[str | ArrayLike, int], version: str = "16.0") -> core.CharTable:
    """Build a table that gives each character the bitwise OR of the layers that contain it.

    A layer is a pair: the name of a Unicode class or a list of ranges, and a value.
    """
    rows = [np.empty((0, 3), np.uint32)]
    for members, value in layers:
        named = unicode.ranges(members, version) if isinstance(members, str) else members
        ranges = np.asarray(named, np.uint32).reshape(-1, 2)
        rows.append(np.column_stack((ranges, np.full(len(ranges), value, np.uint32))))
    return core.CharTable(np.concatenate(rows))


def mapping(pairs: Iterable[tuple[int, str]] = ()) -> core.CharMapping:
    """Build a mapping from pairs of a code point and the text that replaces it."""
    images = dict(sorted(pairs))
    bounds = accumulate(map(len, images.values()), initial=0)
    values = "".join(images.values()).encode("utf-32-le")
    return core.CharMapping(np.fromiter(images, np.uint32), np.fromiter(bounds, np.uint32), values)
