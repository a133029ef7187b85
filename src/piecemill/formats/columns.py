"""Builds and checks a vocabulary's columns: one blob of token bytes, and their offsets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from piecemill.base import limits
from piecemill.base.core import HAS_CORE, core
from piecemill.spec.models import UNK_PENALTY, Vocab

if TYPE_CHECKING:
    from numpy.typing import NDArray

NO_STRINGS = (b"", bytes(4))


def extended(blob: bytes, bounds: bytes, more: Sequence[bytes]) -> tuple[bytes, bytes]:
    """Append strings to a blob and its offsets."""
    ends = len(blob) + np.cumsum(np.fromiter(map(len, more), np.int64, len(more)))
    limits.check("the size of the tokens in bytes", int(ends.max(initial=0)), 2**31)
    return blob + b"".join(more), bounds + ends.astype("<u4").tobytes()


def lengths(bounds: bytes | memoryview) -> NDArray[Any]:
    """Each string's length in bytes."""
    return np.diff(np.frombuffer(bounds, "<u4"))


def check_tokens(vocab: Vocab) -> None:
    """Raise a ValueError for too many tokens, one that is not UTF-8, or a duplicate."""
    limits.check("the number of ids", len(vocab), limits.VOCABULARY_IDS)
    longest = int(lengths(vocab.bounds).max(initial=0))
    limits.check("a token's length in bytes", longest, limits.TOKEN_BYTES)
    blob, starts = bytes(vocab.blob), np.frombuffer(vocab.bounds, "<u4")
    faults = starts[np.frombuffer(blob + b"\0", np.uint8)[starts] & 0xC0 == 0x80][:1].tolist()
    try:
        blob.decode()
    except UnicodeDecodeError as error:
        faults.append(error.start)
    if faults:
        raise ValueError(f"token {np.searchsorted(starts, min(faults), 'right') - 1} is not UTF-8")
    if HAS_CORE and core.first_repeat(vocab) is None:
        return
    seen: dict[str, int] = {}
    for id, token in enumerate(vocab.tokens()):
        if token and seen.setdefault(token, id) != id:
            raise ValueError(f"duplicate token {token!r}: it has the ids {seen[token]} and {id}")


def widened(scores: NDArray[Any]) -> NDArray[np.float64]:
    """Convert scores to float64. Raises a ValueError if one is not finite."""
    if not (finite := np.isfinite(scores)).all():
        raise ValueError(f"the score of token {finite.argmin()} is not a finite number")
    return scores.astype("<f8")


def unknown_score(normal_scores: NDArray[np.float64]) -> float:
    """The score of an unknown character, computed in float32 as sentencepiece and llama.cpp do."""
    lowest = normal_scores.min(initial=np.finfo(np.float32).max)
    return float(np.float32(lowest) - np.float32(UNK_PENALTY))
