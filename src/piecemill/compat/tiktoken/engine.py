"""Replaces the Rust object that a `tiktoken.Encoding` calls with piecemill's engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from piecemill.compat.tiktoken.specials import Specials
from piecemill.formats import tiktoken
from piecemill.formats.files import blaming
from piecemill.formats.tiktoken.named_encodings import Definition
from piecemill.tokenizer import Tokenizer


class Core:
    """Encodes and decodes. All other calls, and calls that must fail, go to tiktoken's object."""

    def __init__(self, name: str, definition: Definition) -> None:
        self._definition = definition
        with blaming(name):
            self.tokenizer = Tokenizer(tiktoken.of_definition(definition))
        self.specials = Specials(definition["special_tokens"])

    @cached_property
    def _original(self) -> Any:
        return import_module("tiktoken").Encoding("", **self._definition)._core_bpe

    @cached_property
    def bytes_by_id(self) -> dict[int, bytes]:
        """Each id's bytes. If special tokens share an id, the first one wins."""
        ranks, specials = self._definition["mergeable_ranks"], self._definition["special_tokens"]
        by_id = dict(zip(ranks.values(), ranks, strict=True))
        return by_id | {id: text.encode() for text, id in reversed(specials.items())}

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        # Cache the method, because `__getattr__` costs more than most of these calls.
        setattr(self, name, found := getattr(self._original, name))
        return found

    def encode_ordinary(self, text: str) -> object:
        return self.encode(text, frozenset())

    def encode(self, text: str, allowed: object) -> object:
        ids = self._encoded(self.tokenizer.encode, text, allowed)
        return self._original.encode(text, allowed) if ids is None else ids

    def encode_to_tiktoken_buffer(self, text: str, allowed: object) -> object:
        ids = self._encoded(self.tokenizer.encode_array, text, allowed)
        return self._original.encode_to_tiktoken_buffer(text, allowed) if ids is None else ids

    def _encoded(self, encode: Callable[..., object], text: object, allowed: object) -> object:
        """The ids, or None if tiktoken must handle the call."""
        if not isinstance(text, str) or not isinstance(allowed, set | frozenset):
            return None
        text.encode()  # On this error tiktoken replaces the surrogates, and asks again.
        allow = self.specials.parse_special(text, allowed, ())
        return None if allow is None else encode(text, parse_special=allow)

    def decode_bytes(self, tokens: Sequence[int]) -> object:
        if isinstance(tokens, list | tuple | np.ndarray):
            try:
                return self.tokenizer.decode_bytes(tokens, skip_special_tokens=False)
            except (TypeError, ValueError):
                pass
        return self._original.decode_bytes(tokens)
