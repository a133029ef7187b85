"""Implements `Tokenizer.windows`, on top of the window arithmetic in `rows/windows.py`."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from piecemill.base.arguments import integer
from piecemill.calls.encoding import one
from piecemill.calls.options import Options
from piecemill.calls.runtime import Runtime
from piecemill.results import Encoding
from piecemill.rows.engine import Aligned, Rows
from piecemill.rows.layout import bare
from piecemill.rows.plan import Plan
from piecemill.rows.windows import check_stride, fill_windows, find_windows

# A text with more characters than this per token of `max_length` seldom fits in one window, so the
# shortcut for a single window is not tried.
_CHARACTERS_PER_TOKEN = 5


def windows(
    runtime: Runtime, text: str, pair: str | None, stride: int, options: Options
) -> list[Encoding]:
    """Validate the call, and make each window an `Encoding`."""
    max_length, stride = integer("max_length", options.max_length, 1), integer("stride", stride, 0)
    encoder, plan = runtime.bind(pair is not None, options)
    if not plan.budget:
        raise ValueError(f"max_length is {max_length}, and the special tokens alone fill it")
    check_stride(stride, plan.budget)
    # Shortcut: a result shorter than `max_length` was not truncated, so it is the only window. That
    # does not hold if the plan drops a duplicate BOS or EOS, which can shorten a truncated row.
    may_fit = isinstance(text, str) and len(text) < _CHARACTERS_PER_TOKEN * max_length
    if may_fit and plan.opening_id is None and plan.closing_id is None:
        with suppress(ValueError):  # The error comes up again below.
            if len((row := one(encoder.encode_aligned, text, pair)).ids) < max_length:
                return [Encoding(row, plan.slots, runtime.vocabulary)]
    rows = one(partial(_overflow, runtime, plan, stride), text, pair)
    if any(len(row.ids) > max_length for row in rows):
        raise ValueError(f"max_length is {max_length}, which leaves no room for both texts")
    return [Encoding(row, plan.slots, runtime.vocabulary) for row in rows]


@lru_cache(64)
def _whole(plan: Plan, paired: bool) -> Plan:
    return plan._replace(slots=bare(plan, paired).slots, budget=None)


def _overflow(
    runtime: Runtime, plan: Plan, stride: int, text: str, pair: str | None
) -> list[Aligned]:
    """All windows: the truncated row first, then the rest in the order of `tokenizers`."""
    whole = _whole(plan, pair is not None)

    def encode(plan: Plan) -> Rows:
        return runtime.engine.encoder(plan).encode_rows(
            [text], None if pair is None else [pair], True
        )

    tokens = encode(whole)
    split = tokens.first_lengths.item(0)
    openings = None
    if len(tokens.ids) > (plan.budget or 0) and any(runtime.spec.post_processor.trims):
        openings = encode(whole._replace(all_opening=True)).offsets
    found = find_windows(np.array([[split, len(tokens.ids) - split]]), plan, stride)
    rows: Any = fill_windows(found, plan, tokens, np.array([[0, split]]), openings)
    spans = pairwise(rows.bounds.tolist())
    return [
        Aligned(rows.ids[start:end], rows.offsets[start:end], rows.words[start:end], first)
        for (start, end), first in zip(spans, rows.first_lengths.tolist(), strict=True)
    ]
