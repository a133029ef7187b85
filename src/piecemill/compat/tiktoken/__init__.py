"""A stand-in for the `tiktoken` module: `from piecemill.compat import tiktoken`.

`Encoding` is tiktoken's class over piecemill's engine, so its defaults, checks and errors are
tiktoken's. The methods here only go round those checks where none can fail.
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
from piecemill.formats import tiktoken_names

if TYPE_CHECKING:
    import tiktoken as _home
    from numpy.typing import NDArray
else:
    _home = require("tiktoken", "tiktoken", "piecemill.compat.tiktoken")

__all__ = [
    "Encoding",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "list_encoding_names",
]

encoding_name_for_model = _home.encoding_name_for_model
list_encoding_names = _home.list_encoding_names

_Allowed = Literal["all"] | AbstractSet[str]
_Disallowed = Literal["all"] | Collection[str]
_NONE: frozenset[str] = frozenset()
_named: dict[str, Encoding] = {}
_lock = threading.RLock()


class Encoding(_home.Encoding):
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
        # The base's own would build tiktoken's tables, which few programs come to need.
        self.name, self._pat_str = name, pat_str
        self._mergeable_ranks, self._special_tokens = mergeable_ranks, special_tokens
        self._special_token_values = set(special_tokens.values())
        self.max_token_value = max([max(mergeable_ranks.values()), *self._special_token_values])
        sizes = {len(mergeable_ranks) + len(special_tokens), self.max_token_value + 1}
        if explicit_n_vocab and sizes != {explicit_n_vocab}:
            raise AssertionError(f"the tokens are not the {explicit_n_vocab} of explicit_n_vocab")
        self._core_bpe = self._core = Core(name, tiktoken_names.definition_of(self))
        self._tok, self._permit = self._core.tokenizer, self._core.specials.permit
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
            # What `_permit` would say of the commonest call, without the cost of asking.
            if (allowed_special is _NONE and disallowed_special == "all") and (
                self._rarer_mark not in text or self._mark not in text
            ):
                return self._encode(text)
            if (permit := self._permit(text, allowed_special, disallowed_special)) is not None:
                return self._encode(text, parse_special=permit)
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
            if (permit := self._permit(text, allowed_special, disallowed_special)) is not None:
                return self._tok.encode_array(text, parse_special=permit).view(np.uint32)
        except (TypeError, ValueError):
            pass
        return super().encode_to_numpy(
            text, allowed_special=allowed_special, disallowed_special=disallowed_special
        )

    # A batch gains nothing by threads: making lists of its rows, under the GIL, takes as long.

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

    def __reduce__(self) -> str | tuple[Any, ...]:
        if _named.get(self.name) is self:
            return get_encoding, (self.name,)
        return object.__new__, (type(self),), self.__getstate__()


def _check_threads(num_threads: int | None) -> None:
    if num_threads is not None and num_threads <= 0:
        raise ValueError("max_workers must be greater than 0")


def get_encoding(encoding_name: str) -> Encoding:
    """The encoding of this name, such as "o200k_base". It is built once."""
    if not isinstance(encoding_name, str):
        _home.get_encoding(encoding_name)  # Raises.
    if encoding_name not in _named:
        with _lock:
            if encoding_name not in _named:
                _named[encoding_name] = Encoding(**tiktoken_names.arguments(encoding_name))
    return _named[encoding_name]


def encoding_for_model(model_name: str) -> Encoding:
    """The encoding of one of OpenAI's models. Raises KeyError for an unknown one."""
    return get_encoding(encoding_name_for_model(model_name))


def __getattr__(name: str) -> Any:
    """The rest of the module, such as `model` and `__version__`, is tiktoken's."""
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_home, name)
