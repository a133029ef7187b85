"""The overflow windows of `tokenizers`, which show every token of a long input.

The windows of a whole batch are computed at once, from the lengths of its texts alone. Each column
of the result, such as the ids, then takes one NumPy gather.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from piecemill.base import limits
from piecemill.rows.engine import Rows
from piecemill.rows.layout import kept_lengths, sources
from piecemill.rows.plan import Plan, Side

if TYPE_CHECKING:
    from piecemill.rows.engine import Int32s, Int64s


class StrideError(ValueError):
    """The stride is too large for the window. `tokenizers` panics there."""


class Windows(NamedTuple):
    """Arrays with one line per window. All but `rows` have one column per slot of the plan."""

    # The row of the batch that it shows.
    rows: Int64s
    # Which of its text's windows the slot holds, counted from 0.
    numbers: Int64s
    # The slot's first token within its text, and how many it holds.
    starts: Int64s
    lengths: Int64s


def check_stride(stride: int, room: int) -> None:
    """Refuse a stride with which windows would never move on."""
    if stride >= room:
        raise StrideError(
            f"stride is {stride}, but max_length leaves room for only {room} tokens of the text "
            "in a window; stride must be less than that"
        )


def find_windows(lengths: Int64s, plan: Plan, stride: int, overflow: bool = True) -> Windows:
    """The windows on rows whose texts have these lengths: a line for each row, a column a text.

    A row's first window is what `plan` keeps, and without `overflow` it is the only one.
    Neighbours share `stride` tokens.

    >>> from piecemill.spec import FIRST, Slot
    >>> plan = Plan((Slot(101), Slot(FIRST)), None, budget=4)
    >>> windows = find_windows(np.array([[7], [2]]), plan, stride=1)
    >>> windows.rows.tolist(), windows.starts[:, 1].tolist(), windows.lengths.tolist()
    ([0, 0, 1], [0, 3, 0], [[1, 4], [1, 4], [1, 2]])
    """
    wholes, by_slot = _by_source(lengths, 1), sources(plan.slots)
    rows, numbers = np.arange(len(wholes)), np.zeros((len(wholes), len(by_slot)), np.int64)
    long = rows[:0] if plan.budget is None else rows[wholes[:, 0] + wholes[:, 1] > plan.budget]
    if not len(long):
        return Windows(rows, numbers, numbers, wholes.take(by_slot, 1))
    rooms = wholes.copy()
    rooms[long, :2] = [
        kept_lengths(first, second, plan, row)
        for row, (first, second, _) in zip(long.tolist(), wholes[long].tolist(), strict=True)
    ]
    if stride and len(cut := rooms[(rooms > 0) & (rooms < wholes)]):
        check_stride(stride, int(cut.min()))
    # A stride that is larger than the window gets here only if no text needs a second window.
    stride = min(stride, plan.budget or 0)
    wholes, rooms = wholes.take(by_slot, 1), rooms.take(by_slot, 1)
    if overflow:
        counts = _counts(wholes, rooms, stride)
        most = int((counts.prod(1, np.float64) * np.maximum(rooms.sum(1), 1)).sum())
        limits.check("the windows' total size", most, limits.PADDED_CELLS)
        rows, numbers = pairings(counts)
        wholes, rooms = wholes.take(rows, 0), rooms.take(rows, 0)
    return Windows(rows, numbers, *_spans(numbers, wholes, rooms, stride, plan.side))


def _by_source(texts: Int64s, special: int) -> Int64s:
    """A column for each of `sources`: the first text, the second, and a special token."""
    table = np.zeros((len(texts), 3), np.int64)
    table[:, : texts.shape[1]], table[:, 2] = texts, special
    return table


def _counts(wholes: Int64s, rooms: Int64s, stride: int) -> Int64s:
    """How many windows each text needs. With no room, it gets an empty one and then all of it."""
    steps = np.maximum(rooms - stride, 1)
    further = (wholes - rooms + steps - 1) // steps
    return 1 + np.where(rooms, further, wholes > 0)


def _spans(
    numbers: Int64s, wholes: Int64s, rooms: Int64s, stride: int, side: Side
) -> tuple[Int64s, Int64s]:
    starts = numbers * np.maximum(rooms - stride, 0)
    lengths = np.where(rooms, np.minimum(rooms, wholes - starts), numbers * wholes)
    return starts if side == "right" else wholes - starts - lengths, lengths


def pairings(counts: Int64s) -> tuple[Int64s, Int64s]:
    """`Windows.rows` and `Windows.numbers`, given how many windows each slot of each row has.

    Every window of a slot goes with every window of the others. The order is that of counting,
    except that the pairings of the earlier slots' first window come last:

    >>> pairings(np.array([[2, 3]]))[1].tolist()
    [[0, 0], [1, 0], [1, 1], [1, 2], [0, 1], [0, 2]]
    """
    totals = counts.prod(1)
    rows = np.arange(len(counts)).repeat(totals)
    places, totals = positions(totals), totals[rows]
    numbers = np.zeros((len(rows), counts.shape[1]), np.int64)
    for slot in np.flatnonzero(counts.max(0) > 1)[::-1].tolist():
        count = counts[rows, slot]
        # Places from 1 on are turned round by `count - 1`, which gives the order of counting.
        turned = (places + count - 2) % np.maximum(totals - 1, 1) + 1
        places, numbers[:, slot] = np.divmod(np.where(places, turned, 0), count)
        totals = totals // count
    return rows, numbers


def positions(lengths: Int64s, starts: Int64s | int = 0) -> Int64s:
    """Runs of consecutive numbers, end to end.

    >>> positions(np.array([2, 3]), np.array([10, 0])).tolist()
    [10, 11, 0, 1, 2]
    """
    found: Int64s = (starts + lengths - lengths.cumsum()).repeat(lengths)
    found += np.arange(len(found))
    return found


def fill_windows(
    windows: Windows, plan: Plan, tokens: Rows, origins: Int64s, openings: Int32s | None = None
) -> Rows:
    """The windows as rows, each with its special tokens.

    `origins` says where each text starts in `tokens`, in the shape that `find_windows` takes.
    `openings` has the offsets that each token gets if it opens a window, where those differ: it
    then keeps its leading space.
    """
    by_slot, lengths, count = sources(plan.slots), windows.lengths, len(tokens.ids)
    # The special tokens are appended to the texts' tokens, one for each slot.
    behind = [place if slot.id >= 0 else 0 for place, slot in enumerate(plan.slots)]
    starts = _by_source(origins, count).take(by_slot, 1).take(windows.rows, 0)
    starts += windows.starts + np.array(behind, np.int64)
    index = positions(lengths.ravel(), starts.ravel())

    def gather(column: Int32s, special: int | list[int]) -> Int32s:
        extended = np.empty((count + len(by_slot), *column.shape[1:]), np.int32)
        extended[:count], extended[count:] = column, special
        return extended.take(index, 0)

    offsets = None if tokens.offsets is None else gather(tokens.offsets, 0)
    if offsets is not None and openings is not None:
        opens = ((lengths > 0) & (starts < count)).ravel()
        places = (lengths.cumsum() - lengths.ravel())[opens]
        offsets[places] = openings[index[places]]
    bounds = np.zeros(len(lengths) + 1, np.int64)
    lengths.sum(1).cumsum(out=bounds[1:])
    firsts = lengths[:, by_slot.index(0)] if 0 in by_slot else np.zeros(len(lengths))
    return Rows(
        ids=gather(tokens.ids, [slot.id for slot in plan.slots]),
        bounds=bounds,
        first_lengths=firsts.astype(np.int32),
        offsets=offsets,
        words=None if tokens.words is None else gather(tokens.words, -1),
    )
