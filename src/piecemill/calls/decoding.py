"""Gives a call's ids to a decoder, and names the one that it could not read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from piecemill.base.arguments import choice, flag, integer
from piecemill.calls.runtime import Runtime

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.calls.stream import DecodeStream

    Ids = Iterable[int] | NDArray[np.integer[Any]]

UnknownIds = Literal["raise", "skip"]
_Text = TypeVar("_Text", str, bytes)


def decoded(
    runtime: Runtime,
    method: Callable[[Any, bool, bool], _Text],
    skip_special: bool,
    unknown_ids: UnknownIds,
    ids: Any,
) -> _Text:
    """What `decode` or `decode_bytes` of the runtime's decoder gives."""
    if unknown_ids != "raise":
        choice("unknown_ids", unknown_ids, ("raise", "skip"))
    if type(skip_special) is not bool:
        skip_special = flag("skip_special_tokens", skip_special)
    if type(ids) is not list:
        ids = _as_ids(ids)
    try:
        return method(ids, skip_special, unknown_ids == "skip")
    except KeyError as error:
        raise ValueError(
            f"the id {error.args[0]} is not in the vocabulary of {runtime.vocabulary.size:,} ids; "
            "unknown_ids='skip' leaves such ids out"
        ) from None
    except TypeError:
        for position, id in enumerate(ids):
            integer(f"the id at position {position}", id, -(2**63))
        raise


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
    runtime: Runtime, prompt_ids: Ids, skip_special: bool, unknown_ids: UnknownIds
) -> DecodeStream:
    """`Tokenizer.decode_stream`."""
    from piecemill.calls.stream import DecodeStream

    skip = flag("skip_special_tokens", skip_special)
    decode = partial(decoded, runtime, runtime.decoder.decode, skip, unknown_ids)
    as_bytes = partial(decoded, runtime, runtime.decoder.decode_bytes, skip, unknown_ids)
    prompt = _as_ids(prompt_ids)
    prompt = prompt.tolist() if isinstance(prompt, np.ndarray) else prompt
    return DecodeStream(runtime.stream_rules, decode, as_bytes, skip, prompt)


def _as_ids(ids: Any) -> Any:
    """A list, a tuple or a 1-D integer array."""
    if isinstance(ids, list | tuple):
        return ids
    if isinstance(ids, np.ndarray):
        if ids.ndim != 1:
            raise ValueError(f"ids must have one dimension, not {ids.ndim}; see decode_batch")
        return ids if ids.dtype in (np.int32, np.int64) else ids.tolist()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise TypeError(f"ids must be a list or an array of ints, not {type(ids).__name__}")
    return _as_ids(ids.tolist()) if hasattr(ids, "tolist") else list(ids)
