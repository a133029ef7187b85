"""Validates single arguments, with error messages that name the argument."""

from __future__ import annotations

import operator
from typing import Any

from piecemill.base import limits
from piecemill.base.lazy import np


def integer(name: str, value: Any, least: int, most: int | None = None) -> int:
    """Check that an argument is a Python or NumPy integer in a range, and return it as an int."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if most is not None:
        limits.check(name, number, most)
    return number


def number(name: str, value: Any, least: float, most: float) -> float:
    """Check that an argument is a real number in a range, and return it as a float."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be between {least:g} and {most:g}, not {value}")
    return float(value)


def flag(name: str, value: object) -> bool:
    """Check that an argument is a Python or NumPy boolean, and return it as a bool."""
    if not isinstance(value, bool) and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def choice(name: str, value: object, allowed: tuple[str, ...]) -> None:
    """Check that an argument is one of the allowed strings."""
    if not isinstance(value, str) or value not in allowed:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
