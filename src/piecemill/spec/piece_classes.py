"""Which characters training lets into one piece."""

from enum import IntEnum


class PieceClass(IntEnum):
    """How a character joins the one before it in a piece. Higher numbers are scripts."""

    DROPPED = 0
    ALONE = 1
    # The space marker, which comes first in a piece.
    OPENS = 2
    # It goes with any script.
    ANY = 3
    # A combining mark, which has the script of what it follows.
    INHERITS = 4
