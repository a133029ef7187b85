"""Counts and token boundaries of slices: what truncating, chunking and prompts stand on.

A slice need not have the tokens that it has in context, so offsets only ever propose a cut, and
the slice's own count decides.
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
    """An encoder with no template and whole offsets, which keeps up to `most` ids."""
    specials = None if parse_special else frozenset[int]()
    return runtime.engine.encoder(
        Plan((Slot(FIRST),), specials, most, side=side, trim_offsets=False)
    )


@contextmanager
def naming_faults(name: str, text: str) -> Iterator[None]:
    """Report a lone surrogate that the engine meets in a slice by its place in the whole text."""
    if not isinstance(text, str):
        check_text(name, text)
    try:
        yield
    except UnicodeError:
        check_text(name, text)
        raise
