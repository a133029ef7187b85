"""`Encoding` and `Ragged`, the result types of the encoding calls.

Pickles from before 0.3.0 name this module and call `Encoding` with its three arguments, so neither
may change.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, overload

from piecemill.base.core import HAS_CORE, core
from piecemill.base.lazy import np
from piecemill.pickles import restore
from piecemill.rows.layout import slot_lengths
from piecemill.spec import FIRST, SECOND, Slot

if TYPE_CHECKING:
    from piecemill.rows.engine import Aligned, Int32s, Int64s
    from piecemill.spec.vocabulary import Vocabulary


class Encoding:
    """The tokens of one text or pair, each with its place in the original text.

    `Tokenizer.encode_with_offsets` and `Tokenizer.windows` return these. `len` is the number of
    tokens. An encoding compares by value, pickles without its tokenizer, and shows its tokens in
    colour in a notebook.

    >>> import piecemill
    >>> tok = piecemill.load("google-bert/bert-base-uncased")
    >>> encoding = tok.encode_with_offsets("Ebbing tide", "Yes")
    >>> encoding.tokens
    ['[CLS]', 'e', '##bbing', 'tide', '[SEP]', 'yes', '[SEP]']
    >>> encoding.offsets[3].tolist()
    [7, 11]
    >>> encoding.word_ids
    [None, 0, 0, 1, None, 0, None]
    >>> encoding.sequence_ids
    [None, 0, 0, 0, None, 1, None]

    Attributes:
        ids: The token ids, as an int32 array.
        offsets: An n × 2 int32 array. Each row has a token's start and end as indices into the
            `str` that it came from. The post-processor's tokens, such as `[CLS]`, have (0, 0).
    """

    __slots__ = ("_first_length", "_slots", "_vocabulary", "_words", "ids", "offsets")

    def __init__(
        self, aligned: Aligned, slots: Sequence[Slot], vocabulary: Vocabulary | dict[int, str]
    ) -> None:
        self.ids, self.offsets, self._words, self._first_length = aligned
        self._slots, self._vocabulary = slots, vocabulary

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Encoding):
            return NotImplemented
        return all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in ("ids", "offsets", "type_ids", "_words", "sequence_ids")
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Store only the tokens that occur here. Otherwise every result that a worker process sends
        # back would carry the whole vocabulary.
        own = dict(zip(self.ids.tolist(), self.tokens, strict=True))
        aligned = (self.ids, self.offsets, self._words, self._first_length)
        return restore, ("Encoding", aligned, [tuple(slot) for slot in self._slots], own)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.tokens[:8])) + (", ..." if len(self) > 8 else "")
        return f"Encoding({len(self)} tokens: {shown})"

    def _repr_html_(self) -> str | None:
        known = self._vocabulary
        return None if isinstance(known, dict) else known.html(self.ids.tolist())

    def _by_slot(self, values: list[int]) -> Int32s:
        """Expand one value for each slot of the post-processor to one value for each token."""
        lengths = slot_lengths(self._slots, len(self.ids), self._first_length)
        return np.repeat(np.array(values, np.int32), lengths)

    @property
    def type_ids(self) -> Int32s:
        """Each token's type id (`token_type_ids`), as an int32 array."""
        return self._by_slot([slot.type_id for slot in self._slots])

    @property
    def special_tokens_mask(self) -> Int32s:
        """An int32 array with 1 for each token that the post-processor added, and 0 for others."""
        return self._by_slot([slot.id >= 0 for slot in self._slots])

    @property
    def sequence_ids(self) -> list[int | None]:
        """0 for a token of the first text, 1 for the second, and None for the post-processor's."""
        sequences = {FIRST: 0, SECOND: 1}
        return _with_none(self._by_slot([sequences.get(slot.id, -1) for slot in self._slots]))

    @property
    def word_ids(self) -> list[int | None]:
        """The index of each token's word in its text, or None for the post-processor's tokens."""
        return _with_none(self._words)

    @property
    def tokens(self) -> list[str]:
        """Each token as the vocabulary writes it, such as "##ing" or "▁the"."""
        known, ids = self._vocabulary, self.ids.tolist()
        texts = map(known.get, ids) if isinstance(known, dict) else known.tokens(ids)
        return [text or "" for text in texts]


def unpickle_encoding(
    aligned: Aligned, slots: list[tuple[int, int]], tokens: dict[int, str]
) -> Encoding:
    """The reverse of `Encoding.__reduce__`."""
    return Encoding(aligned, tuple(map(Slot._make, slots)), tokens)


def _with_none(values: Int32s) -> list[int | None]:
    return [None if value < 0 else value for value in values.tolist()]


class Ragged:
    """The ids of a batch without padding, stored in one flat array.

    `Tokenizer.encode_batch` returns this. It acts as a sequence of rows: `len` counts them,
    indexing and iteration give each as an int32 array view, and a slice gives another `Ragged`. It
    compares by value and can be pickled. `pyarrow.array(ragged)` is a large list array that shares
    its memory.

    >>> import piecemill
    >>> tok = piecemill.load("google-bert/bert-base-uncased")
    >>> batch = tok.encode_batch(["Hello world", "Hello"])
    >>> len(batch), batch[1].tolist(), batch.bounds.tolist()
    (2, [101, 7592, 102], [0, 4, 7])

    Attributes:
        ids: The ids of all rows, concatenated in one int32 array.
        bounds: An int64 array with one more item than there are rows. Row i is
            `ids[bounds[i]:bounds[i + 1]]`.
    """

    __slots__ = ("bounds", "ids")

    def __init__(self, ids: Int32s, bounds: Int64s) -> None:
        self.ids, self.bounds = ids, bounds

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ragged):
            return NotImplemented
        return np.array_equal(self.bounds, other.bounds) and np.array_equal(self.ids, other.ids)

    @overload
    def __getitem__(self, row: int) -> Int32s: ...
    @overload
    def __getitem__(self, row: slice) -> Ragged: ...
    def __getitem__(self, row: int | slice) -> Int32s | Ragged:
        if isinstance(row, slice):
            return self._slice(range(len(self))[row])
        index = operator.index(row)
        if not -len(self) <= index < len(self):
            raise IndexError(f"row {row} is out of range for {len(self)} rows")
        index %= len(self)
        return self.ids[self.bounds[index] : self.bounds[index + 1]]

    def _slice(self, rows: range) -> Ragged:
        if rows.step == 1:
            bounds = self.bounds[rows.start : rows.start + len(rows) + 1]
            return Ragged(self.ids[bounds[0] : bounds[-1]], bounds - bounds[0])
        kept = [self.ids[:0], *(self[row] for row in rows)]
        return Ragged(np.concatenate(kept), np.cumsum(list(map(len, kept)), dtype=np.int64))

    def __iter__(self) -> Iterator[Int32s]:
        return (self.ids[start:end] for start, end in pairwise(self.bounds.tolist()))

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ("Ragged", self.ids, self.bounds)

    def __repr__(self) -> str:
        return f"Ragged({len(self)} rows, {len(self.ids)} ids)"

    def tolist(self) -> list[list[int]]:
        """The rows as lists of Python ints."""
        if HAS_CORE and self.ids.dtype == np.int32 and self.ids.min(initial=0) == 0:
            return core.PaddedRows(self.ids, self.bounds, 0, 0, False).lists()
        return [row.tolist() for row in self]

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[Any, Any]:
        # If pyarrow requests a type, it must get exactly that type, so we let pyarrow do the cast.
        casts = requested_schema is not None and "pyarrow" in sys.modules
        if HAS_CORE and not casts:
            return core.export_arrow(self.ids, self.bounds)
        from importlib import import_module

        array = import_module("pyarrow").LargeListArray.from_arrays(self.bounds, self.ids)
        return array.__arrow_c_array__(requested_schema)  # type: ignore[no-any-return]
