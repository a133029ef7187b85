"""Implements the decoding calls: passes ids to a decoder, and reports which id is invalid."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from piecemill.base.arguments import choice, flag, integer
from piecemill.base.lazy import np
from piecemill.calls.runtime import Runtime

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.calls.stops import Stop
    from piecemill.calls.stream import DecodeStream

    Ids = Iterable[int] | NDArray[np.integer[Any]]

UnknownIds = Literal["raise", "skip"]
_Result = TypeVar("_Result")


def skips(skip_special_tokens: bool, unknown_ids: UnknownIds) -> tuple[bool, bool]:
    """Validate a decoding call's options, and return (skip special ids, skip unknown ids)."""
    choice("unknown_ids", unknown_ids, ("raise", "skip"))
    return flag("skip_special_tokens", skip_special_tokens), unknown_ids == "skip"


def explain(runtime: Runtime, error: KeyError | TypeError, ids: Any) -> NoReturn:
    """Turn a decoder's bare KeyError or TypeError into an error that identifies the bad id."""
    if isinstance(error, KeyError):
        raise ValueError(
            f"the id {error.args[0]} is not in the vocabulary of {runtime.vocabulary.size:,} ids; "
            "unknown_ids='skip' leaves such ids out"
        ) from None
    for position, id in enumerate(ids):
        integer(f"the id at position {position}", id, -(2**63))
    raise error


def decoded(
    runtime: Runtime,
    method: Callable[[Any, bool, bool], _Result],
    skip_special: bool,
    unknown_ids: UnknownIds,
    ids: Any,
) -> _Result:
    """Validate the arguments, then call `method(ids, skip_special, skip_unknown)`."""
    options, ids = skips(skip_special, unknown_ids), _as_ids(ids)
    try:
        return method(ids, *options)
    except (KeyError, TypeError) as error:
        explain(runtime, error, ids)


def decode_batch(
    runtime: Runtime, rows: Iterable[Ids], skip_special: bool, unknown_ids: UnknownIds
) -> list[str]:
    """`Tokenizer.decode_batch`."""
    if not isinstance(rows, Iterable):
        raise TypeError(f"rows must be an iterable of rows of ids, not {type(rows).__name__}")
    decode, texts = runtime.decoder.decode, []
    for row, ids in enumerate(rows):
        try:
            texts.append(decoded(runtime, decode, skip_special, unknown_ids, ids))
        except (TypeError, ValueError) as error:
            raise type(error)(f"row {row}: {error}") from None
    return texts


def decode_stream(
    runtime: Runtime, prompt_ids: Ids, stop: Stop, skip_special: bool, unknown_ids: UnknownIds
) -> DecodeStream:
    """`Tokenizer.decode_stream`."""
    from piecemill.calls.stops import StoppingStream, stop_strings
    from piecemill.calls.stream import DecodeStream, start

    starter = partial(start, runtime.stream_rules, runtime.decoder)
    state = decoded(runtime, starter, skip_special, unknown_ids, prompt_ids)
    if strings := stop_strings(stop):
        state = StoppingStream(state, strings)
    return DecodeStream(state, partial(checked, runtime, unknown_ids == "skip"))


def checked(runtime: Runtime, skip_unknown: bool, ids: Any) -> Any:
    """Validate all ids before a stream consumes any, so that a failed step changes nothing."""
    ids = _as_ids(ids)
    try:
        runtime.decoder.decode_bytes(ids, True, skip_unknown)
    except (KeyError, TypeError) as error:
        explain(runtime, error, ids)
    return ids


def _as_ids(ids: Any) -> Any:
    """Convert ids to a form that decoders accept: a list, a tuple or a 1-D integer array."""
    if isinstance(ids, list | tuple):
        return ids
    if isinstance(ids, np.ndarray):
        if ids.ndim != 1:
            raise ValueError(f"ids must have one dimension, not {ids.ndim}; see decode_batch")
        return ids if ids.dtype in (np.int32, np.int64) else ids.tolist()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise TypeError(f"ids must be a list or an array of ints, not {type(ids).__name__}")
    return _as_ids(ids.tolist()) if hasattr(ids, "tolist") else list(ids)
