"""Reads the tokenizer of a GGUF file, to give llama.cpp's ids."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import msgspec
import numpy as np
from msgspec.structs import replace

from piecemill.formats import chat_templates, columns, post_processors
from piecemill.formats.gguf import by_lines, specials
from piecemill.formats.gguf.metadata import Metadata
from piecemill.formats.gguf.splits import RULES
from piecemill.formats.json import vocab_columns
from piecemill.formats.sentencepiece import Pieces, Type
from piecemill.spec import Roles, Spec, decoders
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Metaspace, Pattern, Replace
from piecemill.spec.controls import with_controls
from piecemill.spec.models import BPE, Kind, Unigram, Vocab, WordPiece

_MARK_SPACES = Replace(Pattern(" "), "▁")
# The metadata key for each role, and the default ids for each kind of tokenizer.
_ROLES = {"bos": "bos", "eos": "eos", "pad": "padding", "unk": "unknown"}
_DEFAULT_IDS = {
    "llama": Roles(bos=1, eos=2, unk=0),
    "gpt2": Roles(bos=11, eos=11),
    "gemma4": Roles(),
    "bert": Roles(bos=101, eos=102, pad=0, unk=100),
    "t5": Roles(eos=1, pad=0, unk=2),
}
# Settings that change ids, and the only value of each that is supported.
_FIXED = {
    "normalizer.nfc": False,
    "normalizer.lowercase": True,
    "normalizer.strip_accents": True,
    "metaspace.prepend_scheme": "never",
}


def read(file: BinaryIO) -> Spec:
    """The spec in an open file. Raises ValueError for a bad one."""
    metadata = Metadata(file)
    if "model" not in metadata:
        raise ValueError("it holds no tokenizer; of a model in several files, load the first")
    if (kind := metadata.get("model", "")) not in _DEFAULT_IDS:
        kinds = ", ".join(_DEFAULT_IDS)
        raise ValueError(f"the tokenizer kind {kind[:80]!r} is not supported, only {kinds}")
    for key, value in _FIXED.items():
        if (stated := metadata.get(key, value)) != value:
            raise ValueError(f"tokenizer.ggml.{key} = {stated!r} is not supported")
    pieces = _pieces(metadata)
    roles = _roles(metadata, kind, pieces)
    build = {"llama": _llama, "gpt2": _gpt2, "gemma4": _by_lines, "bert": _bert, "t5": _t5}[kind]
    spec = build(metadata, pieces, roles)
    architecture = metadata.get("architecture", "", "general")
    mask = specials.role_id(metadata, "mask", len(pieces.vocab))
    names = {} if mask is None else {"mask": pieces.vocab.token(mask) or ""}
    spec = replace(
        spec,
        added_tokens=specials.added_tokens(metadata, pieces),
        longest_added_first=True,
        ascii_strip=True,
        model_max_length=max(metadata.get("context_length", 0, architecture), 0) or None,
        chat_templates=chat_templates.from_setting(metadata.chat_templates()),
        named_tokens=tuple(names.items()),
    )
    return with_controls(spec, list(names.values()))


def _pieces(metadata: Metadata) -> Pieces:
    blob, bounds = metadata.strings("tokens")
    size = len(bounds) // 4 - 1
    vocab = Vocab(blob, bounds, bytes(size))
    if b"\0" in blob or not columns.lengths(bounds).all():
        # llama.cpp ends a token at a zero byte, and gives an empty token a placeholder name.
        ends = np.frombuffer(bounds, "<u4").tolist()
        tokens = (blob[ends[id] : ends[id + 1]].partition(b"\0")[0] for id in range(size))
        named = [token or b"[EMPTY_%d]" % id for id, token in enumerate(tokens)]
        vocab = Vocab(*columns.extended(*columns.NO_STRINGS, named), vocab.kinds)
    columns.check_tokens(vocab)
    scores = metadata.get("scores", np.zeros(size, np.float32))[:size]
    types = metadata.get("token_type", np.full(size, Type.NORMAL))[:size]
    if min(len(scores), len(types)) < size:
        raise ValueError(f"it has {size:,} tokens but fewer scores or token types")
    if scores.dtype not in (np.float32, np.int32) or types.dtype.kind != "i":
        raise ValueError("its scores or token types are numbers of the wrong type")
    types = np.where((types >= 0) & (types <= Type.BYTE), types, 0).astype(np.uint8)
    return Pieces(vocab, columns.widened(scores.astype(np.float32)), types)


def _roles(metadata: Metadata, kind: str, pieces: Pieces) -> Roles:
    keys = _ROLES | ({"eos": "seperator"} if kind == "bert" else {})  # GGUF's spelling.
    size, defaults = len(pieces.vocab), _DEFAULT_IDS[kind]
    if kind == "gpt2":
        # llama.cpp's default id, 11, is Falcon's. In other vocabularies it is a comma, so it gets a
        # role only if it is a control token or is added to every text.
        control = size > 11 and pieces.types[11] != Type.NORMAL
        defaults = Roles(
            bos=11 if control or metadata.get("add_bos_token", False) else None,
            eos=11 if control or metadata.get("add_eos_token", False) else None,
        )
    return Roles(
        **{
            role: specials.role_id(metadata, key, size, getattr(defaults, role))
            for role, key in keys.items()
        }
    )


def _with_ends(spec: Spec, metadata: Metadata, bos: bool, eos: bool) -> Spec:
    bos, eos = metadata.get("add_bos_token", bos), metadata.get("add_eos_token", eos)
    return replace(spec, post_processor=post_processors.ends(spec.roles, bos, eos))


def _reserving(pieces: Pieces, *types: int) -> Vocab:
    kinds = np.isin(pieces.types, types) * np.uint8(Kind.RESERVED)
    return replace(pieces.vocab, kinds=kinds.tobytes())


def _llama(metadata: Metadata, pieces: Pieces, roles: Roles) -> Spec:
    prefixes = metadata.get("add_space_prefix", True)
    spec = Spec(
        model=BPE(
            vocab=_reserving(pieces, Type.BYTE),
            scores=pieces.scores.tobytes(),
            unk_id=roles.unk,
            byte_fallback=True,
        ),
        normalizers=(*[n.Prepend(" ")] * prefixes, _MARK_SPACES),
        decoders=(decoders.SentencePiece("first" if prefixes else "none"),),
        roles=roles,
    )
    return _with_ends(spec, metadata, bos=True, eos=False)


def _gpt2(metadata: Metadata, pieces: Pieces, roles: Roles) -> Spec:
    name = metadata.get("pre", "") or "default"
    if name in by_lines.NAMES:
        return _by_lines(metadata, pieces, roles, name)
    if name not in RULES:
        raise ValueError(f"the pre-tokenizer {name[:80]!r} is unknown or not supported")
    rules = RULES[name]
    if rules.add_bos and roles.bos is None and metadata.get("add_bos_token", True):
        roles = replace(roles, bos=specials.role_id(metadata, "bos", len(pieces.vocab), 11))
    merges = b"" if name == "kimi-k2" and "merges" not in metadata else _merges(metadata, pieces)
    spec = Spec(
        model=BPE(vocab=pieces.vocab, merges=merges, ignore_merges=rules.ignore_merges),
        pre_tokenizers=(*rules.splits(), ByteLevel(use_regex=False)),
        decoders=(ByteLevel(),),
        roles=roles,
    )
    return _with_ends(spec, metadata, bos=rules.add_bos, eos=False)


def _by_lines(metadata: Metadata, pieces: Pieces, roles: Roles, name: str = "gemma4") -> Spec:
    """Build a BPE that merges characters instead of bytes, with "▁" for the space."""
    model = BPE(vocab=pieces.vocab, merges=_merges(metadata, pieces), byte_fallback=True)
    as_gemma = by_lines.NAMES[name]
    bos = as_gemma or metadata.get("add_bos_token", False)
    return Spec(
        model=model,
        normalizers=(_MARK_SPACES,),
        pre_tokenizers=by_lines.splits(model, whole_runs=as_gemma),
        post_processor=post_processors.ends(roles, bos, metadata.get("add_eos_token", False)),
        decoders=(decoders.SentencePiece("none"),),
        roles=roles,
    )


def _merges(metadata: Metadata, pieces: Pieces) -> bytes:
    blob, bounds = metadata.strings("merges")
    if b"\0" in blob:
        raise ValueError("a merge holds a zero byte")
    cuts = np.frombuffer(bounds, "<u4")[1:].astype(np.int64)
    lines = np.insert(np.frombuffer(blob, np.uint8), cuts, 0).tobytes().decode().split("\0")[:-1]
    merges = vocab_columns.read_merges(msgspec.json.encode(lines), pieces.vocab, "")
    # If a pair is listed twice, llama.cpp uses the first entry but a spec would use the last.
    rows = np.frombuffer(merges, "<i4").reshape(-1, 3)
    pairs = rows[:, 0].astype(np.int64) << 32 | rows[:, 1]
    if np.diff(np.sort(pairs)).all():
        return merges
    return rows[np.sort(np.unique(pairs, return_index=True)[1])].tobytes()


def _bert(metadata: Metadata, pieces: Pieces, roles: Roles) -> Spec:
    from piecemill.formats.gguf.bert import steps

    if roles.bos is None or roles.eos is None:
        raise ValueError("it names no opening or no separating token")
    cleaning, pre_tokenizer = steps(pieces.vocab)
    return Spec(
        model=WordPiece(
            vocab=pieces.vocab,
            unk_id=roles.unk,
            word_prefix="▁",
            continuing_subword_prefix="",
            max_input_chars_per_word=2**31 - 1,
        ),
        normalizers=(cleaning,),
        pre_tokenizers=(pre_tokenizer,),
        post_processor=post_processors.bert(roles.bos, roles.eos),
        decoders=(Metaspace(),),
        roles=roles,
    )


def _t5(metadata: Metadata, pieces: Pieces, roles: Roles) -> Spec:
    prefixes = metadata.get("add_space_prefix", False)
    collapses = metadata.get("remove_extra_whitespaces", False)
    spec = Spec(
        model=Unigram(
            vocab=_reserving(pieces, 0, Type.UNKNOWN, Type.CONTROL, Type.BYTE),
            scores=np.where(pieces.types == Type.USER_DEFINED, 0, pieces.scores).tobytes(),
            unk_id=roles.unk,
            unk_score=columns.unknown_score(pieces.scores[pieces.types == Type.NORMAL]),
        ),
        normalizers=tuple(_t5_normalizers(metadata, prefixes, collapses)),
        decoders=(decoders.SentencePiece("first" if prefixes or collapses else "none"),),
        roles=roles,
    )
    return _with_ends(spec, metadata, bos=False, eos=True)


def _t5_normalizers(metadata: Metadata, prefixes: bool, collapses: bool) -> Iterator[n.Normalizer]:
    if charsmap := metadata.get("precompiled_charsmap", np.zeros(0, np.uint8)).tobytes():
        yield n.LongestMatchMap(charsmap)
    if collapses:
        yield from (Replace(Pattern(regex=" {2,}"), " "), n.Trim(" ", " "), n.Prepend(" "))
    elif prefixes:
        yield n.Prepend(" ", "nonblank")
    yield _MARK_SPACES
