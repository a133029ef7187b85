"""How wide padded rows are, and where a row's own values go. `engine/batch.cpp` does the same."""

from __future__ import annotations

from piecemill.base import limits
from piecemill.rows.plan import Side


def padded_width(least: int, multiple: int, rows: int) -> int:
    """Round a width up to a multiple. Raises ValueError if so many rows would be too large.

    >>> padded_width(9, multiple=8, rows=2)
    16
    """
    width = least + -least % multiple
    limits.check("the padded size", rows * width, limits.PADDED_CELLS)
    return width


def place_in_row(length: int, width: int, side: Side) -> slice:
    """Where `length` values go in a row that is padded on `side`. A longer row is not cut.

    >>> place_in_row(2, width=5, side="left")
    slice(3, 5, None)
    """
    start = max(width - length, 0) if side == "left" else 0
    return slice(start, start + length)
