"""`Tokenizer.windows`."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from piecemill.base.arguments import integer
from piecemill.calls.encoding import one
from piecemill.calls.runtime import Runtime
from piecemill.results import Encoding
from piecemill.rows.engine import Aligned, Rows
from piecemill.rows.layout import bare
from piecemill.rows.plan import Plan
from piecemill.rows.windows import check_stride, fill_windows, find_windows


def windows(
    runtime: Runtime, text: str, pair: str | None, max_length: int, stride: int, **options: Any
) -> list[Encoding]:
    """Validate the call, and make each window an `Encoding`."""
    max_length, stride = integer("max_length", max_length, 1), integer("stride", stride, 0)
    _, plan = runtime.bind(pair is not None, {**options, "max_length": max_length})
    if not plan.budget:
        raise ValueError(f"max_length is {max_length}, and the template's own tokens fill it")
    check_stride(stride, plan.budget)
    rows = one(partial(_overflow, runtime, plan, stride), text, pair)
    if any(len(row.ids) > max_length for row in rows):
        raise ValueError(f"max_length is {max_length}, which leaves no room for both texts")
    return [Encoding(row, plan.slots, runtime.vocabulary) for row in rows]


def _overflow(
    runtime: Runtime, plan: Plan, stride: int, text: str, pair: str | None
) -> list[Aligned]:
    """The row that `plan` gives, then the rest in the order of `Encoding.overflowing`."""
    whole = plan._replace(slots=bare(plan, pair is not None).slots, budget=None)

    def encode(plan: Plan) -> Rows:
        return runtime.engine.encoder(plan).encode_rows(
            [text], None if pair is None else [pair], True
        )

    tokens = encode(whole)
    split = int(tokens.first_lengths[0])
    found = find_windows(np.array([[split, len(tokens.ids) - split]]), plan, stride)
    openings = None
    if len(found.rows) > 1 and any(runtime.spec.template.trims):
        openings = encode(whole._replace(all_opening=True)).offsets
    rows: Any = fill_windows(found, plan, tokens, np.array([[0, split]]), openings)
    spans = pairwise(rows.bounds.tolist())
    return [
        Aligned(rows.ids[start:end], rows.offsets[start:end], rows.words[start:end], first)
        for (start, end), first in zip(spans, rows.first_lengths.tolist(), strict=True)
    ]
