"""The text that each added token matches, and how decoders must treat it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from piecemill.spec import Spec
from piecemill.spec.component import ByteLevel
from piecemill.spec.normalizers import NFC, NFD, NFKC, NFKD, Normalizer

# A function that applies the normalizers to each text. Each engine supplies its own.
NormalizeAll = Callable[[Sequence[Normalizer], list[str]], list[str]]


def matched_texts(spec: Spec, normalize_all: NormalizeAll) -> list[str]:
    """For each of the spec's added tokens, the text that it matches and decodes as."""
    texts = [token.content for token in spec.added_tokens]
    keeps_ascii = all(isinstance(step, NFC | NFD | NFKC | NFKD) for step in spec.normalizers)
    to_normalize = [
        index
        for index, token in enumerate(spec.added_tokens)
        if token.normalized and not token.verbatim and not (keeps_ascii and texts[index].isascii())
    ]
    if to_normalize and spec.normalizers:
        normalized = normalize_all(spec.normalizers, [texts[index] for index in to_normalize])
        for index, text in zip(to_normalize, normalized, strict=True):
            texts[index] = text
    return texts


def plain_text_ids(spec: Spec) -> list[int]:
    """The ids of added tokens that a ByteLevel decoder must copy instead of mapping back to bytes.

    For example, the "ä" in an added token "Fähre" is the letter itself, whereas an "ä" in the
    model's own vocabulary stands for the byte 0xE4.
    """
    if spec.unspells_added:
        return []
    normalizes_to_bytes = any(isinstance(step, ByteLevel) for step in spec.normalizers)
    return [
        token.id
        for token in spec.added_tokens
        if spec.model.vocab.token(token.id) != token.content
        and not (normalizes_to_bytes and token.normalized)
    ]
