"""What the configuration files beside a vocabulary say: BOS, EOS, PAD and the length limit."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from piecemill.formats.files import blaming, read_bytes
from piecemill.spec import Roles, Spec
from piecemill.spec.added import customary_roles, find_ids

FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")
# transformers writes 1e30 where a model has no limit.
_NO_LIMIT = 10**12


def read_object(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if there is no such file."""
    if not path.is_file():
        return {}
    with blaming(path):
        # Python's own writer leaves NaN and Infinity in these files, which msgspec refuses.
        import json

        return msgspec.convert(json.loads(read_bytes(path)), dict[str, Any])


def configured(spec: Spec, folder: Path) -> Spec:
    """The spec with the roles and the length limit that a folder's files give it."""
    settings, special_map, model = (read_object(folder / name) for name in FILES)
    return with_settings(spec, special_map | {k: v for k, v in settings.items() if v}, model)


def with_settings(spec: Spec, settings: Mapping[str, Any], model: Mapping[str, Any]) -> Spec:
    """Fill in roles, trusting the tokenizer's settings, then the spec, then the model's ids."""
    names = {}
    for role in Roles.__struct_fields__:
        name = settings.get(f"{role}_token")
        name = name.get("content") if isinstance(name, dict) else name
        if isinstance(name, str):
            names[role] = name
    ids = find_ids(spec, list(names.values()))
    specials = {token.content: token.id for token in spec.added_tokens if token.special}
    customary = customary_roles(specials)
    implied = _implied_roles(spec)
    roles = {}
    for role in Roles.__struct_fields__:
        numbered = model.get(f"{role}_token_id")
        numbered = numbered[0] if isinstance(numbered, list) and numbered else numbered
        # Model configurations often carry default ids that are ordinary tokens here.
        numbered = numbered if isinstance(numbered, int) and numbered in specials.values() else None
        named = ids.get(names[role]) if role in names else None
        options = (
            named,
            getattr(spec.roles, role),
            implied.get(role),
            numbered,
            customary.get(role),
        )
        roles[role] = next((id for id in options if id is not None), None)
    limit = settings.get("model_max_length", settings.get("max_len"))
    usable = isinstance(limit, int | float) and 0 < limit < _NO_LIMIT
    limit = int(limit) if usable else spec.model_max_length
    return replace(spec, roles=Roles(**roles), model_max_length=limit)


def _implied_roles(spec: Spec) -> dict[str, int]:
    """The roles that the template and stored padding show."""
    implied = {}
    padding = msgspec.json.decode(spec.stored_padding) or {}
    name = padding.get("pad_token")
    if isinstance(name, str) and (found := find_ids(spec, [name])):
        implied["pad"] = found[name]
    if single := spec.template.single:
        ends = {"bos": single[0].id, "eos": single[-1].id}
        implied |= {role: id for role, id in ends.items() if id >= 0}
    return implied
