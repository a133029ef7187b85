"""Checks of single arguments, with messages that name them."""

from __future__ import annotations

import operator
from typing import Any

from piecemill.base import limits
from piecemill.base.lazy import np


def integer(name: str, value: Any, least: int, most: int | None = None) -> int:
    """An integer argument, of Python's or NumPy's kind, that lies in a range."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if most is not None:
        limits.check(name, number, most)
    return number


def number(name: str, value: Any, least: float, most: float) -> float:
    """A real argument that lies in a range."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be between {least:g} and {most:g}, not {value}")
    return float(value)


def flag(name: str, value: object) -> bool:
    """A boolean argument."""
    if not isinstance(value, bool) and not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}")
    return bool(value)


def choice(name: str, value: object, allowed: tuple[str, ...]) -> None:
    """Check an argument that is one of a few strings."""
    if not isinstance(value, str) or value not in allowed:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
