"""A drop-in replacement for the `tiktoken` module: `from piecemill.compat import tiktoken`.

`Encoding` is a subclass of tiktoken's that runs on piecemill's engine, so its defaults, checks and
errors are tiktoken's. The methods here skip those checks only where none can fail.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from collections.abc import Set as AbstractSet
from operator import index
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from piecemill.base.extras import require
from piecemill.compat.tiktoken.engine import Core
from piecemill.formats.tiktoken import named_encodings
from piecemill.pickles import restore

if TYPE_CHECKING:
    import tiktoken as _original
    from numpy.typing import NDArray
else:
    _original = require("tiktoken", "tiktoken", "piecemill.compat.tiktoken")

__all__ = [
    "Encoding",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "list_encoding_names",
]

encoding_name_for_model = _original.encoding_name_for_model
list_encoding_names = _original.list_encoding_names

_Allowed = Literal["all"] | AbstractSet[str]
_Disallowed = Literal["all"] | Collection[str]
_NONE: frozenset[str] = frozenset()
_named: dict[str, Encoding] = {}
_lock = threading.RLock()


class Encoding(_original.Encoding):
    """`tiktoken.Encoding`. Raises a LoadError for a pattern or ranks that `load` would refuse."""

    def __init__(
        self,
        name: str,
        *,
        pat_str: str,
        mergeable_ranks: dict[bytes, int],
        special_tokens: dict[str, int],
        explicit_n_vocab: int | None = None,
    ) -> None:
        # The base class's constructor would build tiktoken's tables, which few programs need.
        self.name, self._pat_str = name, pat_str
        self._mergeable_ranks, self._special_tokens = mergeable_ranks, special_tokens
        self._special_token_values = set(special_tokens.values())
        self.max_token_value = max([max(mergeable_ranks.values()), *self._special_token_values])
        sizes = {len(mergeable_ranks) + len(special_tokens), self.max_token_value + 1}
        if explicit_n_vocab and sizes != {explicit_n_vocab}:
            raise AssertionError(f"the tokens are not the {explicit_n_vocab} of explicit_n_vocab")
        self._core_bpe = self._core = Core(name, named_encodings.definition_of(self))
        self._tok, self._parse_special = self._core.tokenizer, self._core.specials.parse_special
        self._encode, self._decode = self._tok.encode, self._tok.decode
        self._rarer_mark, self._mark = self._core.specials.marks

    def encode_ordinary(self, text: str) -> list[int]:
        """The ids of a text, in which special tokens are plain text."""
        try:
            return self._encode(text)
        except (TypeError, ValueError):
            pass
        return super().encode_ordinary(text)

    def encode(
        self,
        text: str,
        *,
        allowed_special: _Allowed = _NONE,
        disallowed_special: _Disallowed = "all",
    ) -> list[int]:
        """The ids of a text. A special token in it is a ValueError, unless it is allowed."""
        try:
            # The commonest call skips `_parse_special`, which would return False for it.
            if (allowed_special is _NONE and disallowed_special == "all") and (
                self._rarer_mark not in text or self._mark not in text
            ):
                return self._encode(text)
            if (
                allow := self._parse_special(text, allowed_special, disallowed_special)
            ) is not None:
                return self._encode(text, parse_special=allow)
        except (TypeError, ValueError):
            pass
        return super().encode(
            text, allowed_special=allowed_special, disallowed_special=disallowed_special
        )

    def encode_to_numpy(
        self,
        text: str,
        *,
        allowed_special: _Allowed = _NONE,
        disallowed_special: _Disallowed = "all",
    ) -> NDArray[np.uint32]:
        """`encode` as an array."""
        try:
            if (
                allow := self._parse_special(text, allowed_special, disallowed_special)
            ) is not None:
                return self._tok.encode_array(text, parse_special=allow).view(np.uint32)
        except (TypeError, ValueError):
            pass
        return super().encode_to_numpy(
            text, allowed_special=allowed_special, disallowed_special=disallowed_special
        )

    # Threads do not speed up a batch, because building its lists holds the GIL for as long.

    def encode_ordinary_batch(self, text: list[str], *, num_threads: int = 8) -> list[list[int]]:
        """`encode_ordinary` of each text."""
        _check_threads(num_threads)
        return list(map(self.encode_ordinary, text))

    def encode_batch(
        self,
        text: list[str],
        *,
        num_threads: int = 8,
        allowed_special: _Allowed = _NONE,
        disallowed_special: _Disallowed = "all",
    ) -> list[list[int]]:
        """`encode` of each text."""
        _check_threads(num_threads)
        return [
            self.encode(one, allowed_special=allowed_special, disallowed_special=disallowed_special)
            for one in text
        ]

    def decode(self, tokens: Sequence[int], errors: str = "replace") -> str:
        """The text of some ids, with their special tokens."""
        if type(tokens) is list and errors == "replace":
            try:
                return self._decode(tokens, skip_special_tokens=False)
            except (TypeError, ValueError):
                pass
        return super().decode(tokens, errors)

    def decode_single_token_bytes(self, token: int) -> bytes:
        """The bytes of an id. Raises KeyError for an unknown one."""
        try:
            return self._core.bytes_by_id[index(token)]
        except (TypeError, KeyError):
            pass
        return super().decode_single_token_bytes(token)

    def decode_batch(
        self, batch: Sequence[Sequence[int]], *, errors: str = "replace", num_threads: int = 8
    ) -> list[str]:
        """`decode` of each row."""
        _check_threads(num_threads)
        return [self.decode(row, errors) for row in batch]

    def decode_bytes_batch(
        self, batch: Sequence[Sequence[int]], *, num_threads: int = 8
    ) -> list[bytes]:
        """`decode_bytes` of each row."""
        _check_threads(num_threads)
        return list(map(self.decode_bytes, batch))

    def __reduce__(self) -> str | tuple[object, ...]:
        if _named.get(self.name) is self:
            return restore, ("compat.tiktoken.get_encoding", self.name)
        subclass = () if type(self) is Encoding else (type(self),)
        return restore, ("compat.tiktoken.Encoding", *subclass), self.__getstate__()


def _blank(kind: type[Encoding] = Encoding) -> Encoding:
    """An empty encoding, for a pickle to fill in."""
    return object.__new__(kind)


def _check_threads(num_threads: int | None) -> None:
    if num_threads is not None and num_threads <= 0:
        raise ValueError("max_workers must be greater than 0")


def get_encoding(encoding_name: str) -> Encoding:
    """The encoding with this name, such as "o200k_base". It is built once and cached.

    >>> get_encoding("cl100k_base").encode("hello world")
    [15339, 1917]
    """
    if not isinstance(encoding_name, str):
        _original.get_encoding(encoding_name)  # This raises tiktoken's own error.
    if encoding_name not in _named:
        with _lock:
            if encoding_name not in _named:
                _named[encoding_name] = Encoding(**named_encodings.arguments(encoding_name))
    return _named[encoding_name]


def encoding_for_model(model_name: str) -> Encoding:
    """The encoding of one of OpenAI's models. Raises KeyError for an unknown model.

    >>> encoding_for_model("gpt-4").decode([15339, 1917])
    'hello world'
    """
    return get_encoding(encoding_name_for_model(model_name))


def __getattr__(name: str) -> Any:
    """Everything else, such as `model` and `__version__`, comes from tiktoken."""
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_original, name)
