"""BPE training. Training a new vocabulary is done by extending one that has no merges."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from piecemill.spec import Spec
from piecemill.spec.models import BPE, Kind, Vocab
from piecemill.training.blanks import BYTE_TOKENS
from piecemill.training.job import Job, Words
from piecemill.training.sources import TextBatch


def learn_bpe(job: Job, batches: Iterable[TextBatch], fresh: bool) -> Spec:
    """Extend the job's spec with new characters, unless it is byte-level, and then with merges."""
    words: Words
    if job.backend == "native":
        from piecemill.training import native

        words = native.Words(job.blank)
    else:
        from piecemill.reference import training as reference

        words = reference.Words(job.spec)
    job.count(words, batches)
    spec = _with_added_tokens_in_vocab(job.spec)
    if not job.rules.byte_level:
        counts, known = words.characters(), set(spec.model.vocab.tokens())
        new = [character for character in job.rules.covered(counts) if character not in known]
        if fresh:
            job.require_at_least(
                len(spec.model.vocab) + len(new), "the covered characters and fixed ids"
            )
        spec = _with_tokens(spec, new[: job.vocab_size - len(spec.model.vocab)], [])
        words.cut(job.rules.classes(counts.keys() & spec.model.vocab.tokens()), byte_level=False)
    elif not fresh:
        words.cut(job.rules.classes(), byte_level=True)

    tokens = [token or "" for token in spec.model.vocab.tokens()]
    old_size, merges = len(tokens), []
    wanted = job.vocab_size - old_size
    with job.stage("merging", wanted, " merges") as advance:
        for rows in words.merges(spec, _lengths(spec, tokens), job.rules.longest, wanted):
            for left, right in zip(rows[::3], rows[1::3], strict=True):
                tokens.append(tokens[left] + tokens[right])
            merges += rows
            advance(len(rows) // 3)
    job.require_at_most(len(tokens))
    return _with_tokens(spec, tokens[old_size:], merges)


def _with_added_tokens_in_vocab(spec: Spec) -> Spec:
    """Put the added tokens into the model's vocabulary, so that new ids come after theirs."""
    model = spec.model
    assert isinstance(model, BPE)
    outside = {t.id: t.content for t in spec.added_tokens if model.vocab.token(t.id) is None}
    if not outside:
        return spec
    missing = max(0, max(outside) + 1 - len(model.vocab))
    tokens = [*model.vocab.tokens(), *[None] * missing]
    kinds = bytearray(bytes(model.vocab.kinds) + bytes([Kind.ABSENT]) * missing)
    for id, content in outside.items():
        tokens[id], kinds[id] = content, Kind.RESERVED
    scores = None if model.scores is None else bytes(model.scores) + bytes(8 * missing)
    vocab = Vocab.from_tokens(tokens, bytes(kinds))
    return replace(spec, model=replace(model, vocab=vocab, scores=scores))


def _lengths(spec: Spec, tokens: Sequence[str]) -> list[int]:
    """Each token's length, or 0 for the special, unknown and byte tokens, which must not merge."""
    lengths = [len(token) for token in tokens]
    unmergeable = [token.id for token in spec.added_tokens if token.special]
    unmergeable += [] if spec.model.unk_id is None else [spec.model.unk_id]
    if getattr(spec.model, "byte_fallback", False):
        unmergeable += spec.model.vocab.find(BYTE_TOKENS).values()
    for id in unmergeable:
        lengths[id] = 0
    return lengths


def _with_tokens(spec: Spec, new: Sequence[str], merges: Sequence[int]) -> Spec:
    """Append tokens that rank below all the old ones."""
    model = spec.model
    assert isinstance(model, BPE)
    vocab = Vocab.from_tokens(
        [*model.vocab.tokens(), *new], bytes(model.vocab.kinds) + bytes(len(new))
    )
    if model.scores is None:
        rows = bytes(model.merges or b"") + np.array(merges, "<i4").tobytes()
        return replace(spec, model=replace(model, vocab=vocab, merges=rows))
    scores = np.frombuffer(model.scores, "<f8").min(initial=0) - np.arange(1, len(new) + 1)
    return replace(
        spec, model=replace(model, vocab=vocab, scores=bytes(model.scores) + scores.tobytes())
    )
