"""Applies the values of a `tokenizer_config.json` that do not change the pipeline.

These are the roles, control tokens, chat templates, sides and length limit. The values may come
from a folder or from the attributes of a transformers object.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from piecemill.formats import chat_templates
from piecemill.formats.files import blaming, is_there, read_bytes
from piecemill.spec import Roles, Spec
from piecemill.spec.added import customary_roles, find_ids
from piecemill.spec.controls import is_bracketed, token_names, with_controls

# transformers gives ids to new special tokens in this order.
STANDARD_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
# Only transformers uses these settings. A spec keeps them so that `save` can write them back.
PASSED_ON = (
    "clean_up_tokenization_spaces",
    "split_special_tokens",
    "processor_class",
    "response_template",
    "chat_control_tokens",
    "sanitize_control_tokens",
)
# transformers writes 1e30 where a model has no limit.
_NO_LIMIT = 10**12


def read_json_object(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if there is no such file."""
    if not is_there(path):
        return {}
    with blaming(path):
        data = read_bytes(path)
        try:
            return msgspec.json.decode(data, type=dict[str, Any])
        except (ValueError, msgspec.MsgspecError):
            # Python's `json` module writes NaN and Infinity, which msgspec refuses.
            import json

            return msgspec.convert(json.loads(data), dict[str, Any])


def length_limit(settings: Mapping[str, Any], key: str) -> int | None:
    """A length limit, which some models write as a string. None means that there is no limit."""
    value = setting(settings, key, int | float | str)
    try:
        limit = float(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"{key}: {value!r} is not a number") from None
    return int(limit) if limit is not None and 0 < limit < _NO_LIMIT else None


def setting(settings: Mapping[str, Any], key: str, kind: Any) -> Any:
    """A setting, checked to be of this type, or None if it is absent or null."""
    try:
        return None if settings.get(key) is None else msgspec.convert(settings[key], kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{key}: {error}") from error


def _text(token: object) -> str:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else ""


def stated_names(settings: Mapping[str, Any]) -> dict[str, str]:
    """The token that the settings name for each role, including custom roles such as "image"."""
    extra = settings.get("extra_special_tokens")
    rows = {**settings, **extra} if isinstance(extra, dict) else settings
    return {
        key.removesuffix("_token"): text
        for key, token in rows.items()
        if key.endswith("_token") and (text := _text(token))
    }


def stated_extras(settings: Mapping[str, Any]) -> list[str]:
    """The special tokens that the settings list without a role."""
    lists = (settings.get(key) for key in ("additional_special_tokens", "extra_special_tokens"))
    tokens = (token for each in lists if isinstance(each, list) for token in each)
    return list(dict.fromkeys(filter(None, map(_text, tokens))))


def with_roles(
    spec: Spec,
    settings: Mapping[str, Any],
    model: Mapping[str, Any] = {},
    usual: Mapping[str, str] = {},
) -> Spec:
    """Fill in the BOS, EOS, PAD and UNK roles.

    Each comes from the first source that has it: the settings, the class's `usual` tokens, the
    spec, its post-processor, the ids in the `model` configuration, and last the customary names.
    """
    names = stated_names(settings)
    ids = find_ids(spec, [*names.values(), *usual.values()])
    specials = {token.id for token in spec.added_tokens if token.special}
    customary = customary_roles(spec.added_tokens)
    implied = _implied_roles(spec)
    roles, guessed = {}, set(spec.guessed_roles)
    for role in Roles.__struct_fields__:
        # A null in the settings says that the model has no such token.
        is_open = settings.get(f"{role}_token", "") is not None
        options = [ids.get(names.get(role, "")), ids.get(usual.get(role, "")) if is_open else None]
        options += [getattr(spec.roles, role), implied.get(role)]
        if is_open:
            stated = model.get(f"{role}_token_id")
            listed = stated if isinstance(stated, list) else [stated]
            # Model configurations often carry default ids that are ordinary tokens here.
            numbered = {id for id in listed if isinstance(id, int) and id in specials}
            if len(numbered) < 2:
                options += [*numbered, customary.get(role)]
        roles[role] = next((id for id in options if id is not None), None)
        if roles[role] != getattr(spec.roles, role):
            guessed.add(role)
    return replace(spec, roles=Roles(**roles), guessed_roles=tuple(sorted(guessed - names.keys())))


def _implied_roles(spec: Spec) -> dict[str, int]:
    """The roles that follow from the post-processor and the padding stored in the file."""
    implied = {}
    padding = msgspec.json.decode(spec.stored_padding) or {}
    name = padding.get("pad_token")
    if isinstance(name, str) and (found := find_ids(spec, [name])):
        implied["pad"] = found[name]
    if single := spec.post_processor.single:
        ends = {"bos": single[0].id, "eos": single[-1].id}
        customary = customary_roles(spec.added_tokens)
        for role, id in ends.items():
            # A language code, such as mBART's en_XX, may stand at either end.
            if id >= 0 and (role not in customary or is_bracketed(spec, id)):
                implied[role] = id
    return implied


def with_settings(spec: Spec, settings: Mapping[str, Any], usual: Mapping[str, str] = {}) -> Spec:
    """Apply the settings other than the roles, which `with_roles` must have filled in already."""
    extras = stated_extras(settings)
    passed_on = {key: settings[key] for key in PASSED_ON if settings.get(key) is not None}
    if extras:
        passed_on["additional_special_tokens"] = extras
    limit = length_limit(
        settings, "model_max_length" if "model_max_length" in settings else "max_len"
    )
    inputs = setting(settings, "model_input_names", tuple[str, ...])
    templates = setting(settings, "chat_template", str | list[Any] | dict[str, str])
    spec = replace(
        spec,
        model_max_length=limit or spec.model_max_length,
        padding_side=_side(settings, "padding_side", spec.stored_padding),
        truncation_side=_side(settings, "truncation_side", spec.stored_truncation),
        model_input_names=None if inputs == spec.input_names else inputs,
        chat_templates=chat_templates.from_setting(templates),
        stored_settings=msgspec.json.encode(passed_on),
    )
    spec = _with_names(spec, settings, usual)
    return with_controls(spec, [*stated_names(settings).values(), *extras])


def _with_names(spec: Spec, settings: Mapping[str, Any], usual: Mapping[str, str]) -> Spec:
    texts = {token.id: token.content for token in spec.added_tokens}
    customary = customary_roles(spec.added_tokens, ("cls", "sep", "mask"))
    names = {role: texts[id] for role, id in customary.items()} | dict(usual)
    names = {role: text for role, text in names.items() if f"{role}_token" not in settings}
    stated = stated_names(settings)
    certain = (
        stated.keys() | (usual.keys() & names.keys()) | (_implied_roles(spec).keys() & {"pad"})
    )
    names |= stated
    known = find_ids(spec, list(names.values()))
    rows = tuple((role, text) for role, text in names.items() if text in known)
    names = token_names(replace(spec, named_tokens=rows))
    guessed = (names.keys() & {*spec.guessed_roles, *customary}) - certain
    rows = tuple(sorted(names.items()))
    return replace(spec, named_tokens=rows, guessed_roles=tuple(sorted(guessed)))


def _side(settings: Mapping[str, Any], key: str, stored: bytes) -> Literal["right", "left"]:
    direction = str((msgspec.json.decode(stored) or {}).get("direction")).lower()
    side = setting(settings, key, Literal["right", "left"]) or direction
    return "left" if side == "left" else "right"


def with_default_settings(spec: Spec) -> Spec:
    """Fill in the roles and defaults of a tokenizer that has no settings."""
    return with_settings(with_roles(spec, {}), {})
