"""Finds the kinds of tokens that a vocabulary avoids, so that extending it avoids them too.

A file does not record the options that it was trained with, so they are inferred from its tokens.
Learning tokens that those options forbade would move common text, such as newlines and numbers, to
ids that the model was never trained on.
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
# Separates the tokens when they are joined for searching. It belongs to no script.
_SEPARATOR = "|"
# A byte-level vocabulary with fewer merges lacks tokens by chance, so nothing is inferred from it.
_MIN_MERGES = 256


def infer_rules(
    base: Spec, rules: PieceRules, infer_digits: bool, infer_scripts: bool
) -> PieceRules:
    """Restrict the rules to the kinds of tokens that `base` has.

    `infer_digits` and `infer_scripts` are False where the user has set that option explicitly.
    """
    assert isinstance(base.model, BPE)
    merged = _merged_tokens(base, base.model)
    text = _SEPARATOR.join(merged)
    if rules.byte_level:
        if len(merged) < _MIN_MERGES:
            return rules
        as_bytes = text.translate({ord(c): byte for byte, c in enumerate(BYTE_ALPHABET)})
        text = as_bytes.encode("latin-1", "replace").decode(errors="replace")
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
    """The tokens that merges made, without names such as `<0x20>` and `<unused12>`."""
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
