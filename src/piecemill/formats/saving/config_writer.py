"""Writes the configuration files that make `AutoTokenizer` read a saved folder as we do."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from piecemill.formats import chat_templates, files, tokenizer_config
from piecemill.formats.json.tokenizer_json import token_fields
from piecemill.formats.saving import class_choice
from piecemill.formats.saving.destination import Destination
from piecemill.spec import Roles, Spec
from piecemill.spec.added import find_ids
from piecemill.spec.component import ByteLevel
from piecemill.spec.controls import token_names
from piecemill.spec.normalizers import BertNormalizer

# These settings make transformers rebuild parts of the pipeline instead of using the file's.
_REBUILDING = """
    do_lower_case strip_accents tokenize_chinese_chars add_prefix_space trim_offsets add_bos_token
    add_eos_token legacy
"""
# These settings make transformers read another file, or change the ids under any class.
_REDIRECTING = """
    fast_tokenizer_files from_slow tokenizer_file vocab_file merges_file special_tokens_map_file
    fix_mistral_regex split_special_tokens
"""


def config_changes(destination: Destination) -> dict[Path, bytes | None]:
    """The new content of each file. None means that the file must be removed."""
    spec, folder = destination.spec, destination.folder
    settings = _settings(destination)
    changes: dict[Path, bytes | None] = {folder / files.CONFIG: _encode(settings)}
    if spec.chat_templates and chat_templates.read_templates(folder) != dict(spec.chat_templates):
        changes |= dict.fromkeys(chat_templates.template_files(folder).values())
    updates = {
        folder / files.ADDED_TOKENS: partial(_added_tokens, spec),
        folder / files.SPECIAL_MAP: partial(_special_tokens, settings),
    }
    for path in files.sentence_configs(folder):
        updates[path] = partial(_sentence_settings, destination)
    for path, update in updates.items():
        if (old := tokenizer_config.read_json_object(path)) and (new := update(old)) != old:
            changes[path] = _encode(new)
    return changes


def _encode(settings: dict[str, Any]) -> bytes:
    return json.dumps(settings, indent=2).encode() + b"\n"


def _added_tokens(spec: Spec, old: dict[str, Any]) -> dict[str, Any]:
    """Update added_tokens.json. transformers now ignores it, but llama.cpp's converter reads it."""
    outside = (t for t in spec.added_tokens if spec.model.vocab.token(t.id) is None)
    return find_ids(spec, list(old)) | {token.content: token.id for token in outside}


def _special_tokens(settings: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Update special_tokens_map.json, for the programs that still read it."""
    names, extras = (
        tokenizer_config.stated_names(settings),
        tokenizer_config.stated_extras(settings),
    )
    same_names = tokenizer_config.stated_names(old).items() <= names.items()
    if same_names and set(tokenizer_config.stated_extras(old)) <= set(extras):
        return old
    new: dict[str, Any] = {f"{role}_token": text for role, text in names.items()}
    return new | ({"additional_special_tokens": extras} if extras else {})


def _sentence_settings(destination: Destination, old: dict[str, Any]) -> dict[str, Any]:
    """Update the settings that sentence-transformers applies on top of the tokenizer's own."""
    new, limit = dict(old), destination.spec.model_max_length
    if limit and old.get("max_seq_length") is not None:
        new["max_seq_length"] = limit
    if not (destination.has_same_pipeline and destination.has_same_vocabulary):
        new.pop("tokenizer_name_or_path", None)
    if destination.has_same_pipeline:
        return new
    if old.get("do_lower_case"):
        new["do_lower_case"] = False
    for key in ("tokenizer_args", "processor_kwargs"):
        if isinstance(options := old.get(key), dict):
            new[key] = {k: v for k, v in options.items() if k not in _REBUILDING.split()}
    return new


def _tokenizer_class(destination: Destination, stated: str) -> str:
    """The class to name in the settings. An empty one leaves the choice to the model type."""
    # 4.57 does not know version 5's name for the generic class.
    if stated == "TokenizersBackend" or not (stated or destination.model_type):
        return class_choice.GENERIC
    if not destination.suits_class(stated):
        return class_choice.GENERIC
    if destination.has_same_vocabulary:
        return stated
    # The slow class would read an old vocabulary file, so name the fast class.
    return f"{stated.removesuffix('Fast')}Fast" if stated else class_choice.GENERIC


def _kept(destination: Destination) -> dict[str, Any]:
    """The folder's existing settings that do not conflict with the spec, with the class to use."""
    earlier = tokenizer_config.read_json_object(destination.folder / files.CONFIG)
    stale = {f"{role}_token" for role in tokenizer_config.stated_names(earlier)}
    stale |= {"additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"}
    stale |= {"auto_map", *_REDIRECTING.split()}
    if not destination.has_same_pipeline:
        stale.update(_REBUILDING.split())
    kept = {key: value for key, value in earlier.items() if key not in stale}
    if name := _tokenizer_class(destination, str(earlier.get("tokenizer_class") or "")):
        kept["tokenizer_class"] = name
    # Remove the custom tokenizer from `auto_map`, but keep other entries, such as a processor.
    if isinstance(code := earlier.get("auto_map"), dict) and code.keys() - {"AutoTokenizer"}:
        kept["auto_map"] = {key: value for key, value in code.items() if key != "AutoTokenizer"}
    return kept


def _ends(spec: Spec, kept: dict[str, Any]) -> dict[str, bool]:
    """Slow classes and llama.cpp take BOS and EOS from these settings, not the post-processor."""
    single, roles = spec.post_processor.single, spec.roles
    if not single:
        return {}
    ends = {"add_bos_token": single[0].id == roles.bos, "add_eos_token": single[-1].id == roles.eos}
    # If the post-processor adds nothing, say so, because llama.cpp may add BOS by default.
    return {key: adds for key, adds in ends.items() if key in kept or len(single) == 1}


def _settings(destination: Destination) -> dict[str, Any]:
    spec, settings = destination.spec, _kept(destination)
    settings |= _ends(spec, settings)
    settings |= msgspec.json.decode(spec.stored_settings) | _pipeline_options(spec)
    names = {f"{role}_token": text for role, text in token_names(spec).items()}
    settings |= {f"{role}_token": None for role in Roles.__struct_fields__} | names
    # Stating a guessed role would change how the chat template renders, so leave it out. Loading
    # the folder makes the same guess again.
    for key in (f"{role}_token" for role in spec.guessed_roles):
        if any(key in template for _, template in spec.chat_templates):
            settings.pop(key, None)
    own = {
        k: v
        for k, v in names.items()
        if k.removesuffix("_token") not in tokenizer_config.STANDARD_ROLES
    }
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
    """Unless these settings are stated, transformers may override the file with its defaults."""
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
