"""The interface that the C++ core and the Python reference both implement.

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

# A list or tuple of `str`, or a single `str` that is paired with every text on the other side. The
# native engine also takes a `core.Column`.
Texts = Any


class Compiled(NamedTuple):
    """What a compiled file holds."""

    spec: Spec
    # None if the file's tables have an old layout, and must be built again from the spec.
    tables: tuple[core.EngineTables, core.Decoder] | None
    # The spec's large fields may be views of the file. This raises if the file was overwritten.
    check_file: Callable[[], None] = lambda: None


class Aligned(NamedTuple):
    """One row's ids, and where in the text each token came from."""

    ids: Int32s
    # The start and end of each token, in characters.
    offsets: Int32s
    # The index of each token's word, or -1 for a token that the post-processor added.
    words: Int32s
    # How many ids the first text kept.
    first_length: int


class Rows(NamedTuple):
    """Many rows, concatenated. Row i is `ids[bounds[i]:bounds[i + 1]]`. See also `Aligned`."""

    ids: Int32s
    bounds: Int64s
    first_lengths: Int32s
    offsets: Int32s | None
    words: Int32s | None


class Encoder(Protocol):
    """An engine together with the options of one call."""

    def encode(self, text: str, pair: str | None, /) -> list[int]: ...

    def encode_array(self, text: str, pair: str | None, /) -> Int32s: ...

    def encode_aligned(self, text: str, pair: str | None, /) -> Aligned: ...

    def encode_rows(self, texts: Texts, pairs: Texts | None, aligned: bool, /) -> Rows: ...

    def encode_padded(
        self, texts: Texts, pairs: Texts | None, padding: Padding, /
    ) -> dict[str, NDArray[Any]]:
        """`input_ids`, `attention_mask`, and if asked `token_type_ids` and `offset_mapping`."""

    def count(self, text: str, /) -> int:
        """The number of ids in the text, with no special tokens added and no truncation."""

    def count_rows(self, texts: Texts, /) -> Int64s: ...

    def matched_texts(self, text: str, /) -> dict[int, str]:
        """The text matched by each added token and Unigram unknown, by index in the text's ids."""

    def words(self, text: str, /) -> list[str | int]:
        """The pre-tokenizer's words in the vocabulary's alphabet, and the added tokens' ids."""

    def sample_paths(self, text: str, alpha: float, seed: int, /) -> list[int]:
        """For Unigram: the ids of a segmentation drawn at random, without special tokens."""

    def drop_merges(self, text: str, dropout: float, seed: int, /) -> list[int]:
        """For BPE: the ids with merges skipped at random, without special tokens."""

    def nbest(self, text: str, n: int, /) -> list[list[int]]:
        """For Unigram: the ids of the `n` best segmentations, without special tokens."""


class Decoder(Protocol):
    """Turns ids into text."""

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        """Raises KeyError(id) for an unknown id and TypeError for one that is no integer."""

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        """As `decode`, but the bytes of a partial character stay as they are."""


class Stream(Protocol):
    """Turns ids into text, one id at a time."""

    def step(self, id: int, /) -> str:
        """The text that is now certain. Raises as `Decoder.decode` does, changing nothing."""

    def flush(self) -> str:
        """The text that was held back."""


class Engine(Protocol):
    """Built once from a spec, and safe to share between threads."""

    def encoder(self, plan: Plan, /) -> Encoder: ...

    def decoder(self) -> Decoder:
        """Builds the tables for decoding, which a server that only encodes never needs."""
