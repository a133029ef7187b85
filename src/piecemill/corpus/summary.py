"""What `write_corpus` reports about a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from piecemill.pickles import restore

_PERCENTILES = (50, 90, 99, 100)


class _Totals(NamedTuple):
    files: tuple[Path, ...]
    dtype: str
    documents: int
    sequences: int
    tokens: int
    skipped: int
    first_skipped: str | None


class CorpusSummary(_Totals):
    """The result of `write_corpus`. It is a named tuple of its first seven attributes.

    A sample is a text, a chat or, with `turns="each"`, a chat up to one of the assistant's turns.

    Attributes:
        files: The paths that were written.
        dtype: The type of the ids in them, "uint16" or "int32".
        documents: The number of documents written.
        sequences: The number of sequences. A document has several if `max_length` split it, or
            with `turns="each"`.
        tokens: The number of ids written.
        skipped: The number of bad documents that `skip_bad` left out.
        first_skipped: Where the first bad document was, and what was wrong with it.
        has_chats: Whether the documents were chats rather than texts.
        labelled_tokens: The number of ids written with a label, or None if there are no labels.
        unknown_tokens: The number of ids written that stand for unknown text.
        length_percentiles: For 50, 90, 99 and 100, the length that this percentage of the samples
            did not exceed before `max_length` was applied.
        overlong: The number of samples longer than `max_length`, which were split, cut or dropped.
        removed_tokens: The number of ids that cutting or dropping those removed.
        unlabelled: The number of samples that were left out because they had no label.
        left_out: The files and folders within input folders that were left out for their names.
    """

    has_chats: bool = False
    labelled_tokens: int | None = None
    unknown_tokens: int = 0
    length_percentiles: Mapping[int, int] = MappingProxyType({})
    overlong: int = 0
    removed_tokens: int = 0
    unlabelled: int = 0
    left_out: tuple[Path, ...] = ()

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("CorpusSummary", *self), vars(self)

    def __repr__(self) -> str:
        figures = (f"{name}={value!r}" for name, value in (self._asdict() | vars(self)).items())
        return f"CorpusSummary({', '.join(figures)})"


def percentiles(lengths: Counter[int]) -> dict[int, int]:
    """The nearest-rank percentiles of lengths, given how often each one occurs."""
    ordered = sorted(lengths)
    ranks = np.cumsum([lengths[length] for length in ordered])
    return {
        percent: ordered[ranks.searchsorted(-(-percent * int(ranks[-1]) // 100))]
        for percent in _PERCENTILES
    }
