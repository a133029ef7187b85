"""Fits encoded samples to `max_length` between encoding and writing, and counts what it does."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from piecemill.budgets.samples import IGNORED
from piecemill.corpus.writing import Sequences

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.rows.engine import Int64s

Overlong = Literal["split", "cut", "drop"]


class Samples(NamedTuple):
    """The samples of one batch. Sample i is `ids[bounds[i]:bounds[i + 1]]`."""

    ids: NDArray[np.int32]
    bounds: Int64s
    labels: NDArray[np.int32] | None = None
    # For chats, which chat of the batch each sample is from. A text is a document of its own.
    chats: Int64s | None = None
    # How many samples were left out while encoding, because they had no label.
    unlabelled: int = 0

    def shortened(self, lengths: Int64s, kept: NDArray[np.bool_]) -> Samples:
        """Keep the first `lengths[i]` ids of each sample i for which `kept[i]` is true."""
        ends = self.bounds[:-1] + lengths * kept
        mask = np.arange(len(self.ids)) < np.repeat(ends, np.diff(self.bounds))
        return Samples(
            self.ids[mask],
            np.append(0, np.cumsum(lengths[kept])),
            None if self.labels is None else self.labels[mask],
            None if self.chats is None else self.chats[kept],
        )


@dataclass
class Fitter:
    """Turns each batch of samples into sequences. `CorpusSummary` describes the counts."""

    max_length: int | None
    policy: Overlong | None
    # Whether each text ends in an EOS token, which cutting must keep.
    has_eos: bool
    unknown_id: int | None
    dtype: str

    has_chats: bool = False
    documents: int = 0
    sequences: int = 0
    tokens: int = 0
    labelled_tokens: int | None = None
    unknown_tokens: int = 0
    overlong: int = 0
    removed_tokens: int = 0
    unlabelled: int = 0
    # How many samples had each length. Unlike a list of lengths, this stays small.
    lengths: Counter[int] = field(default_factory=Counter)

    def fit(self, samples: Samples) -> Sequences:
        """Apply the policy for overlong samples."""
        lengths = np.diff(samples.bounds)
        distinct, counts = np.unique(lengths, return_counts=True)
        self.lengths.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        self.unlabelled += samples.unlabelled
        self.has_chats |= samples.chats is not None
        if self.max_length is not None:
            if self.policy is None and samples.chats is not None:
                raise ValueError(
                    "say what happens to a chat that is too long: give --overlong (in Python, "
                    "overlong=) as 'drop', 'cut', or 'split', which parts answers from prompts"
                )
            self.overlong += (count := int(np.count_nonzero(lengths > self.max_length)))
            if count and self.policy in ("cut", "drop"):
                before, samples = len(samples.ids), self._shorten(samples, self.max_length)
                self.removed_tokens += before - len(samples.ids)
        sequences = _split(samples, self.max_length, self.dtype)
        self._count(sequences)
        return sequences

    def _shorten(self, samples: Samples, limit: int) -> Samples:
        lengths = np.diff(samples.bounds)
        kept = lengths <= limit
        if self.policy == "drop":
            return samples.shortened(lengths, kept)
        for index in np.flatnonzero(~kept):
            start = samples.bounds[index]
            labels = samples.labels
            kept[index] = labels is None or (labels[start : start + limit] != IGNORED).any()
        self.unlabelled += int(np.count_nonzero(~kept))
        shorter = samples.shortened(np.minimum(lengths, limit), kept)
        if self.has_eos and samples.chats is None:
            shorter.ids[shorter.bounds[1:] - 1] = samples.ids[samples.bounds[1:] - 1]
        return shorter

    def _count(self, sequences: Sequences) -> None:
        self.documents += len(sequences.documents) - 1
        self.sequences += len(sequences.bounds) - 1
        self.tokens += len(sequences.ids)
        if self.unknown_id is not None:
            self.unknown_tokens += int(np.count_nonzero(sequences.ids == self.unknown_id))
        if sequences.labels is not None:
            labelled = int(np.count_nonzero(sequences.labels != IGNORED))
            self.labelled_tokens = (self.labelled_tokens or 0) + labelled


def _split(samples: Samples, max_length: int | None, dtype: str) -> Sequences:
    """Split each sample every `max_length` ids. An empty sample stays one sequence."""
    bounds, labels = samples.bounds, samples.labels
    # The index of each sample's first sequence, and then the number of sequences.
    firsts = np.arange(len(bounds), dtype=np.int64)
    if max_length is not None:
        counts = np.maximum(-(-np.diff(bounds) // max_length), 1)
        firsts = np.append(0, np.cumsum(counts))
        place = np.arange(firsts[-1]) - np.repeat(firsts[:-1], counts)
        bounds = np.append(np.repeat(bounds[:-1], counts) + place * max_length, bounds[-1])
        if labels is not None:
            # As in `Sample.split`, the first id after a split has no context, so it has no label.
            labels[bounds[:-1][place > 0]] = IGNORED
    if samples.chats is not None:
        firsts = np.append(firsts[np.unique(samples.chats, return_index=True)[1]], firsts[-1])
    return Sequences(samples.ids.astype(dtype, copy=False), bounds, firsts, labels)
