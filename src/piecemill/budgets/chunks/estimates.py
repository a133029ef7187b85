"""Estimates where the tokens of each text end, by encoding blocks of the text in parallel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from piecemill.rows.engine import Encoder

# The size in characters of one block, and of all the blocks in one call to the engine.
_BLOCK = 16384
_AT_ONCE = 16 * _BLOCK
_Item = TypeVar("_Item")


def estimate_ends(encoder: Encoder, texts: Sequence[str]) -> list[Sequence[int]]:
    """The end offset of each token in each text. Offsets near a block's edge may be inexact."""
    cuts = list(map(_cut_points, texts))
    blocks = [(text, *span) for text, at in zip(texts, cuts, strict=True) for span in pairwise(at)]
    found, firsts = [], [0]
    for some in groups(blocks, lambda block: block[2] - block[1], _AT_ONCE):
        parts = [text[start:end] for text, start, end in some]
        _, bounds, _, offsets, _ = encoder.encode_rows(parts, None, True)
        assert offsets is not None
        starts = np.array([start for _, start, _ in some], np.int32).repeat(np.diff(bounds))
        found.append(np.add(starts, offsets[:, 1], out=starts))
        firsts += (bounds[1:] + firsts[-1]).tolist()
    if not found:
        return []
    ends = (np.concatenate(found) if found[1:] else found[0]).data
    edges = accumulate((len(at) - 1 for at in cuts), initial=0)
    return [ends[firsts[first] : firsts[last]] for first, last in pairwise(edges)]


def _cut_points(text: str) -> list[int]:
    """The edges of the text's blocks. A block ends at a space if there is one nearby."""
    cuts = [0]
    while (cut := cuts[-1] + _BLOCK) < len(text):
        cuts.append(max(text.find(" ", cut, cut + _BLOCK // 8), cut))
    return [*cuts, len(text)]


def groups(items: list[_Item], size: Callable[[_Item], int], least: int) -> Iterator[list[_Item]]:
    """Split items into consecutive groups of total size at least `least`, except for the last."""
    first = total = 0
    for stop, item in enumerate(items, 1):
        total += size(item)
        if total >= least or stop == len(items):
            yield items[first:stop]
            first, total = stop, 0
