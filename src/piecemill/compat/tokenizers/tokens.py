"""The data of a `tokenizers.Encoding`, and its operations `truncate`, `merge` and `pad`.

Nothing here changes a value in place, so values can share their lists.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np

from piecemill.compat.tokenizers.settings import Padding
from piecemill.pickles import restore
from piecemill.rows.padding import place_in_row
from piecemill.rows.plan import Plan, Side
from piecemill.rows.windows import find_windows
from piecemill.spec import FIRST, Slot

Span = tuple[int, int]


class Tokens(NamedTuple):
    """A row of tokens, column by column. Stored pickles hold its fields in this order."""

    ids: list[int]
    type_ids: list[int]
    tokens: list[str]
    word_ids: list[int | None]
    offsets: list[Span]
    special_tokens_mask: list[int]
    attention_mask: list[int]
    # The token range of each sequence. A sequence with no entry covers all the tokens.
    ranges: Mapping[int, Span]
    overflowing: Sequence[Tokens]

    def columns(self) -> tuple[list[Any], ...]:
        """The fields that have an item for each token."""
        return self[:-2]

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("compat.Tokens", *self)


EMPTY = Tokens([], [], [], [], [], [], [], {}, ())


def truncate(whole: Tokens, length: int, stride: int, side: Side) -> Tokens:
    """The first window, with the others as its overflow."""
    if len(whole.ids) <= length:
        return whole
    if length == 0:
        return EMPTY._replace(overflowing=(whole,))
    plan = Plan((Slot(FIRST),), None, budget=length, side=side)
    found = find_windows(np.array([[len(whole.ids)]]), plan, stride)
    first, *others = (
        Tokens._make([*(column[start : start + count] for column in whole.columns()), {}, ()])
        for start, count in zip(found.starts.flat, found.lengths.flat, strict=True)
    )
    return first._replace(overflowing=others)


def merge(first: Tokens, second: Tokens, growing_offsets: bool = False) -> Tokens:
    """Concatenate two rows. The overflow holds every other pairing of their windows."""
    overflowing = []
    if first.overflowing or second.overflowing:
        pairings = [(a, b) for a in first.overflowing for b in (second, *second.overflowing)]
        pairings += [(first, b) for b in second.overflowing]
        overflowing = [merge(a, b, growing_offsets) for a, b in pairings]
    if growing_offsets and first.offsets:
        reach = first.offsets[-1][1]
        second = second._replace(offsets=[(a + reach, b + reach) for a, b in second.offsets])
    ranges = {**first.ranges, **_shifted(second.ranges, len(first.ids))}
    return Tokens._make([*map(add, first.columns(), second), ranges, overflowing])


def pad(tokens: Tokens, width: int, padding: Padding) -> Tokens:
    """Pad a row and each of its overflow windows to at least `width`."""
    overflowing = [pad(window, width, padding) for window in tokens.overflowing]
    length = len(tokens.ids)
    start = place_in_row(length, width, padding.direction).start
    fillers = (padding.pad_id, padding.pad_type_id, padding.pad_token, None, (0, 0), 1, 0)
    columns = (
        [filler] * start + column + [filler] * (width - length - start)
        for filler, column in zip(fillers, tokens.columns(), strict=True)
    )
    return Tokens._make([*columns, _shifted(tokens.ranges, start), overflowing])


def _shifted(ranges: Mapping[int, Span], shift: int) -> dict[int, Span]:
    return {number: (start + shift, end + shift) for number, (start, end) in ranges.items()}
