"""Formats scores so that the inexact parser in `tokenizers` reads back the same floats.

That parser divides a 64-bit significand by a power of ten, so each power is tried until one gives
the exact score.
"""

from __future__ import annotations

import numpy as np

_POWERS = np.array([float(f"1e{power}") for power in range(309)])


def format_scores(scores: bytes) -> tuple[list[str], list[int]]:
    """A JSON number for each float64, and the ids of the few scores that have no exact one."""
    values = np.frombuffer(scores, "<f8")
    sizes = np.abs(values)
    significands, powers = np.zeros(len(values), np.uint64), np.zeros(len(values), np.int64)
    waiting = np.flatnonzero(sizes)
    for digits in range(20):
        size = sizes[waiting]
        power = np.clip(digits - np.floor(np.log10(size)).astype(np.int64), -308, 308)
        scale, divides = _POWERS[np.abs(power)], power >= 0
        found = np.zeros(len(waiting), bool)
        with np.errstate(over="ignore"):
            nearest = np.rint(np.where(divides, size * scale, size / scale))
            step = np.maximum(np.spacing(nearest), 1)
            for guess in (nearest, nearest - step, nearest + step):
                fits = np.where(divides, guess / scale, guess * scale) == size
                fits &= (guess < 2.0**64) & ~found
                significands[waiting[fits]], powers[waiting[fits]] = guess[fits], power[fits]
                found |= fits
        waiting = waiting[~found]
    signs = np.where(np.signbit(values), "-", "").tolist()
    texts = list(map(_decimal, signs, significands.tolist(), powers.tolist()))
    for id in waiting.tolist():
        texts[id] = repr(float(values[id]))
    return texts, waiting.tolist()


def _decimal(sign: str, significand: int, power: int) -> str:
    if not 0 < power < 30:
        return f"{sign}{significand}e{-power}"
    digits = str(significand).zfill(power + 1)
    return f"{sign}{digits[:-power]}.{digits[-power:]}"
