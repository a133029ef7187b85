"""`piecemill.accelerate`.

The tokenizer keeps its class and its `tokenizers` object. A few of its methods are shadowed by
attributes of the instance, of which `_encode_plus` is where every encoding call ends up.
"""

from __future__ import annotations

import copyreg
import sys
import threading
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

from piecemill.compat.call import Call, sort_inputs
from piecemill.compat.mirror import LOCK, mirror_of, warn_unchanged
from piecemill.compat.recipe import Pipeline
from piecemill.compat.tokens import StrideError

_Tokenizer = TypeVar("_Tokenizer")
# A class that has its own version of one of these runs its own code.
_ASSUMED = (
    "_encode_plus",
    "_convert_encoding",
    "_get_padding_truncation_strategies",
    "_convert_token_to_id_with_added_voc",
    "convert_tokens_to_ids",
    "set_truncation_and_padding",
    "pad_token",
    "pad_token_id",
    "pad_token_type_id",
)


def accelerate(tokenizer: _Tokenizer) -> _Tokenizer:
    """Speed up a `transformers` 5 tokenizer in place, and return it.

    It keeps its class and its results, follows later changes such as `add_tokens`, and becomes
    safe to call from many threads with different options. One that piecemill cannot run goes on
    as before, with a warning that says why.
    """
    transformers = sys.modules.get("transformers")
    if transformers is None or not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError(
            f"accelerate takes a transformers tokenizer, not {type(tokenizer).__name__}; "
            "piecemill.compat.Tokenizer stands in for a tokenizers.Tokenizer"
        )
    if not hasattr(transformers, "TokenizersBackend"):
        raise ValueError(f"accelerate needs transformers 5, not {transformers.__version__}")
    live: Any = tokenizer
    if not isinstance(live, transformers.TokenizersBackend):
        warn_unchanged(f"{type(live).__name__} is not backed by `tokenizers`")
        return tokenizer
    if "_piecemill" not in vars(live):
        Accelerator(live).install()
    if overridden := live._piecemill.overridden:
        warn_unchanged(f"{type(live).__name__} has its own {overridden[0]}")
    else:
        # Builds the tables now, so that forked workers share them.
        mirror_of(live._tokenizer, _calls).catch_up(live._tokenizer)
    return tokenizer


def _calls(pipeline: Pipeline) -> Callable[..., Call]:
    return lru_cache(256)(partial(Call, pipeline))


def _accelerated_blank(kind: type) -> Any:
    """Stored pickles name this function, so it keeps its name and its module."""
    blank: Any = object.__new__(kind)
    Accelerator(blank).install()
    return blank


class Accelerator:
    """The methods that shadow those of one tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        # Weak, or the tables would wait for the garbage collector once the tokenizer is dropped.
        self._tokenizer: Any = weakref.ref(tokenizer)
        kind, base = type(tokenizer), sys.modules["transformers"].TokenizersBackend
        self.overridden = [
            name for name in _ASSUMED if getattr(kind, name, None) is not getattr(base, name, None)
        ]
        self._has_modes = hasattr(kind, "_switch_to_target_mode")
        self._mode = threading.local()
        self._strategies: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` pickles a tokenizer's attributes itself, to fingerprint it.
        return Accelerator, (self._tokenizer(),)

    def _shadows(self) -> dict[str, Any]:
        kind = type(self._tokenizer())
        shadows: dict[str, Any] = {"_piecemill": self, "__reduce_ex__": self.reduce}
        # Some classes have several, such as `_batch_encode_plus`.
        for name in dir(kind):
            if "encode_plus" in name:
                shadows[name] = partial(self.original, name)
        if self._has_modes:
            shadows["_switch_to_input_mode"] = partial(self.switch, False)
            shadows["_switch_to_target_mode"] = partial(self.switch, True)
        elif not hasattr(kind, "_switch_to_input_mode"):
            # Each call looks for this, and failing to find it takes as long as encoding a query.
            shadows["_switch_to_input_mode"] = type(None)
        if not self.overridden:
            shadows["_encode_plus"] = self.encode_in_mode if self._has_modes else self.encode
            shadows["_get_padding_truncation_strategies"] = self.strategies
        return shadows

    def install(self) -> None:
        """Shadow the tokenizer's methods."""
        vars(self._tokenizer()).update(self._shadows())

    def reduce(self, protocol: int) -> Any:
        """For pickles and copies, which get an accelerator of their own."""
        tokenizer = self._tokenizer()
        kind: Any = type(tokenizer)
        reduced = kind.__reduce_ex__(tokenizer, max(protocol, 2))
        if reduced[0] is not copyreg.__newobj__:  # type: ignore[attr-defined]
            return reduced
        shadows = self._shadows()
        state = {name: value for name, value in reduced[2].items() if name not in shadows}
        return _accelerated_blank, (kind,), state

    def strategies(
        self,
        padding: Any = False,
        truncation: Any = None,
        max_length: Any = None,
        pad_to_multiple_of: Any = None,
        verbose: bool = True,
        **rest: Any,
    ) -> tuple[Any, ...]:
        """`_get_padding_truncation_strategies`, remembered."""
        tokenizer = self._tokenizer()
        options = (padding, truncation, max_length, pad_to_multiple_of)
        can_pad = tokenizer._special_tokens_map.get("pad_token") is not None
        key = (*options, type(max_length), tokenizer.model_max_length, can_pad)
        try:
            return (*self._strategies[key], rest)
        except (KeyError, TypeError):
            pass
        found: tuple[Any, ...] = type(tokenizer)._get_padding_truncation_strategies(
            tokenizer, *options, verbose, **rest
        )
        # The original warns of a `max_length` that it ignores, and must go on doing so.
        if max_length is None or (isinstance(max_length, int) and found[1] != "do_not_truncate"):
            if len(self._strategies) > 1024:
                self._strategies.clear()
            self._strategies[key] = found[:3]
        return found

    def encode(self, text: Any, text_pair: Any = None, *more: Any, **options: Any) -> Any:
        """`_encode_plus`."""
        tokenizer = self._tokenizer()
        backend = tokenizer._tokenizer
        mirror = getattr(backend, "_piecemill_mirror", None) or mirror_of(backend, _calls)
        calls = mirror.current
        if calls is None:
            calls = mirror.catch_up(backend)
        if calls and not more:
            try:
                return self._encode(tokenizer, calls, text, text_pair, options)
            except StrideError:
                raise
            except (TypeError, ValueError):
                pass  # The original has an answer, or raises the error that callers expect.
        return self.original("_encode_plus", text, text_pair, *more, **options)

    def _encode(
        self, tokenizer: Any, calls: Any, text: Any, pair: Any, options: dict[str, Any]
    ) -> Any:
        texts: tuple[Any, ...]
        if isinstance(text, str) and (pair is None or isinstance(pair, str)):
            texts, pairs, batched = (text,), (pair,) if pair else None, False
        else:
            texts, pairs, batched = sort_inputs(text, pair, options.get("is_split_into_words", 0))
        pad_token = str(tokenizer._special_tokens_map.get("pad_token"))
        pad_id = tokenizer._tokenizer.token_to_id(pad_token)
        call = calls(
            pairs is not None,
            (tokenizer.padding_side, pad_id, tokenizer._pad_token_type_id, pad_token),
            tokenizer.truncation_side,
            tokenizer.split_special_tokens,
            tuple(tokenizer.model_input_names),
            **options,
        )
        return call(tokenizer, texts, pairs, batched)

    def original(self, name: str, /, *arguments: Any, **options: Any) -> Any:
        """A method of the class, with no other call in between its steps."""
        tokenizer = self._tokenizer()
        return self._alone(partial(getattr(type(tokenizer), name), tokenizer), arguments, options)

    def encode_in_mode(self, *arguments: Any, **options: Any) -> Any:
        """`_encode_plus` of a translation model, whose template follows the language."""
        return self._alone(self.encode, arguments, options)

    def switch(self, to_target: bool) -> None:
        """Only this thread's calls get the target language, and only while they run."""
        self._mode.is_target = to_target
        if not to_target:
            tokenizer = self._tokenizer()
            with LOCK:
                type(tokenizer)._switch_to_input_mode(tokenizer)

    def _alone(
        self, method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        tokenizer = self._tokenizer()
        with LOCK:
            if not getattr(self._mode, "is_target", False):
                return method(*arguments, **options)
            try:
                type(tokenizer)._switch_to_target_mode(tokenizer)
                return method(*arguments, **options)
            finally:
                type(tokenizer)._switch_to_input_mode(tokenizer)
