"""Helpers for counting the tokens of slices, shared by truncation, chunks and prompts.

A slice that is encoded alone may have other tokens than it has inside the whole text. So offsets
only propose a cut, and counting the slice alone decides whether it fits.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from piecemill.calls.texts import check_text
from piecemill.rows.engine import Encoder
from piecemill.rows.plan import Plan, Side
from piecemill.spec import FIRST, Slot

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime


def bare_encoder(
    runtime: Runtime, most: int | None = None, side: Side = "right", parse_special: bool = False
) -> Encoder:
    """An encoder that adds no special tokens, trims no offsets, and keeps up to `most` ids."""
    specials = None if parse_special else frozenset[int]()
    return runtime.engine.encoder(
        Plan((Slot(FIRST),), specials, most, side=side, trim_offsets=False)
    )


@contextmanager
def checking_text(name: str, text: str) -> Iterator[None]:
    """Check the text's type, and report a lone surrogate by its position in the whole text.

    The engine sees only slices, so its own error would give the position within a slice.
    """
    if not isinstance(text, str):
        check_text(name, text)
    try:
        yield
    except UnicodeError:
        check_text(name, text)
        raise
