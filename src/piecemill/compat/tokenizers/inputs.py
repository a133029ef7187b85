"""The shapes in which `tokenizers` takes a row."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any


def is_pair(item: object) -> bool:
    """Whether a row of a batch has two parts."""
    return isinstance(item, (list, tuple)) and len(item) == 2


def as_words(words: Any) -> Sequence[str]:
    """A pre-tokenized text."""
    words = words.tolist() if hasattr(words, "tolist") else words
    if not isinstance(words, (list, tuple)) or not all(map(isinstance, words, repeat(str))):
        raise TypeError("a pre-tokenized text must be a list of str")
    return words


def as_word_lists(item: Any) -> Sequence[Sequence[str]]:
    """A pre-tokenized row of a batch: one list of words, or two."""
    if is_pair(item) and not isinstance(item[0], str):
        return [as_words(item[0]), as_words(item[1])]
    return [as_words(item)]


def frozen_words(texts: tuple[Any, ...]) -> tuple[tuple[str, ...], ...]:
    """Pre-tokenized texts that their owner can no longer change. The engine checks each word."""
    are_lists = {list, tuple}.issuperset(map(type, texts))
    return tuple(map(tuple, texts if are_lists else map(as_words, texts)))
