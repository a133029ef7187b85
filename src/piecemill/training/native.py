"""Implements the protocol `job.Words` with the C++ core."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from piecemill.base import limits
from piecemill.base.core import core
from piecemill.calls.options import Options
from piecemill.calls.runtime import Runtime
from piecemill.rows.engine import Texts
from piecemill.spec import Spec
from piecemill.spec.vocabulary import Vocabulary

_MERGES_PER_STEP = 1000


def encoder_of(runtime: Runtime) -> core.Encoder:
    """The core's encoder for the default options, which do not parse special tokens."""
    return cast(core.Encoder, runtime.bind(False, Options()).encoder)


class Words:
    """The distinct words that a tokenizer's pipeline makes of some texts, with their counts."""

    def __init__(self, blank: Runtime) -> None:
        self._blank, self._encoder = blank, encoder_of(blank)
        self._counter = core.WordCounter(self._encoder, limits.TRAINING_WORD_BYTES)

    def add(self, texts: Texts) -> None:
        self._counter.add(self._encoder, texts)

    @cached_property
    def counts(self) -> core.Words:
        """The finished counts."""
        return self._counter.finish()

    def characters(self) -> dict[str, int]:
        return {chr(code): count for code, count in self.counts.characters(self._encoder).items()}

    def cut(self, classes: bytes, byte_level: bool) -> None:
        self.counts = self.counts.cut(self._encoder, classes, byte_level)

    def merges(
        self, start: Spec, lengths: Sequence[int], longest: int, count: int
    ) -> Iterator[list[int]]:
        runtime = self._blank
        if start != runtime.spec:
            runtime = Runtime(Vocabulary(start), "native", runtime.threads)
        learner = core.MergeLearner(self.counts, encoder_of(runtime), lengths, longest, count)
        while rows := learner.learn(_MERGES_PER_STEP):
            yield np.frombuffer(rows, "<i4").tolist()
