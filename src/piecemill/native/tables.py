"""Builds the core's per-character lookup tables from Unicode data."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from itertools import accumulate, chain

from piecemill.base import unicode
from piecemill.base.core import core


def characters(text: Iterable[str]) -> list[tuple[int, int]]:
    """Return a (first, last) range of code points for each character."""
    return [(ord(character), ord(character)) for character in text]


def table(
    *layers: tuple[str | Iterable[Iterable[int]], int], version: str = "16.0"
) -> core.CharTable:
    """Build a table that gives each character the bitwise OR of the layers that contain it.

    A layer is a pair: the name of a Unicode class or a list of ranges, and a value.
    """
    rows = array("I")
    for members, value in layers:
        if isinstance(members, str) and version == "16.0":
            edges = unicode.flat(members)
        else:
            ranges = unicode.ranges(members, version) if isinstance(members, str) else members
            edges = array("I", chain.from_iterable(ranges))
        layer = array("I", [value]) * (len(edges) // 2 * 3)
        layer[0::3], layer[1::3] = edges[0::2], edges[1::2]
        rows += layer
    return core.CharTable(rows)


def mapping(pairs: Iterable[tuple[int, str]] = ()) -> core.CharMapping:
    """Build a mapping from pairs of a code point and the text that replaces it."""
    images = dict(sorted(pairs))
    bounds = accumulate(map(len, images.values()), initial=0)
    values = map(ord, "".join(images.values()))
    return core.CharMapping(array("I", images), array("I", bounds), array("I", values))
