"""What every spec must satisfy, whichever reader made it."""

from __future__ import annotations

import numpy as np

from piecemill.base import limits
from piecemill.spec import FIRST, SECOND, Spec
from piecemill.spec.added import id_count
from piecemill.spec.charsmap import Charsmap
from piecemill.spec.models import WordPiece
from piecemill.spec.normalizers import LongestMatchMap, Precompiled


def check(spec: Spec) -> None:
    """Raise a ValueError that names the first thing wrong with the spec."""
    model = spec.model
    limits.check("the number of ids", id_count(spec), limits.VOCABULARY_IDS)
    lengths = np.diff(np.frombuffer(model.vocab.bounds, "<u4"))
    limits.check("a token's length in bytes", int(lengths.max(initial=0)), limits.TOKEN_BYTES)
    steps = len(spec.normalizers) + len(spec.pre_tokenizers) + len(spec.decoders or ())
    limits.check("the number of pipeline steps", steps, limits.STEPS)
    if model.unk_id is not None and model.vocab.token(model.unk_id) is None:
        raise ValueError(f"the unknown token's id, {model.unk_id}, is not in the vocabulary")
    if isinstance(model, WordPiece) and model.max_input_chars_per_word < 0:
        raise ValueError("max_input_chars_per_word is negative")
    for step in spec.normalizers:
        if isinstance(step, Precompiled | LongestMatchMap):
            Charsmap(step.precompiled_charsmap if isinstance(step, Precompiled) else step.charsmap)
    if sorted(slot.id for slot in spec.template.single if slot.id < 0) != [FIRST]:
        raise ValueError("a template that does not hold its text exactly once is not supported")
    if any(min(slot.id, slot.type_id) < SECOND for slot in spec.template.pair):
        raise ValueError("the template has a negative id")
    highest = max(slot.id for slot in (*spec.template.single, *spec.template.pair))
    limits.check("an id in the template", highest, limits.VOCABULARY_IDS)
