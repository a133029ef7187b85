"""Validates a spec, whichever reader produced it. The C++ core relies on these checks."""

from __future__ import annotations

from operator import attrgetter, sub

import msgspec
from msgspec.structs import astuple

from piecemill.base import limits
from piecemill.base.lazy import np
from piecemill.spec import FIRST, SECOND, Spec
from piecemill.spec.added import id_count
from piecemill.spec.charsmap import Charsmap
from piecemill.spec.decoders import denormalization
from piecemill.spec.models import BPE, Kind, Model, Unigram, Vocab, WordPiece
from piecemill.spec.normalizers import LongestMatchMap, Precompiled


def check(spec: Spec) -> None:
    """Raise a ValueError that names the first thing wrong with the spec."""
    check_outline(spec)
    # Nearly always, even 32 tokens together are within the limit, which is far quicker to see.
    if _longest_run(spec.model.vocab, 32) > limits.TOKEN_BYTES:
        longest = _longest_run(spec.model.vocab, 1)
        limits.check("a token's length in bytes", longest, limits.TOKEN_BYTES)
    for step in spec.normalizers:
        if isinstance(step, Precompiled | LongestMatchMap):
            Charsmap(step.precompiled_charsmap if isinstance(step, Precompiled) else step.charsmap)
    if rules := denormalization(spec.decoders):
        Charsmap(rules)


def check_outline(spec: Spec) -> None:
    """The cheap part of `check`, which does not read the whole vocabulary or character maps."""
    model = spec.model
    _check_sizes(model)
    limits.check("the number of ids", id_count(spec), limits.VOCABULARY_IDS)
    steps = len(spec.normalizers) + len(spec.pre_tokenizers) + len(spec.decoders or ())
    limits.check("the number of pipeline steps", steps, limits.STEPS)
    if model.unk_id is not None and model.vocab.token(model.unk_id) is None:
        raise ValueError(f"the unknown token's id, {model.unk_id}, is not in the vocabulary")
    if isinstance(model, WordPiece) and model.max_input_chars_per_word < 0:
        raise ValueError("max_input_chars_per_word is negative")
    if sorted(slot.id for slot in spec.post_processor.single if slot.id < 0) != [FIRST]:
        raise ValueError(
            "a post-processor that does not contain the text exactly once is not supported"
        )
    slots = (*spec.post_processor.single, *spec.post_processor.pair)
    if any(min(slot) < SECOND for slot in slots):
        raise ValueError("the post-processor has a negative id")
    limits.check(
        "an id in the post-processor", max(slot.id for slot in slots), limits.VOCABULARY_IDS
    )
    limits.check("a type id in the post-processor", max(slot.type_id for slot in slots), 2**31 - 1)
    roles = [id for id in astuple(spec.roles) if id is not None]
    if min([0, *roles, *map(attrgetter("id"), spec.added_tokens)]) < 0:
        raise ValueError("an added token or a role has a negative id")
    limits.check("the id of a role", max(roles, default=0), 2**31 - 1)
    limits.check("model_max_length", abs(spec.model_max_length or 0), 2**63 - 1)


def check_columns(model: Model) -> None:
    """Validate the arrays of a model that was loaded in binary form.

    The readers of other formats build these arrays themselves, so they do not need this check.
    """
    vocab = model.vocab
    bounds = np.frombuffer(vocab.bounds, "<u4")
    if (bounds[1:] < bounds[:-1]).any() or bounds[-1] != len(vocab.blob):
        raise ValueError("the vocabulary is not a list of tokens")
    vocab.tokens()  # Raises if a token is not valid UTF-8.
    if max(vocab.kinds, default=0) > max(Kind):
        raise ValueError("a token is of no known kind")
    if isinstance(model, BPE) and (np.frombuffer(model.merges or b"", "<u4") >= len(vocab)).any():
        raise ValueError("a merge has an id that is not in the vocabulary")
    written = bytes(model.score_text) if isinstance(model, Unigram) else b""
    if written and len(msgspec.json.decode(b"[%b]" % written, type=list[float])) != len(vocab):
        raise ValueError("the vocabulary's columns differ in length")


def _longest_run(vocab: Vocab, tokens: int) -> int:
    """Divide the vocabulary into runs of so many tokens, and return the most bytes in one."""
    bounds = memoryview(vocab.bounds).cast("I")
    edges = [*bounds[::tokens], bounds[-1]]
    return int(max(map(sub, edges[1:], edges)))


def _check_sizes(model: Model) -> None:
    count = len(model.vocab)
    consistent = len(model.vocab.bounds) == 4 * (count + 1)
    if isinstance(model, BPE) and model.merges is not None:
        consistent &= len(model.merges) % 12 == 0
    elif isinstance(model, BPE | Unigram):
        consistent &= model.scores is not None and len(model.scores) == 8 * count
    if not consistent:
        raise ValueError("the vocabulary's columns differ in length")
