"""M2M100's vocabulary: a SentencePiece model cuts the text, and `vocab.json` numbers the pieces."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from piecemill.formats.files import blaming, find, read_bytes
from piecemill.formats.json import vocab_columns
from piecemill.formats.sentencepiece import File, Pieces, Type
from piecemill.spec.models import Vocab

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")


def renumbered(file: File, folder: Path, languages: list[str]) -> File:
    """The file with the ids of the `vocab.json` in the folder, which the languages follow."""
    if not (path := find(folder, "vocab.json")):
        raise ValueError("its companion vocab.json is missing from the folder")
    with blaming(path):
        listed = vocab_columns.read_vocab(read_bytes(path)).tokens()
        if None in listed:
            raise ValueError(f"no token has the id {listed.index(None)}")
        tokens = [*map(str, listed), *languages]
        own = {text: id for id, text in enumerate(file.pieces.vocab.tokens())}
        places = np.array([own.get(text, -1) for text in tokens])
        others = [text for text in tokens[: len(listed)] if text not in own]
        _check_same_pieces(file.pieces, places, others)
    scores, types = file.pieces.scores[places], file.pieces.types[places]
    # SentencePiece never makes these. Unlike its unused pieces, BPE must not merge through them.
    types[places < 0] = Type.CONTROL
    return file._replace(pieces=Pieces(Vocab.from_tokens(tokens), scores, types))


def _check_same_pieces(pieces: Pieces, places: NDArray[np.int64], others: list[str]) -> None:
    """Refuse what a renumbering cannot express. `others` is the tokens that are not pieces."""
    lacking = pieces.types != Type.CONTROL
    lacking[places[places >= 0]] = False
    if lacking.any():
        raise ValueError(
            f"it lacks {pieces.vocab.token(int(lacking.argmax()))!r}, a piece of the SentencePiece "
            "model; turning pieces into the unknown token is not supported"
        )
    # SentencePiece hands on the text of what it does not know, and transformers looks that up.
    known = pieces.vocab.find({letter for text in others for letter in text}).keys()
    if unknown := [text for text in others if text not in SPECIALS and known.isdisjoint(text)]:
        raise ValueError(
            f"it has {unknown[0]!r}, which the SentencePiece model does not know; "
            "giving ids to unknown text is not supported"
        )
