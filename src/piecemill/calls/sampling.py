"""Implements `Tokenizer.sample` and `Tokenizer.nbest`.

The engine segments the text. This file validates the arguments, truncates, and adds the special
tokens.
"""

from __future__ import annotations

import os
from itertools import chain

from piecemill.base import limits
from piecemill.base.arguments import integer, number
from piecemill.calls.options import Options
from piecemill.calls.runtime import Runtime
from piecemill.calls.texts import check_text
from piecemill.rows.layout import bare, fill, kept_slices
from piecemill.rows.plan import Plan
from piecemill.spec.models import BPE, Unigram


def sample(
    runtime: Runtime,
    text: str,
    alpha: float,
    dropout: float,
    seed: int | None,
    options: Options,
) -> list[int]:
    """See `Tokenizer.sample`."""
    model = runtime.spec.model
    if not isinstance(model, Unigram | BPE):
        raise ValueError(f"sample needs a Unigram or BPE model, not {type(model).__name__}")
    check_text("text", text)
    alpha, dropout = number("alpha", alpha, 0, 1e6), number("dropout", dropout, 0, 1)
    # Use the operating system's randomness. Forked data loader workers would all inherit the same
    # state from a generator in this process.
    seed = int.from_bytes(os.urandom(8), "little") if seed is None else seed
    seed = integer("seed", seed, -(2**63), 2**64 - 1) % 2**64
    encoder, plan = runtime.bind(False, options)
    if isinstance(model, Unigram):
        return _row(encoder.sample_paths(text, alpha, seed), plan)
    if dropout == 0:
        return encoder.encode(text, None)
    return _row(encoder.drop_merges(text, dropout, seed), plan)


def nbest(runtime: Runtime, text: str, n: int, options: Options) -> list[list[int]]:
    """See `Tokenizer.nbest`."""
    if not isinstance(model := runtime.spec.model, Unigram):
        raise ValueError(f"nbest needs a Unigram model, not {type(model).__name__}")
    check_text("text", text)
    n = integer("n", n, 1)
    limits.check("n times the text's length", n * max(len(text), 1), limits.NBEST_WAYS)
    encoder, plan = runtime.bind(False, options)
    size = sum(len(word) if isinstance(word, str) else 1 for word in encoder.words(text))
    limits.check("n times the normalized text's length", n * size, 2 * limits.NBEST_WAYS)
    # Rounding decides near-ties, and only `encode` rounds exactly as `tokenizers` or SentencePiece
    # does. So its result is always put first.
    best = runtime.engine.encoder(bare(plan)).encode(text, None)
    paths = dict.fromkeys(map(tuple, [best, *encoder.nbest(text, n)]))
    return [_row(list(path), plan) for path in list(paths)[:n]]


def _row(ids: list[int], plan: Plan) -> list[int]:
    [kept] = kept_slices([ids], plan)
    return list(chain.from_iterable(fill(plan.slots, [ids[kept]], lambda slot: [slot.id])))
