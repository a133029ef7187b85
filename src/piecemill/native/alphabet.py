"""Sorts characters into the fewest classes that a chain's sets tell apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from piecemill.base.unicode.sets import CharacterSet
from piecemill.spec.component import BYTE_ALPHABET

_CODE_POINTS = 0x110000
# The 64 continuation bytes stand after the code points, so that a set can hold some of each.
_CONTINUATIONS = CharacterSet.of([(_CODE_POINTS, _CODE_POINTS + 63)])
# The first character that opens with each byte. The next one's is where these end.
_FIRST_POINTS = {
    **{byte: byte for byte in range(0x80)},
    **{byte: (byte - 0xC0) << 6 for byte in range(0xC2, 0xE0)},
    **{byte: max((byte - 0xE0) << 12, 0x800) for byte in range(0xE0, 0xF0)},
    **{byte: max((byte - 0xF0) << 18, 0x10000) for byte in range(0xF0, 0xF5)},
    **{byte: _CODE_POINTS + byte - 0x80 for byte in range(0x80, 0xC0)},
}


class Alphabet(NamedTuple):
    """The symbols that a chain's automaton reads, one for each byte of a text."""

    # Rows of (first, last, symbol), for the first byte of each character whose symbol is not 0.
    characters: NDArray[np.uint32]
    continuations: list[int]
    # For each set, whether it holds each symbol.
    members: NDArray[np.bool_]


class Sets:
    """Numbers the sets of characters that a chain's regexes use. Set 0 is the continuations."""

    def __init__(self) -> None:
        self._sets = [_CONTINUATIONS]
        self._numbers: dict[tuple[int | CharacterSet, bool], int] = {}

    def number(self, members: int | CharacterSet, on_bytes: bool) -> int:
        """With `on_bytes`, the set is of the characters in which ByteLevel spells bytes."""
        if (key := (members, on_bytes)) not in self._numbers:
            self._numbers[key] = len(self._sets)
            held = CharacterSet.of([(members, members)]) if isinstance(members, int) else members
            self._sets.append(_spelled_by(held) if on_bytes else held)
        return self._numbers[key]

    def alphabet(self, most: int) -> Alphabet | None:
        """None if it takes more than `most` symbols."""
        bounds = [members.ranges() + np.array([0, 1]) for members in self._sets]
        firsts = np.sort(np.concatenate([[0], *(rows.ravel() for rows in bounds)]))
        # Each span from one of these to the next lies wholly inside or outside every set.
        firsts = firsts[:-1][firsts[:-1] != firsts[1:]]
        symbols = np.zeros(len(firsts), np.intp)
        for members in self._sets:
            halves = symbols * 2 + members.holds(firsts)
            symbols = (np.cumsum(np.bincount(halves) > 0) - 1)[halves]
            if symbols.max() >= most:
                return None
        # Most code points are unassigned. With symbol 0 they take no memory in the core's table.
        count, spans = symbols.max() + 1, np.searchsorted(firsts, _CODE_POINTS)
        sizes = np.diff(firsts, append=_CODE_POINTS + 64)
        symbols = (symbols - np.bincount(symbols, sizes).argmax()) % count
        rows = np.column_stack((firsts, firsts + sizes - 1, symbols))[:spans]
        examples = np.zeros(count, np.int64)
        examples[symbols] = firsts
        return Alphabet(
            characters=rows[rows[:, 2] != 0].astype(np.uint32),
            continuations=np.repeat(symbols[spans:], sizes[spans:]).tolist(),
            members=np.array([members.holds(examples) for members in self._sets]),
        )


def _spelled_by(members: CharacterSet) -> CharacterSet:
    """The characters whose first byte is spelled by a member, and such continuation bytes."""
    firsts = np.array([*_FIRST_POINTS.values(), _CODE_POINTS + 64])
    held = members.holds([ord(BYTE_ALPHABET[byte]) for byte in _FIRST_POINTS])
    return CharacterSet.of(np.column_stack((firsts[:-1], firsts[1:] - 1))[held])
