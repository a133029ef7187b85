"""The part of chunking that runs on all threads: roughly where each text's tokens end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from piecemill.rows.engine import Encoder

# Characters that one thread estimates at a time, and that are estimated in one call.
_BLOCK = 16384
_AT_ONCE = 16 * _BLOCK
# Characters of a batch that are surveyed while those before them are cut.
_GROUP = 4 * _AT_ONCE
_Item = TypeVar("_Item")


def estimate_ends(encoder: Encoder, texts: Sequence[str]) -> list[Sequence[int]]:
    """Where each token of each text ends, if blocks of the text are encoded apart."""
    blocks = [(row, *span) for row, text in enumerate(texts) for span in pairwise(_seams(text))]
    ends = [bytearray() for _ in texts]
    for some in _groups(blocks, lambda block: block[2] - block[1], _AT_ONCE):
        parts = [texts[row][start:end] for row, start, end in some]
        _, bounds, _, offsets, _ = encoder.encode_rows(parts, None, True)
        assert offsets is not None
        starts = np.array([start for _, start, _ in some], np.int32)
        found = (offsets[:, 1] + np.repeat(starts, np.diff(bounds))).data
        for (row, _, _), (first, last) in zip(some, pairwise(bounds.tolist()), strict=True):
            ends[row] += found[first:last]
    return [memoryview(row).cast("i") for row in ends]


def _seams(text: str) -> list[int]:
    seams = [0]
    while (seam := seams[-1] + _BLOCK) < len(text):
        seams.append(max(text.find(" ", seam, seam + _BLOCK // 8), seam))
    return [*seams, len(text)]


def _groups(items: list[_Item], size: Callable[[_Item], int], least: int) -> Iterator[list[_Item]]:
    first = total = 0
    for stop, item in enumerate(items, 1):
        total += size(item)
        if total >= least or stop == len(items):
            yield items[first:stop]
            first, total = stop, 0


def ahead(
    survey: Callable[[list[str]], list[_Item]], texts: list[str], in_thread: bool
) -> Iterator[tuple[str, _Item]]:
    """Each text with its survey. A thread makes the next group's while the caller uses these."""
    groups = list(_groups(texts, len, _GROUP))
    if len(groups) < 2 or not in_thread:
        for group in groups:
            yield from zip(group, survey(group), strict=True)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(survey, groups[0])
        for group, following in pairwise([*groups, []]):
            results, coming = coming.result(), pool.submit(survey, following)
            yield from zip(group, results, strict=True)
