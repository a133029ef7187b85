"""Batches on piecemill for a library that holds a bare `tokenizers.Tokenizer`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from piecemill.compat.tokenizers.encoding import lazy_encodings
from piecemill.compat.tokenizers.inputs import is_pair
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.recipe import Recipe, TokenizerEngine, UncheckedError
from piecemill.compat.tokenizers.settings import Padding, Truncation
from piecemill.integrations.tokenizers.mirror import BARE, mirror_of, warn_foreign
from piecemill.integrations.tokenizers.observer import Observer
from piecemill.integrations.tokenizers.old_unicode import refuse_unknown
from piecemill.integrations.tokenizers.watching import is_backend
from piecemill.integrations.transformers import self_check


def _prepare(
    observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Callable[..., Recipe]:
    self_check.check_bare(observer, engine, passed)
    return lru_cache(64)(partial(Recipe, engine))


def catch_up(backend: Any) -> Any:
    """What makes the tokenizer's `Recipe`s, or False if the original code must run."""
    if not is_backend(backend):
        warn_foreign(backend)
        return False
    return mirror_of(backend, BARE).catch_up(backend, _prepare)


def rows_of(
    backend: Any, items: Any, add_special_tokens: bool, aligned: bool = True
) -> LazyRows | None:
    """A batch under the tokenizer's present settings. None if the original code must run."""
    if not isinstance(items, (list, tuple)) or not items or not (recipes := catch_up(backend)):
        return None
    paired = is_pair(items[0])
    if type(add_special_tokens) is not bool or (paired and not all(map(is_pair, items))):
        return None
    cut, pad, split = backend.truncation, backend.padding, backend.encode_special_tokens
    with suppress(TypeError, ValueError):  # The original raises the error that callers expect.
        limits = cut and Truncation(**cut), pad and Padding(**pad)
        settings = (*limits, paired, add_special_tokens, split, False, aligned)
        try:
            recipe = recipes(*settings)
        except UncheckedError:
            if not (recipes := mirror_of(backend, BARE).check_for_a_call(backend, _prepare, split)):
                return None
            recipe = recipes(*settings)
        texts, pairs = zip(*items, strict=True) if paired else (tuple(items), None)
        refuse_unknown(texts, pairs, False)
        rows = LazyRows(recipe, texts, pairs)
        rows.encode()
        return rows
    return None


class Backend:
    """Goes in the place of a `tokenizers.Tokenizer`, which still does all but batches."""

    _backend: Any

    def __init__(self, backend: Any) -> None:
        vars(self)["_backend"] = backend
        catch_up(backend)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._backend, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Backend, (self._backend,)

    def __copy__(self) -> Backend:
        return Backend(copy.copy(self._backend))

    def encode_batch(
        self, input: Any, is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> Any:
        """As the original."""
        return self._encode(input, is_pretokenized, add_special_tokens, True)

    def encode_batch_fast(
        self, input: Any, is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> Any:
        """As the original."""
        return self._encode(input, is_pretokenized, add_special_tokens, False)

    def _encode(self, items: Any, pretokenized: bool, add: bool, aligned: bool) -> Any:
        backend = self._backend
        if not pretokenized and (rows := rows_of(backend, items, add, aligned)):
            return lazy_encodings(rows, range(len(items)))
        original = backend.encode_batch if aligned else backend.encode_batch_fast
        return original(items, is_pretokenized=pretokenized, add_special_tokens=add)
