"""A call's options after validation, in the form that the engines take."""

from __future__ import annotations

from typing import Literal, NamedTuple

from piecemill.spec import Roles, Slot

Side = Literal["right", "left"]
Truncation = Literal["longest_first", "only_first", "only_second"]


class SpecialSpan(NamedTuple):
    """A span of a text in which more special tokens may match than elsewhere."""

    start: int
    end: int
    # The ids of those tokens, or None for all.
    ids: frozenset[int] | None


class Plan(NamedTuple):
    """Everything that one call's options decide."""

    # The layout of a row. It has a SECOND slot exactly when the call has pairs.
    slots: tuple[Slot, ...]
    # The special ids that text may produce, or None for all.
    specials: frozenset[int] | None
    # How many ids the texts of a row may keep between them.
    budget: int | None = None
    truncation: Truncation = "longest_first"
    side: Side = "right"
    # `encode_special_tokens` of `tokenizers`: text that spells a special token goes to the model,
    # which may still produce that token's id.
    pass_over_specials: bool = False
    # Trim each token's offsets as if it were the first. Any token can be the first of a window.
    all_opening: bool = False
    # The BOS and EOS that are not to be doubled. See `layout.kept_slices`.
    opening_id: int | None = None
    closing_id: int | None = None
    # False leaves offsets as they are, whatever the post-processor's `trims`.
    trim_offsets: bool = True
    # The spans are sorted and not nested. They affect only the matching of added tokens, and only
    # in calls that return offsets.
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
    """The options stored for the C library. `cpp/compiled/tables.hpp` explains each field."""

    rows: list[Plan | str]
    padding: Padding
    control_ids: list[int]
    roles: Roles
    model_max_length: int | None
    longest_text: int
