"""The layout of the rows that a post-processor makes, as an `Encoding` shows them.

A row is a list of slots, such as `[CLS] A [SEP] B [SEP]`, where A and B hold whole texts. The spec
gives the special tokens' ids. This file adds the rest: the post-processor's own names for its
tokens, and how it assigns type ids and sequence ids, especially in overflow windows.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from piecemill.formats.json.components import flatten, read_post_processor
from piecemill.rows.layout import fill
from piecemill.spec import FIRST, SECOND, Slot


class SequenceRange(NamedTuple):
    """The slots from `start` up to `end`, which `Encoding.sequence_ids` reports as sequence `id`.

    As in `tokenizers`, a later range with the same id replaces an earlier one.
    """

    id: int
    start: int
    end: int
    # Whether the id also applies when these slots hold an overflow window.
    in_overflow: bool


class RowLayout(NamedTuple):
    """The slots of a row. Each holds either a special token or one of the texts."""

    slots: tuple[Slot, ...]
    # Each slot's type id when it holds an overflow window.
    overflow_types: tuple[int, ...]
    # Each slot's special token, or "" for a slot that holds a text.
    names: tuple[str, ...]
    sequences: tuple[SequenceRange, ...]

    @property
    def added_count(self) -> int:
        """How many tokens the post-processor adds."""
        return sum(slot.id >= 0 for slot in self.slots)

    def sequence_ids(self) -> list[int] | None:
        """Each slot's sequence id or -1, or None unless each text is exactly one sequence."""
        ids = [sequence.id for sequence in self.sequences if sequence.in_overflow]
        if len(ids) < len(self.sequences) or sorted(ids) not in ([0], [0, 1]):
            return None
        return fill(self.slots, (0, 1), lambda _: -1)


def row_layout(
    node: object, paired: bool, add_special_tokens: bool, aligned: bool = True
) -> RowLayout:
    """The layout for the `post_processor` of a `tokenizer.json` that the reader has accepted."""
    # The type ids before post-processing. `encode_batch_fast` gives both texts the type id 0.
    own_types = {FIRST: 0, SECOND: int(aligned)}
    if node is None:
        slots = tuple(map(Slot._make, own_types.items()))[: 1 + paired]
        sequences = (SequenceRange(0, 0, 1, False), SequenceRange(1, 1, 2, False)) if paired else ()
        return RowLayout(
            slots, tuple(slot.type_id for slot in slots), ("",) * len(slots), sequences
        )

    steps = list(flatten(node, "post-processor", "processors"))
    main_step = next((step for step in steps if step["type"] != "ByteLevel"), {"type": None})
    post_processor = read_post_processor(node)
    slots = post_processor.pair if paired else post_processor.single
    pieces = _pieces(main_step, paired)
    if not add_special_tokens:
        slots = tuple(slot for slot in slots if slot.id < 0)
        pieces = [[""]] * len(slots)
    elif main_step["type"] == "RobertaProcessing":
        own_types[SECOND] = 0
    return RowLayout(
        slots,
        tuple(own_types.get(slot.id, slot.type_id) for slot in slots),
        tuple(name for piece in pieces for name in piece),
        tuple(_sequences(slots, pieces, bool(steps) and steps[-1]["type"] == "ByteLevel")),
    )


def _pieces(step: dict[str, Any], paired: bool) -> list[list[str]]:
    """The slots' tokens, in the groups that a post-processor step passes to the next."""
    if step["type"] == "TemplateProcessing":
        entries = (entry.get("SpecialToken") for entry in step["pair" if paired else "single"])
        specials = (entry and step["special_tokens"][entry["id"]] for entry in entries)
        return [special["tokens"] if special else [""] for special in specials]
    if step["type"] is None:
        return [[""]] * (1 + paired)
    cls, sep = step["cls"][0], step["sep"][0]
    second = [sep, "", sep] if step["type"] == "RobertaProcessing" else ["", sep]
    return [[cls, "", sep], second][: 1 + paired]


def _sequences(
    slots: tuple[Slot, ...], pieces: list[list[str]], renumbers: bool
) -> Iterator[SequenceRange]:
    """Each text is a sequence. A final ByteLevel step also numbers every group as a sequence."""
    for number, (start, end) in enumerate(pairwise(accumulate(map(len, pieces), initial=0))):
        for place, slot in enumerate(slots[start:end], start):
            if slot.id < 0:
                yield SequenceRange(int(slot.id == SECOND), place, place + 1, True)
        if renumbers:
            yield SequenceRange(number, start, end, False)
