"""Recognizes the forms in which `tokenizers` accepts a row: a text, a pair or lists of words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any, TypeGuard


def is_pair(item: object) -> TypeGuard[Sequence[Any]]:
    """Whether a row of a batch has two parts."""
    return isinstance(item, (list, tuple)) and len(item) == 2


def as_words(words: object) -> Sequence[str]:
    """Check that a pre-tokenized text is a list of str, and return it."""
    words = words.tolist() if hasattr(words, "tolist") else words
    if not isinstance(words, (list, tuple)) or not all(map(isinstance, words, repeat(str))):
        raise TypeError("a pre-tokenized text must be a list of str")
    return words


def as_word_lists(item: object) -> Sequence[Sequence[str]]:
    """A pre-tokenized row of a batch: one list of words, or two."""
    if is_pair(item) and not isinstance(item[0], str):
        return [as_words(item[0]), as_words(item[1])]
    return [as_words(item)]


def frozen_words(texts: Sequence[Any]) -> tuple[tuple[str, ...], ...]:
    """Copy pre-tokenized texts, because the caller may change them before a column is read."""
    are_lists = {list, tuple}.issuperset(map(type, texts))
    return tuple(map(tuple, texts if are_lists else map(as_words, texts)))
