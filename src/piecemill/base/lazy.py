"""Imports NumPy on first use. A command that needs no arrays then starts in half the time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = vars(self)[attribute] = getattr(import_module(self._name), attribute)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _LazyModule("numpy")
