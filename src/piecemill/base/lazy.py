"""Imports NumPy on first use. A command that needs no arrays then starts in half the time."""

import os
from importlib import import_module
from threading import RLock
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["import_numpy", "np"]

# A child that is forked while another thread imports NumPy would wait for that import forever.
_importing = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


def import_numpy() -> ModuleType:
    """Import NumPy. A fork in another thread waits until that is done."""
    with _importing:
        return import_module("numpy")


class _LazyNumPy:
    def __getattr__(self, attribute: str) -> Any:
        value = vars(self)[attribute] = getattr(import_numpy(), attribute)
        return value


if TYPE_CHECKING:
    import numpy as np
else:
    np = _LazyNumPy()
