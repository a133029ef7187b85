"""Reads `tokenizer.json`, formats 1.0 and 2.0."""

from __future__ import annotations

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from piecemill.base.lazy import np
from piecemill.formats.json import vocab_columns
from piecemill.formats.json.components import read_post_processor, read_steps
from piecemill.formats.tokenizer_config import with_roles
from piecemill.spec import AddedToken, Roles, Spec
from piecemill.spec.added import with_added
from piecemill.spec.component import Count
from piecemill.spec.decoders import JsonDecoder
from piecemill.spec.models import BPE, UNK_PENALTY, Kind, Model, Unigram, WordLevel, WordPiece
from piecemill.spec.normalizers import JsonNormalizer
from piecemill.spec.pre_tokenizers import PreTokenizer

_NULL = msgspec.Raw(b"null")
# Each stage's name in messages, and the key under which a Sequence lists its members.
_NORMALIZERS = ("normalizer", "normalizers")
_PRE_TOKENIZERS = ("pre-tokenizer", "pretokenizers")
_DECODERS = ("decoder", "decoders")


class _Model(msgspec.Struct):
    vocab: msgspec.Raw
    type: str | None = None
    merges: msgspec.Raw = _NULL
    unk_id: Count | None = None
    unk_token: str | None = None
    dropout: float | None = None
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None
    max_input_chars_per_word: int | None = None
    fuse_unk: bool | None = None
    byte_fallback: bool | None = None
    ignore_merges: bool | None = None
    byte_level: bool = False

    def kind(self) -> str:
        """The model's type. Older files do not state it, so it is inferred from their fields."""
        if self.type is not None:
            return self.type
        if memoryview(self.vocab)[0] == ord("["):
            return "Unigram"
        if self.merges is not _NULL:
            return "BPE"
        return "WordLevel" if self.max_input_chars_per_word is None else "WordPiece"


class _File(msgspec.Struct):
    model: _Model
    version: str = "1.0"
    added_tokens: tuple[AddedToken, ...] = ()
    normalizer: Any = None
    pre_tokenizer: Any = None
    post_processor: Any = None
    decoder: Any = None
    truncation: dict[str, Any] | None = None
    padding: dict[str, Any] | None = None
    piece_normalizer: Any = None
    role_to_token: dict[str, str] | None = None


def is_bare_vocabulary(data: bytes) -> bool:
    """Whether this JSON starts like a `vocab.json`, with tokens and their ids."""
    return re.match(rb'\s*\{(\s*"([^"\\]|\\.){0,4096}"\s*:\s*\d+\s*,){3}', data) is not None


def read(data: bytes, live: bool = False) -> Spec:
    """The spec in a `tokenizer.json`. Raises ValueError or a msgspec error for a bad one.

    With `live` it describes an object in memory, so its scores and ids are taken as written.
    """
    file = msgspec.json.decode(data, type=_File)
    if file.version not in ("1.0", "2.0"):
        raise ValueError(f"unknown format version {file.version!r}")
    spec = _read_newer(file, live) if file.version == "2.0" else _read_stages(file, live)
    if live:
        spec = replace(spec, added_tokens=tuple(sorted(file.added_tokens, key=lambda t: t.id)))
    else:
        # `tokenizers` numbers added tokens from the vocabulary's size, even if its ids have gaps.
        vocab = spec.model.vocab
        spec = with_added(
            spec, file.added_tokens, len(vocab) - bytes(vocab.kinds).count(Kind.ABSENT)
        )
    return with_roles(spec, file.role_to_token) if file.role_to_token else spec


def token_fields(token: AddedToken) -> dict[str, Any]:
    """An added token as this format writes it."""
    names = ("id", "content", "single_word", "lstrip", "rstrip", "normalized")
    return {name: getattr(token, name) for name in names} | {"special": token.skipped}


def read_decoders(node: object) -> tuple[JsonDecoder, ...] | None:
    """`Spec.decoders`, from a file's `decoder`."""
    return None if node is None else read_steps(node, *_DECODERS, JsonDecoder)


def _read_stages(file: _File, live: bool) -> Spec:
    return Spec(
        normalizers=read_steps(file.normalizer, *_NORMALIZERS, JsonNormalizer),
        pre_tokenizers=read_steps(file.pre_tokenizer, *_PRE_TOKENIZERS, PreTokenizer),
        post_processor=read_post_processor(file.post_processor),
        decoders=read_decoders(file.decoder),
        model=(model := _read_model(file.model, live)),
        roles=Roles(unk=model.unk_id),
        guessed_roles=() if model.unk_id is None else ("unk",),
        stored_truncation=msgspec.json.encode(file.truncation),
        stored_padding=msgspec.json.encode(file.padding),
    )


def _read_newer(file: _File, live: bool) -> Spec:
    from piecemill.formats.json import version2

    version2.translate_regexes(file.normalizer, *_NORMALIZERS)
    version2.translate_regexes(file.pre_tokenizer, *_PRE_TOKENIZERS)
    version2.translate_regexes(file.decoder, *_DECODERS)
    spec = _read_stages(replace(file, post_processor=None), live)
    pieces = read_steps(file.piece_normalizer, "piece normalizer", "", version2.PieceNormalizer)
    return replace(
        spec,
        pre_tokenizers=version2.joined(
            pieces[0] if pieces else None, spec.pre_tokenizers, file.model.byte_level
        ),
        post_processor=version2.read_post_processor(file.post_processor),
    )


def _read_model(model: _Model, live: bool) -> Model:
    kind = model.kind()
    if kind == "Unigram":
        vocab, scores, score_text = vocab_columns.read_scored(model.vocab)
        if live:
            exact = msgspec.json.decode(b"[%b]" % score_text, type=list[float])
            scores, score_text = np.array(exact, "<f8").tobytes(), b""
        return Unigram(
            vocab=vocab,
            scores=scores,
            score_text=score_text,
            unk_id=model.unk_id,
            unk_score=float(np.frombuffer(scores, "<f8").min(initial=np.inf)) - UNK_PENALTY,
            byte_fallback=bool(model.byte_fallback),
        )
    if kind not in ("BPE", "WordPiece", "WordLevel"):
        raise ValueError(f"unknown model {kind!r}")
    vocab, unk = vocab_columns.read_vocab(model.vocab), model.unk_token
    unk_id = None if unk is None else vocab.find([unk]).get(unk)
    prefix = model.continuing_subword_prefix
    if kind == "WordLevel":
        return WordLevel(vocab=vocab, unk_id=unk_id)
    if kind == "WordPiece":
        longest = model.max_input_chars_per_word
        return WordPiece(
            vocab=vocab,
            unk_id=unk_id,
            continuing_subword_prefix="##" if prefix is None else prefix,
            max_input_chars_per_word=2**31 - 1 if longest is None else min(longest, 2**31 - 1),
        )
    if model.dropout:
        raise ValueError(
            f"BPE dropout ({model.dropout}) in a file is not supported: "
            "set it to null and call `sample`"
        )
    if model.merges is _NULL:
        raise ValueError("the BPE model has no `merges`")
    return BPE(
        vocab=vocab,
        merges=vocab_columns.read_merges(model.merges, vocab, prefix or ""),
        unk_id=unk_id,
        missing_unk=unk if unk_id is None else None,
        continuing_subword_prefix=prefix or "",
        end_of_word_suffix=model.end_of_word_suffix or "",
        fuse_unk=bool(model.fuse_unk),
        byte_fallback=bool(model.byte_fallback),
        ignore_merges=bool(model.ignore_merges),
    )
