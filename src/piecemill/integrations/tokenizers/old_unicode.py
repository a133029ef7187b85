"""Detects characters that are newer than the Unicode tables of an old `tokenizers`.

That library treats a new letter as a symbol, so it splits the text differently from piecemill.
Texts with such characters therefore run the original code.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from itertools import chain, filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from piecemill.compat.tokenizers.recipe import Inputs

# A letter of Unicode 16, the version of piecemill's regex classes.
_RECENT = "\ua7cb"
# Later planes have gained nothing for decades.
_END = 0x40000


@cache
def unknown_characters() -> NDArray[np.bool_] | None:
    """Whether the installed `tokenizers` lacks each code point. None if it is up to date."""
    library = import_module("tokenizers")
    unassigned = library.pre_tokenizers.Split(library.Regex(r"\P{Cn}+"), "removed")
    if not unassigned.pre_tokenize_str(_RECENT):
        return None
    text = "".join(map(chr, chain(range(0xD800), range(0xE000, _END))))
    table = np.zeros(_END + 1, bool)
    table[_code_points(run for run, _ in unassigned.pre_tokenize_str(text))] = True
    return table


def refuse_unknown(texts: Inputs, pairs: Inputs | None, words: bool) -> None:
    """Raise ValueError if the inputs hold such a character, or TypeError if one is not text."""
    if (table := unknown_characters()) is not None:
        pieces: Iterable[Any] = chain(texts, pairs or ())
        pieces = chain.from_iterable(pieces) if words else pieces
        if table.take(_code_points(filterfalse(str.isascii, pieces)), mode="clip").any():
            raise ValueError("a character is newer than the tables of `tokenizers`")


def _code_points(texts: Iterable[str]) -> NDArray[np.uint32]:
    return np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
