"""Reads a folder's configuration files, and applies their tokens and settings to a spec."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from piecemill.base import limits
from piecemill.formats import chat_templates, files, tokenizer_config
from piecemill.formats.files import blaming
from piecemill.formats.folder import class_table
from piecemill.spec import AddedToken, Roles, Spec
from piecemill.spec.added import find_ids, with_added
from piecemill.spec.component import ByteLevel, Count
from piecemill.spec.controls import implied_controls, with_controls

_Value = TypeVar("_Value")
_LISTS = ("additional_special_tokens", "extra_special_tokens")


class _Token(msgspec.Struct):
    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    special: bool = False

    def added(self, id: int, special: bool = False) -> AddedToken:
        special |= self.special
        normalized = not special if self.normalized is None else self.normalized
        flags = (self.single_word, self.lstrip, self.rstrip, normalized, special)
        return AddedToken(id, self.content, *flags)


class FolderSettings:
    """The merged contents of a folder's configuration files, any of which may be missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        own, special_map, self.model = (
            tokenizer_config.read_json_object(folder / name)
            for name in (files.CONFIG, files.SPECIAL_MAP, files.MODEL_CONFIG)
        )
        self._lists_added = "added_tokens_decoder" in own
        # With `added_tokens_decoder`, transformers ignores special_tokens_map.json. We still use
        # that file to fill in a missing role.
        keys = (f"{role}_token" for role in Roles.__struct_fields__)
        self._older_roles = {key: special_map[key] for key in keys if key in special_map}
        if self._lists_added:
            self.values = own
        else:
            listed = {"additional_special_tokens": own.get("additional_special_tokens")}
            self.values = own | special_map | {k: v for k, v in listed.items() if v}
        self.tokenizer_class = str(
            own.get("tokenizer_class") or self.model.get("tokenizer_class") or ""
        )
        # An encoder-decoder model uses its encoder's tokenizer.
        is_pair = self.model.get("model_type") == "encoder-decoder" and not self.tokenizer_class
        inner = self.model.get("encoder") if is_pair else None
        self.model_type = str(
            (inner if isinstance(inner, dict) else self.model).get("model_type") or ""
        )
        self.choice = class_table.choose(self.tokenizer_class, self.model_type)

    def for_file(self, spec: Spec) -> FolderSettings:
        """A copy with the class picked again, because a byte-level `tokenizer.json` changes it."""
        steps = (*spec.normalizers, *spec.pre_tokenizers, *(spec.decoders or ()))
        on_bytes = any(isinstance(step, ByteLevel) for step in steps)
        settings = copy.copy(self)
        settings.choice = class_table.choose(self.tokenizer_class, self.model_type, on_bytes)
        return settings

    def auto_map_class(self) -> str | None:
        """The custom tokenizer class that an `auto_map` names, if there is one."""
        stated = self.values.get("auto_map")
        # transformers uses config.json's `auto_map` only if tokenizer_config.json names no class.
        fallback = None if self.values.get("tokenizer_class") else self.model.get("auto_map")
        for auto_map in (stated, fallback):
            entry = auto_map.get("AutoTokenizer") if isinstance(auto_map, dict) else auto_map
            if names := [name for name in (entry if isinstance(entry, list) else [entry]) if name]:
                return str(names[-1])
        return None

    def get(self, key: str, default: _Value, kind: Any = None) -> _Value:
        """A setting, which must have the default's type or be of `kind`. Null means the default."""
        with blaming(self.folder / files.CONFIG):
            value: _Value | None = tokenizer_config.setting(self.values, key, kind or type(default))
        return default if value is None else value

    def switch(self, key: str, own: bool | None, place: str = "") -> bool | None:
        """The value of a pipeline option once the setting `key` is applied to the file's `own`."""
        if not (outcomes := self.choice.agreed.switches.get(f"{key} {place}".strip())):
            return own
        outcome = outcomes[(None, True, False).index(self.get(key, None, bool))]
        return own if isinstance(outcome, str) else outcome

    def token(self, role: str) -> str:
        """The text of the token that has a role, or "" if none is named."""
        token: str | _Token = self.get(f"{role}_token", "", str | _Token)
        return token if isinstance(token, str) else token.content

    def add_tokens_and_roles(
        self, spec: Spec, defaults: Mapping[str, str], raw: bool = False
    ) -> Spec:
        """Add the configured tokens and roles to a spec that was built from a plain vocabulary.

        `defaults` names the family's special tokens by role. With `raw`, added tokens are matched
        before the text is normalized.
        """
        usual = find_ids(spec, list(defaults.values()))
        numbered = list(self._numbered())
        known = usual.keys() | {token.content for token in numbered}
        values = {f"{role}_token": name for role, name in defaults.items() if name in known}
        values |= self._with_class_tokens()
        named = list(self._named(values))
        specials = {token.content for token in named}
        numbered = [replace(t, special=t.special or t.content in specials) for t in numbered]
        with blaming(self.folder / (files.CONFIG if self._lists_added else files.ADDED_TOKENS)):
            spec = _with_numbered(spec, numbered)
        if self._lists_added:
            flagged = {token.content for token in numbered}
            named = [token for token in named if token.content not in flagged]
        spec = with_added(spec, named)
        if raw:
            tokens = (t if t.verbatim else replace(t, normalized=False) for t in spec.added_tokens)
            spec = replace(spec, added_tokens=tuple(tokens))
        return tokenizer_config.with_roles(spec, values, self.model)

    def add_listed_tokens(self, spec: Spec) -> Spec:
        """Add the tokens that the configuration lists but `tokenizer.json` lacks.

        As in transformers, new tokens get the next free ids, in the order of their stated ids.
        """
        have = {token.content: token for token in spec.added_tokens}
        new = sorted(self._numbered(), key=lambda token: token.id)
        named = list(self._named(self._with_class_tokens()))
        if self._lists_added:
            new = [token for token in new if have.get(token.content) != token]
        else:
            # tokenizer.json takes precedence over added_tokens.json.
            taken, specials = {t.id for t in have.values()}, {t.content for t in named}
            new = [t for t in new if t.id not in taken and t.content not in have]
            new = [replace(t, normalized=t.content not in specials) for t in new]
        known = have.keys() | {token.content for token in new}
        # `add_metadata` later marks these as control tokens.
        new += [replace(token, special=False) for token in named if token.content not in known]
        with blaming(self.folder / files.CONFIG):
            return with_added(spec, new) if new else spec

    def add_metadata(self, spec: Spec, is_model: bool = True) -> Spec:
        """Add the roles, control tokens, chat templates, sides and length limit to a spec.

        With `is_model`, the class's defaults fill in any settings that are not stated. Without it,
        the user loaded a single file, so its ids must not change.
        """
        usual = self.choice.agreed.tokens
        older = {
            k: v for k, v in self._older_roles.items() if k.removesuffix("_token") not in usual
        }
        values = older | self.values
        spec = tokenizer_config.with_roles(spec, values, self.model, usual if is_model else {})
        if is_model:
            values = self._class_defaults(spec) | values
        if templates := chat_templates.read_templates(self.folder):
            values["chat_template"] = templates
        path = next(iter(files.sentence_configs(self.folder)), self.folder / files.SENTENCE_CONFIG)
        with blaming(path):
            if limit := tokenizer_config.length_limit(
                tokenizer_config.read_json_object(path), "max_seq_length"
            ):
                values["model_max_length"] = limit
        with blaming(self.folder / files.CONFIG):
            spec = tokenizer_config.with_settings(spec, values, usual)
            if not is_model:
                return spec
            named = [token.content for token in self._named(self._with_class_tokens())]
            return with_controls(spec, [*named, *implied_controls(spec)])

    def _class_defaults(self, spec: Spec) -> dict[str, Any]:
        agreed = self.choice.agreed
        defaults: dict[str, Any] = {"model_input_names": agreed.input_names}
        if agreed.pads_left and spec.stored_padding == b"null":
            defaults["padding_side"] = "left"
        return defaults

    def _with_class_tokens(self) -> dict[str, Any]:
        """The settings, with the class's default special tokens filled in."""
        agreed = self.choice.agreed
        usual: dict[str, Any] = {f"{role}_token": text for role, text in agreed.tokens.items()}
        values = usual | self.values
        if all(values.get(key) in (None, {}) for key in _LISTS):
            values["additional_special_tokens"] = self._class_extras()
        return values

    def _class_extras(self) -> list[Any]:
        agreed = self.choice.agreed
        extras = agreed.extras
        if "<extra_id_0>" in extras:
            count = self.get("extra_ids", len(extras))
            limits.check("extra_ids", count, limits.VOCABULARY_IDS)
            return [f"<extra_id_{number}>" for number in range(count)]
        if "<unk_2>" in extras:
            count = self.get("offset", len(extras) + 1)
            limits.check("offset", count, limits.VOCABULARY_IDS)
            extras = [extras[0], *(f"<unk_{number}>" for number in range(2, count))]
        renamed = {text: self.values.get(key, text) for key, text in agreed.extra_settings.items()}
        return [renamed.get(text, text) for text in extras]

    def _numbered(self) -> Iterator[AddedToken]:
        if self._lists_added:
            listed: dict[str, _Token] = self.get("added_tokens_decoder", {}, dict[str, _Token])
            with blaming(self.folder / files.CONFIG):
                ids = msgspec.convert(list(listed), list[Count], strict=False)
            yield from (token.added(id) for id, token in zip(ids, listed.values(), strict=True))
            return
        path = self.folder / files.ADDED_TOKENS
        with blaming(path):
            by_text = msgspec.convert(tokenizer_config.read_json_object(path), dict[str, Count])
        yield from (_Token(text).added(id) for text, id in by_text.items())

    def _named(self, values: Mapping[str, Any]) -> Iterator[AddedToken]:
        rows = [(role, values.get(f"{role}_token")) for role in tokenizer_config.STANDARD_ROLES]
        with blaming(self.folder / files.CONFIG):
            for key in _LISTS:
                more = tokenizer_config.setting(values, key, list[Any] | dict[str, Any]) or []
                rows += [(key, t) for t in (more.values() if isinstance(more, dict) else more)]
            tokens = [(role, msgspec.convert(value, str | _Token)) for role, value in rows if value]
        for role, token in tokens:
            if isinstance(token, str):
                flags = self.choice.agreed.flags.get(role, [])
                token = _Token(token, lstrip="lstrip" in flags, normalized="normalized" in flags)
            yield token.added(0, special=True)


def _with_numbered(spec: Spec, tokens: Sequence[AddedToken]) -> Spec:
    """Add tokens that have fixed ids. Raises ValueError if one conflicts with the vocabulary."""
    by_id = {token.id: token for token in spec.added_tokens}
    ids = find_ids(spec, [token.content for token in tokens])
    for token in filter(lambda token: token.content, tokens):
        id, text = token.id, token.content
        holder = by_id[id].content if id in by_id else spec.model.vocab.token(id)
        if holder not in (None, text):
            raise ValueError(f"duplicate id {id}: both {holder!r} and {text!r} have it")
        if ids.setdefault(text, id) != id:
            raise ValueError(f"duplicate token {text!r}: it has the ids {ids[text]} and {id}")
        by_id[id] = replace(token, special=token.special or (id in by_id and by_id[id].special))
    return replace(spec, added_tokens=tuple(by_id[id] for id in sorted(by_id)))
