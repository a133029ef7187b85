"""Folders with no `tokenizer.json`, whose rules follow from their family of models."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from piecemill.base import limits
from piecemill.base.errors import LoadError
from piecemill.formats import classes, piece_families, plain, sentencepiece, templates
from piecemill.formats.files import blaming, find, read_bytes
from piecemill.formats.piece_families import ALBERT, DEBERTA, XLNET
from piecemill.formats.sentencepiece import Pieces, Type
from piecemill.formats.settings import Settings
from piecemill.spec import AddedToken, Spec, Template, decoders, patterns
from piecemill.spec import normalizers as n
from piecemill.spec.added import find_ids, with_added
from piecemill.spec.component import BYTE_ALPHABET, ByteLevel, Pattern, Replace
from piecemill.spec.models import Vocab, WordPiece
from piecemill.spec.pre_tokenizers import BertPreTokenizer, Split


def _named_id(spec: Spec, settings: Settings, role: str, defaults: dict[str, str]) -> int:
    name = settings.token(role) or defaults[role]
    if (id := find_ids(spec, [name]).get(name)) is None:
        raise ValueError(f"the {role} token, {name!r}, is not in the vocabulary")
    return id


def _framed(
    spec: Spec, settings: Settings, defaults: dict[str, str], frame: Callable[[int, int], Template]
) -> Spec:
    """The spec with the family's tokens round each text, which are then its BOS and EOS."""
    cls, sep = (_named_id(spec, settings, role, defaults) for role in ("cls", "sep"))
    return replace(spec, template=frame(cls, sep), roles=replace(spec.roles, bos=cls, eos=sep))


def _word_piece(path: Path, settings: Settings, defaults: dict[str, str]) -> Spec:
    if not settings.get("do_basic_tokenize", True) or settings.get("never_split", []):
        raise ValueError("the settings do_basic_tokenize=false and never_split are not supported")
    vocab = plain.read_word_pieces(path, settings.model.get("vocab_size"))
    # With no class to say so: lower-cased text could never reach a capital letter's token.
    by_class = settings.group_name is not None and settings.has_own_class
    lowercase = settings.get("do_lower_case", by_class or not vocab.find("AEIOU"))
    cleaning = n.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents", None, bool),
        lowercase=lowercase,
    )
    spec = Spec(
        model=WordPiece(vocab=vocab, unk_id=None),
        normalizers=(cleaning,),
        pre_tokenizers=(BertPreTokenizer(),),
        decoders=(decoders.WordPiece(),),
    )
    spec = replace(
        spec, model=replace(spec.model, unk_id=_named_id(spec, settings, "unk", defaults))
    )
    return settings.complete(spec, defaults)


def _bert(path: Path, settings: Settings) -> Spec:
    return _framed(
        _word_piece(path, settings, classes.BERT), settings, classes.BERT, templates.bert
    )


def _mpnet(path: Path, settings: Settings) -> Spec:
    defaults = classes.MPNET
    spec = _framed(_word_piece(path, settings, defaults), settings, defaults, templates.roberta)
    return replace(spec, template=replace(spec.template, trims=(False,)))


def _byte_level(path: Path, settings: Settings, defaults: dict[str, str], suffix: str = "") -> Spec:
    if not (merges := find(path.parent, "merges.txt")):
        raise ValueError("its companion merges.txt is missing from the folder")
    spec = Spec(
        model=plain.read_byte_level(path, merges, suffix),
        pre_tokenizers=(ByteLevel(add_prefix_space=settings.get("add_prefix_space", False)),),
        decoders=(ByteLevel(),),
    )
    return settings.complete(spec, defaults)


def _with_ends(spec: Spec, settings: Settings, bos: bool) -> Spec:
    bos, eos = settings.get("add_bos_token", bos), settings.get("add_eos_token", False)
    return replace(spec, template=templates.ends(spec.roles, bos, eos))


def _gpt2(path: Path, settings: Settings) -> Spec:
    spec = _byte_level(path, settings, classes.GPT2)
    return _with_ends(spec, settings, bos=False)


def _qwen2(path: Path, settings: Settings) -> Spec:
    spec = _byte_level(path, settings, classes.QWEN2)
    spelling = ByteLevel(add_prefix_space=settings.get("add_prefix_space", False), use_regex=False)
    steps = (Split(Pattern(regex=patterns.QWEN2)), spelling)
    return _with_ends(replace(spec, normalizers=(n.NFC(),), pre_tokenizers=steps), settings, False)


def _roberta(path: Path, settings: Settings) -> Spec:
    spec = _framed(
        _byte_level(path, settings, classes.ROBERTA), settings, classes.ROBERTA, templates.roberta
    )
    trims = (settings.get("add_prefix_space", False),) * settings.get("trim_offsets", True)
    return replace(spec, template=replace(spec.template, trims=trims))


def _clip(path: Path, settings: Settings) -> Spec:
    spec = _byte_level(path, settings, classes.CLIP, "</w>")
    bos, eos = (_named_id(spec, settings, role, classes.CLIP) for role in ("bos", "eos"))
    words = Split(Pattern(regex=patterns.CLIP), "Removed", invert=True)
    space = BYTE_ALPHABET[ord(" ")]
    return replace(
        spec,
        model=replace(spec.model, unk_id=spec.roles.unk),
        normalizers=(n.NFC(), Replace(Pattern(regex=r"\s+"), " "), n.Lowercase()),
        pre_tokenizers=(words, ByteLevel(add_prefix_space=False)),
        template=templates.roberta(bos, eos),
        decoders=(Replace(Pattern("</w>"), space), ByteLevel(), decoders.Strip(" ", 0, 1)),
    )


def _pieces(path: Path, settings: Settings) -> sentencepiece.File:
    file = sentencepiece.parse(read_bytes(path))
    if settings.get("do_lower_case", False):
        raise ValueError("the setting do_lower_case is not supported with a SentencePiece model")
    if not settings.get("add_prefix_space", True):
        file = sentencepiece.without_prefix(file)
    return file


def _of_pieces(file: sentencepiece.File) -> Spec:
    """A served model's unknown token decodes as other special tokens do, and not as " ⁇ "."""
    spec = sentencepiece.to_spec(file)
    steps = tuple(replace(step, unk_surface=None) for step in spec.decoders or ())
    return replace(spec, decoders=steps)


def _t5(path: Path, settings: Settings) -> Spec:
    spec = _of_pieces(_pieces(path, settings))
    count = settings.get("extra_ids", 100)
    limits.check("extra_ids", count, limits.VOCABULARY_IDS)
    extras = [AddedToken(0, f"<extra_id_{i}>", special=True) for i in reversed(range(count))]
    spec = settings.complete(with_added(spec, extras), classes.T5, raw=True)
    return replace(spec, template=templates.ends(spec.roles, False, True, second_type=0))


def _xlm_roberta(path: Path, settings: Settings) -> Spec:
    """fairseq's ids: its four special tokens, the file's other pieces, and the mask."""
    file = _pieces(path, settings)
    vocab, scores, types = file.pieces
    if [vocab.token(id) for id in range(3)] != ["<unk>", "<s>", "</s>"] or vocab.find(["<pad>"]):
        raise ValueError("its special pieces are not those of the XLM-R family")
    head = Vocab.from_tokens(["<s>", "<pad>", "</s>", "<unk>"])
    ends = np.frombuffer(vocab.bounds, "<u4")
    shifted = ends[4:] - ends[3] + np.uint32(len(head.blob))
    vocab = Vocab(
        bytes(head.blob) + vocab.blob[ends[3] :],
        bytes(head.bounds) + shifted.tobytes(),
        bytes(len(vocab) + 1),
    )
    types = np.concatenate((np.array([Type.CONTROL] * 3 + [Type.UNKNOWN], np.uint8), types[3:]))
    pieces = Pieces(vocab, np.concatenate((np.zeros(4), scores[3:])), types)
    spec = _of_pieces(file._replace(pieces=pieces))
    spec = with_added(spec, [AddedToken(0, "<mask>", lstrip=True, special=True)])
    spec = settings.complete(spec, classes.ROBERTA, raw=True)
    return _framed(spec, settings, classes.ROBERTA, templates.roberta)


def _llama(path: Path, settings: Settings) -> Spec:
    spec = _of_pieces(_pieces(path, settings))
    if not settings.get("legacy", False) and spec.normalizers[:1] == (n.Prepend(" "),):
        spec = replace(spec, normalizers=(n.Prepend(" ", "first"), *spec.normalizers[1:]))
    spec = settings.complete(spec, classes.LLAMA, raw=True)
    return _with_ends(spec, settings, bos=True)


def _gemma(path: Path, settings: Settings) -> Spec:
    own = _of_pieces(_pieces(path, settings))
    turns = find_ids(own, ["<start_of_turn>", "<end_of_turn>"])
    spec = with_added(own, [AddedToken(0, text, special=True) for text in turns])
    spec = settings.complete(spec, classes.GEMMA, raw=True)
    # The configuration lists runs of "▁" as raw text, but they are pieces that stand for spaces.
    pieces = {token.id: token for token in own.added_tokens}
    tokens = (t if t.special else pieces.get(t.id, t) for t in spec.added_tokens)
    return _with_ends(replace(spec, added_tokens=tuple(tokens)), settings, bos=True)


def _with_steps(
    steps: piece_families.Steps,
    frame: Callable[[int, int], Template],
    controls: tuple[str, ...],
    path: Path,
    settings: Settings,
) -> Spec:
    spec, defaults = piece_families.read(path, settings, steps), dict(settings.group.tokens)
    tokens = [AddedToken(0, text, special=True) for text in find_ids(spec, controls)]
    # DeBERTa-v3's mask is no piece, and takes the next id.
    tokens.append(AddedToken(0, settings.token("mask") or defaults["mask"], special=True))
    spec = settings.complete(with_added(spec, tokens), defaults)
    cls, sep = (_named_id(spec, settings, role, defaults) for role in ("cls", "sep"))
    return replace(spec, template=frame(cls, sep))


class _Family(NamedTuple):
    read: Callable[[Path, Settings], Spec]
    # How the name of its vocabulary file ends.
    file: str


# By the names of `classes.GROUPS`.
_FAMILIES = {
    "BERT": _Family(_bert, "vocab.txt"),
    "MPNet": _Family(_mpnet, "vocab.txt"),
    "GPT-2": _Family(_gpt2, "vocab.json"),
    "RoBERTa": _Family(_roberta, "vocab.json"),
    "Qwen2": _Family(_qwen2, "vocab.json"),
    "T5": _Family(_t5, ".model"),
    "XLM-R": _Family(_xlm_roberta, ".model"),
    "Llama": _Family(_llama, ".model"),
    "Gemma": _Family(_gemma, ".model"),
    "CLIP": _Family(_clip, "vocab.json"),
    "ALBERT": _Family(partial(_with_steps, ALBERT, templates.bert, ()), ".model"),
    "XLNet": _Family(partial(_with_steps, XLNET, templates.xlnet, ("<eop>", "<eod>")), ".model"),
    "DeBERTa-v3": _Family(partial(_with_steps, DEBERTA, templates.bert, ()), ".model"),
}


def _family(folder: Path, settings: Settings) -> str | None:
    """The family that the configuration names. None if it names nothing."""
    stated, model_type, name = settings.tokenizer_class, settings.model_type, settings.group_name
    if not stated and not model_type:
        return None
    # Many models borrow GPT-2's class, and keep their own split only in tokenizer.json.
    if name in _FAMILIES and (name != "GPT-2" or settings.has_own_class):
        return name
    parts = {"tokenizer class": stated, "model type": model_type}
    what = " with the ".join(f"{key} {value!r}" for key, value in parts.items() if value)
    raise LoadError(
        f"{folder}: it has no tokenizer.json, and without one the {what} is not supported; "
        f"the families that are: {', '.join(_FAMILIES)}"
    )


def read_file(path: Path, usual_name: str) -> Spec:
    """A `vocab.txt` or `vocab.json`, under any name, with the configuration beside it."""
    settings = Settings(path.parent)
    name = _family(path.parent, settings) or ("BERT" if usual_name == "vocab.txt" else "GPT-2")
    with blaming(path):
        if _FAMILIES[name].file != usual_name:
            raise ValueError(f"the configuration beside it is {name}'s, which has no {usual_name}")
        return settings.describe(_FAMILIES[name].read(path, settings))


def read_folder(folder: Path, vocabularies: dict[str, Path]) -> Spec:
    """A folder, given its "vocab.txt", "vocab.json" and ".model", as far as it has them."""
    settings = Settings(folder)
    name = _family(folder, settings)
    if name is None:
        kind, path = next(iter(vocabularies.items()))
        if kind != ".model":
            return read_file(path, kind)
        with blaming(path):
            spec = sentencepiece.read(read_bytes(path))
            if path.name.lower() == "sentencepiece.bpe.model":
                raise ValueError(
                    "models renumber the pieces of a file of this name, and the config.json that "
                    "says how is missing; load the file itself for SentencePiece's own ids"
                )
            spec = _with_ends(settings.complete(spec, {}, raw=True), settings, bos=False)
            return settings.describe(spec)
    family = _FAMILIES[name]
    if family.file not in vocabularies:
        raise LoadError(f"{folder}: the {name} family's {family.file} file is missing")
    with blaming(vocabularies[family.file]):
        return settings.describe(family.read(vocabularies[family.file], settings))
