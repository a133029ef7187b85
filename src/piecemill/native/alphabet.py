"""Groups characters into the fewest classes that a pre-tokenizer's regexes can tell apart.

These classes are the input symbols of the automaton that `automata.py` builds.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from piecemill.base.unicode.sets import CharacterSet
from piecemill.spec.component import BYTE_ALPHABET

_CODE_POINTS = 0x110000
# The 64 UTF-8 continuation bytes are numbered after the last code point, so that one set can
# contain both characters and continuation bytes.
_CONTINUATIONS = CharacterSet.of([(_CODE_POINTS, _CODE_POINTS + 63)])
# For each byte, the first code point whose UTF-8 starts with it. The byte's range ends where the
# next entry's begins. A continuation byte maps to its own number, as defined above.
_FIRST_POINTS = {
    **{byte: byte for byte in range(0x80)},
    **{byte: (byte - 0xC0) << 6 for byte in range(0xC2, 0xE0)},
    **{byte: max((byte - 0xE0) << 12, 0x800) for byte in range(0xE0, 0xF0)},
    **{byte: max((byte - 0xF0) << 18, 0x10000) for byte in range(0xF0, 0xF5)},
    **{byte: _CODE_POINTS + byte - 0x80 for byte in range(0x80, 0xC0)},
}


class Alphabet(NamedTuple):
    """The symbols that the automaton reads. It reads one for each byte of a text."""

    # Rows of (first code point, last code point, symbol). A character's symbol goes with its first
    # byte. Ranges with the symbol 0 are left out.
    characters: NDArray[np.uint32]
    # The symbol of each of the 64 continuation bytes.
    continuations: list[int]
    # For each set, whether it contains each symbol.
    members: NDArray[np.bool_]


class Sets:
    """Numbers the character sets that the regexes use. Set 0 is the continuation bytes."""

    def __init__(self) -> None:
        self._sets = [_CONTINUATIONS]
        self._numbers: dict[tuple[int | CharacterSet, bool], int] = {}

    def number(self, members: int | CharacterSet, on_bytes: bool) -> int:
        """Return the number of a set, or of a single code point.

        `on_bytes` says that the regex runs after ByteLevel, so that `members` are characters of the
        byte-level alphabet.
        """
        if (key := (members, on_bytes)) not in self._numbers:
            self._numbers[key] = len(self._sets)
            held = CharacterSet.of([(members, members)]) if isinstance(members, int) else members
            self._sets.append(_before_byte_level(held) if on_bytes else held)
        return self._numbers[key]

    def alphabet(self, most: int) -> Alphabet | None:
        """Return the symbols for all the sets so far, or None if more than `most` are needed."""
        bounds = [members.ranges() + np.array([0, 1]) for members in self._sets]
        firsts = np.sort(np.concatenate([[0], *(rows.ravel() for rows in bounds)]))
        # Each range from one of these code points to the next is wholly inside or outside each set.
        firsts = firsts[:-1][firsts[:-1] != firsts[1:]]
        symbols = np.zeros(len(firsts), np.intp)
        for members in self._sets:
            halves = symbols * 2 + members.holds(firsts)
            symbols = (np.cumsum(np.bincount(halves) > 0) - 1)[halves]
            if symbols.max() >= most:
                return None
        # Give the symbol 0 to the largest class, which has the unassigned code points, because
        # zeros take no memory in the core's table.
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


def _before_byte_level(members: CharacterSet) -> CharacterSet:
    """Translate a set of ByteLevel's characters into a set over the original text.

    The result has every character whose first byte ByteLevel maps to a member, and every
    continuation byte that it maps to a member.
    """
    firsts = np.array([*_FIRST_POINTS.values(), _CODE_POINTS + 64])
    held = members.holds([ord(BYTE_ALPHABET[byte]) for byte in _FIRST_POINTS])
    return CharacterSet.of(np.column_stack((firsts[:-1], firsts[1:] - 1))[held])
