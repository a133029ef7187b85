"""The text that each added token matches, and how decoders must treat it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from piecemill.spec import Spec
from piecemill.spec.component import ByteLevel
from piecemill.spec.normalizers import NFC, NFD, NFKC, NFKD, Normalizer

# Runs some normalizers on each of some texts. Each back end has its own.
NormalizeAll = Callable[[Sequence[Normalizer], list[str]], list[str]]


def matched_texts(spec: Spec, normalize_all: NormalizeAll) -> list[str]:
    """For each of the spec's added tokens, the text that it matches and decodes as."""
    texts = [token.content for token in spec.added_tokens]
    keeps_ascii = all(isinstance(step, NFC | NFD | NFKC | NFKD) for step in spec.normalizers)
    waiting = [
        index
        for index, token in enumerate(spec.added_tokens)
        if token.normalized and not token.verbatim and not (keeps_ascii and texts[index].isascii())
    ]
    if waiting and spec.normalizers:
        normalized = normalize_all(spec.normalizers, [texts[index] for index in waiting])
        for index, text in zip(waiting, normalized, strict=True):
            texts[index] = text
    return texts


def plain_text_ids(spec: Spec) -> list[int]:
    """The added tokens that a byte-level decoder must not read as the byte alphabet.

    An added "Fähre" means just that, where the model's own "ä" stands for the byte E4.
    """
    if spec.unspells_added:
        return []
    respelled = any(isinstance(step, ByteLevel) for step in spec.normalizers)
    return [
        token.id
        for token in spec.added_tokens
        if spec.model.vocab.token(token.id) != token.content
        and not (respelled and token.normalized)
    ]
