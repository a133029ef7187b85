"""The files beside a saved `tokenizer.json`, with which `AutoTokenizer` reads it as we do."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import msgspec

from piecemill.formats import chat_templates, config, files
from piecemill.formats.sources import read_source
from piecemill.formats.tokenizer_json import token_fields
from piecemill.spec import Roles, Spec
from piecemill.spec.component import ByteLevel
from piecemill.spec.controls import token_names
from piecemill.spec.normalizers import BertNormalizer

# With these, transformers rebuilds parts of the pipeline and passes over the file's.
_REBUILDING = """
    tokenizer_class auto_map fast_tokenizer_files do_lower_case strip_accents tokenize_chinese_chars
    add_prefix_space trim_offsets add_bos_token add_eos_token legacy
"""


def companions(spec: Spec, folder: Path) -> dict[Path, bytes | None]:
    """Each file to write into the folder, or with None to remove, as it would overrule the spec."""
    changes: dict[Path, bytes | None] = {folder / files.CONFIG: _encode(_settings(spec, folder))}
    if spec.chat_templates and chat_templates.read_templates(folder) != dict(spec.chat_templates):
        changes |= dict.fromkeys(chat_templates.template_files(folder).values())
    sentences = config.read_object(folder / files.SENTENCE_CONFIG)
    limit = spec.model_max_length
    if limit and sentences.get("max_seq_length") not in (None, limit):
        changes[folder / files.SENTENCE_CONFIG] = _encode(sentences | {"max_seq_length": limit})
    return changes


def _encode(settings: dict[str, Any]) -> bytes:
    return json.dumps(settings, indent=2).encode() + b"\n"


def _settings(spec: Spec, folder: Path) -> dict[str, Any]:
    earlier = config.read_object(folder / files.CONFIG)
    stale = {f"{role}_token" for role in config.stated_names(earlier)}
    stale |= {"additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"}
    settings: dict[str, Any] = {}
    if not _has_same_pipeline(spec, folder):
        stale.update(_REBUILDING.split())
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    settings |= {key: value for key, value in earlier.items() if key not in stale}
    settings |= msgspec.json.decode(spec.stored_settings) | _pipeline_options(spec)
    names = {f"{role}_token": text for role, text in token_names(spec).items()}
    settings |= {f"{role}_token": None for role in Roles.__struct_fields__} | names
    # Stating a guess would change the text of a chat. The reader guesses again.
    for key in (f"{role}_token" for role in spec.guessed_roles):
        if any(key in template for _, template in spec.chat_templates):
            settings.pop(key, None)
    own = {k: v for k, v in names.items() if k.removesuffix("_token") not in config.STANDARD_ROLES}
    if own:
        settings["extra_special_tokens"] = own
    # With this list, an older special_tokens_map.json or added_tokens.json is not read.
    rows = map(token_fields, spec.added_tokens)
    settings["added_tokens_decoder"] = {row.pop("id"): row for row in rows}
    settings["model_input_names"] = spec.input_names
    settings |= {"padding_side": spec.padding_side, "truncation_side": spec.truncation_side}
    if spec.model_max_length is not None:
        settings["model_max_length"] = spec.model_max_length
    if isinstance(template := spec.chat_template, dict):
        settings["chat_template"] = [{"name": k, "template": v} for k, v in template.items()]
    elif template:
        settings["chat_template"] = template
    return settings


def _pipeline_options(spec: Spec) -> dict[str, Any]:
    """Unless these are stated, transformers may put its defaults in the place of the file's."""
    match spec.normalizers, spec.pre_tokenizers:
        case _, [ByteLevel(add_prefix_space=adds)]:
            return {"add_prefix_space": adds}
        case [BertNormalizer() as step], _:
            return {
                "do_lower_case": step.lowercase,
                "strip_accents": step.strip_accents,
                "tokenize_chinese_chars": step.handle_chinese_chars,
            }
        case _:
            return {}


def _has_same_pipeline(spec: Spec, folder: Path) -> bool:
    """Whether the folder's class and its options still fit, as when a model is saved in place."""
    try:
        there = read_source(folder)
    except (ValueError, OSError):
        return False
    parts = ("normalizers", "pre_tokenizers", "template", "decoders")
    same = all(getattr(there, part) == getattr(spec, part) for part in parts)
    return same and type(there.model) is type(spec.model)
