"""Character classes that decide which characters may share a piece when a vocabulary is trained."""

from enum import IntEnum


class PieceClass(IntEnum):
    """Says which neighbours a character may share a piece with.

    Each value above these stands for one script, and a piece does not mix scripts.
    """

    # The character is in no piece.
    DROPPED = 0
    # The character is always a piece by itself.
    ALONE = 1
    # The space marker "▁", which can only be the first character of a piece.
    OPENS = 2
    # The character may share a piece with any script.
    ANY = 3
    # A combining mark, which takes the script of the preceding character.
    INHERITS = 4
