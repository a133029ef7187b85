"""Word counts in the core, behind the same methods as `reference.training.Words`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from piecemill import _core, limits
from piecemill.engine import Texts
from piecemill.tokenizer import Tokenizer

_MERGES_A_STEP = 1000


def encoder_of(tokenizer: Tokenizer) -> _core.Encoder:
    """The core's encoder for the default options, under which text stays text."""
    return cast(_core.Encoder, tokenizer._bound(False, {})[0])


class Words:
    """The distinct words that a tokenizer's pipeline makes of some texts, with their counts."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._encoder = encoder_of(tokenizer)
        self._counter = _core.WordCounter(self._encoder, limits.TRAINING_WORD_BYTES)

    def add(self, texts: Texts) -> None:
        """Count more texts. This comes before any other method."""
        self._counter.add(self._encoder, texts)

    @cached_property
    def core(self) -> _core.Words:
        """The finished counts."""
        return self._counter.finish()

    def characters(self) -> dict[str, int]:
        """How often each character occurs."""
        return {chr(code): count for code, count in self.core.characters(self._encoder).items()}

    def cut(self, classes: Mapping[str, int]) -> None:
        """Cut the words wherever their characters' classes let no piece reach across."""
        rows = [(ord(character), ord(character), kind) for character, kind in classes.items()]
        self.core = self.core.cut(_core.CharTable(np.array(rows, np.uint32)))

    def merges(
        self, start: Tokenizer, lengths: Sequence[int], longest: int, count: int
    ) -> Iterator[list[int]]:
        """Up to `count` rows of (left, right, merged), some at a time and end to end."""
        learner = _core.MergeLearner(self.core, encoder_of(start), lengths, longest, count)
        while rows := learner.learn(_MERGES_A_STEP):
            yield np.frombuffer(rows, "<i4").tolist()
