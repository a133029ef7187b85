"""The folders of the sweep, and the texts that each is tried on."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from folder_sweep import layouts, registry

TEXTS = [
    "",
    " ",
    "The value isn't 6:45, so they'll raise an Exception.",
    " the  two   spaces,\ta tab\r\nand\n\n  an indent \n",
    "Übermäßig große Äpfel – l'été, ``quoted'' 1995, the潮水the 港 ПРИВЕТ",
    "e\u0301 ﬁ ½ ＡＢ İ 🙂🙂 a\u00a0b\u200bc madeupword0000",
    "the<s>the </s> the<pad> <unk>the[CLS] [SEP]the<|endoftext|> the",
    "a <mask> b [MASK] c <mask_2> <bos>d<eos> <cls><sep> <PAD> <UNK>",
    "en_XX eng_Latn fra_Latn __en__ <extra_id_0> <extra_id_7> <unk_5> <mask_1> ▁<PRE>",
    "the<eop>the",
    "[QUESTION] <madeupword0> <s>NOTUSED <ent> <start_of_turn>",
    "the <new> the<more>the COVID19 covid19 <end> the <fill> <image>",
]
PAIRS = [(TEXTS[2], TEXTS[4]), (TEXTS[3], "a"), (TEXTS[6], TEXTS[-1])]

_LANGUAGES = {"MBart": "de_DE", "MBart50": "de_DE", "Nllb": "fra_Latn", "M2M100": "de"}
_CASING = {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False}
_SETTINGS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "cased": _CASING | {"keep_accents": True, "split_by_punct": True, "trim_offsets": False},
    "lowered": {"do_lower_case": True, "extra_ids": 3, "offset": 4, "padding_side": "left"},
    "prefix": {"add_prefix_space": True, "legacy": False},
    "legacy prefix": {"add_prefix_space": True, "legacy": True},
    "no prefix": {"add_prefix_space": False},
    "from slow": {"from_slow": True, "legacy": False},
    "both ends": {"add_bos_token": True, "add_eos_token": True},
    "no ends": {"add_bos_token": False, "add_eos_token": False},
    "eos": {"add_eos_token": True, "eos_token": "<end>", "pad_token": "<fill>"},
    "speech": {"language": "french", "task": "translate", "predict_timestamps": True},
}
# Several settings at once, because there are too many model types to try each alone.
_MIXED = _CASING | {"add_eos_token": True, "add_prefix_space": True, "legacy": False}


class Case(NamedTuple):
    """One folder."""

    # The class or the model type that it tests.
    subject: str
    variation: str
    # The class whose vocabulary files it has.
    layout: str
    # JSON files by name. None leaves out one of the layout's.
    files: dict[str, Any]

    @property
    def label(self) -> str:
        return f"{self.subject}: {self.variation}"

    @property
    def has_json(self) -> bool:
        return self.files["tokenizer.json"] is not None

    @property
    def settings(self) -> dict[str, Any]:
        return self.files["tokenizer_config.json"]


def _case(subject: str, variation: str, layout: str, file: Any, settings: Any, **more: Any) -> Case:
    stated = layouts.REQUIRED.get(layout, {}) | settings
    files = {"tokenizer.json": file, "tokenizer_config.json": stated}
    return Case(subject, variation, layout, files | {f"{k}.json": v for k, v in more.items()})


def _stale(file: dict[str, Any]) -> dict[str, Any]:
    """A file whose pipeline options and post-processor all disagree with its class."""
    file = layouts.with_other_post_processor(file)
    normalizer, splitter = file["normalizer"] or {}, file["pre_tokenizer"] or {}
    if normalizer.get("type") == "BertNormalizer":
        flipped = {key: not normalizer[key] for key in ("lowercase", "handle_chinese_chars")}
        return file | {"normalizer": normalizer | flipped | {"strip_accents": False}}
    if splitter.get("type") == "ByteLevel":
        return file | {"pre_tokenizer": layouts.byte_level(not splitter["add_prefix_space"])}
    if [step["type"] for step in normalizer.get("normalizers", [])] == ["Prepend", "Replace"]:
        marker = {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend_scheme": "first",
            "split": False,
        }
        return file | {"normalizer": None, "pre_tokenizer": marker}
    return file


def of_class(root: Path, name: str) -> Iterator[Case]:
    """Folders that state this class."""
    own, stated = layouts.document(root, name), {"tokenizer_class": name}
    if name == registry.GENERIC:
        stated = {"tokenizer_class": f"{name}Fast"}
    if name not in layouts.FAMILY_OF:
        yield _case(name, "own file", name, own, stated)
        yield _case(name, "no file", name, None, stated)
        return
    language = _LANGUAGES.get(name.removesuffix("Tokenizer"), "deu")
    rows = _SETTINGS | {
        "language": {"src_lang": language},
        "legacy language": {"src_lang": language, "legacy_behaviour": True},
    }
    files = {"own file": own, "stale file": _stale(own), "no file": None}
    for kind, file in files.items():
        for variation, settings in rows.items():
            # transformers saves `from_slow` only beside the file that it has just converted.
            if kind != "stale file" or "from_slow" not in settings:
                yield _case(name, f"{kind}, {variation}", name, file, stated | settings)
    # piecemill always treats the post-processor's tokens as control tokens, so they stay listed.
    used = json.dumps(own["post_processor"], ensure_ascii=False)
    bare = own | {"added_tokens": [t for t in own["added_tokens"] if f'"{t["content"]}"' in used]}
    for variation in ("defaults", "lowered"):
        yield _case(name, f"bare file, {variation}", name, bare, stated | rows[variation])
    if layouts.FAMILY_OF[name] in ("GPT2", "Roberta"):
        nested = own | {"pre_tokenizer": layouts.byte_level(False, in_sequence=True)}
        yield _case(name, "sequence, prefix", name, nested, stated | rows["prefix"])
    if name == "M2M100Tokenizer":
        usual = {"language_codes": "m2m100", "additional_special_tokens": [], "src_lang": "zu"}
        yield _case(name, "no file, usual codes", name, None, stated | usual)
    else:
        yield from _with_added_tokens(name, own, stated)


def _with_added_tokens(name: str, own: dict[str, Any], stated: dict[str, Any]) -> Iterator[Case]:
    had = {
        token["id"]: {k: v for k, v in token.items() if k != "id"} for token in own["added_tokens"]
    }
    free = max(len(own["model"]["vocab"]), max(had, default=-1) + 1)
    flags = {"lstrip": False, "rstrip": False, "single_word": False}
    new = {
        free: flags | {"content": "<new>", "lstrip": True, "normalized": False, "special": True},
        free + 1: flags | {"content": "COVID19", "normalized": True, "special": False},
    }
    specials = [token["content"] for token in had.values() if token["special"]]
    listed = {"added_tokens_decoder": had | new, "additional_special_tokens": [*specials, "<more>"]}
    older = {
        "added_tokens": {token["content"]: id for id, token in new.items()},
        "special_tokens_map": {"pad_token": "<fill>"},
    }
    yield _case(name, "own file, listed tokens", name, own, stated | listed)
    yield _case(name, "own file, older lists", name, own, stated, **older)
    named = {"extra_special_tokens": {"image_token": "<image>"}}
    yield _case(name, "own file, named tokens", name, own, stated | named)


def of_model_type(root: Path, model_type: str, own_class: str) -> Iterator[Case]:
    """Folders of this model type, which state no class, its own, or one that many types borrow."""
    config = {"model_type": model_type}
    for name in dict.fromkeys(["", own_class, "BertTokenizer", "LlamaTokenizer"]):
        layout = name or own_class
        file = _stale(layouts.document(root, layout))
        stated = f"{name}Fast" if name == registry.GENERIC else name
        settings = _MIXED | ({"tokenizer_class": stated} if name else {})
        yield _case(
            model_type, f"{name or 'no class'}, mixed", layout, file, settings, config=config
        )
    file = _stale(layouts.document(root, own_class))
    yield _case(model_type, "no class, defaults", own_class, file, {}, config=config)
    yield _case(model_type, "no class, no file", own_class, None, {}, config=config)
