"""M2M100's vocabulary: a SentencePiece model splits the text, and `vocab.json` gives the ids."""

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
    """Give the pieces their ids from the folder's `vocab.json`, and append the language codes."""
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
    # These tokens are not pieces. They are marked CONTROL, because BPE would merge through UNUSED
    # ones.
    types[places < 0] = Type.CONTROL
    return file._replace(pieces=Pieces(Vocab.from_tokens(tokens), scores, types))


def _check_same_pieces(pieces: Pieces, places: NDArray[np.int64], others: list[str]) -> None:
    """Refuse files that differ by more than ids. `others` are the tokens that are not pieces."""
    lacking = pieces.types != Type.CONTROL
    lacking[places[places >= 0]] = False
    if lacking.any():
        raise ValueError(
            f"it lacks {pieces.vocab.token(int(lacking.argmax()))!r}, a piece of the SentencePiece "
            "model; turning pieces into the unknown token is not supported"
        )
    # SentencePiece returns unknown text as it is, and transformers looks it up in vocab.json.
    known = pieces.vocab.find({letter for text in others for letter in text}).keys()
    if unknown := [text for text in others if text not in SPECIALS and known.isdisjoint(text)]:
        raise ValueError(
            f"it has {unknown[0]!r}, which the SentencePiece model does not know; "
            "giving ids to unknown text is not supported"
        )
