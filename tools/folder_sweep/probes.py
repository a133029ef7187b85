"""Measuring what each class and model type does, in the transformers that this process imports."""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from folder_sweep import calling, layouts, registry

# These build on `tokenizers`, but cut words with jieba.
_JIEBA = ("CpmTokenizer", "RoFormerTokenizer")
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_CASING = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_INPUTS = ("input_ids", "token_type_ids", "attention_mask")


def classes(root: Path, names: list[str]) -> dict[str, dict[str, Any] | None]:
    """The fields of piecemill's `ClassBehavior` for each class, or None if it is absent."""
    with tempfile.TemporaryDirectory() as scratch:
        return {name: _behavior(root, Path(scratch), name) for name in names}


def _behavior(root: Path, scratch: Path, name: str) -> dict[str, Any] | None:
    from transformers import PreTrainedTokenizerFast

    if (kind := registry.find_class(name)) is None:
        return {"python": True} if name in registry.class_names() else None
    is_python = name in _JIEBA or not issubclass(kind, PreTrainedTokenizerFast)
    if name not in layouts.FAMILY_OF:
        if not is_python and name != "BlenderbotSmallTokenizer":
            raise LookupError(f"say in layouts.py which vocabulary files {name} reads")
        return {"python": is_python}
    probe = _Probe(root, scratch, name, registry.parameters(kind))
    return {"python": is_python} | probe.tokens() | probe.options() | probe.post_processors()


class _Probe:
    def __init__(self, root: Path, scratch: Path, name: str, defaults: dict[str, Any]) -> None:
        self._root, self._scratch, self._name, self._defaults = root, scratch, name, defaults
        self._file = layouts.document(root, name)

    def _load(self, file: dict[str, Any], **settings: Any) -> Any:
        from transformers import AutoTokenizer

        stated = {"tokenizer_class": self._name} | layouts.REQUIRED.get(self._name, {}) | settings
        files = {"tokenizer.json": file, "tokenizer_config.json": stated}
        folder = Path(tempfile.mkdtemp(dir=self._scratch), "model")
        return AutoTokenizer.from_pretrained(layouts.variant(folder, self._root, self._name, files))

    def tokens(self) -> dict[str, Any]:
        tok = self._load(self._file | {"added_tokens": []})
        named = {role: tok.special_tokens_map.get(f"{role}_token") for role in _ROLES}
        tokens = {role: str(text) for role, text in named.items() if text}
        added = {token.content: token for token in tok.added_tokens_decoder.values()}
        flags = {
            role: [
                flag for flag in ("lstrip", "normalized") if getattr(added.get(text), flag, False)
            ]
            for role, text in tokens.items()
        }
        required = layouts.REQUIRED.get(self._name, {}).get("additional_special_tokens", [])
        listed = getattr(tok, "additional_special_tokens", None) or tok.extra_special_tokens
        extras = [text for text in dict.fromkeys(map(str, listed)) if text not in required]
        renaming = {k: v for k, v in self._defaults.items() if isinstance(v, str) and v in extras}
        module = sys.modules[type(tok).__module__]
        return {
            "tokens": tokens,
            "flags": {role: names for role, names in flags.items() if names},
            "extras": extras,
            "extra_settings": {key: text for key, text in renaming.items() if "token" in key},
            "language_codes": "language_codes" in self._defaults and module.FAIRSEQ_LANGUAGE_CODES,
            "pads_left": tok.padding_side == "left",
            "input_names": [name for name in _INPUTS if name in tok.model_input_names],
        }

    def _outcomes(self, key: str, files: list[dict[str, Any]], read: Callable[[Any], Any]) -> Any:
        """The effect of a setting on a switch, given files that have the switch off and on."""
        found = []
        for settings in ({}, {key: True}, {key: False}):
            off, on = (read(self._load(file, **settings)) for file in files)
            found.append(on if on == off else "file")
        return found

    def options(self) -> dict[str, Any]:
        file, family, states = self._file, layouts.FAMILY_OF[self._name], (False, True)
        switches = {}
        if family in ("Bert", "MPNet"):
            for key, field in _CASING.items():
                files = [file | {"normalizer": file["normalizer"] | {field: on}} for on in states]
                switches[key] = self._outcomes(key, files, partial(_normalizer_field, field))
        if family in ("GPT2", "Qwen2", "Roberta"):
            for place, nested in (("", False), (" in a sequence", True)):
                files = [file | {"pre_tokenizer": layouts.byte_level(on, nested)} for on in states]
                found = self._outcomes("add_prefix_space", files, _adds_space)
                switches[f"add_prefix_space{place}"] = found
        if family == "Roberta" and self._defaults.get("trim_offsets"):
            files = [file | {"post_processor": _trimming(on)} for on in states]
            switches["trim_offsets"] = self._outcomes("trim_offsets", files, _trims)
        marked = []
        if family == "Llama":
            toks = (self._load(file, add_prefix_space=True, legacy=on) for on in states)
            marked = [calling.encode(tok, "</s>the") for tok in toks]
        return {
            "switches": {key: row for key, row in switches.items() if row != ["file"] * 3},
            "marks_spaces": marked[:1] != marked[1:],
        }

    def post_processors(self) -> dict[str, Any]:
        file = layouts.with_other_post_processor(self._file)
        tok = self._load(file)
        found: dict[str, Any] = {"post_processor": self._patterns(tok)}
        if "src_lang" in self._defaults:
            token = self._language_token(tok)
            code = token.strip("_")
            found["language"] = [code, token.replace(code, "{}")]
        found["post_processors_if"] = {
            key: self._patterns(self._load(file, **{key: True}))
            for key in ("add_prefix_space", "legacy_behaviour")
        }
        if tok.is_fast and tok.eos_token:
            on, off = (self._patterns(self._load(file, add_eos_token=x)) for x in (True, False))
            if on != off:
                found["ends"] = [self._defaults[f"add_{role}_token"] for role in ("bos", "eos")]
        return found

    def _language_token(self, tok: Any) -> str:
        return tok.get_lang_token(tok.src_lang) if hasattr(tok, "get_lang_token") else tok.src_lang

    def _patterns(self, tok: Any) -> list[str] | None:
        """The post-processors in terms of roles, or None if they are still those of the file."""
        rows = calling.post_processor(partial(calling.encode, tok))
        if rows[0] == [("$A", 0), (11, 0)]:
            return None
        names = {getattr(tok, f"{role}_token_id"): role for role in reversed(_ROLES)}
        if "src_lang" in self._defaults:
            names[tok.convert_tokens_to_ids(self._language_token(tok))] = "src_lang"
        return [
            " ".join(f"{names.get(id, id)}:{kind}".removesuffix(":0") for id, kind in row)
            for row in rows
        ]


def _normalizer_field(field: str, tok: Any) -> bool | None:
    return json.loads(tok.backend_tokenizer.to_str())["normalizer"][field]


def _adds_space(tok: Any) -> bool:
    first = calling.encode(tok, "the", special=False)[0][0]
    return tok.convert_ids_to_tokens(first).startswith("Ġ")


def _trimming(on: bool) -> dict[str, Any]:
    ends = {"cls": ["<s>", 0], "sep": ["</s>", 2]}
    return {"type": "RobertaProcessing", "trim_offsets": on, "add_prefix_space": False, **ends}


def _trims(tok: Any) -> bool:
    return (2, 6) not in tok.backend_tokenizer.encode("in the").offsets


def model_types(names: list[str]) -> dict[str, tuple[str | None, str | None]]:
    """For each model type, its class if none is stated, and any that overrules a stated one."""
    from transformers import AutoTokenizer, PreTrainedTokenizerBase

    def picked(folder: Path, settings: dict[str, str]) -> str | None:
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        try:
            kind = AutoTokenizer.from_pretrained(folder)
        except Exception:
            return None
        # RAG's class opens two others, and so gives an object.
        return registry.plain_name(getattr(kind, "__name__", type(kind).__name__))

    found = {}
    # Only the choice of class matters, so patch loading to return the class without reading files.
    naming = mock.patch.object(
        PreTrainedTokenizerBase, "from_pretrained", classmethod(lambda kind, *_, **__: kind)
    )
    with tempfile.TemporaryDirectory() as scratch, naming:
        for name in names:
            Path(scratch, "config.json").write_text(json.dumps({"model_type": name}))
            own = picked(Path(scratch), {}) or _registered(name)
            stated = "FunnelTokenizer" if own == "HerbertTokenizer" else "HerbertTokenizer"
            taken = picked(Path(scratch), {"tokenizer_class": stated})
            found[name] = own, None if taken == stated else taken or _overruling(name)
    return found


def _registered(model_type: str) -> str | None:
    """The class of a type that needs a missing library, or more in its configuration."""
    from transformers.models.auto import configuration_auto, tokenization_auto

    row = tokenization_auto.TOKENIZER_MAPPING_NAMES.get(model_type)
    name = (row[1] or row[0]) if isinstance(row, tuple) else row
    is_known = model_type in configuration_auto.CONFIG_MAPPING_NAMES
    return registry.plain_name(name) if name and is_known else None


def _overruling(model_type: str) -> str | None:
    return registry.GENERIC if _registered(model_type) == registry.GENERIC else None
