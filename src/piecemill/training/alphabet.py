"""Which characters get ids, and which of them may stand together in one piece."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from piecemill.base import limits, unicode
from piecemill.base.arguments import flag, integer, number
from piecemill.spec.piece_classes import PieceClass
from piecemill.training.blanks import MARKER

# A character takes up to four bytes.
_LONGEST = limits.TOKEN_BYTES // 4


@dataclass(frozen=True)
class PieceRules:
    """What a learned token may look like. Byte-level vocabularies mind only `longest`."""

    byte_level: bool
    longest: int
    coverage: float
    split_digits: bool
    split_by_script: bool

    @classmethod
    def checked(
        cls,
        byte_level: bool,
        longest: int | None,
        character_coverage: object = 0.9995,
        split_digits: object = False,
        split_by_script: object = True,
    ) -> PieceRules:
        """Validate a call's options."""
        default = _LONGEST if byte_level else 16
        return cls(
            byte_level,
            default if longest is None else integer("max_piece_length", longest, 1, _LONGEST),
            number("character_coverage", character_coverage, 0, 1),
            flag("split_digits", split_digits),
            flag("split_by_script", split_by_script),
        )

    def covered(self, counts: Mapping[str, int]) -> list[str]:
        """The fewest characters that make up the wanted share of the text, commonest first."""
        wanted, seen, kept = self.coverage * sum(counts.values()), 0, []
        for character in sorted(counts, key=lambda character: (-counts[character], character)):
            if seen >= wanted:
                break
            kept.append(character)
            seen += counts[character]
        return kept

    def classes(self, characters: Iterable[str]) -> dict[str, int]:
        """The class of each character that has an id. The others are dropped from training."""
        listed = list(characters)
        # A letter that is newer than the tables counts with signs and digits.
        common, inherited, *scripts = _look_up(unicode.classes("script"), ["0", "\u0301", *listed])
        digits = _look_up(np.insert(unicode.ranges("Nd"), 2, 1, axis=1), listed)
        classes = {}
        for character, script, digit in zip(listed, scripts, digits, strict=True):
            if digit and self.split_digits:
                classes[character] = int(PieceClass.ALONE)
            elif not self.split_by_script:
                classes[character] = PieceClass.ANY
            elif script == inherited:
                classes[character] = PieceClass.INHERITS
            else:
                classes[character] = PieceClass.INHERITS + (script or common)
        # The core has a space where the vocabulary has the marker.
        return classes | dict.fromkeys((MARKER, " "), PieceClass.OPENS)


def _look_up(rows: unicode.Points, characters: list[str]) -> list[int]:
    """Each character's value in rows of (first, last, value), or 0."""
    codes = np.array([ord(character) for character in characters], np.uint32)
    first, last, value = rows[np.searchsorted(rows[:, 0], codes, "right") - 1].T
    values: list[int] = np.where((first <= codes) & (codes <= last), value, 0).tolist()
    return values
