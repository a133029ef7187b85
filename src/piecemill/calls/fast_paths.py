"""Fast paths: calls that the core runs without any Python code once it has seen their options.

Each `prepare_` function validates one method's options. It returns a `PreparedCall` that gives the
same result as the method, or None if the core has no such call. `cpp/python/fast_method.cpp` caches
that answer by the options. If the preparation or the prepared call fails, the Python method runs
instead and raises the proper error.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from piecemill.base.core import HAS_CORE, core
from piecemill.calls import decoding, encoding
from piecemill.calls.options import Options, PaddingOptions, explaining_options, make_padding
from piecemill.calls.runtime import Runtime
from piecemill.results import Encoding, Ragged

_Method = TypeVar("_Method", bound=Callable[..., Any])


def fast_path(prepare: Callable[..., core.PreparedCall | None]) -> Callable[[_Method], _Method]:
    """Decorate a method of `Tokenizer` that has one or two positional parameters.

    `prepare` gets the runtime, whether there is a second argument, and every keyword's value.
    """

    def decorate(method: _Method) -> _Method:
        if not HAS_CORE:
            return explaining_options(method)
        with_defaults = partial(prepare, **method.__kwdefaults__ or {})
        positional, defaults = method.__code__.co_argcount - 1, method.__defaults__ or ()
        return core.fast_method(explaining_options(method), with_defaults, positional, defaults)

    return decorate


def recent_calls(runtime: Runtime) -> object:
    """A new cache for one tokenizer's prepared calls, or None for the Python engine."""
    return core.recent_calls(runtime) if runtime.backend == "native" else None


def _encoder(runtime: Runtime, paired: bool, **options: Any) -> Any:
    return runtime.bind(paired, Options(**options)).encoder


def prepare_encode(runtime: Runtime, paired: bool, /, **options: Any) -> core.PreparedCall:
    return core.PreparedCall.encode(_encoder(runtime, paired, **options))


def prepare_array(runtime: Runtime, paired: bool, /, **options: Any) -> core.PreparedCall:
    return core.PreparedCall.encode_array(_encoder(runtime, paired, **options))


def prepare_offsets(runtime: Runtime, paired: bool, /, **options: Any) -> core.PreparedCall:
    encoder: Any
    encoder, plan = runtime.bind(paired, Options(**options))
    return core.PreparedCall.encode_with_offsets(encoder, Encoding, plan.slots, runtime.vocabulary)


def prepare_batch(runtime: Runtime, paired: bool, /, **options: Any) -> core.PreparedCall:
    return core.PreparedCall.encode_batch(_encoder(runtime, paired, **options), Ragged)


def prepare_padded(runtime: Runtime, paired: bool, /, **options: Any) -> core.PreparedCall | None:
    padding = make_padding(
        runtime.spec, PaddingOptions._make(map(options.pop, PaddingOptions._fields))
    )
    encoder = _encoder(runtime, paired, **options)
    return core.PreparedCall.padded(encoder, padding) if encoding.takes_mask(runtime) else None


def prepare_count(runtime: Runtime, _: bool, /, *, parse_special: Any) -> core.PreparedCall:
    return core.PreparedCall.count(_encoder(runtime, False, parse_special=parse_special))


def prepare_counts(runtime: Runtime, _: bool, /, *, parse_special: Any) -> core.PreparedCall:
    return core.PreparedCall.count_batch(_encoder(runtime, False, parse_special=parse_special))


def _decoder(runtime: Runtime, **options: Any) -> tuple[Any, bool, bool]:
    return runtime.decoder, *decoding.skips(**options)


def prepare_decode(runtime: Runtime, _: bool, /, **options: Any) -> core.PreparedCall:
    return core.PreparedCall.decode(*_decoder(runtime, **options), False)


def prepare_bytes(runtime: Runtime, _: bool, /, **options: Any) -> core.PreparedCall:
    return core.PreparedCall.decode(*_decoder(runtime, **options), True)


def prepare_decode_batch(runtime: Runtime, _: bool, /, **options: Any) -> core.PreparedCall:
    return core.PreparedCall.decode_batch(*_decoder(runtime, **options), Ragged)


def prepare_stream(runtime: Runtime, has_stop: bool, /, **options: Any) -> core.PreparedCall | None:
    from piecemill.calls.stream import DecodeStream

    if has_stop or not runtime.stream_rules.looks_only_back:
        return None
    decoder, skip_special, skip_unknown = _decoder(runtime, **options)
    check = partial(decoding.checked, runtime, skip_unknown)
    return core.PreparedCall.decode_stream(decoder, skip_special, skip_unknown, DecodeStream, check)
