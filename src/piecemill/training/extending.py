"""What a vocabulary avoids on purpose, so that extending it does not learn those things either.

A file does not record the options that it was trained with, so they are inferred from its tokens.
Learning what they forbade would move common text, such as newlines and numbers, to untrained ids.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from piecemill.spec import Spec
from piecemill.spec.component import BYTE_ALPHABET
from piecemill.spec.models import BPE, Kind
from piecemill.training.alphabet import SIGNS, PieceRules, scripts
from piecemill.training.blanks import BYTE_TOKENS

_ASCII = "".join(map(chr, range(128)))
_CONTROLS = _ASCII[: ord(" ")]
# Stands between tokens. It belongs to no script.
_SEPARATOR = "|"
# A byte-level vocabulary with fewer merges lacks things by chance, so only its pattern counts.
_FEWEST_MERGES = 256


def following(base: Spec, rules: PieceRules, infer_digits: bool, infer_scripts: bool) -> PieceRules:
    """The rules, restricted to what the base does. A flag is off if the caller has chosen."""
    assert isinstance(base.model, BPE)
    merged = _merged_tokens(base, base.model)
    text = _SEPARATOR.join(merged)
    if rules.byte_level:
        if len(merged) < _FEWEST_MERGES:
            return rules
        unspelled = text.translate({ord(c): byte for byte, c in enumerate(BYTE_ALPHABET)})
        text = unspelled.encode("latin-1", "replace").decode(errors="replace")
        if infer_scripts:
            rules = replace(rules, mixed_scripts=_adjacent_scripts(text))
    else:
        left_out = _ASCII if base.model.byte_fallback else ""
        alone = "".join(character for character in _CONTROLS if character not in text)
        rules = replace(rules, left_out=left_out, alone=alone)
    if infer_digits:
        rules = replace(rules, split_digits=not re.search("[0-9][0-9]", text))
    return rules


def _merged_tokens(base: Spec, model: BPE) -> list[str]:
    """The tokens that training made. Names such as `<0x20>` and `<unused12>` are no evidence."""
    if model.scores is None:
        ids = np.frombuffer(model.merges or b"", "<i4")[2::3]
    else:
        ids = np.flatnonzero(np.frombuffer(model.vocab.kinds, np.uint8) == Kind.NORMAL)
    tokens = model.vocab.tokens()
    named = {*BYTE_TOKENS, *(token.content for token in base.added_tokens)}
    merged = (tokens[id] or "" for id in ids.tolist())
    return [token for token in merged if len(token) > 1 and token not in named]


def _adjacent_scripts(text: str) -> frozenset[tuple[int, int]]:
    """The pairs of different scripts whose letters stand side by side somewhere in the text."""
    numbers = scripts()[np.frombuffer(text.encode("utf-32-le"), "<u4")]
    left, right = numbers[:-1], numbers[1:]
    mixed = (left != right) & (np.minimum(left, right) > SIGNS)
    return frozenset(zip(left[mixed].tolist(), right[mixed].tolist(), strict=True))
