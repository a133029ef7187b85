"""Implements the encoding calls: passes texts to an encoder, and reports which text is invalid."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from piecemill.calls.options import Options, PaddingOptions, ParseSpecial, make_padding
from piecemill.calls.runtime import Runtime
from piecemill.calls.texts import as_batch, explain
from piecemill.results import Encoding, Ragged

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.rows.engine import Int32s, Int64s

_Result = TypeVar("_Result")


def one(method: Callable[[str, str | None], _Result], text: str, pair: str | None) -> _Result:
    """Call `method(text, pair)`. If either is invalid, raise an error that says which and why."""
    try:
        return method(text, pair)
    except (TypeError, UnicodeError):
        explain(text=text, pair=pair)
        raise


def _many(
    runtime: Runtime, method: Callable[..., _Result], texts: object, pairs: object, *more: Any
) -> _Result:
    first, second = as_batch(texts, pairs, runtime.backend == "native")
    try:
        return method(first, second, *more)
    except (TypeError, UnicodeError):
        explain(texts=first, pairs=second)
        raise


def encode(runtime: Runtime, text: str, pair: str | None, options: Options) -> list[int]:
    """`Tokenizer.encode`."""
    return one(runtime.bind(pair is not None, options).encoder.encode, text, pair)


def encode_array(runtime: Runtime, text: str, pair: str | None, options: Options) -> Int32s:
    """`Tokenizer.encode_array`."""
    return one(runtime.bind(pair is not None, options).encoder.encode_array, text, pair)


def with_offsets(runtime: Runtime, text: str, pair: str | None, options: Options) -> Encoding:
    """`Tokenizer.encode_with_offsets`."""
    encoder, plan = runtime.bind(pair is not None, options)
    return Encoding(one(encoder.encode_aligned, text, pair), plan.slots, runtime.vocabulary)


def ragged(runtime: Runtime, texts: object, pairs: object, options: Options) -> Ragged:
    """`Tokenizer.encode_batch`."""
    encoder = runtime.bind(pairs is not None, options).encoder
    rows = _many(runtime, encoder.encode_rows, texts, pairs, False)
    return Ragged(rows.ids, rows.bounds)


def padded(
    runtime: Runtime, texts: object, pairs: object, padding: PaddingOptions, options: Options
) -> dict[str, NDArray[Any]]:
    """`Tokenizer.__call__`."""
    encoder = runtime.bind(pairs is not None, options).encoder
    arrays = _many(
        runtime, encoder.encode_padded, texts, pairs, make_padding(runtime.spec, padding)
    )
    if not takes_mask(runtime):
        del arrays["attention_mask"]
    return arrays


def takes_mask(runtime: Runtime) -> bool:
    """Whether `attention_mask` is among the model's inputs."""
    names = runtime.spec.model_input_names
    return names is None or "attention_mask" in names


def count(runtime: Runtime, text: str, parse_special: ParseSpecial) -> int:
    """`Tokenizer.count`."""
    encoder = runtime.bind(False, Options(parse_special=parse_special)).encoder
    return one(lambda text, _: encoder.count(text), text, None)


def count_batch(runtime: Runtime, texts: object, parse_special: ParseSpecial) -> Int64s:
    """`Tokenizer.count_batch`."""
    encoder = runtime.bind(False, Options(parse_special=parse_special)).encoder
    return _many(runtime, lambda rows, _: encoder.count_rows(rows), texts, None)
