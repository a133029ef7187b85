"""The one method of `transformers` that hands texts to `tokenizers`, whatever the release.

It takes either a text or a batch and their pairs, or one list of rows. Both shapes are told from
the class, and no version number is read.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

Method = Callable[..., Any]
_OF_TEXTS, _OF_ROWS = "_encode_plus", "_batch_encode_plus"
ENCODERS = _OF_TEXTS, _OF_ROWS


@cache
def fast_base() -> Any:
    """The class of every tokenizer that is backed by `tokenizers`."""
    transformers = import_module("transformers")
    return getattr(transformers, "TokenizersBackend", None) or transformers.PreTrainedTokenizerFast


def pad_token(tokenizer: Any) -> Any:
    """As it is stored. The property is slow, and may log an error."""
    state = tokenizer.__dict__
    tokens = state.get("_special_tokens_map")
    return state["_pad_token"] if tokens is None else tokens.get("pad_token")


def hands_on(kind: type, name: str) -> bool:
    """Whether every override of a method is one of `transformers` that goes on to `super()`.

    Those check their arguments, or prepare the text.
    """
    owners = kind.__mro__[: kind.__mro__.index(fast_base())]
    return all(
        owner.__module__.startswith("transformers.")
        and {"super", name}.issubset(inspect.unwrap(vars(owner)[name]).__code__.co_names)
        for owner in owners
        if name in vars(owner)
    )


def hook(mark: str) -> Method:
    """Send the calls of tokenizers with that attribute to its `encode`, or else its `alone`.

    Returns the original, as a function of a tokenizer, a text or a batch, and their pairs.
    """
    base = fast_base()
    if _OF_ROWS in vars(base):
        return _hook_rows(base, mark)
    original: Method = base._encode_plus

    @wraps(original)
    def hooked(
        tokenizer: Any, /, text: Any, text_pair: Any = None, *more: Any, **options: Any
    ) -> Any:
        if (accelerator := tokenizer.__dict__.get(mark)) is None:
            return original(tokenizer, text, text_pair, *more, **options)
        if more:
            return accelerator.alone(tokenizer, original, text, text_pair, *more, **options)
        return accelerator.encode(tokenizer, original, text, text_pair, options)

    base._encode_plus = hooked
    return original


def _hook_rows(base: Any, mark: str) -> Method:
    original = base._batch_encode_plus
    known = frozenset(inspect.signature(original).parameters)

    def unpaired(tokenizer: Any, rows: Any, _: None, /, **options: Any) -> Any:
        return original(tokenizer, rows, **options)

    @wraps(original)
    def hooked(tokenizer: Any, /, batch_text_or_text_pairs: Any, *more: Any, **options: Any) -> Any:
        rows = batch_text_or_text_pairs
        if (accelerator := tokenizer.__dict__.get(mark)) is None:
            return original(tokenizer, rows, *more, **options)
        if more or not known.issuperset(options) or not _is_batch(rows, options):
            return accelerator.alone(tokenizer, original, rows, *more, **options)
        return accelerator.encode(tokenizer, unpaired, rows, None, options)

    base._batch_encode_plus = hooked
    return partial(_zipped, original)


def _zipped(original: Method, tokenizer: Any, texts: Any, pairs: Any, /, **options: Any) -> Any:
    return original(tokenizer, list(zip(texts, pairs, strict=True)) if pairs else texts, **options)


def _is_batch(rows: Any, options: dict[str, Any]) -> bool:
    if not isinstance(rows, (list, tuple)) or not rows:
        return False
    return isinstance(rows[0], (list, tuple)) or not options.get("is_split_into_words")
