"""Truncates a row and adds its special tokens. `cpp/engine/batch.cpp` does the same in C++."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from piecemill.rows.plan import Plan
from piecemill.spec import FIRST, SECOND, Slot

_Item = TypeVar("_Item")


def kept_lengths(first: int, second: int, plan: Plan, row: int = 0) -> tuple[int, int]:
    """How many tokens each text keeps. `row` is used only in the error message.

    >>> kept_lengths(2, 9, Plan((), None, budget=7))
    (2, 5)
    >>> kept_lengths(9, 8, Plan((), None, budget=7))
    (4, 3)
    """
    budget = plan.budget
    if budget is None or first + second <= budget:
        return first, second
    if budget == 0:
        return 0, 0
    if plan.truncation == "longest_first":
        # The shorter text keeps up to half. If they are equal, the first counts as shorter.
        shorter = min(first, second, budget // 2)
        return (shorter, budget - shorter) if first <= second else (budget - shorter, shorter)
    if plan.truncation == "only_first" and second < budget:
        return budget - second, second
    if plan.truncation == "only_second" and first < budget:
        return first, budget - first
    raise ValueError(
        f"row {row} cannot be cut to max_length: the text that may be cut is too short"
    )


def kept_slices(texts: Sequence[Sequence[int]], plan: Plan, row: int = 0) -> list[slice]:
    """The slice of each text's ids that the row keeps.

    A BOS or EOS that the post-processor adds anyway is dropped from the ends of the text, both
    before and after truncation, so that it is not doubled.

    >>> kept_slices([[1, 1, 7, 2, 8, 9]], Plan((), None, budget=2, opening_id=1, closing_id=2))
    [slice(2, 3, None)]
    """
    starts, ends = [0] * len(texts), [len(ids) for ids in texts]

    def drop_repeats() -> None:
        while starts[0] < ends[0] and texts[0][starts[0]] == plan.opening_id:
            starts[0] += 1
        while starts[-1] < ends[-1] and texts[-1][ends[-1] - 1] == plan.closing_id:
            ends[-1] -= 1

    drop_repeats()
    second = ends[1] - starts[1] if len(texts) > 1 else 0
    for text, length in enumerate(
        kept_lengths(ends[0] - starts[0], second, plan, row)[: len(texts)]
    ):
        if plan.side == "right":
            ends[text] = starts[text] + length
        else:
            starts[text] = ends[text] - length
    drop_repeats()
    return list(map(slice, starts, ends))


def fill(
    slots: Iterable[Slot], texts: Sequence[_Item], fixed: Callable[[Slot], _Item]
) -> list[_Item]:
    """The item for each slot: one of `texts`, or `fixed(slot)` for a special token.

    >>> fill([Slot(101), Slot(FIRST), Slot(102)], [[7, 8]], lambda slot: [slot.id])
    [[101], [7, 8], [102]]
    """
    return [fixed(slot) if slot.id >= 0 else texts[slot.id == SECOND] for slot in slots]


def sources(slots: Iterable[Slot]) -> list[int]:
    """What each slot holds: 0 for the first text, 1 for the second, 2 for a special token."""
    return fill(slots, (0, 1), lambda _: 2)


def slot_lengths(slots: Sequence[Slot], total: int, first: int) -> list[int]:
    """How many ids each slot holds, in a row of `total` with `first` from the first text."""
    second = total - first - sum(slot.id >= 0 for slot in slots)
    return fill(slots, (first, second), lambda _: 1)


def bare(plan: Plan, paired: bool = False) -> Plan:
    """The same plan with no truncation and no special tokens added."""
    slots = (Slot(FIRST), Slot(SECOND))[: 1 + paired]
    return plan._replace(slots=slots, budget=None, opening_id=None, closing_id=None)
