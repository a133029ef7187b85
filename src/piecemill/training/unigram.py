"""Unigram training: drives the C++ trainer, and makes a vocabulary of its pieces.

Training starts from up to a million repeated strings. It then alternates two rounds of expectation
maximization with dropping the quarter of the pieces whose loss lowers the likelihood least.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from piecemill.base.core import core, require_core
from piecemill.spec import Spec
from piecemill.spec.models import UNK_PENALTY, Unigram, Vocab
from piecemill.training.blanks import BYTE_TOKENS, MARKER

if TYPE_CHECKING:
    from piecemill.training.job import Job
    from piecemill.training.sources import TextBatch

_SEEDS = 1_000_000
_SHRINK = 0.75
_ROUNDS = 2
# In a tokenizer.json, the text "<0x41>" can match the byte token of that name, and would decode as
# "A". That cannot happen if all its characters have ids and the byte's score is far below theirs.
_BYTE_SCORE = -1000.0
_BYTE_TOKEN_CHARACTERS = frozenset("".join(BYTE_TOKENS))
# Scores are rounded, because JSON parsers can disagree on the last bit of a longer number.
_DECIMALS = 5


def learn_unigram(job: Job, batches: Iterable[TextBatch]) -> Spec:
    """Train a Unigram model, and return it with the job's pipeline and fixed tokens."""
    require_core("Training a Unigram model")
    if job.backend != "native":
        raise ValueError("only the compiled core trains Unigram; the reference trains BPE")
    from piecemill.training.native import Words, encoder_of

    words = Words(job.blank)
    job.count(words, batches)
    fixed = [token for token in job.spec.model.vocab.tokens() if token and token != MARKER]
    falls_back: bool = getattr(job.spec.model, "byte_fallback", False)
    counts = words.characters()
    alphabet = {MARKER, *job.rules.covered(counts), *(_BYTE_TOKEN_CHARACTERS if falls_back else ())}
    alphabet -= set(fixed)
    job.require_at_least(len(fixed) + len(alphabet), "the covered characters and fixed ids")
    words.cut(job.rules.classes(alphabet), byte_level=False)
    unseen = sorted(alphabet - counts.keys())
    target = job.vocab_size - len(fixed) - len(unseen)
    taken = [*fixed, *(token.replace(MARKER, " ") for token in fixed)]
    with job.stage("finding pieces", None, " pieces") as advance:
        trainer = core.UnigramTrainer(
            words.counts, encoder_of(job.blank), job.rules.longest, max(_SEEDS, 2 * target), taken
        )
        advance(len(trainer))
    del words
    job.require_at_most(len(fixed) + len(unseen) + len(trainer))
    _shrink(job, trainer, target)

    found = [(text.replace(" ", MARKER), round(s, _DECIMALS)) for text, s in trainer.pieces()]
    found.sort(key=lambda piece: (-piece[1], piece[0]))
    least = found[-1][1] if found else 0.0
    specials = len(job.spec.added_tokens)
    pieces = [(text, 0.0 if id < specials else _BYTE_SCORE) for id, text in enumerate(fixed)]
    pieces += [*found, *((character, least) for character in unseen)]
    scores = np.array([score for _, score in pieces], "<f8")
    model = Unigram(
        vocab=Vocab.from_tokens(text for text, _ in pieces),
        scores=scores.tobytes(),
        unk_id=job.spec.model.unk_id,
        unk_score=float(scores.min()) - UNK_PENALTY,
        byte_fallback=falls_back,
    )
    return replace(job.spec, model=model)


def _shrink(job: Job, trainer: core.UnigramTrainer, target: int) -> None:
    with job.stage("pruning", len(trainer) - target, " pieces") as advance:
        while True:
            before = len(trainer)
            for _ in range(_ROUNDS):
                trainer.estimate(target)
            done = len(trainer) == target
            if not done:
                trainer.prune(max(target, int(len(trainer) * _SHRINK)))
            advance(before - len(trainer))
            if done:
                return
