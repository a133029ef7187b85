"""`piecemill.accelerate`, for a `transformers` tokenizer.

The tokenizer keeps its class and its `tokenizers` object, and gets an `Accelerator` as a mark. A
few methods of its class are hooked to look for that mark, of which one, the `funnel`, is where
every encoding call ends up. Nothing in the tokenizer's `__dict__` is bound to it, so a copy or a
wrapper that takes that over runs with its own settings and its own class's methods.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, lru_cache, partial, wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from msgspec import Struct

from piecemill.compat.tokenizers.recipe import TokenizerEngine, UncheckedError
from piecemill.integrations.tokenizers.decoder_mirror import Decode
from piecemill.integrations.tokenizers.locks import BOOKKEEPING, lock_of
from piecemill.integrations.tokenizers.mirror import (
    WRAPPED,
    mirror_of,
    warn_foreign,
    warn_unchanged,
)
from piecemill.integrations.tokenizers.observer import Observer
from piecemill.integrations.tokenizers.watching import is_backend
from piecemill.integrations.transformers import funnel, self_check
from piecemill.integrations.transformers.call import OPTIONS, PreparedCall, encode
from piecemill.integrations.transformers.decoding import CLEAN_UP, Decoding, sort_ids
from piecemill.rows.windows import StrideError
from piecemill.spec import Spec

_Tokenizer = TypeVar("_Tokenizer")
_Method = Callable[..., Any]
_MARK = "_piecemill"
_TO_INPUT, _TO_TARGET = "_switch_to_input_mode", "_switch_to_target_mode"
# A batch of this size is always worth catching up for.
_MANY_ROWS = 64
# The original funnel calls these, and piecemill does not.
_BYPASSED = (
    "_convert_encoding",
    "_convert_token_to_id_with_added_voc",
    "convert_tokens_to_ids",
    "set_truncation_and_padding",
)
# With one of these, the strategies do not follow from the named options alone.
_OLD_OPTIONS = frozenset(("truncation_strategy", "pad_to_max_length"))
# A class that has its own version of one of these runs its own code.
_ASSUMED = (
    "_get_padding_truncation_strategies",
    *_BYPASSED,
    "pad_token",
    "pad_token_id",
    "pad_token_type_id",
)


class _Traits(Struct, frozen=True):
    """What matters about a tokenizer's class."""

    # Why it runs its own code, if it does.
    obstacle: str | None
    # Whether it is a translation model's, whose template follows the language.
    has_modes: bool
    # Whether its `decode` must run as it is, and whether its `batch_decode` must.
    own_decode: bool
    own_batch_decode: bool


_TRAITS: WeakKeyDictionary[type, _Traits] = WeakKeyDictionary()
_HOOKS: WeakSet[_Method] = WeakSet()
# The attributes of a backend that has no `__dict__`.
_EMPTY: dict[str, Any] = {}


def accelerate(tokenizer: _Tokenizer) -> _Tokenizer:
    """Speed up a `transformers` tokenizer in place, and return it."""
    live: Any = tokenizer
    if not isinstance(live, funnel.fast_base()):
        warn_unchanged(f"{type(live).__name__} is not backed by `tokenizers`")
        return tokenizer
    if _MARK not in vars(live):
        _mark(live)
    if obstacle := _adopt(type(live)).obstacle:
        warn_unchanged(obstacle)
    else:
        # Builds the tables now, so that forked workers share them.
        _catch_up(live)
    return tokenizer


def _mark(tokenizer: Any) -> None:
    vars(tokenizer)[_MARK] = Accelerator()
    if not hasattr(type(tokenizer), _TO_INPUT):
        # Each call looks for this, and failing to find it takes as long as encoding a query.
        vars(tokenizer).setdefault(_TO_INPUT, type(None))


def _accelerated_blank(kind: type) -> Any:
    """Stored pickles name this function, so it keeps its name and its module."""
    blank: Any = object.__new__(kind)
    _mark(blank)
    return blank


def _prepare(
    tokenizer: Any, observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Callable[..., PreparedCall]:
    self_check.check(tokenizer, _hook_base(), observer, engine, passed)
    return lru_cache(256)(partial(PreparedCall, engine))


def _catch_up(tokenizer: Any, rows: int = _MANY_ROWS) -> Any:
    """What makes the tokenizer's `PreparedCall`s, or False if the original code must run."""
    if not is_backend(backend := tokenizer._tokenizer):
        warn_foreign(backend)
        return False
    mirror = mirror_of(backend)
    if mirror.current is None and rows < _MANY_ROWS and mirror.expects_more():
        return False
    return mirror.catch_up(backend, partial(_prepare, tokenizer))


def _encode_after_check(
    split: bool, tokenizer: Any, text: Any, pair: Any, options: dict[str, Any]
) -> Any:
    """Encode a call that raised `UncheckedError(split)`, or raise that again."""
    backend, prepare = tokenizer._tokenizer, partial(_prepare, tokenizer)
    if not (calls := mirror_of(backend).check_for_a_call(backend, prepare, split)):
        raise UncheckedError(split)
    return encode(calls, tokenizer, text, pair, options)


def _catch_up_decoder(tokenizer: Any, rows: int) -> Any:
    """The tokenizer's `Decoding`, or something false if the original code must run."""

    def prepare(spec: Spec, decode: Decode) -> Decoding:
        self_check.check_decoding(tokenizer, spec, decode)
        unmarked: _Method = partial(self_check.twin_of, **{_MARK: None})
        rows_too = self_check.decodes_rows(funnel.fast_base().decode, unmarked(tokenizer))
        return Decoding(decode, unmarked, rows_too)

    backend = tokenizer._tokenizer
    return _catch_up(tokenizer, rows) and mirror_of(backend).catch_up_decoder(
        backend, rows, prepare
    )


class _Mode(threading.local):
    is_target = False
    # Whether this thread is in `Accelerator.alone`, where a switch takes effect at once.
    is_alone = False


class Accelerator:
    """The mark of an accelerated tokenizer, which shallow copies share. Stored pickles name it.

    Its methods take the tokenizer, the method that they stand in for, and that one's arguments.
    """

    def __init__(self) -> None:
        with BOOKKEEPING:
            _hook_base()
        self._mode = _Mode()
        # The class last served and its traits, as looking those up would slow a query down.
        self.seen: tuple[type | None, _Traits] = None, _Traits(None, False, False, False)
        self._strategies: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Accelerator, ()

    def meet(self, tokenizer: Any) -> _Traits:
        """A wrapper's class, or one that was swapped in, is first seen at its first call."""
        kind = type(tokenizer)
        if (traits := _TRAITS.get(kind)) is None:
            traits = _adopt(kind)
            if traits.obstacle:
                warn_unchanged(traits.obstacle)
        self.seen = kind, traits
        return traits

    def strategies(
        self, tokenizer: Any, method: _Method, options: tuple[Any, ...], rest: dict[str, Any]
    ) -> tuple[Any, ...]:
        """`_get_padding_truncation_strategies`, remembered. A call comes here first."""
        kind, traits = self.seen
        if kind is not type(tokenizer):
            traits = self.meet(tokenizer)
        if traits.has_modes and vars(tokenizer).get(_TO_INPUT) is type(None):
            vars(tokenizer).pop(_TO_INPUT, None)  # It came with another class's `__dict__`.
        if rest and not _OLD_OPTIONS.isdisjoint(rest):
            return tuple(method(tokenizer, *options, **rest))
        max_length = options[2]
        can_pad = funnel.pad_token(tokenizer) is not None
        key = (options, type(max_length), tokenizer.model_max_length, can_pad, traits.obstacle)
        try:
            return (*self._strategies[key], rest)
        except (KeyError, TypeError):
            pass
        found: tuple[Any, ...] = method(tokenizer, *options, **rest)
        # The original warns of a `max_length` that it ignores, and must go on doing so.
        is_quiet = max_length is None or (
            isinstance(max_length, int) and found[1] != "do_not_truncate"
        )
        if is_quiet and not traits.obstacle:
            if len(self._strategies) > 1024:
                self._strategies.clear()
            self._strategies[key] = found[:3]
        return found

    def encode(
        self, tokenizer: Any, method: _Method, text: Any, pair: Any, options: dict[str, Any]
    ) -> Any:
        """The funnel."""
        kind, traits = self.seen
        if kind is not type(tokenizer):
            traits = self.meet(tokenizer)
        if traits.has_modes and not self._mode.is_alone:
            return self.alone(tokenizer, self.encode, method, text, pair, options)
        if not tokenizer.__dict__.keys().isdisjoint(_BYPASSED):
            name = next(name for name in _BYPASSED if name in vars(tokenizer))
            warn_unchanged(f"it has its own {name}")
        elif not traits.obstacle:
            mirror = getattr(tokenizer._tokenizer, "__dict__", _EMPTY).get(WRAPPED)
            if calls := (mirror and not mirror.unwatched and mirror.current) or _catch_up(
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
        return self.alone(tokenizer, method, text, pair, **options)

    def alone(self, tokenizer: Any, method: _Method, /, *arguments: Any, **options: Any) -> Any:
        """Run a method in this thread's language, with no other call in between its steps."""
        mode, backend = self._mode, tokenizer._tokenizer
        with lock_of(backend if is_backend(backend) else self), ExitStack() as afterwards:
            if not mode.is_alone:
                afterwards.callback(setattr, mode, "is_alone", False)
                mode.is_alone = True
                if mode.is_target:
                    afterwards.callback(tokenizer._switch_to_input_mode)
                    tokenizer._switch_to_target_mode()
            return method(tokenizer, *arguments, **options)

    def to_target(self, tokenizer: Any, method: _Method) -> None:
        """Only this thread's calls get the target language, and only while they run."""
        if self._mode.is_alone:
            method(tokenizer)
        else:
            self._mode.is_target = True

    def to_input(self, tokenizer: Any, method: _Method) -> None:
        """`_switch_to_input_mode`."""
        if not self._mode.is_alone:
            self._mode.is_target = False
        self.alone(tokenizer, method)


def _adopt(kind: type) -> _Traits:
    """Hook the methods that a class adds to `funnel.fast_base`."""
    base = funnel.fast_base()

    def own(names: tuple[str, ...]) -> list[str]:
        return [
            name for name in names if getattr(kind, name, None) is not getattr(base, name, None)
        ]

    has_modes = bool(own((_TO_INPUT,)))
    encoders = [name for name in own(funnel.ENCODERS) if not funnel.hands_on(kind, name)]
    switches = {_TO_INPUT: Accelerator.to_input, _TO_TARGET: Accelerator.to_target}
    with BOOKKEEPING:
        for owner in set(kind.__mro__) - set(base.__mro__):
            for name, method in list(vars(owner).items()):
                if not inspect.isfunction(method) or method in _HOOKS:
                    continue
                # Some classes have several, such as `_batch_encode_plus`.
                if "encode_plus" in name and (encoders or name not in funnel.ENCODERS):
                    setattr(owner, name, _hooked(method, Accelerator.alone))
                elif has_modes and name in switches:
                    setattr(owner, name, _hooked(method, switches[name]))
        names = encoders + own(_ASSUMED)
        obstacle = f"{kind.__name__} has its own {names[0]}" if names else None
        own_decode = bool(obstacle or own(("_decode", "clean_up_tokenization")))
        _TRAITS[kind] = traits = _Traits(obstacle, has_modes, own_decode, bool(own(("decode",))))
    return traits


def _hooked(method: _Method, stand_in: _Method) -> _Method:
    """`method`, but for tokenizers that have the mark."""

    @wraps(method)
    def hook(tokenizer: Any, /, *arguments: Any, **options: Any) -> Any:
        if (accelerator := tokenizer.__dict__.get(_MARK)) is None:
            return method(tokenizer, *arguments, **options)
        return stand_in(accelerator, tokenizer, method, *arguments, **options)

    _HOOKS.add(hook)
    return hook


@cache
def _hook_base() -> _Method:
    """Hook the base class, once. Returns its original funnel."""
    base = funnel.fast_base()
    strategies: _Method = base._get_padding_truncation_strategies

    # This is not `_hooked`, which would unpack every call's options once more.
    @wraps(strategies)
    def strategies_hook(
        tokenizer: Any,
        /,
        padding: Any = False,
        truncation: Any = None,
        max_length: Any = None,
        pad_to_multiple_of: Any = None,
        verbose: bool = True,
        **rest: Any,
    ) -> Any:
        options = (padding, truncation, max_length, pad_to_multiple_of, verbose)
        if (accelerator := tokenizer.__dict__.get(_MARK)) is None:
            return strategies(tokenizer, *options, **rest)
        return accelerator.strategies(tokenizer, strategies, options, rest)

    base._get_padding_truncation_strategies = strategies_hook
    _hook_decoding(base)
    _hook_chats(base)
    return funnel.hook(_MARK)


def _hook_chats(base: Any) -> None:
    def stand_in(_: Accelerator, /, *arguments: Any, **options: Any) -> Any:
        from piecemill.integrations.transformers.chat import apply_chat_template

        return apply_chat_template(*arguments, **options)

    owner: Any = next(kind for kind in base.__mro__ if "apply_chat_template" in vars(kind))
    owner.apply_chat_template = _hooked(owner.apply_chat_template, stand_in)


def _hook_decoding(base: Any) -> None:
    """Hook `decode` and `batch_decode`, in the class that has them."""
    owner: Any = next(kind for kind in base.__mro__ if "decode" in vars(kind))
    decode, batch_decode = owner.decode, owner.batch_decode

    @wraps(decode)
    def decode_hook(
        tokenizer: Any,
        /,
        token_ids: Any,
        skip_special_tokens: Any = False,
        *more: Any,
        **options: Any,
    ) -> Any:
        if more:
            return decode(tokenizer, token_ids, skip_special_tokens, *more, **options)
        text = _decoded(tokenizer, decode, False, token_ids, skip_special_tokens, options)
        return (
            decode(tokenizer, token_ids, skip_special_tokens, **options) if text is None else text
        )

    @wraps(batch_decode)
    def batch_hook(
        tokenizer: Any,
        /,
        sequences: Any,
        skip_special_tokens: Any = False,
        clean_up_tokenization_spaces: Any = None,
        **rest: Any,
    ) -> Any:
        options = {CLEAN_UP: clean_up_tokenization_spaces, **rest}
        texts = _decoded(tokenizer, batch_decode, True, sequences, skip_special_tokens, options)
        return texts or batch_decode(tokenizer, sequences, skip_special_tokens, **options)

    owner.decode, owner.batch_decode = decode_hook, batch_hook


def _decoded(
    tokenizer: Any, method: _Method, is_batch: bool, ids: Any, skip: Any, options: dict[str, Any]
) -> Any:
    """What `decode` or `batch_decode` gives, or None if the original code must run.

    The original takes 20 µs for a sentence, so every step here shows.
    """
    state = tokenizer.__dict__
    if (accelerator := state.get(_MARK)) is None:
        return None
    kind, traits = accelerator.seen
    if kind is not type(tokenizer):
        traits = accelerator.meet(tokenizer)
    if traits.own_decode or "_decode" in state or "clean_up_tokenization" in state:
        return None
    try:
        are_rows = False
        if type(ids) is not list or type(ids[0]) is not int:
            ids, are_rows = sort_ids(ids)
        if is_batch and (not are_rows or traits.own_batch_decode or "decode" in state):
            return None
        mirror = getattr(state["_tokenizer"], "__dict__", _EMPTY).get(WRAPPED)
        decoding = mirror and not mirror.unwatched and mirror.decoder.current
        if decoding := decoding or _catch_up_decoder(tokenizer, len(ids) if are_rows else 1):
            if are_rows and not (is_batch or decoding.takes_rows):
                return None
            return decoding.run(tokenizer, method, ids, are_rows, skip, options)
    except (LookupError, TypeError, ValueError):
        pass  # The original skips an unknown id, or raises the error that callers expect.
    return None
