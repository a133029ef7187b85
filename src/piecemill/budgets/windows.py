"""The overflow windows of `tokenizers`: every token of a long input, a window at a time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, product
from typing import TYPE_CHECKING, Any

import numpy as np

from piecemill import limits
from piecemill.engine import Engine, Plan, Side
from piecemill.options import integer
from piecemill.reference.postprocess import kept_lengths
from piecemill.results import Encoding
from piecemill.spec import FIRST, SECOND, Slot
from piecemill.texts import explain

if TYPE_CHECKING:
    from piecemill.engine import Aligned, Int32s
    from piecemill.tokenizer import Tokenizer


def window_spans(length: int, room: int, stride: int, side: Side) -> list[tuple[int, int]]:
    """The start and end of each window on `length` tokens. Neighbours share `stride` of them.

    With no room at all, `tokenizers` gives an empty window and then the whole text.
    """
    if length <= room:
        return [(0, length)]
    if room == 0:
        return [(0, 0), (0, length)]
    _check_stride(stride, room)
    starts = range(0, length - stride, room - stride)
    spans = [(start, min(start + room, length)) for start in starts]
    return spans if side == "right" else [(length - end, length - start) for start, end in spans]


def _check_stride(stride: int, room: int) -> None:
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
    ids, offsets, words, split = engine.encoder(whole).encode_aligned(text, pair)
    lengths = (split, len(ids) - split)
    firsts, seconds = (
        window_spans(length, room, stride, plan.side)
        for length, room in zip(lengths, kept_lengths(*lengths, plan, 0), strict=True)
    )
    count = len(firsts) * len(seconds)
    if count > 1:
        limits.check("the windows' total size", count * (plan.budget or 1), limits.PADDED_CELLS)
    # The offsets of a window's first token keep its leading space.
    as_opening = None
    if count > 1 and any(trims):
        as_opening = engine.encoder(whole._replace(all_opening=True)).encode_aligned(text, pair)[1]

    # The template's tokens go behind the texts', so that a window is one gather.
    fixed = np.array([slot.id for slot in plan.slots], np.int32)
    places = [np.array([len(ids) + index]) for index in range(len(fixed))]
    ids = np.concatenate([ids, fixed])
    offsets = np.concatenate([offsets, np.zeros((len(fixed), 2), np.int32)])
    words = np.concatenate([words, np.full(len(fixed), -1, np.int32)])
    for first, second in _in_order(firsts, seconds, plan.slots):
        spans = {FIRST: np.arange(*first), SECOND: np.arange(*second) + split}
        parts = [spans.get(slot.id, place) for slot, place in zip(plan.slots, places, strict=True)]
        index = np.concatenate(parts)
        shown: Int32s = offsets.take(index, axis=0)
        if as_opening is not None:
            for span in filter(len, spans.values()):
                shown[index == span[0]] = as_opening[span[0]]
        yield ids[index], shown, words[index], first[1] - first[0]


def _in_order(
    firsts: list[tuple[int, int]], seconds: list[tuple[int, int]], slots: tuple[Slot, ...]
) -> Iterator[tuple[tuple[int, int], ...]]:
    """Every pairing. Those of the opening window of the template's earlier text come last."""
    swapped = next((slot.id for slot in slots if slot.id < 0), FIRST) == SECOND
    outer, inner = (seconds, firsts) if swapped else (firsts, seconds)
    pairings = chain(
        product(outer[:1], inner[:1]), product(outer[1:], inner), product(outer[:1], inner[1:])
    )
    return (pairing[::-1] if swapped else pairing for pairing in pairings)


def windows(
    tok: Tokenizer, text: str, pair: str | None, max_length: int, stride: int, **options: Any
) -> list[Encoding]:
    """`Tokenizer.windows`."""
    max_length, stride = integer("max_length", max_length, 1), integer("stride", stride, 0)
    _, plan = tok._bound(pair is not None, {**options, "max_length": max_length})
    if not plan.budget:
        raise ValueError(f"max_length is {max_length}, and the template's own tokens fill it")
    _check_stride(stride, plan.budget)
    try:
        rows = list(
            overflow_windows(tok._engine, plan, text, pair, stride, tok._spec.template.trims)
        )
    except (TypeError, UnicodeError):
        explain(text=text, pair=pair)
        raise
    if any(len(row[0]) > max_length for row in rows):
        raise ValueError(f"max_length is {max_length}, which leaves no room for both texts")
    return [Encoding(row, plan.slots, tok._vocabulary) for row in rows]
