"""The one name that piecemill's pickles refer to, so that every other module is free to move.

A pickle holds `restore`, one of the keys below and plain data. Stored pickles must open in every
later release, so never rename this module, that function or a key, nor change a key's arguments.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

# The module and the function that rebuild each kind of object.
_MAKERS = {
    "Encoding": ("results", "unpickle_encoding"),
    "Ragged": ("results", "Ragged"),
    "Tokenizer": ("tokenizer", "_unpickle"),
}


def restore(kind: str, /, *arguments: Any) -> Any:
    """Rebuild a pickled object."""
    if kind not in _MAKERS:
        raise ValueError(f"the pickled {kind} was written by a newer piecemill")
    module, name = _MAKERS[kind]
    return getattr(import_module(f"piecemill.{module}"), name)(*arguments)
