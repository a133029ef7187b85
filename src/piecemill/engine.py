"""The contract between `Tokenizer` and its two back ends.

Options are validated before they get here. Texts are not: an engine raises TypeError for one that
is not a `str` and UnicodeError for a lone surrogate, and the caller then names the row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from piecemill.spec import Slot

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Int32s = NDArray[np.int32]
    Int64s = NDArray[np.int64]
    # Ids, offsets (n × 2, in characters), word ids (-1 on the template's tokens), and how many
    # ids the first text kept.
    Aligned = tuple[Int32s, Int32s, Int32s, int]
    # Flat ids, row bounds, each row's ids from the first text, then offsets and word ids if asked.
    Rows = tuple[Int32s, Int64s, Int32s, Int32s | None, Int32s | None]

Side = Literal["right", "left"]
Truncation = Literal["longest_first", "only_first", "only_second"]
# A list or tuple of `str`; one `str` that goes with every row of the other side; or, for the
# native engine, a `_core.Column`.
Texts = Any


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
    # Stretches of the text, none within another and in order, in which further special tokens
    # are matched: start, end, and the ids or None for all. The model still keeps to `specials`.
    # Only for calls that return offsets.
    special_spans: tuple[tuple[int, int, frozenset[int] | None], ...] = ()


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


class Encoder(Protocol):
    """An engine bound to a plan."""

    def encode(self, text: str, pair: str | None, /) -> list[int]: ...

    def encode_array(self, text: str, pair: str | None, /) -> Int32s: ...

    def encode_aligned(self, text: str, pair: str | None, /) -> Aligned: ...

    def encode_rows(self, texts: Texts, pairs: Texts | None, aligned: bool, /) -> Rows: ...

    def encode_padded(
        self, texts: Texts, pairs: Texts | None, padding: Padding, /
    ) -> dict[str, NDArray[Any]]:
        """`input_ids`, `attention_mask`, and if asked `token_type_ids` and `offset_mapping`."""

    def count(self, text: str, /) -> int:
        """The ids of the text alone, with no template or budget."""

    def count_rows(self, texts: Texts, /) -> Int64s: ...

    def surfaces(self, text: str, /) -> dict[int, str]:
        """The text matched by each added token and Unigram unknown, by index in the text's ids."""

    def words(self, text: str, /) -> list[str | int]:
        """The words that the model gets, spelled as in the vocabulary, and added tokens' ids."""


class Decodes(Protocol):
    """The decoding half of an engine."""

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        """Raises KeyError(id) for an unknown id and TypeError for one that is no integer."""

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        """As `decode`, but the bytes of a partial character stay as they are."""


class Engine(Decodes, Protocol):
    """Built once from a spec, and safe to share between threads."""

    def encoder(self, plan: Plan, /) -> Encoder: ...
