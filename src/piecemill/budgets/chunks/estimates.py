"""Roughly where each text's tokens end, found on all threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from piecemill.rows.engine import Encoder

# Characters that one thread estimates at a time, and that are estimated in one call.
_BLOCK = 16384
_AT_ONCE = 16 * _BLOCK
_Item = TypeVar("_Item")


def estimate_ends(encoder: Encoder, texts: Sequence[str]) -> list[Sequence[int]]:
    """Where each token of each text ends, if blocks of the text are encoded apart."""
    seams = list(map(_seams, texts))
    blocks = [(text, *span) for text, at in zip(texts, seams, strict=True) for span in pairwise(at)]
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
    edges = accumulate((len(at) - 1 for at in seams), initial=0)
    return [ends[firsts[first] : firsts[last]] for first, last in pairwise(edges)]


def _seams(text: str) -> list[int]:
    seams = [0]
    while (seam := seams[-1] + _BLOCK) < len(text):
        seams.append(max(text.find(" ", seam, seam + _BLOCK // 8), seam))
    return [*seams, len(text)]


def groups(items: list[_Item], size: Callable[[_Item], int], least: int) -> Iterator[list[_Item]]:
    """Runs of items that reach a size of `least`, and the rest."""
    first = total = 0
    for stop, item in enumerate(items, 1):
        total += size(item)
        if total >= least or stop == len(items):
            yield items[first:stop]
            first, total = stop, 0
