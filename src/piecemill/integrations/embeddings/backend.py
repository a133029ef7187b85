"""Runs batches on piecemill for a library that calls a `tokenizers.Tokenizer` directly."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from piecemill.compat.tokenizers.encoding import Encoding, lazy_encodings
from piecemill.compat.tokenizers.inputs import is_pair
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.recipe import Recipe, Recipes, TokenizerEngine, UncheckedError
from piecemill.compat.tokenizers.settings import Padding, Truncation
from piecemill.integrations.tokenizers.mirror import BARE, Mirror, mirror_of, warn_foreign
from piecemill.integrations.tokenizers.observer import Observer, ProbeBackend
from piecemill.integrations.tokenizers.old_unicode import refuse_unknown
from piecemill.integrations.tokenizers.probes import TEXTS, mismatch, outcome, probes
from piecemill.integrations.tokenizers.protocols import Backend, BackendEncoding
from piecemill.integrations.tokenizers.watching import is_backend
from piecemill.pickles import restore


def _prepare(observer: Observer, engine: TokenizerEngine, passed: set[int]) -> Recipes:
    """Raise ValueError unless `engine` gives the same ids as the observed tokenizer."""
    recipes, backend = engine.cached(Recipe), ProbeBackend(observer)

    def theirs(texts: tuple[str, ...], split: bool) -> object:
        backend.encode_special_tokens = split
        row = backend.encode(texts[0], texts[1] if len(texts) == 2 else None)
        return row.ids, row.type_ids

    def ours(texts: tuple[str, ...], split: bool) -> object:
        recipe = recipes(None, None, len(texts) == 2, True, split, False)
        row = Encoding(LazyRows(recipe, texts[:1], texts[1:] or None))
        return row.ids, row.type_ids

    if observer.modes:
        singles = [((text,), split) for text, split in probes(observer, engine, passed)]
        for probe in (*singles, (TEXTS[:2], observer.modes[0])):
            if outcome(partial(ours, *probe)) != outcome(partial(theirs, *probe)):
                raise mismatch(probe[0])
    # Start an empty cache, because a `Recipe` looks at `engine.unchecked` only when it is made.
    return engine.cached(Recipe)


def refresh(backend: Backend) -> Recipes | Literal[False] | None:
    """The factory of the tokenizer's `Recipe`s, or False if the original code must run."""
    if not is_backend(backend):
        warn_foreign(backend)
        return False
    mirror: Mirror[Recipes] = mirror_of(backend, BARE)
    return mirror.refresh(backend, _prepare)


def rows_of(
    backend: Backend, items: object, add_special_tokens: bool, aligned: bool = True
) -> LazyRows | None:
    """Encode a batch with the tokenizer's settings. None means that the original code must run."""
    if not isinstance(items, (list, tuple)) or not items or not (recipes := refresh(backend)):
        return None
    paired = is_pair(items[0])
    if type(add_special_tokens) is not bool or (paired and not all(map(is_pair, items))):
        return None
    cut, pad, split = backend.truncation, backend.padding, backend.encode_special_tokens
    with suppress(TypeError, ValueError):  # The original raises the error that callers expect.
        limits = Truncation(**cut) if cut else None, Padding(**pad) if pad else None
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


class BatchWrapper:
    """Wraps a `tokenizers.Tokenizer`, and forwards everything but batch encoding to it."""

    _backend: Backend

    def __init__(self, backend: Backend) -> None:
        vars(self)["_backend"] = backend
        refresh(backend)

    def __getattr__(self, name: str) -> object:
        return getattr(self._backend, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._backend, name, value)

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("integrations.BatchWrapper", self._backend)

    def __copy__(self) -> BatchWrapper:
        return BatchWrapper(copy.copy(self._backend))

    def encode_batch(
        self,
        input: Sequence[object],
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Sequence[BackendEncoding]:
        """Like the method of `tokenizers.Tokenizer`."""
        return self._encode(input, is_pretokenized, add_special_tokens, True)

    def encode_batch_fast(
        self,
        input: Sequence[object],
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Sequence[BackendEncoding]:
        """Like the method of `tokenizers.Tokenizer`."""
        return self._encode(input, is_pretokenized, add_special_tokens, False)

    def _encode(
        self, items: Sequence[object], pretokenized: bool, add: bool, aligned: bool
    ) -> Sequence[BackendEncoding]:
        backend = self._backend
        if not pretokenized and (rows := rows_of(backend, items, add, aligned)):
            return lazy_encodings(rows, range(len(items)))
        original = backend.encode_batch if aligned else backend.encode_batch_fast
        return original(items, is_pretokenized=pretokenized, add_special_tokens=add)
