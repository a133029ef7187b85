"""What a `tokenizers.Encoding` holds, and its methods `truncate`, `merge` and `pad`.

Nothing here changes a value in place, so values share their lists freely.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np

from piecemill.compat.tokenizers.settings import Padding
from piecemill.rows.plan import Plan, Side
from piecemill.rows.windows import find_windows
from piecemill.spec import FIRST, Slot

Span = tuple[int, int]
# The fields of `Tokens` that have an item for each token come first.
_COLUMNS = 7


class Tokens(NamedTuple):
    """A run of tokens, column by column. Stored pickles name it, and have its fields in order."""

    ids: list[int]
    type_ids: list[int]
    tokens: list[str]
    word_ids: list[int | None]
    offsets: list[Span]
    special_tokens_mask: list[int]
    attention_mask: list[int]
    # Where each text lies. A text with no entry is taken to be the whole run.
    ranges: Mapping[int, Span]
    overflowing: Sequence[Tokens]


EMPTY = Tokens([], [], [], [], [], [], [], {}, ())


def truncate(whole: Tokens, length: int, stride: int, side: Side) -> Tokens:
    """The first window, with the others as its overflow."""
    if len(whole.ids) <= length:
        return whole
    if length == 0:
        return EMPTY._replace(overflowing=(whole,))
    plan = Plan((Slot(FIRST),), None, budget=length, side=side)
    found = find_windows(np.array([[len(whole.ids)]]), plan, stride)
    columns: Any = whole[:_COLUMNS]
    first, *others = (
        Tokens._make([*(column[start : start + count] for column in columns), {}, ()])
        for start, count in zip(found.starts.flat, found.lengths.flat, strict=True)
    )
    return first._replace(overflowing=others)


def merge(first: Tokens, second: Tokens, growing_offsets: bool = False) -> Tokens:
    """One after the other. The overflow has every other pairing of their windows."""
    overflowing = []
    if first.overflowing or second.overflowing:
        pairings = [(a, b) for a in first.overflowing for b in (second, *second.overflowing)]
        pairings += [(first, b) for b in second.overflowing]
        overflowing = [merge(a, b, growing_offsets) for a, b in pairings]
    if growing_offsets and first.offsets:
        reach = first.offsets[-1][1]
        second = second._replace(offsets=[(a + reach, b + reach) for a, b in second.offsets])
    shift = len(first.ids)
    ranges = {**first.ranges}
    for number, (start, end) in second.ranges.items():
        ranges[number] = (start + shift, end + shift)
    return Tokens._make([*map(add, first[:_COLUMNS], second), ranges, overflowing])


def pad(tokens: Tokens, width: int, padding: Padding) -> Tokens:
    """It and its overflow, each at least `width` long."""
    overflowing = [pad(window, width, padding) for window in tokens.overflowing]
    if (spare := width - len(tokens.ids)) > 0:
        blank = (padding.pad_id, padding.pad_type_id, padding.pad_token, None, (0, 0), 1, 0)
        filler = Tokens._make([*([value] * spare for value in blank), {}, ()])
        bare = tokens._replace(overflowing=()) if overflowing else tokens
        tokens = merge(bare, filler) if padding.direction == "right" else merge(filler, bare)
    return tokens._replace(overflowing=overflowing) if overflowing else tokens
