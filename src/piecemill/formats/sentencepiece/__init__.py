"""Reads a SentencePiece `.model`, Unigram or BPE."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from piecemill.base.core import HAS_CORE, core
from piecemill.formats import columns
from piecemill.formats.sentencepiece import protobuf
from piecemill.spec import AddedToken, Roles, Spec, decoders
from piecemill.spec import normalizers as n
from piecemill.spec.charsmap import Charsmap
from piecemill.spec.component import Pattern, Replace
from piecemill.spec.models import BPE, Kind, Model, Unigram, Vocab

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Type(IntEnum):
    """The type of a piece. GGUF uses the same numbers."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


# The protobuf field numbers of the model, a piece, the trainer spec and the normalizer spec.
_PIECES, _TRAINER, _NORMALIZER, _DENORMALIZER = 1, 2, 3, 5
_TEXT, _SCORE, _TYPE = 1, 2, 3
_MODEL_TYPE, _VOCAB_SIZE, _SPACE_AS_SUFFIX, _BYTE_FALLBACK, _UNK_SURFACE = 3, 4, 24, 35, 44
_ROLE_PIECES = {"bos": (46, b"<s>"), "eos": (47, b"</s>"), "pad": (48, b"<pad>")}
_CHARSMAP, _DUMMY_PREFIX, _REMOVE_EXTRA_SPACES, _ESCAPE_SPACES = 2, 3, 4, 5
_MODEL_TYPES = {1: "unigram", 2: "bpe", 3: "word", 4: "char"}


class Pieces(NamedTuple):
    """A model's pieces in columns."""

    vocab: Vocab
    scores: NDArray[np.float64]
    types: NDArray[np.uint8]

    def of_type(self, *types: Type) -> dict[str, int]:
        """The text and id of each piece that has one of these types."""
        ids = np.flatnonzero(np.isin(self.types, types)).tolist()
        return {self.vocab.token(id) or "": id for id in ids}


class File(NamedTuple):
    """A parsed model. A family may renumber its pieces before it becomes a spec."""

    pieces: Pieces
    trainer: protobuf.Message
    normalizer: protobuf.Message
    denormalization: bytes


def read(data: bytes) -> Spec:
    """The spec that gives `sentencepiece`'s ids. Raises ValueError for a bad file."""
    return to_spec(parse(data))


def parse(data: bytes) -> File:
    """Parse and validate a file."""
    blob, bounds, scores, types, at = *columns.NO_STRINGS, b"", b"", 0
    if HAS_CORE:
        scanned = core.scan_pieces(data)
        blob, bounds, at = scanned["blob"], scanned["bounds"], scanned["size"]
        scores, types = scanned["scores"], scanned["types"]
    parts: dict[int, list[bytes]] = {_PIECES: [], _TRAINER: [], _NORMALIZER: [], _DENORMALIZER: []}
    for number, value in protobuf.fields(data, at):
        if number in parts and isinstance(value, bytes):
            parts[number].append(value)
    rows = [_piece(protobuf.Message(piece)) for piece in parts[_PIECES]]
    blob, bounds = columns.extended(blob, bounds, [row[0] for row in rows])
    scores += b"".join(row[1] for row in rows)
    types += bytes(row[2] for row in rows)
    trainer, normalizer, denormalizer = (
        protobuf.Message(b"".join(parts[number]))
        for number in (_TRAINER, _NORMALIZER, _DENORMALIZER)
    )
    # Training writes the trainer and normalizer specs after the pieces. A file that is cut off
    # before them still parses, but would get the wrong rules.
    if not parts[_NORMALIZER] and (not parts[_TRAINER] or trainer.get(_VOCAB_SIZE, 0)):
        raise ValueError("the file is cut off: it ends before the normalizer's settings")
    vocab = Vocab(blob, bounds, bytes(len(types)))
    columns.check_tokens(vocab)
    if not (sizes := columns.lengths(bounds)).all():
        raise ValueError(f"piece {sizes.argmin()} is empty")
    wide = columns.widened(np.frombuffer(scores, "<f4"))
    pieces = Pieces(vocab, wide, np.frombuffer(types, np.uint8))
    return File(pieces, trainer, normalizer, _rules(denormalizer))


def _rules(denormalizer: protobuf.Message) -> bytes:
    if rules := denormalizer.get(_CHARSMAP, b""):
        Charsmap(rules)
        # Training turns all three options off for a denormalizer.
        options = (_DUMMY_PREFIX, _REMOVE_EXTRA_SPACES, _ESCAPE_SPACES)
        if any(denormalizer.get(option, 1) for option in options):
            raise ValueError("denormalization rules with whitespace options are not supported")
    return rules


def _piece(piece: protobuf.Message) -> tuple[bytes, bytes, int]:
    score, type = piece.get(_SCORE, bytes(4)), piece.get(_TYPE, 1)
    if len(score) != 4 or not Type.NORMAL <= type <= Type.BYTE:
        raise ValueError("the file is damaged: a piece has a bad score or type")
    return piece.get(_TEXT, b""), score, type


def without_prefix(file: File) -> File:
    """The file with `add_dummy_prefix` off."""
    return file._replace(normalizer=file.normalizer.with_field(_DUMMY_PREFIX, 0))


def to_spec(file: File) -> Spec:
    """The spec of a parsed file. It has no post-processor, as `sentencepiece` adds no ids."""
    pieces, trainer, normalizer, denormalization = file
    model = _model(pieces, trainer)
    controls, users = pieces.of_type(Type.CONTROL), pieces.of_type(Type.USER_DEFINED)
    specials = controls | pieces.of_type(Type.UNKNOWN)
    added = [AddedToken(id, text, special=True) for text, id in specials.items()]
    if isinstance(model, BPE):
        added += [
            AddedToken(id, text, normalized=True, verbatim=True) for text, id in users.items()
        ]
    roles = {
        role: controls.get((trainer.get(number, b"") or default).decode())
        for role, (number, default) in _ROLE_PIECES.items()
    }
    collapses, prefixes = normalizer.get(_REMOVE_EXTRA_SPACES, 1), normalizer.get(_DUMMY_PREFIX, 1)
    decoder = decoders.SentencePiece(
        "every" if collapses else "first" if prefixes else "none",
        trainer.get(_UNK_SURFACE, " ⁇ ".encode()).decode(),
        denormalization,
    )
    return Spec(
        model=model,
        added_tokens=tuple(sorted(added, key=lambda token: token.id)),
        normalizers=tuple(_normalizers(file, tuple(users))),
        decoders=(decoder,),
        roles=Roles(unk=model.unk_id, **roles),
    )


def _model(pieces: Pieces, trainer: protobuf.Message) -> Model:
    kind = _MODEL_TYPES.get(trainer.get(_MODEL_TYPE, 1), "unknown")
    if kind not in ("unigram", "bpe"):
        raise ValueError(f"the SentencePiece model type {kind!r} is not supported")
    types, scores = pieces.types, pieces.scores.copy()
    byte_fallback = bool(trainer.get(_BYTE_FALLBACK, 0))
    if pieces.of_type(Type.BYTE).keys() != {f"<0x{b:02X}>" for b in range(256 * byte_fallback)}:
        raise ValueError("there must be all 256 byte pieces with byte fallback, and none without")
    unknowns = np.flatnonzero(types == Type.UNKNOWN).tolist()
    if len(unknowns) > 1 or not (unknowns or byte_fallback):
        raise ValueError(f"there must be one unknown piece, not {len(unknowns)}")
    unk_id = unknowns[0] if unknowns else None
    kinds = np.full(len(types), Kind.RESERVED, np.uint8)
    kinds[(types == Type.NORMAL) | (types == Type.USER_DEFINED)] = Kind.NORMAL
    kinds[types == Type.UNUSED] = Kind.UNUSED
    if byte_fallback and b"\0" in pieces.vocab.blob:
        kinds[list(pieces.vocab.find(["\0"]).values())] = Kind.RESERVED
    vocab = replace(pieces.vocab, kinds=kinds.tobytes())
    if kind == "bpe":
        # `sentencepiece` compares the bits, so -0.0 loses to 0.0.
        scores[(scores == 0) & np.signbit(scores)] = -np.finfo(np.float64).tiny
        return BPE(
            vocab=vocab,
            scores=scores.tobytes(),
            unk_id=unk_id,
            fuse_unk=True,
            byte_fallback=byte_fallback,
        )
    # A user-defined piece must outscore any other segmentation of its text.
    users = types == Type.USER_DEFINED
    scores[users] = (0.1 * (columns.lengths(vocab.bounds)[users] - 1)).astype(np.float32)
    return Unigram(
        vocab=vocab,
        scores=scores.tobytes(),
        unk_id=unk_id,
        unk_score=columns.unknown_score(scores[types == Type.NORMAL]),
        byte_fallback=byte_fallback,
        float32_sums=True,
    )


def _normalizers(file: File, users: tuple[str, ...]) -> Iterator[n.Normalizer]:
    """The file's normalizers, in the order that the native planner fuses best."""
    charsmap = file.normalizer.get(_CHARSMAP, b"")
    collapses = file.normalizer.get(_REMOVE_EXTRA_SPACES, 1)
    escapes = file.normalizer.get(_ESCAPE_SPACES, 1)
    marks = file.normalizer.get(_DUMMY_PREFIX, 1)
    is_suffix = file.trainer.get(_SPACE_AS_SUFFIX, 0)
    spaces = " ▁" if escapes else " "
    replacements = charsmap[4 + int.from_bytes(charsmap[:4], "little") :]
    if collapses and (b"  " in replacements or any("  " in text for text in users)):
        raise ValueError(
            "two spaces in a user-defined piece or a normalization rule are not supported "
            "with remove_extra_whitespaces"
        )
    if collapses and marks and is_suffix:
        yield from _space_after_unless_blank(charsmap)
    if charsmap:
        yield n.LongestMatchMap(charsmap, users)
    if collapses:
        yield Replace(Pattern(regex=" {2,}"), " ")
    if collapses and marks and is_suffix:
        yield Replace(Pattern(regex=rf"(?<![{spaces}])[{spaces}]+\z"), " ")
        yield Replace(Pattern(regex=r"\A (?!\z)"), "")
    elif collapses:
        yield n.Trim(left=" ")
        if marks:
            yield n.Prepend(" ")
        yield n.Trim(right=spaces)
    elif marks:
        # SentencePiece adds the space even if the character map deletes the whole text.
        yield (n.Append if is_suffix else n.Prepend)(" ", "always" if charsmap else "nonempty")
    if escapes:
        yield Replace(Pattern(" "), "▁")


def _space_after_unless_blank(charsmap: bytes) -> Iterator[n.Normalizer]:
    """Append a space to text that is not blank.

    This runs before the character map, because text that the map deletes still gets the space.
    """
    blanks = "".join(rf"\x{{{ord(c):X}}}" for c in Charsmap(charsmap).characters_that_become(" "))
    yield Replace(Pattern(regex=rf"\A[ {blanks}]++\z"), "")
    yield n.Append(" ")
