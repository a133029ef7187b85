"""Keeps from piecemill the characters that are newer than an old `tokenizers`' Unicode tables.

That library takes a new letter for a symbol, and so splits the text in other places.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from itertools import chain, filterfalse
from typing import Any

import numpy as np

# A letter of Unicode 16, the version of piecemill's regex classes.
_RECENT = "\ua7cb"
# Later planes have gained nothing for decades.
_END = 0x40000


@cache
def unknown_characters() -> Any:
    """Whether the installed `tokenizers` lacks each code point. None if it is up to date."""
    library = import_module("tokenizers")
    unassigned = library.pre_tokenizers.Split(library.Regex(r"\P{Cn}+"), "removed")
    if not unassigned.pre_tokenize_str(_RECENT):
        return None
    text = "".join(map(chr, chain(range(0xD800), range(0xE000, _END))))
    table = np.zeros(_END + 1, bool)
    table[_code_points(run for run, _ in unassigned.pre_tokenize_str(text))] = True
    return table


def refuse_unknown(texts: tuple[Any, ...], pairs: tuple[Any, ...] | None, words: bool) -> None:
    """Raise a ValueError if one is there, or a TypeError for what is not text."""
    if (table := unknown_characters()) is not None:
        pieces: Iterable[Any] = chain(texts, pairs or ())
        pieces = chain.from_iterable(pieces) if words else pieces
        if table.take(_code_points(filterfalse(str.isascii, pieces)), mode="clip").any():
            raise ValueError("a character is newer than the tables of `tokenizers`")


def _code_points(texts: Iterable[str]) -> Any:
    return np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
