"""Formats ids as decimal text with NumPy, which avoids making a Python object for each id."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from piecemill.results import Ragged

_WIDTH = 8
_STEP = 1 << 20


def format_rows(rows: Ragged) -> Iterator[bytes]:
    """Yield bytes that have each row's ids on one line, separated by spaces.

    Each id becomes a fixed-width cell: its digits, zero bytes and a separator. The zero bytes are
    deleted at the end.
    """
    # An empty row gets one blank cell, to carry its newline.
    ids = np.insert(rows.ids, rows.bounds[:-1][np.diff(rows.bounds) == 0], -1)
    separators = np.full(len(ids), ord(" "), np.uint8)
    separators[np.cumsum(np.maximum(np.diff(rows.bounds), 1)) - 1] = ord("\n")
    distinct = np.flatnonzero(np.bincount(rows.ids))
    cells = np.zeros(distinct.max(initial=0) + 2, f"S{_WIDTH}")
    cells[distinct] = distinct
    for start in range(0, len(ids), _STEP):
        text = cells[ids[start : start + _STEP]].view(np.uint8).reshape(-1, _WIDTH)
        text[:, -1] = separators[start : start + _STEP]
        yield text.tobytes().translate(None, b"\0")
