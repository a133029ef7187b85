"""`Tokenizer.windows`."""

from __future__ import annotations

from typing import Any

from piecemill.base.arguments import integer
from piecemill.calls.encoding import one
from piecemill.calls.runtime import Runtime
from piecemill.results import Encoding
from piecemill.rows.engine import Aligned
from piecemill.rows.windows import check_stride, overflow_windows


def windows(
    runtime: Runtime, text: str, pair: str | None, max_length: int, stride: int, **options: Any
) -> list[Encoding]:
    """Validate the call, and make each window an `Encoding`."""
    max_length, stride = integer("max_length", max_length, 1), integer("stride", stride, 0)
    _, plan = runtime.bind(pair is not None, {**options, "max_length": max_length})
    if not plan.budget:
        raise ValueError(f"max_length is {max_length}, and the template's own tokens fill it")
    check_stride(stride, plan.budget)

    def encode(text: str, pair: str | None) -> list[Aligned]:
        trims = runtime.spec.template.trims
        return list(overflow_windows(runtime.engine, plan, text, pair, stride, trims))

    rows = one(encode, text, pair)
    if any(len(row.ids) > max_length for row in rows):
        raise ValueError(f"max_length is {max_length}, which leaves no room for both texts")
    return [Encoding(row, plan.slots, runtime.vocabulary) for row in rows]
