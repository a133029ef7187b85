"""Decides which characters get ids, and which characters may occur together in one token."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from piecemill.base import limits, unicode
from piecemill.base.arguments import flag, integer, number
from piecemill.spec.piece_classes import PieceClass
from piecemill.training.blanks import MARKER

# A character takes up to four bytes.
_LONGEST = limits.TOKEN_BYTES // 4
_CODE_POINTS = 0x110000
# Two values of `scripts`. MARKS are combining marks, and SIGNS are the characters that all scripts
# share, such as punctuation and digits.
MARKS, SIGNS = 0, 1


@dataclass(frozen=True)
class PieceRules:
    """What a learned token may look like."""

    byte_level: bool
    longest: int
    coverage: float
    split_digits: bool
    split_by_script: bool
    # `left_out` characters get no id, and `alone` characters are never part of a longer token.
    left_out: str = ""
    alone: str = ""
    # Pairs of scripts whose letters may join in spite of `split_by_script`.
    mixed_scripts: frozenset[tuple[int, int]] = frozenset()

    @classmethod
    def checked(
        cls,
        byte_level: bool,
        longest: int | None,
        character_coverage: object = 0.9995,
        split_digits: object = False,
        split_by_script: object = True,
    ) -> PieceRules:
        """Validate the options of `train`, and make rules of them."""
        default = _LONGEST if byte_level else 16
        return cls(
            byte_level,
            default if longest is None else integer("max_piece_length", longest, 1, _LONGEST),
            number("character_coverage", character_coverage, 0, 1),
            flag("split_digits", split_digits),
            flag("split_by_script", split_by_script),
        )

    def covered(self, counts: Mapping[str, int]) -> list[str]:
        """The characters that get ids, commonest first.

        They are the fewest that cover the wanted share of the text. Tabs and line ends are always
        included, because a vocabulary without byte fallback would lose them.
        """
        wanted, seen, kept = self.coverage * sum(counts.values()), 0, []
        for character in sorted(counts, key=lambda character: (-counts[character], character)):
            if (seen < wanted or character in "\t\n\r") and character not in self.left_out:
                kept.append(character)
            seen += counts[character]
        return kept

    def classes(self, alphabet: Iterable[str] = ()) -> bytes:
        """The `PieceClass` of each code point.

        In a vocabulary of characters, those outside the `alphabet` are dropped from training.
        """
        classes = np.full(_CODE_POINTS, PieceClass.ANY, np.uint8)
        if self.split_by_script:
            classes = self._script_classes()[scripts()]
        if self.split_digits:
            for first, last in unicode.ranges("Nd").tolist():
                classes[first : last + 1] = PieceClass.ALONE
        classes[[*map(ord, self.alone)]] = PieceClass.ALONE
        if not self.byte_level:
            dropped = np.ones(_CODE_POINTS, bool)
            dropped[[*map(ord, alphabet)]] = False
            classes[dropped] = PieceClass.DROPPED
            # The C++ core's words have a plain space where the vocabulary has "▁".
            classes[[ord(MARKER), ord(" ")]] = PieceClass.OPENS
        return classes.tobytes()

    def _script_classes(self) -> NDArray[np.uint8]:
        """The class for each value of `scripts`. Scripts that may mix share one."""
        classes = np.arange(int(scripts().max()) + 1, dtype=np.uint8) + np.uint8(
            PieceClass.INHERITS
        )
        for first, second in sorted(self.mixed_scripts):
            classes[classes == classes[second]] = classes[first]
        if self.byte_level:
            # The pre-tokenizer has already decided which signs go with letters.
            classes[SIGNS] = PieceClass.ANY
        return classes


@cache
def scripts() -> NDArray[np.uint8]:
    """For each code point MARKS, SIGNS, or a higher number that stands for its script."""
    table = np.zeros(_CODE_POINTS, np.uint8)
    for first, last, script in unicode.classes("script").tolist():
        table[first : last + 1] = script
    numbers = np.arange(int(table.max()) + 1, dtype=np.uint8) + np.uint8(SIGNS)
    # A letter that is newer than the tables has the number 0, and so counts with the signs.
    numbers[table[ord("0")]], numbers[table[ord("\u0301")]] = SIGNS, MARKS
    return numbers[table]
