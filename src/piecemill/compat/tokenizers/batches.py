"""Checks the rows of a `compat.Tokenizer` batch, and encodes one that mixes texts and pairs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from piecemill.calls.texts import as_rows, check_text
from piecemill.compat.tokenizers.encoding import Encoding
from piecemill.compat.tokenizers.inputs import as_word_lists, is_pair
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.recipe import Input, Inputs, Recipe


def as_items(items: Any, name: str = "input") -> Inputs:
    if isinstance(items, str):
        raise TypeError(f"{name} must be a list, not a str")
    return tuple(items.tolist() if getattr(items, "ndim", 1) > 1 else as_rows(name, items, False))


def encode_mixed(inputs: list[Sequence[Input]], bind: Callable[[bool], Recipe]) -> list[Encoding]:
    """Encode mixed texts and pairs as two batches. Each is blank where the other has a row."""
    batches = {}
    for size in set(map(len, inputs)):
        recipe = bind(size == 2)
        blank = [() if recipe.pretokenized else ""] * size
        texts, *pairs = zip(*(row if len(row) == size else blank for row in inputs), strict=True)
        batches[size] = LazyRows(recipe, texts, pairs[0] if pairs else None)
    width = max(rows.encode().width for rows in batches.values())
    for rows in batches.values():
        rows.encode().width = width
    return [Encoding(batches[len(row)], number) for number, row in enumerate(inputs)]


def checked_row(item: Any, number: int, pretokenized: bool) -> Sequence[Input]:
    name = f"row {number} of input"
    if not pretokenized:
        texts = item if is_pair(item) else [item]
        for text in texts:
            check_text(name, text)
        return texts
    try:
        lists = as_word_lists(item)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    for words in lists:
        check_text(name, "".join(words))
    return lists
