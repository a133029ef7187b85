"""Writes `tokenizer.json`, format 1.0, which both `tokenizers` 0.23 and 1.0 open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from piecemill.formats.json.tokenizer_json import token_fields
from piecemill.formats.json.vocab_columns import write_scored
from piecemill.spec import FIRST, PostProcessor, Slot, Spec
from piecemill.spec.added import with_added
from piecemill.spec.component import ByteLevel
from piecemill.spec.models import Unigram, WordLevel, WordPiece
from piecemill.spec.vocabulary import Vocabulary


def encode(spec: Spec) -> bytes:
    """The file's content. The spec must come from `conversion.expressible`."""
    document = {
        "version": "1.0",
        "truncation": msgspec.Raw(spec.stored_truncation),
        "padding": msgspec.Raw(spec.stored_padding),
        "added_tokens": [*map(token_fields, spec.added_tokens)],
        "normalizer": _stage(spec.normalizers, "normalizers"),
        "pre_tokenizer": _stage(spec.pre_tokenizers, "pretokenizers"),
        "post_processor": _post_processor(spec),
        "decoder": {"type": "Sequence", "decoders": []}
        if spec.decoders == ()
        else _stage(spec.decoders or (), "decoders"),
        "model": _model(spec),
    }
    return msgspec.json.encode(document) + b"\n"


def _stage(steps: Sequence[object], children: str) -> object:
    if len(steps) > 1:
        return {"type": "Sequence", children: steps}
    return steps[0] if steps else None


def _post_processor(spec: Spec) -> object:
    post_processor, vocabulary = spec.post_processor, Vocabulary(spec)
    steps: list[object] = [
        ByteLevel(add_prefix_space=adds_space) for adds_space in post_processor.trims
    ]
    specials = {}

    def piece(slot: Slot) -> dict[str, Any]:
        if slot.id < 0:
            return {"Sequence": {"id": "A" if slot.id == FIRST else "B", "type_id": slot.type_id}}
        name = vocabulary.token(slot.id) or f"<id {slot.id}>"
        specials[name] = {"id": name, "ids": [slot.id], "tokens": [name]}
        return {"SpecialToken": {"id": name, "type_id": slot.type_id}}

    if replace(post_processor, trims=()) != PostProcessor():
        shapes = {
            "single": [*map(piece, post_processor.single)],
            "pair": [*map(piece, post_processor.pair)],
        }
        steps.append({"type": "TemplateProcessing", **shapes, "special_tokens": specials})
    return _stage(steps, "processors")


def _model(spec: Spec) -> dict[str, Any]:
    model = spec.model
    fields: dict[str, Any] = {"type": type(model).__name__}
    if isinstance(model, Unigram):
        return fields | {
            "unk_id": model.unk_id,
            "byte_fallback": model.byte_fallback,
            "vocab": write_scored(model.vocab, bytes(model.score_text)),
        }
    tokens = model.vocab.tokens()
    ids = {token: id for id, token in enumerate(tokens) if token is not None}
    # `tokenizers` renumbers added tokens unless the model's vocabulary has them too.
    renumbered = with_added(replace(spec, added_tokens=()), spec.added_tokens, len(ids))
    if renumbered.added_tokens != spec.added_tokens:
        ids |= {token.content: token.id for token in spec.added_tokens}
    unk = None if model.unk_id is None else tokens[model.unk_id]
    if isinstance(model, WordPiece | WordLevel):
        if unk is None:
            unk = "[UNK]"
            while unk in ids:
                unk += "?"
        if isinstance(model, WordPiece):
            fields["continuing_subword_prefix"] = model.continuing_subword_prefix
            fields["max_input_chars_per_word"] = model.max_input_chars_per_word
        return fields | {"unk_token": unk, "vocab": ids}
    rows = np.frombuffer(model.merges or b"", "<i4").reshape(-1, 3)[:, :2]
    return fields | {
        "dropout": None,
        "unk_token": model.missing_unk if unk is None else unk,
        "continuing_subword_prefix": model.continuing_subword_prefix or None,
        "end_of_word_suffix": model.end_of_word_suffix or None,
        "fuse_unk": model.fuse_unk,
        "byte_fallback": model.byte_fallback,
        "ignore_merges": model.ignore_merges,
        "vocab": ids,
        "merges": np.array(tokens, object)[rows].tolist(),
    }
