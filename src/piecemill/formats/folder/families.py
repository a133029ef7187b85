"""Builds the pipeline of a folder that has no `tokenizer.json`.

A plain vocabulary file does not say how to normalize or split text, or which special tokens to add.
transformers takes those rules from the tokenizer class, so each family of classes has a function
here that does the same.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from piecemill.base import limits
from piecemill.base.errors import LoadError
from piecemill.formats import post_processors, sentencepiece
from piecemill.formats.files import VERSIONED_MODEL, blaming, find, read_bytes
from piecemill.formats.folder import albert_like, class_table, m2m100, overrides, plain_files
from piecemill.formats.folder.albert_like import ALBERT, DEBERTA, XLNET
from piecemill.formats.folder.config_files import FolderSettings
from piecemill.formats.sentencepiece import Pieces, Type
from piecemill.spec import AddedToken, PostProcessor, Spec, decoders, patterns
from piecemill.spec import normalizers as n
from piecemill.spec.added import find_ids, with_added
from piecemill.spec.component import BYTE_ALPHABET, ByteLevel, Metaspace, Pattern, Replace
from piecemill.spec.models import Vocab, WordPiece
from piecemill.spec.pre_tokenizers import BertPreTokenizer, Split

# The mask replaces a word together with the space before it.
_MASK = AddedToken(0, "<mask>", lstrip=True, special=True)
# Other model types reuse GPT-2's class with another pre-tokenizer, which only their tokenizer.json
# records.
_SPLIT_AS_GPT2 = ("", "gpt2", "gpt_neo", "gptj", "opt")


def _usual(family: str) -> dict[str, str]:
    """A family's default special tokens by role, even if the folder has no configuration."""
    return class_table.choose(f"{family}Tokenizer", "").agreed.tokens


def _named_id(spec: Spec, settings: FolderSettings, role: str, defaults: dict[str, str]) -> int:
    name = settings.token(role) or defaults[role]
    if (id := find_ids(spec, [name]).get(name)) is None:
        raise ValueError(f"the {role} token, {name!r}, is not in the vocabulary")
    return id


def _with_cls_and_sep(
    spec: Spec,
    settings: FolderSettings,
    defaults: dict[str, str],
    frame: Callable[[int, int], PostProcessor],
) -> Spec:
    """Add the family's post-processor, and make its CLS and SEP tokens the BOS and EOS."""
    cls, sep = (_named_id(spec, settings, role, defaults) for role in ("cls", "sep"))
    return replace(
        spec, post_processor=frame(cls, sep), roles=replace(spec.roles, bos=cls, eos=sep)
    )


def _word_piece(path: Path, settings: FolderSettings, defaults: dict[str, str]) -> Spec:
    if not settings.get("do_basic_tokenize", True) or settings.get("never_split", []):
        raise ValueError("the settings do_basic_tokenize=false and never_split are not supported")
    vocab = plain_files.read_word_pieces(path, settings.model.get("vocab_size"))
    # Without a class, infer casing: an uncased model would have no tokens for capital letters.
    by_class = "do_lower_case" in settings.choice.first.switches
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
    return settings.add_tokens_and_roles(spec, defaults)


def _bert(path: Path, settings: FolderSettings) -> Spec:
    return _with_cls_and_sep(
        _word_piece(path, settings, _usual("Bert")), settings, _usual("Bert"), post_processors.bert
    )


def _mpnet(path: Path, settings: FolderSettings) -> Spec:
    defaults = _usual("MPNet")
    spec = _with_cls_and_sep(
        _word_piece(path, settings, defaults), settings, defaults, post_processors.roberta
    )
    return replace(spec, post_processor=replace(spec.post_processor, trims=(False,)))


def _byte_level(
    path: Path, settings: FolderSettings, defaults: dict[str, str], suffix: str = ""
) -> Spec:
    if not (merges := find(path.parent, "merges.txt")):
        raise ValueError("its companion merges.txt is missing from the folder")
    spec = Spec(
        model=plain_files.read_byte_level(path, merges, suffix),
        pre_tokenizers=(ByteLevel(add_prefix_space=settings.get("add_prefix_space", False)),),
        decoders=(ByteLevel(),),
    )
    return settings.add_tokens_and_roles(spec, defaults)


def _gpt2(path: Path, settings: FolderSettings) -> Spec:
    spec = _byte_level(path, settings, _usual("GPT2"))
    return overrides.with_ends(spec, settings, bos=False)


def _qwen2(path: Path, settings: FolderSettings) -> Spec:
    spec = _byte_level(path, settings, _usual("Qwen2"))
    byte_level = ByteLevel(
        add_prefix_space=settings.get("add_prefix_space", False), use_regex=False
    )
    steps = (Split(Pattern(regex=patterns.QWEN2)), byte_level)
    return overrides.with_ends(
        replace(spec, normalizers=(n.NFC(),), pre_tokenizers=steps), settings, False
    )


def _roberta(path: Path, settings: FolderSettings) -> Spec:
    spec = _with_cls_and_sep(
        _byte_level(path, settings, _usual("Roberta")),
        settings,
        _usual("Roberta"),
        post_processors.roberta,
    )
    trims = (settings.get("add_prefix_space", False),) * settings.get("trim_offsets", True)
    return replace(spec, post_processor=replace(spec.post_processor, trims=trims))


def _clip(path: Path, settings: FolderSettings) -> Spec:
    spec = _byte_level(path, settings, _usual("CLIP"), "</w>")
    bos, eos = (_named_id(spec, settings, role, _usual("CLIP")) for role in ("bos", "eos"))
    words = Split(Pattern(regex=patterns.CLIP), "Removed", invert=True)
    space = BYTE_ALPHABET[ord(" ")]
    return replace(
        spec,
        model=replace(spec.model, unk_id=spec.roles.unk),
        normalizers=(n.NFC(), Replace(Pattern(regex=r"\s+"), " "), n.Lowercase()),
        pre_tokenizers=(words, ByteLevel(add_prefix_space=False)),
        post_processor=post_processors.roberta(bos, eos),
        decoders=(Replace(Pattern("</w>"), space), ByteLevel(), decoders.Strip(" ", 0, 1)),
    )


def _pieces(path: Path, settings: FolderSettings) -> sentencepiece.File:
    file = sentencepiece.parse(read_bytes(path))
    if settings.get("do_lower_case", False):
        raise ValueError("the setting do_lower_case is not supported with a SentencePiece model")
    return file


def _of_pieces(file: sentencepiece.File) -> Spec:
    """As in transformers, the unknown token decodes like any special token, and not as " ⁇ "."""
    spec = sentencepiece.to_spec(file)
    steps = tuple(replace(step, unk_surface=None) for step in spec.decoders or ())
    return replace(spec, decoders=steps)


def _t5(path: Path, settings: FolderSettings) -> Spec:
    if not settings.get("add_prefix_space", True):
        raise ValueError("the setting add_prefix_space=false is not supported for this family")
    spec = _of_pieces(_pieces(path, settings))
    count = settings.get("extra_ids", 100)
    limits.check("extra_ids", count, limits.VOCABULARY_IDS)
    extras = [AddedToken(0, f"<extra_id_{i}>", special=True) for i in reversed(range(count))]
    spec = settings.add_tokens_and_roles(with_added(spec, extras), _usual("T5"), raw=True)
    return replace(
        spec, post_processor=post_processors.ends(spec.roles, False, True, second_type=0)
    )


def _in_fairseq_order(file: sentencepiece.File) -> Spec:
    """Renumber the pieces as fairseq does: its four special tokens first, then the others."""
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
    return _of_pieces(file._replace(pieces=pieces))


def _xlm_roberta(path: Path, settings: FolderSettings) -> Spec:
    spec = with_added(_in_fairseq_order(_pieces(path, settings)), [_MASK])
    spec = settings.add_tokens_and_roles(spec, _usual("XLMRoberta"), raw=True)
    return _with_cls_and_sep(spec, settings, _usual("XLMRoberta"), post_processors.roberta)


def _mbart(path: Path, settings: FolderSettings) -> Spec:
    """The ids are in this order: the pieces, the language codes, and the mask."""
    codes = [AddedToken(0, code, special=True) for code in settings.choice.first.extras]
    spec = with_added(_in_fairseq_order(_pieces(path, settings)), [*codes, _MASK])
    return _with_language(spec, settings)


def _nllb(path: Path, settings: FolderSettings) -> Spec:
    return _with_language(_in_fairseq_order(_pieces(path, settings)), settings)


def _m2m100(path: Path, settings: FolderSettings) -> Spec:
    known, name = settings.choice.first.language_codes, settings.get("language_codes", "m2m100")
    if name not in known:
        raise ValueError(f"the language_codes {name!r} are not one of {', '.join(known)}")
    codes = [f"__{code}__" for code in known[name]]
    spec = _of_pieces(m2m100.renumbered(_pieces(path, settings), path.parent, codes))
    specials = tuple(token for token in spec.added_tokens if token.content in m2m100.SPECIALS)
    return _with_language(replace(spec, added_tokens=specials), settings)


def _with_language(spec: Spec, settings: FolderSettings) -> Spec:
    _check_class_is_used(settings)
    for role in ("bos", "eos", "pad", "unk"):
        # With such a token, transformers gives two tokens one id or shifts the language codes.
        if (text := settings.token(role)) and not spec.model.vocab.find([text]):
            raise ValueError(f"its {role}_token, {text!r}, is not in the vocabulary")
    spec = settings.add_tokens_and_roles(spec, {}, raw=True)
    # For these classes transformers keeps the space before such a token, which SentencePiece trims.
    ordinary = [token.content for token in spec.added_tokens if not token.special]
    if ordinary and settings.choice.name in ("MBart50Tokenizer", "NllbTokenizer"):
        raise ValueError(
            f"with an ordinary added token, such as {ordinary[0]!r}, this folder needs a "
            "tokenizer.json; transformers' save_pretrained writes one"
        )
    return overrides.with_class_post_processor(spec, settings)


def _check_class_is_used(settings: FolderSettings) -> None:
    if settings.choice.is_ignored_by_v5:
        raise ValueError(
            f"transformers 5 ignores the class {settings.choice.name!r} for the model type "
            f"{settings.model_type!r}, so this folder needs a tokenizer.json"
        )


def _llama(path: Path, settings: FolderSettings) -> Spec:
    file = _pieces(path, settings)
    has_prefix = settings.get("add_prefix_space", True)
    spec = _of_pieces(file if has_prefix else sentencepiece.without_prefix(file))
    # The versions differ on the default of `legacy`, so that of version 5 applies.
    legacy = settings.get("legacy", settings.choice.is_ignored_by_v5)
    if not legacy and spec.normalizers[:1] == (n.Prepend(" "),):
        others = spec.normalizers[1:]
        if settings.get("legacy", True):
            spec = replace(spec, normalizers=(n.Prepend(" ", "first"), *others))
        else:
            # Unlike SentencePiece, both versions then add no space to text that starts with one.
            marking = Metaspace("▁", "first", False)
            spec = replace(spec, normalizers=others, pre_tokenizers=(marking,))
    spec = settings.add_tokens_and_roles(spec, _usual("Llama"), raw=True)
    return overrides.with_ends(spec, settings, bos=settings.choice.first.ends is not None)


def _gemma(path: Path, settings: FolderSettings) -> Spec:
    own = _of_pieces(_pieces(path, settings))
    turns = find_ids(own, ["<start_of_turn>", "<end_of_turn>"])
    spec = with_added(own, [AddedToken(0, text, special=True) for text in turns])
    spec = settings.add_tokens_and_roles(spec, _usual("Gemma"), raw=True)
    # The configuration lists runs of "▁" as added tokens, but they must match spaces.
    pieces = {token.id: token for token in own.added_tokens}
    tokens = (t if t.special else pieces.get(t.id, t) for t in spec.added_tokens)
    spec = replace(spec, added_tokens=tuple(tokens))
    return overrides.with_ends(spec, settings, bos=settings.choice.first.ends is not None)


def _with_steps(
    steps: albert_like.Steps,
    frame: Callable[[int, int], PostProcessor],
    controls: tuple[str, ...],
    path: Path,
    settings: FolderSettings,
) -> Spec:
    _check_class_is_used(settings)
    spec, defaults = albert_like.read(path, settings, steps), settings.choice.first.tokens
    tokens = [AddedToken(0, text, special=True) for text in find_ids(spec, controls)]
    spec = settings.add_tokens_and_roles(with_added(spec, tokens), defaults)
    cls, sep = (_named_id(spec, settings, role, defaults) for role in ("cls", "sep"))
    return replace(spec, post_processor=frame(cls, sep))


class _Family(NamedTuple):
    read: Callable[[Path, FolderSettings], Spec]
    # The name or suffix of the family's vocabulary file.
    file: str
    # The names of the family's classes, without "Tokenizer".
    classes: str


_FAMILIES = {
    "BERT": _Family(
        _bert,
        "vocab.txt",
        "Bert DistilBert Electra MobileBert SqueezeBert ConvBert LayoutLM Lxmert",
    ),
    "MPNet": _Family(_mpnet, "vocab.txt", "MPNet"),
    "GPT-2": _Family(_gpt2, "vocab.json", "GPT2"),
    "RoBERTa": _Family(_roberta, "vocab.json", "Roberta Bart Longformer LED"),
    "Qwen2": _Family(_qwen2, "vocab.json", "Qwen2"),
    "T5": _Family(_t5, ".model", "T5"),
    "XLM-R": _Family(_xlm_roberta, ".model", "XLMRoberta"),
    "mBART": _Family(_mbart, ".model", "MBart MBart50"),
    "NLLB": _Family(_nllb, ".model", "Nllb"),
    "M2M100": _Family(_m2m100, ".model", "M2M100"),
    "Llama": _Family(_llama, ".model", "Llama"),
    "Gemma": _Family(_gemma, ".model", "Gemma"),
    "CLIP": _Family(_clip, "vocab.json", "CLIP"),
    "ALBERT": _Family(partial(_with_steps, ALBERT, post_processors.bert, ()), ".model", "Albert"),
    "XLNet": _Family(
        partial(_with_steps, XLNET, post_processors.xlnet, ("<eop>", "<eod>")), ".model", "XLNet"
    ),
    "DeBERTa-v3": _Family(
        partial(_with_steps, DEBERTA, post_processors.bert, ()), ".model", "DebertaV2"
    ),
}


def _family(settings: FolderSettings) -> str | None:
    """The family of the configured class or model type, or None if neither is stated."""
    stated, model_type = settings.tokenizer_class, settings.model_type
    if not stated and not model_type:
        return None
    short = settings.choice.name.removesuffix("Tokenizer")
    for name, family in _FAMILIES.items():
        if short in family.classes.split() and (name != "GPT-2" or model_type in _SPLIT_AS_GPT2):
            return name
    parts = {"tokenizer class": stated, "model type": model_type}
    what = " with the ".join(f"{key} {value!r}" for key, value in parts.items() if value)
    raise LoadError(
        f"{settings.folder}: it has no tokenizer.json, and without one the {what} is not "
        f"supported; the families that are: {', '.join(_FAMILIES)}"
    )


def read_file(path: Path, usual_name: str) -> Spec:
    """Read a `vocab.txt` or `vocab.json`, whatever its name, with the configuration beside it."""
    settings = FolderSettings(path.parent)
    name = _family(settings) or ("BERT" if usual_name == "vocab.txt" else "GPT-2")
    with blaming(path):
        if _FAMILIES[name].file != usual_name:
            raise ValueError(f"the configuration beside it is {name}'s, which has no {usual_name}")
        return settings.add_metadata(_FAMILIES[name].read(path, settings))


def read_folder(settings: FolderSettings, vocabularies: dict[str, Path]) -> Spec:
    """Read a folder, given the plain vocabulary files from `lookup.find_vocabulary`."""
    name = _family(settings)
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
            # Mistral's prompts start with BOS.
            bos = bool(VERSIONED_MODEL.fullmatch(path.name)) and spec.roles.bos is not None
            return settings.add_metadata(
                overrides.with_ends(
                    settings.add_tokens_and_roles(spec, {}, raw=True), settings, bos
                )
            )
    family = _FAMILIES[name]
    if family.file not in vocabularies:
        raise LoadError(f"{settings.folder}: the {name} family's {family.file} file is missing")
    with blaming(vocabularies[family.file]):
        return settings.add_metadata(family.read(vocabularies[family.file], settings))
