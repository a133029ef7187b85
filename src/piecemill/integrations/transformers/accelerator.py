"""`piecemill.accelerate` for a `transformers` tokenizer.

The tokenizer keeps its class and its backend, and gets an `Accelerator` as a marker attribute. A
few methods of the class are wrapped to look for that marker. The main one is `_encode_plus`, where
every encoding call ends up. Nothing in the tokenizer's `__dict__` is bound to the tokenizer, so a
copy or a wrapper that takes over that dict runs with its own settings and its own class's methods.
"""

from __future__ import annotations

import inspect
import threading
from contextlib import ExitStack
from functools import cache, partial, wraps
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from msgspec import Struct

from piecemill.compat.tokenizers.decoding import Decode
from piecemill.compat.tokenizers.recipe import TokenizerEngine, UncheckedError
from piecemill.integrations.tokenizers.locks import BOOKKEEPING, lock_of
from piecemill.integrations.tokenizers.mirror import (
    WRAPPED,
    Mirror,
    mirror_of,
    warn_foreign,
    warn_unchanged,
)
from piecemill.integrations.tokenizers.observer import Observer
from piecemill.integrations.tokenizers.watching import is_backend
from piecemill.integrations.transformers import encode_plus, self_check
from piecemill.integrations.transformers.call import OPTIONS, Calls, EncodePlusCall, encode
from piecemill.integrations.transformers.decoding import CLEAN_UP, Decoding, classify_ids
from piecemill.integrations.transformers.protocols import (
    FastTokenizer,
    Method,
    Options,
)
from piecemill.pickles import restore
from piecemill.rows.windows import StrideError
from piecemill.spec import Spec

_Tokenizer = TypeVar("_Tokenizer")
_MARK = "_piecemill"
_TO_INPUT, _TO_TARGET = "_switch_to_input_mode", "_switch_to_target_mode"
# A batch of this many rows is always worth a rebuild.
_MANY_ROWS = 64
# The original `_encode_plus` calls these methods, and piecemill does not.
_BYPASSED = (
    "_convert_encoding",
    "_convert_token_to_id_with_added_voc",
    "convert_tokens_to_ids",
    "set_truncation_and_padding",
)
# With one of these options, padding and truncation do not follow from the named options alone.
_OLD_OPTIONS = frozenset(("truncation_strategy", "pad_to_max_length"))
# A class that overrides one of these members runs the original code.
_ASSUMED = (
    "_get_padding_truncation_strategies",
    *_BYPASSED,
    "pad_token",
    "pad_token_id",
    "pad_token_type_id",
)


class _Traits(Struct, frozen=True):
    """The facts about a tokenizer's class that decide which calls piecemill can run."""

    # Why the class must run the original code, or None.
    why_unsupported: str | None
    # Whether it is a translation tokenizer, whose post-processor depends on the language.
    switches_language: bool
    # Whether `decode` and `batch_decode` must run the original code.
    own_decode: bool
    own_batch_decode: bool


_TRAITS: WeakKeyDictionary[type, _Traits] = WeakKeyDictionary()
_HOOKS: WeakSet[Method] = WeakSet()
# The attributes of a backend that has no `__dict__`.
_EMPTY: dict[str, object] = {}


def accelerate(tokenizer: _Tokenizer) -> _Tokenizer:
    """Speed up a `transformers` tokenizer in place, and return it."""
    live: Any = tokenizer
    if not isinstance(live, encode_plus.fast_base()):
        warn_unchanged(f"{type(live).__name__} is not backed by `tokenizers`")
        return tokenizer
    if _MARK not in vars(live):
        _mark(live)
    if why_unsupported := _hook_subclass(type(live)).why_unsupported:
        warn_unchanged(why_unsupported)
    else:
        # Build the tables now, so that forked workers share them.
        _refresh(live)
    return tokenizer


def _mark(tokenizer: FastTokenizer) -> None:
    vars(tokenizer)[_MARK] = Accelerator()
    if not hasattr(type(tokenizer), _TO_INPUT):
        # `transformers` looks for this method in every call, and a failed lookup takes as long as
        # encoding a query. Calling `type(None)` does nothing, and it can be pickled.
        vars(tokenizer).setdefault(_TO_INPUT, type(None))


def _accelerated_blank(kind: type[FastTokenizer]) -> FastTokenizer:
    """The earliest pickles of accelerated tokenizers call this, and then fill in the state."""
    blank = object.__new__(kind)
    _mark(blank)
    return blank


def _prepare(
    tokenizer: FastTokenizer, observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Calls:
    self_check.check(tokenizer, _hook_base(), observer, engine, passed)
    return engine.cached(EncodePlusCall)


def _refresh(tokenizer: FastTokenizer, rows: int = _MANY_ROWS) -> Calls | Literal[False] | None:
    """The factory of the tokenizer's `EncodePlusCall`s, or False if the original code must run."""
    if not is_backend(backend := tokenizer._tokenizer):
        warn_foreign(backend)
        return False
    mirror: Mirror[Calls] = mirror_of(backend)
    if mirror.current is None and rows < _MANY_ROWS and mirror.expects_more():
        return False
    return mirror.refresh(backend, partial(_prepare, tokenizer))


def _encode_after_check(
    split: bool, tokenizer: FastTokenizer, text: object, pair: object, options: Options
) -> object:
    """Run the self-check that a call lacked and then encode, or raise `UncheckedError` again."""
    backend, prepare = tokenizer._tokenizer, partial(_prepare, tokenizer)
    if not (calls := mirror_of(backend).check_for_a_call(backend, prepare, split)):
        raise UncheckedError(split)
    return encode(calls, tokenizer, text, pair, options)


def _refresh_decoder(tokenizer: FastTokenizer, rows: int) -> Decoding | Literal[False] | None:
    """The tokenizer's `Decoding`, or something false if the original code must run."""

    def prepare(spec: Spec, decode: Decode) -> Decoding:
        self_check.check_decoding(tokenizer, spec, decode)
        unmarked: Method = partial(self_check.shallow_copy, **{_MARK: None})
        rows_too = self_check.decodes_rows(encode_plus.fast_base().decode, unmarked(tokenizer))
        return Decoding(decode, unmarked, rows_too)

    backend = tokenizer._tokenizer
    return _refresh(tokenizer, rows) and mirror_of(backend).refresh_decoder(backend, rows, prepare)


class _ThreadState(threading.local):
    is_target = False
    # Whether this thread is inside `Accelerator.run_locked`, where a switch applies at once.
    is_locked = False


class Accelerator:
    """The marker of an accelerated tokenizer, which its shallow copies share.

    Its methods take the tokenizer, the original method that they replace, and that method's
    arguments.
    """

    def __init__(self) -> None:
        with BOOKKEEPING:
            _hook_base()
        self._mode = _ThreadState()
        # The class of the last caller and its traits, cached because the lookup would slow a query.
        self.seen: tuple[type | None, _Traits] = None, _Traits(None, False, False, False)
        self._strategies: dict[tuple[object, ...], tuple[object, ...]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("integrations.Accelerator",)

    def traits_of(self, tokenizer: FastTokenizer) -> _Traits:
        """The traits of the tokenizer's class. A wrapper's class is hooked at its first call."""
        kind = type(tokenizer)
        if (traits := _TRAITS.get(kind)) is None:
            traits = _hook_subclass(kind)
            if traits.why_unsupported:
                warn_unchanged(traits.why_unsupported)
        self.seen = kind, traits
        return traits

    def strategies(
        self, tokenizer: FastTokenizer, method: Method, options: tuple[object, ...], rest: Options
    ) -> tuple[object, ...]:
        """A cached `_get_padding_truncation_strategies`, which is the first hook in each call."""
        kind, traits = self.seen
        if kind is not type(tokenizer):
            traits = self.traits_of(tokenizer)
        if traits.switches_language and vars(tokenizer).get(_TO_INPUT) is type(None):
            vars(tokenizer).pop(_TO_INPUT, None)  # Drop the placeholder that `_mark` set.
        if rest and not _OLD_OPTIONS.isdisjoint(rest):
            return tuple(method(tokenizer, *options, **rest))
        max_length = options[2]
        can_pad = encode_plus.pad_token(tokenizer) is not None
        key = (
            options,
            type(max_length),
            tokenizer.model_max_length,
            can_pad,
            traits.why_unsupported,
        )
        try:
            return (*self._strategies[key], rest)
        except (KeyError, TypeError):
            pass
        found: tuple[object, ...] = method(tokenizer, *options, **rest)
        # The original warns about a `max_length` that it ignores, so such calls are not cached.
        is_quiet = max_length is None or (
            isinstance(max_length, int) and found[1] != "do_not_truncate"
        )
        if is_quiet and not traits.why_unsupported:
            if len(self._strategies) > 1024:
                self._strategies.clear()
            self._strategies[key] = found[:3]
        return found

    def encode(
        self, tokenizer: FastTokenizer, method: Method, text: object, pair: object, options: Options
    ) -> object:
        """Replaces `_encode_plus`."""
        kind, traits = self.seen
        if kind is not type(tokenizer):
            traits = self.traits_of(tokenizer)
        if traits.switches_language and not self._mode.is_locked:
            return self.run_locked(tokenizer, self.encode, method, text, pair, options)
        if not tokenizer.__dict__.keys().isdisjoint(_BYPASSED):
            name = next(name for name in _BYPASSED if name in vars(tokenizer))
            warn_unchanged(f"it has its own {name}")
        elif not traits.why_unsupported:
            mirror = getattr(tokenizer._tokenizer, "__dict__", _EMPTY).get(WRAPPED)
            if calls := (mirror and not mirror.unwatched and mirror.current) or _refresh(
                tokenizer, len(text) if isinstance(text, (list, tuple)) else 1
            ):
                try:
                    try:
                        return encode(calls, tokenizer, text, pair, options)
                    except UncheckedError as error:
                        return _encode_after_check(error.args[0], tokenizer, text, pair, options)
                except StrideError:
                    raise
                except (TypeError, ValueError):
                    pass  # The original has an answer, or raises the error that callers expect.
                if unknown := sorted(options.keys() - OPTIONS):
                    warn_unchanged(f"it does not know the option {unknown[0]}", "call")
        return self.run_locked(tokenizer, method, text, pair, **options)

    def run_locked(
        self, tokenizer: FastTokenizer, method: Method, /, *arguments: object, **options: object
    ) -> object:
        """Run original code under the tokenizer's lock, and in this thread's language."""
        mode, backend = self._mode, tokenizer._tokenizer
        with lock_of(backend if is_backend(backend) else self), ExitStack() as afterwards:
            if not mode.is_locked:
                afterwards.callback(setattr, mode, "is_locked", False)
                mode.is_locked = True
                if mode.is_target:
                    afterwards.callback(tokenizer._switch_to_input_mode)
                    tokenizer._switch_to_target_mode()
            return method(tokenizer, *arguments, **options)

    def to_target(self, tokenizer: FastTokenizer, method: Method) -> None:
        """Replaces `_switch_to_target_mode`. The switch applies only to this thread's calls."""
        if self._mode.is_locked:
            method(tokenizer)
        else:
            self._mode.is_target = True

    def to_input(self, tokenizer: FastTokenizer, method: Method) -> None:
        """Replaces `_switch_to_input_mode`."""
        if not self._mode.is_locked:
            self._mode.is_target = False
        self.run_locked(tokenizer, method)


def _hook_subclass(kind: type) -> _Traits:
    """Hook the methods that a class adds to `encode_plus.fast_base`, and return its traits."""
    base = encode_plus.fast_base()

    def own(names: tuple[str, ...]) -> list[str]:
        return [
            name for name in names if getattr(kind, name, None) is not getattr(base, name, None)
        ]

    switches_language = bool(own((_TO_INPUT,)))
    encoders = [
        name for name in own(encode_plus.ENCODERS) if not encode_plus.calls_super(kind, name)
    ]
    switches = {_TO_INPUT: Accelerator.to_input, _TO_TARGET: Accelerator.to_target}
    with BOOKKEEPING:
        for owner in set(kind.__mro__) - set(base.__mro__):
            for name, method in list(vars(owner).items()):
                if not inspect.isfunction(method) or method in _HOOKS:
                    continue
                # Some classes have several such methods, for example `_batch_encode_plus`.
                if "encode_plus" in name and (encoders or name not in encode_plus.ENCODERS):
                    setattr(owner, name, _hooked(method, Accelerator.run_locked))
                elif switches_language and name in switches:
                    setattr(owner, name, _hooked(method, switches[name]))
        names = encoders + own(_ASSUMED)
        why_unsupported = f"{kind.__name__} has its own {names[0]}" if names else None
        own_decode = bool(why_unsupported or own(("_decode", "clean_up_tokenization")))
        _TRAITS[kind] = traits = _Traits(
            why_unsupported, switches_language, own_decode, bool(own(("decode",)))
        )
    return traits


def _hooked(method: Method, replacement: Method) -> Method:
    """Wrap `method` so that tokenizers with the marker call `replacement` instead."""

    @wraps(method)
    def hook(tokenizer: FastTokenizer, /, *arguments: object, **options: object) -> object:
        if (accelerator := tokenizer.__dict__.get(_MARK)) is None:
            return method(tokenizer, *arguments, **options)
        return replacement(accelerator, tokenizer, method, *arguments, **options)

    _HOOKS.add(hook)
    return hook


@cache
def _hook_base() -> Method:
    """Hook the base class once, and return its original `_encode_plus`."""
    base = encode_plus.fast_base()
    strategies: Method = base._get_padding_truncation_strategies

    # `_hooked` is not used here, because it would unpack every call's options once more.
    @wraps(strategies)
    def strategies_hook(
        tokenizer: FastTokenizer,
        /,
        padding: object = False,
        truncation: object = None,
        max_length: object = None,
        pad_to_multiple_of: object = None,
        verbose: bool = True,
        **rest: object,
    ) -> object:
        options = (padding, truncation, max_length, pad_to_multiple_of, verbose)
        if (accelerator := tokenizer.__dict__.get(_MARK)) is None:
            return strategies(tokenizer, *options, **rest)
        return accelerator.strategies(tokenizer, strategies, options, rest)

    base._get_padding_truncation_strategies = strategies_hook
    _hook_decoding(base)
    _hook_chats(base)
    return encode_plus.hook(_MARK)


def _hook_chats(base: type) -> None:
    def replacement(_: Accelerator, /, *arguments: Any, **options: object) -> object:
        from piecemill.integrations.transformers.chat import apply_chat_template

        return apply_chat_template(*arguments, **options)

    owner: Any = next(kind for kind in base.__mro__ if "apply_chat_template" in vars(kind))
    owner.apply_chat_template = _hooked(owner.apply_chat_template, replacement)


def _hook_decoding(base: type) -> None:
    """Hook `decode` and `batch_decode` in the class that defines them."""
    owner: Any = next(kind for kind in base.__mro__ if "decode" in vars(kind))
    decode, batch_decode = owner.decode, owner.batch_decode

    @wraps(decode)
    def decode_hook(
        tokenizer: FastTokenizer,
        /,
        token_ids: object,
        skip_special_tokens: object = False,
        *more: object,
        **options: object,
    ) -> object:
        if more:
            return decode(tokenizer, token_ids, skip_special_tokens, *more, **options)
        text = _decoded(tokenizer, decode, False, token_ids, skip_special_tokens, options)
        return (
            decode(tokenizer, token_ids, skip_special_tokens, **options) if text is None else text
        )

    @wraps(batch_decode)
    def batch_hook(
        tokenizer: FastTokenizer,
        /,
        sequences: object,
        skip_special_tokens: object = False,
        clean_up_tokenization_spaces: object = None,
        **rest: object,
    ) -> object:
        options = {CLEAN_UP: clean_up_tokenization_spaces, **rest}
        texts = _decoded(tokenizer, batch_decode, True, sequences, skip_special_tokens, options)
        return texts or batch_decode(tokenizer, sequences, skip_special_tokens, **options)

    owner.decode, owner.batch_decode = decode_hook, batch_hook


def _decoded(
    tokenizer: FastTokenizer,
    method: Method,
    is_batch: bool,
    ids: Any,
    skip: object,
    options: Options,
) -> object:
    """The result of `decode` or `batch_decode`, or None if the original code must run.

    The original takes only 20 µs for a sentence, so every step here is noticeable.
    """
    state = tokenizer.__dict__
    if (accelerator := state.get(_MARK)) is None:
        return None
    kind, traits = accelerator.seen
    if kind is not type(tokenizer):
        traits = accelerator.traits_of(tokenizer)
    if traits.own_decode or "_decode" in state or "clean_up_tokenization" in state:
        return None
    try:
        are_rows = False
        if type(ids) is not list or type(ids[0]) is not int:
            ids, are_rows = classify_ids(ids)
        if is_batch and (not are_rows or traits.own_batch_decode or "decode" in state):
            return None
        mirror = getattr(state["_tokenizer"], "__dict__", _EMPTY).get(WRAPPED)
        decoding = mirror and not mirror.unwatched and mirror.decoder.current
        if decoding := decoding or _refresh_decoder(tokenizer, len(ids) if are_rows else 1):
            if are_rows and not (is_batch or decoding.takes_rows):
                return None
            return decoding.run(tokenizer, method, ids, are_rows, skip, options)
    except (LookupError, TypeError, ValueError):
        pass  # The original skips an unknown id, or raises the error that callers expect.
    return None
