"""Reads `tokenizer.json`, format 1.0."""

from __future__ import annotations

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from piecemill.formats import json_columns
from piecemill.formats.json_components import read_steps, read_template
from piecemill.spec import AddedToken, Roles, Spec
from piecemill.spec.added import with_added
from piecemill.spec.component import Count
from piecemill.spec.decoders import JsonDecoder
from piecemill.spec.models import BPE, UNK_PENALTY, Kind, Model, Unigram, WordLevel, WordPiece
from piecemill.spec.normalizers import JsonNormalizer
from piecemill.spec.pre_tokenizers import PreTokenizer

_NULL = msgspec.Raw(b"null")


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

    def kind(self) -> str:
        """Older files do not say, but their fields do."""
        if self.type is not None:
            return self.type
        if memoryview(self.vocab)[:1] == b"[":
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


def read(data: bytes, live: bool = False) -> Spec:
    """The spec in a `tokenizer.json`. Raises ValueError or a msgspec error for a bad one.

    With `live` it describes an object in memory, so its scores and ids are taken as written.
    """
    file = msgspec.json.decode(data, type=_File)
    if file.version != "1.0":
        raise ValueError(f"unknown format version {file.version!r}")
    decoders = read_steps(file.decoder, "decoder", "decoders", JsonDecoder)
    spec = Spec(
        normalizers=read_steps(file.normalizer, "normalizer", "normalizers", JsonNormalizer),
        pre_tokenizers=read_steps(
            file.pre_tokenizer, "pre-tokenizer", "pretokenizers", PreTokenizer
        ),
        template=read_template(file.post_processor),
        decoders=None if file.decoder is None else decoders,
        model=(model := _read_model(file.model, live)),
        roles=Roles(unk=model.unk_id),
        stored_truncation=msgspec.json.encode(file.truncation),
        stored_padding=msgspec.json.encode(file.padding),
    )
    if live:
        return replace(spec, added_tokens=tuple(sorted(file.added_tokens, key=lambda t: t.id)))
    # `tokenizers` numbers added tokens from the count of tokens, even if their ids have gaps.
    token_count = len(model.vocab) - model.vocab.kinds.count(Kind.ABSENT)
    return with_added(spec, file.added_tokens, token_count)


def _read_model(model: _Model, live: bool) -> Model:
    kind = model.kind()
    if kind == "Unigram":
        vocab, scores, score_text = json_columns.read_scored(model.vocab)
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
    vocab, unk = json_columns.read_vocab(model.vocab), model.unk_token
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
        merges=json_columns.read_merges(model.merges, vocab, prefix or ""),
        unk_id=unk_id,
        missing_unk=unk if unk_id is None else None,
        continuing_subword_prefix=prefix or "",
        end_of_word_suffix=model.end_of_word_suffix or "",
        fuse_unk=bool(model.fuse_unk),
        byte_fallback=bool(model.byte_fallback),
        ignore_merges=bool(model.ignore_merges),
    )
