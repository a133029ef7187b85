"""piecemill's engine in the place of the Rust object that a `tiktoken.Encoding` calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from piecemill.formats import tiktoken
from piecemill.formats.files import blaming
from piecemill.formats.tiktoken_names import Definition
from piecemill.tokenizer import Tokenizer


class Core:
    """Encodes and decodes. Other calls, and those that must fail, go to tiktoken's own object."""

    def __init__(self, name: str, definition: Definition) -> None:
        self._definition = definition
        with blaming(name):
            self.tokenizer = Tokenizer(tiktoken.of_definition(definition))
        specials = definition["special_tokens"]
        self._specials = frozenset(specials)
        uses = Counter(specials.values())
        self._sharing_ids = frozenset(text for text, id in specials.items() if uses[id] > 1)

    @cached_property
    def _home(self) -> Any:
        return import_module("tiktoken").Encoding("", **self._definition)._core_bpe

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._home, name)

    def encode_ordinary(self, text: str) -> Any:
        return self.encode(text, frozenset())

    def encode(self, text: str, allowed: object) -> Any:
        ids = self._encoded(self.tokenizer.encode, text, allowed)
        return self._home.encode(text, allowed) if ids is None else ids

    def encode_to_tiktoken_buffer(self, text: str, allowed: object) -> Any:
        ids = self._encoded(self.tokenizer.encode_array, text, allowed)
        return self._home.encode_to_tiktoken_buffer(text, allowed) if ids is None else ids

    def _encoded(self, encode: Callable[..., Any], text: object, allowed: object) -> Any:
        """None for a call that is left to tiktoken."""
        if not isinstance(text, str) or not isinstance(allowed, set | frozenset):
            return None
        named = self._specials & allowed
        # The engine allows ids, so it cannot allow one spelling of an id without the other.
        if any(twin in text for twin in self._sharing_ids - named if named & self._sharing_ids):
            return None
        try:
            return encode(text, parse_special=len(named) == len(self._specials) or frozenset(named))
        except ValueError:
            text.encode()  # On this error tiktoken replaces the surrogates, and asks again.
            raise

    def decode_bytes(self, tokens: Sequence[int]) -> Any:
        if isinstance(tokens, list | tuple | np.ndarray):
            try:
                return self.tokenizer.decode_bytes(tokens, skip_special_tokens=False)
            except (TypeError, ValueError):
                pass
        return self._home.decode_bytes(tokens)

    def decode_single_token_bytes(self, token: int) -> Any:
        with suppress(TypeError, ValueError):
            return self.tokenizer.decode_bytes([token], skip_special_tokens=False)
        return self._home.decode_single_token_bytes(token)
