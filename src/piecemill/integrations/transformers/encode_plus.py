"""Hooks the one method through which `transformers` passes texts to `tokenizers`.

In version 5 that is `_encode_plus`, which takes a text or a batch and their pairs. In version 4 it
is `_batch_encode_plus`, which takes one list of rows. We look at the class to tell which it is, and
never at the version number.
"""

from __future__ import annotations

import inspect
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

from piecemill.integrations.transformers.protocols import (
    FastTokenizer,
    Method,
    Options,
)

_OF_TEXTS, _OF_ROWS = "_encode_plus", "_batch_encode_plus"
ENCODERS = _OF_TEXTS, _OF_ROWS


@cache
def fast_base() -> Any:
    """The base class of every tokenizer that is backed by `tokenizers`."""
    transformers = import_module("transformers")
    return getattr(transformers, "TokenizersBackend", None) or transformers.PreTrainedTokenizerFast


def pad_token(tokenizer: FastTokenizer) -> object:
    """The stored pad token. The public property is slow, and may log an error."""
    state = tokenizer.__dict__
    tokens = state.get("_special_tokens_map")
    return state["_pad_token"] if tokens is None else tokens.get("pad_token")


def calls_super(kind: type, name: str) -> bool:
    """Whether every override of a method belongs to `transformers` and goes on to call `super()`.

    Such overrides only check their arguments or prepare the text.
    """
    owners = kind.__mro__[: kind.__mro__.index(fast_base())]
    return all(
        owner.__module__.startswith("transformers.")
        and {"super", name}.issubset(inspect.unwrap(vars(owner)[name]).__code__.co_names)
        for owner in owners
        if name in vars(owner)
    )


def hook(mark: str) -> Method:
    """Send the calls of tokenizers that have the attribute `mark` to that `Accelerator`.

    Returns the original method, as a function of a tokenizer, a text or batch, and their pairs.
    """
    base = fast_base()
    if _OF_ROWS in vars(base):
        return _hook_rows(base, mark)
    original: Method = base._encode_plus

    @wraps(original)
    def hooked(
        tokenizer: FastTokenizer,
        /,
        text: object,
        text_pair: object = None,
        *more: object,
        **options: object,
    ) -> object:
        if (accelerator := tokenizer.__dict__.get(mark)) is None:
            return original(tokenizer, text, text_pair, *more, **options)
        if more:
            return accelerator.run_locked(tokenizer, original, text, text_pair, *more, **options)
        return accelerator.encode(tokenizer, original, text, text_pair, options)

    base._encode_plus = hooked
    return original


def _hook_rows(base: Any, mark: str) -> Method:
    original = base._batch_encode_plus
    known = frozenset(inspect.signature(original).parameters)

    def unpaired(tokenizer: FastTokenizer, rows: object, _: None, /, **options: object) -> object:
        return original(tokenizer, rows, **options)

    @wraps(original)
    def hooked(
        tokenizer: FastTokenizer,
        /,
        batch_text_or_text_pairs: object,
        *more: object,
        **options: object,
    ) -> object:
        rows = batch_text_or_text_pairs
        if (accelerator := tokenizer.__dict__.get(mark)) is None:
            return original(tokenizer, rows, *more, **options)
        if more or not known.issuperset(options) or not _is_batch(rows, options):
            return accelerator.run_locked(tokenizer, original, rows, *more, **options)
        return accelerator.encode(tokenizer, unpaired, rows, None, options)

    base._batch_encode_plus = hooked
    return partial(_zipped, original)


def _zipped(
    original: Method,
    tokenizer: FastTokenizer,
    texts: list[object],
    pairs: list[object] | None,
    /,
    **options: object,
) -> object:
    return original(tokenizer, list(zip(texts, pairs, strict=True)) if pairs else texts, **options)


def _is_batch(rows: object, options: Options) -> bool:
    if not isinstance(rows, (list, tuple)) or not rows:
        return False
    return isinstance(rows[0], (list, tuple)) or not options.get("is_split_into_words")
