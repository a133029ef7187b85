"""What a `tokenizers.Encoding` holds, and the three things done to it: cut, merge and pad.

Nothing here changes a value in place, so values share their lists freely.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import add
from typing import Any, NamedTuple

from piecemill.base import limits
from piecemill.compat.settings import Padding
from piecemill.rows.plan import Side
from piecemill.rows.windows import window_spans

Span = tuple[int, int]
# The fields of `Tokens` that have an item for each token come first.
_COLUMNS = 7


class StrideError(ValueError):
    """The stride is too large for the window. `tokenizers` panics there."""


class Tokens(NamedTuple):
    """A run of tokens, column by column."""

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

    def as_sequence(self, number: int) -> Tokens:
        """With the whole run marked as one text."""
        return self._replace(ranges={**self.ranges, number: (0, len(self.ids))})

    def as_type(self, type_id: int) -> Tokens:
        """With one type id throughout. The overflow keeps its own."""
        return self._replace(type_ids=[type_id] * len(self.ids))


def fixed(ids: list[int], tokens: list[str], type_id: int, attention: int = 1) -> Tokens:
    """Tokens that come from no text."""
    n = len(ids)
    return Tokens(
        ids, [type_id] * n, tokens, [None] * n, [(0, 0)] * n, [1] * n, [attention] * n, {}, ()
    )


EMPTY = fixed([], [], 0)


def cut(
    whole: Tokens,
    length: int,
    stride: int,
    side: Side,
    overflow: bool = True,
    openings: list[Span] | None = None,
) -> Tokens:
    """The first window, with the others as its overflow if that is wanted.

    `openings` are the offsets that each token has when it opens a window.
    """
    total = len(whole.ids)
    if total <= length:
        return whole
    if length == 0:
        return EMPTY._replace(overflowing=(whole,) if overflow else ())
    spans = [(0, length) if side == "right" else (total - length, total)]
    if overflow:
        try:
            spans = window_spans(total, length, stride, side)
        except ValueError as error:
            raise StrideError(*error.args) from None
        limits.check("the windows' total size", len(spans) * length, limits.PADDED_CELLS)
    columns: Any = whole[:_COLUMNS]
    windows = []
    for start, end in spans:
        windows.append(Tokens._make([*(column[start:end] for column in columns), {}, ()]))
        if openings:
            windows[-1].offsets[0] = openings[start]
    return windows[0]._replace(overflowing=windows[1:])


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
        filler = fixed(
            [padding.pad_id] * spare, [padding.pad_token] * spare, padding.pad_type_id, 0
        )
        bare = tokens._replace(overflowing=()) if overflowing else tokens
        tokens = merge(bare, filler) if padding.direction == "right" else merge(filler, bare)
    return tokens._replace(overflowing=overflowing) if overflowing else tokens
