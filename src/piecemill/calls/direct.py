"""Prepares the calls that the core then takes directly, for as long as the options stay the same.

Each must give just what its method gives. A call that fails here goes to the method too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from piecemill.base.core import core
from piecemill.calls import decoding, encoding
from piecemill.calls.runtime import Runtime
from piecemill.results import Encoding, Ragged

_PADDING = ("padding_side", "pad_to", "pad_to_multiple_of", "pad_id", "dtype", "return_offsets")


def recent(runtime: Runtime) -> object:
    """Where a tokenizer's shortcuts remember their calls."""
    if runtime.backend != "native":
        return None
    # The core remembers only a few, and a server's `max_length` may differ from call to call.
    return core.recent(lru_cache(256, typed=True)(partial(_prepare, runtime)))


def _prepare(
    runtime: Runtime, method: Callable[..., Any], paired: bool, /, **given: Any
) -> core.Call | None:
    name, defaults = method.__name__, method.__kwdefaults__ or {}
    options = defaults | given
    if name.startswith("decode"):
        # The only second argument is a stream's stop strings, which the core knows nothing of.
        return None if paired else _decoding(runtime, name, **options)
    if name.startswith("count") and options.keys() != defaults.keys():
        return None
    shape = [options.pop(option) for option in _PADDING] if name == "__call__" else []
    encoder: Any
    encoder, plan = runtime.bind(paired, options)
    if name == "__call__":
        padding = runtime.padding(*shape)
        return core.Call.padded(encoder, padding) if encoding.takes_mask(runtime) else None
    if name == "encode_with_offsets":
        return core.Call.encode_with_offsets(encoder, Encoding, plan.slots, runtime.vocabulary)
    if name == "encode_batch":
        return core.Call.encode_batch(encoder, Ragged)
    call: core.Call = getattr(core.Call, name)(encoder)
    return call


def _decoding(
    runtime: Runtime, name: str, /, *, skip_special_tokens: bool, unknown_ids: decoding.UnknownIds
) -> core.Call | None:
    skips = decoding.skips(skip_special_tokens, unknown_ids)
    decoder: Any = runtime.decoder
    if name == "decode_batch":
        return core.Call.decode_batch(decoder, *skips, Ragged)
    if name == "decode_stream":
        if not runtime.stream_rules.looks_only_back:
            return None
        from piecemill.calls.stream import DecodeStream

        checked = partial(decoding.checked, runtime, unknown_ids == "skip")
        return core.Call.decode_stream(decoder, *skips, DecodeStream, checked)
    return core.Call.decode(decoder, *skips, name == "decode_bytes")
