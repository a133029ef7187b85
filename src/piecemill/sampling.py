"""`Tokenizer.sample` and `Tokenizer.nbest`: validation and the template, over either engine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from piecemill import limits
from piecemill.native import find_core
from piecemill.options import integer, number
from piecemill.spec.models import BPE, Unigram
from piecemill.texts import check_text

if TYPE_CHECKING:
    from piecemill.engine import Plan
    from piecemill.tokenizer import Tokenizer

# The core's table for dropout is built on first use, and lasts as long as its tokenizer.
_ALL_MERGES: WeakKeyDictionary[Tokenizer, object] = WeakKeyDictionary()


def sample(
    tok: Tokenizer,
    text: str,
    alpha: float,
    dropout: float,
    seed: int | None,
    options: Mapping[str, Any],
) -> list[int]:
    """See `Tokenizer.sample`."""
    model = tok._spec.model
    if not isinstance(model, Unigram | BPE):
        raise ValueError(f"sample needs a Unigram or BPE model, not {type(model).__name__}")
    check_text("text", text)
    alpha, dropout = number("alpha", alpha, 0, 1e6), number("dropout", dropout, 0, 1)
    # Not from a generator in this process, which forked data loaders would all share.
    seed = int.from_bytes(os.urandom(8), "little") if seed is None else seed
    seed = integer("seed", seed, -(2**63), 2**64 - 1) % 2**64
    encoder, plan = tok._bound(False, options)
    if isinstance(model, Unigram):
        return _filled(_algorithms(tok).sample_paths(encoder, text, alpha, seed), plan)
    if dropout == 0:
        return encoder.encode(text, None)
    tables = []
    if tok.backend == "native":
        if tok not in _ALL_MERGES:
            _ALL_MERGES[tok] = find_core().AllMerges(
                encoder, model.merges or b"", model.scores or b""
            )
        tables = [_ALL_MERGES[tok]]
    return _filled(_algorithms(tok).drop_merges(encoder, text, dropout, seed, *tables), plan)


def nbest(tok: Tokenizer, text: str, n: int, options: Mapping[str, Any]) -> list[list[int]]:
    """See `Tokenizer.nbest`."""
    if not isinstance(model := tok._spec.model, Unigram):
        raise ValueError(f"nbest needs a Unigram model, not {type(model).__name__}")
    check_text("text", text)
    n = integer("n", n, 1)
    limits.check("n times the text's length", n * max(len(text), 1), limits.NBEST_WAYS)
    encoder, plan = tok._bound(False, options)
    size = sum(len(word) if isinstance(word, str) else 1 for word in encoder.words(text))
    limits.check("n times the normalized text's length", n * size, 2 * limits.NBEST_WAYS)
    paths = _algorithms(tok).nbest(encoder, text, n)
    # Rounding settles ties, and `encode` sums in its home library's way, so it has the first say.
    best = tok._engine.encoder(_bare(plan)).encode(text, None)
    rows = dict.fromkeys(map(tuple, [best, *paths]))
    return [_filled(list(row), plan) for row in list(rows)[:n]]


def _algorithms(tok: Tokenizer) -> Any:
    return find_core() if tok.backend == "native" else import_module("piecemill.reference.sampling")


def _bare(plan: Plan) -> Plan:
    text_slots = tuple(slot for slot in plan.slots if slot.id < 0)
    return plan._replace(slots=text_slots, budget=None, opening_id=None, closing_id=None)


def _filled(ids: list[int], plan: Plan) -> list[int]:
    """One text's ids, cut to the budget and put in the template."""
    ids = _without_repeats(ids, plan)
    if plan.budget is not None and len(ids) > plan.budget:
        ids = ids[: plan.budget] if plan.side == "right" else ids[len(ids) - plan.budget :]
    row: list[int] = []
    for slot in plan.slots:
        row += _without_repeats(ids, plan) if slot.id < 0 else (slot.id,)
    return row


def _without_repeats(ids: list[int], plan: Plan) -> list[int]:
    start, end = 0, len(ids)
    while start < end and ids[start] == plan.opening_id:
        start += 1
    while start < end and ids[end - 1] == plan.closing_id:
        end -= 1
    return ids[start:end]
