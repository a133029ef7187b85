"""The contract that both back ends meet.

Options are validated before they get here. Texts are not: an engine raises TypeError for one that
is not a `str` and UnicodeError for a lone surrogate, and the caller then names the row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from piecemill.rows.plan import Padding, Plan
from piecemill.spec import Spec

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from piecemill.base.core import core

    Int32s = NDArray[np.int32]
    Int64s = NDArray[np.int64]

# A list or tuple of `str`; one `str` that goes with every row of the other side; or, for the
# native engine, a `core.Column`.
Texts = Any


class Compiled(NamedTuple):
    """What a compiled file holds."""

    spec: Spec
    # None if they must be built from the spec.
    tables: tuple[core.EngineTables, core.Decoder] | None
    # With tables, the spec's large columns are views of the file. This raises if that has changed.
    check_file: Callable[[], None] = lambda: None


class Aligned(NamedTuple):
    """One row's ids, with where each came from."""

    ids: Int32s
    # n × 2, in characters.
    offsets: Int32s
    # -1 on the template's tokens.
    words: Int32s
    # How many ids the first text kept.
    first_length: int


class Rows(NamedTuple):
    """Many rows end to end, with the columns of `Aligned` if they were asked for."""

    ids: Int32s
    bounds: Int64s
    first_lengths: Int32s
    offsets: Int32s | None
    words: Int32s | None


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

    def sample_paths(self, text: str, alpha: float, seed: int, /) -> list[int]:
        """For Unigram: the ids of the text alone, by a path drawn at random."""

    def drop_merges(self, text: str, dropout: float, seed: int, /) -> list[int]:
        """For BPE: the ids of the text alone, with merges passed over at random."""

    def nbest(self, text: str, n: int, /) -> list[list[int]]:
        """For Unigram: the ids of the text alone, by each of its `n` best paths."""


class Decoder(Protocol):
    """Ids to text."""

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        """Raises KeyError(id) for an unknown id and TypeError for one that is no integer."""

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        """As `decode`, but the bytes of a partial character stay as they are."""


class Stream(Protocol):
    """Ids to text, one at a time."""

    def step(self, id: int, /) -> str:
        """The text that is now certain. Raises as `Decoder.decode` does, changing nothing."""

    def flush(self) -> str:
        """The text that was held back."""


class Engine(Protocol):
    """Built once from a spec, and safe to share between threads."""

    def encoder(self, plan: Plan, /) -> Encoder: ...

    def decoder(self) -> Decoder:
        """Builds the tables for decoding, which a server that only encodes never needs."""
