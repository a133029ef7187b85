"""piecemill's engine in the place of the Rust object that a `tiktoken.Encoding` calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from piecemill.compat.tiktoken.specials import Specials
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
        self.specials = Specials(definition["special_tokens"])

    @cached_property
    def _home(self) -> Any:
        return import_module("tiktoken").Encoding("", **self._definition)._core_bpe

    @cached_property
    def bytes_by_id(self) -> dict[int, bytes]:
        """Of special tokens that share an id, it has the first."""
        ranks, specials = self._definition["mergeable_ranks"], self._definition["special_tokens"]
        by_id = dict(zip(ranks.values(), ranks, strict=True))
        return by_id | {id: text.encode() for text, id in reversed(specials.items())}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        # A look-up that ends here costs more than most of these calls.
        setattr(self, name, found := getattr(self._home, name))
        return found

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
        text.encode()  # On this error tiktoken replaces the surrogates, and asks again.
        permit = self.specials.permit(text, allowed, ())
        return None if permit is None else encode(text, parse_special=permit)

    def decode_bytes(self, tokens: Sequence[int]) -> Any:
        if isinstance(tokens, list | tuple | np.ndarray):
            try:
                return self.tokenizer.decode_bytes(tokens, skip_special_tokens=False)
            except (TypeError, ValueError):
                pass
        return self._home.decode_bytes(tokens)
