"""What a call's options decide, once they have been validated."""

from __future__ import annotations

from typing import Literal, NamedTuple

from piecemill.spec import Roles, Slot

Side = Literal["right", "left"]
Truncation = Literal["longest_first", "only_first", "only_second"]


class SpecialSpan(NamedTuple):
    """A stretch of a text in which further special tokens are matched."""

    start: int
    end: int
    # None for all.
    ids: frozenset[int] | None


class Plan(NamedTuple):
    """Everything that one call's options decide."""

    # The template to fill. It has a SECOND slot exactly when the call has pairs.
    slots: tuple[Slot, ...]
    # The special ids that text may produce, or None for all.
    specials: frozenset[int] | None
    # How many ids the texts of a row may keep between them.
    budget: int | None = None
    truncation: Truncation = "longest_first"
    side: Side = "right"
    # `encode_special_tokens` of `tokenizers`: a special token's match is passed over whole, and
    # the model may still produce its id.
    pass_over_specials: bool = False
    # Trim every token's offsets as if it opened the sequence, as it may in a window.
    all_opening: bool = False
    # Ids that the template supplies: dropped from the ends of the text, before and after a cut.
    opening_id: int | None = None
    closing_id: int | None = None
    # False leaves offsets as they are, whatever the template's `trims`.
    trim_offsets: bool = True
    # In order, and none within another. The model still keeps to `specials`. Only for calls that
    # return offsets.
    special_spans: tuple[SpecialSpan, ...] = ()


class Padding(NamedTuple):
    """How rows become rectangular arrays."""

    pad_id: int
    side: Side = "right"
    # The least width; a longer row widens the arrays.
    width: int = 0
    multiple: int = 1
    # 8 for int64 and 4 for int32.
    item_size: int = 8
    type_ids: bool = False
    offsets: bool = False
    pad_type_id: int = 0


class Presets(NamedTuple):
    """What the C library needs to know of options. `compiled/tables.hpp` explains each field."""

    rows: list[Plan | str]
    padding: Padding
    control_ids: list[int]
    roles: Roles
    model_max_length: int | None
    longest_text: int
