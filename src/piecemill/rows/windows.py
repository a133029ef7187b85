"""The overflow windows of `tokenizers`: every token of a long input, a window at a time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, product
from typing import TYPE_CHECKING

import numpy as np

from piecemill.base import limits
from piecemill.rows.engine import Aligned, Engine
from piecemill.rows.layout import Span, fill, kept_lengths
from piecemill.rows.plan import Plan, Side
from piecemill.spec import FIRST, SECOND, Slot

if TYPE_CHECKING:
    from piecemill.rows.engine import Int32s


def window_spans(length: int, room: int, stride: int, side: Side) -> list[Span]:
    """The start and end of each window on `length` tokens. Neighbours share `stride` of them.

    With no room at all, `tokenizers` gives an empty window and then the whole text.

    >>> window_spans(7, 4, 1, "right")
    [(0, 4), (3, 7)]
    """
    if length <= room:
        return [(0, length)]
    if room == 0:
        return [(0, 0), (0, length)]
    check_stride(stride, room)
    starts = range(0, length - stride, room - stride)
    spans = [(start, min(start + room, length)) for start in starts]
    return spans if side == "right" else [(length - end, length - start) for start, end in spans]


def check_stride(stride: int, room: int) -> None:
    """Refuse a stride with which windows would never move on."""
    if stride >= room:
        raise ValueError(
            f"stride is {stride}, but max_length leaves room for only {room} tokens of the text "
            "in a window; stride must be less than that"
        )


def overflow_windows(
    engine: Engine, plan: Plan, text: str, pair: str | None, stride: int, trims: tuple[bool, ...]
) -> Iterator[Aligned]:
    """The row that `plan` gives, then the rest in the order of `Encoding.overflowing`.

    Each fills `plan.slots`. `trims` is the spec's `template.trims`.
    """
    bodies = (Slot(FIRST),) if pair is None else (Slot(FIRST), Slot(SECOND))
    whole = plan._replace(slots=bodies, budget=None)
    row = engine.encoder(whole).encode_aligned(text, pair)
    split = row.first_length
    lengths = (split, len(row.ids) - split)
    firsts, seconds = (
        window_spans(length, room, stride, plan.side)
        for length, room in zip(lengths, kept_lengths(*lengths, plan), strict=True)
    )
    count = len(firsts) * len(seconds)
    if count > 1:
        limits.check("the windows' total size", count * (plan.budget or 1), limits.PADDED_CELLS)
    # The offsets of a window's first token keep its leading space.
    as_opening = None
    if count > 1 and any(trims):
        opening = engine.encoder(whole._replace(all_opening=True))
        as_opening = opening.encode_aligned(text, pair).offsets

    # The template's tokens go behind the texts', so that a window is one gather.
    fixed = np.array([slot.id for slot in plan.slots], np.int32)
    places = {slot: np.array([len(row.ids) + index]) for index, slot in enumerate(plan.slots)}
    ids = np.concatenate([row.ids, fixed])
    offsets = np.concatenate([row.offsets, np.zeros((len(fixed), 2), np.int32)])
    words = np.concatenate([row.words, np.full(len(fixed), -1, np.int32)])
    for first, second in _in_order(firsts, seconds, plan.slots):
        spans = (np.arange(*first), np.arange(*second) + split)
        index = np.concatenate(fill(plan.slots, spans, places.__getitem__))
        shown: Int32s = offsets.take(index, axis=0)
        if as_opening is not None:
            for span in filter(len, spans):
                shown[index == span[0]] = as_opening[span[0]]
        yield Aligned(ids[index], shown, words[index], first[1] - first[0])


def _in_order(
    firsts: list[Span], seconds: list[Span], slots: tuple[Slot, ...]
) -> Iterator[tuple[Span, ...]]:
    """Every pairing. Those of the opening window of the template's earlier text come last."""
    swapped = next((slot.id for slot in slots if slot.id < 0), FIRST) == SECOND
    outer, inner = (seconds, firsts) if swapped else (firsts, seconds)
    pairings = chain(
        product(outer[:1], inner[:1]), product(outer[1:], inner), product(outer[:1], inner[1:])
    )
    return (pairing[::-1] if swapped else pairing for pairing in pairings)
