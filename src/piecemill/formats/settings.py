"""What a folder's configuration says about its tokenizer's options and added tokens."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from piecemill.formats import chat_templates, classes, config, files
from piecemill.formats.files import blaming
from piecemill.spec import AddedToken, Roles, Spec
from piecemill.spec.added import find_ids, with_added
from piecemill.spec.component import ByteLevel, Count
from piecemill.spec.controls import implied_controls, with_controls

_Value = TypeVar("_Value")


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


class Settings:
    """The configuration files of a folder, as far as they exist."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        own, special_map, self.model = (
            config.read_object(folder / name)
            for name in (files.CONFIG, files.SPECIAL_MAP, files.MODEL_CONFIG)
        )
        self._lists_added = "added_tokens_decoder" in own
        if self._lists_added:
            # transformers then ignores the older file. Here it may still fill in a missing role.
            keys = (f"{role}_token" for role in Roles.__struct_fields__)
            self.values = {key: special_map[key] for key in keys if key in special_map} | own
        else:
            listed = {"additional_special_tokens": own.get("additional_special_tokens")}
            self.values = own | special_map | {k: v for k, v in listed.items() if v}
        stated = self.values.get("tokenizer_class") or self.model.get("tokenizer_class")
        self.tokenizer_class = str(stated or "")
        self.model_type = str(self.model.get("model_type") or "")
        self.group_name = classes.group_name(self.tokenizer_class, self.model_type)
        self.group = classes.GROUPS.get(self.group_name or "", classes.Group())
        # transformers 5 passes over the defaults of a class that another kind of model borrows.
        self.has_own_class = self.model_type in ("", *self.group.model_types.split())

    def get(self, key: str, default: _Value, kind: Any = None) -> _Value:
        """A setting, which must be null or of the default's type."""
        with blaming(self._folder / files.CONFIG):
            value: _Value | None = config.setting(self.values, key, kind or type(default))
        return default if value is None else value

    def token(self, role: str) -> str:
        """The text of the token that has a role, or "" if none is named."""
        token: str | _Token = self.get(f"{role}_token", "", str | _Token)
        return token if isinstance(token, str) else token.content

    def complete(self, spec: Spec, defaults: Mapping[str, str], raw: bool = False) -> Spec:
        """The spec of a bare vocabulary with its added tokens and roles.

        `defaults` names the family's special tokens by role. With `raw`, every token is matched
        before the text is normalized.
        """
        usual = find_ids(spec, list(defaults.values()))
        numbered = list(self._numbered())
        known = usual.keys() | {token.content for token in numbered}
        values = {f"{role}_token": name for role, name in defaults.items() if name in known}
        values |= self.values
        named = list(self._named(values, strips_mask=True))
        specials = {token.content for token in named}
        numbered = [replace(t, special=t.special or t.content in specials) for t in numbered]
        with blaming(self._folder / (files.CONFIG if self._lists_added else files.ADDED_TOKENS)):
            spec = _with_numbered(spec, numbered)
        if self._lists_added:
            flagged = {token.content for token in numbered}
            named = [token for token in named if token.content not in flagged]
        spec = with_added(spec, named)
        if raw:
            tokens = (t if t.verbatim else replace(t, normalized=False) for t in spec.added_tokens)
            spec = replace(spec, added_tokens=tuple(tokens))
        return config.with_roles(spec, values, self.model)

    def extend(self, spec: Spec) -> Spec:
        """The spec of a `tokenizer.json` with the added tokens that only the configuration has.

        As in transformers, new tokens take the next ids, in the order of those stated for them.
        """
        have = {token.content: token for token in spec.added_tokens}
        new = sorted(self._numbered(), key=lambda token: token.id)
        strips_mask = self.group.tokens.get("mask") == "<mask>"
        named = list(self._named(self.values, strips_mask))
        if self._lists_added:
            new = [token for token in new if have.get(token.content) != token]
        else:
            # The file overrules the older list.
            taken, specials = {t.id for t in have.values()}, {t.content for t in named}
            new = [t for t in new if t.id not in taken and t.content not in have]
            new = [replace(t, normalized=t.content not in specials) for t in new]
        known = have.keys() | {token.content for token in new}
        # `describe` makes control tokens of these.
        new += [replace(token, special=False) for token in named if token.content not in known]
        with blaming(self._folder / files.CONFIG):
            return with_added(spec, new) if new else spec

    def describe(self, spec: Spec, is_model: bool = True) -> Spec:
        """The spec with its roles, control tokens, chat templates, sides and length limit.

        With `is_model`, the defaults of the tokenizer's class fill in what is not stated. Without
        it the spec stands for one file, which means what its home library reads.
        """
        values = dict(self.values)
        usual = self.group.tokens if self.has_own_class else {}
        spec = config.with_roles(spec, values, self.model, usual if is_model else {})
        if is_model:
            values = self._class_defaults(spec) | values
        if templates := chat_templates.read_templates(self._folder):
            values["chat_template"] = templates
        path = self._folder / files.SENTENCE_CONFIG
        with blaming(path):
            if limit := config.setting(config.read_object(path), "max_seq_length", Count):
                values["model_max_length"] = limit
        with blaming(self._folder / files.CONFIG):
            spec = config.with_settings(spec, values, usual)
            named = [text for _, text in spec.named_tokens if text in usual.values()]
            return with_controls(spec, [*named, *implied_controls(spec)]) if is_model else spec

    def _class_defaults(self, spec: Spec) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        # transformers 5 takes Llama's class only if it is stated, and never for bytes.
        on_bytes = any(isinstance(step, ByteLevel) for step in spec.pre_tokenizers)
        taken = self.group_name != "Llama" or (self.tokenizer_class and not on_bytes)
        if taken and self.model_type in self.group.pads_left and spec.stored_padding == b"null":
            defaults["padding_side"] = "left"
        if classes.lacks_type_ids(self.tokenizer_class, self.model_type):
            defaults["model_input_names"] = ["input_ids", "attention_mask"]
        return defaults

    def _numbered(self) -> Iterator[AddedToken]:
        if self._lists_added:
            listed: dict[str, _Token] = self.get("added_tokens_decoder", {}, dict[str, _Token])
            with blaming(self._folder / files.CONFIG):
                ids = msgspec.convert(list(listed), list[Count], strict=False)
            yield from (token.added(id) for id, token in zip(ids, listed.values(), strict=True))
            return
        path = self._folder / files.ADDED_TOKENS
        with blaming(path):
            by_text = msgspec.convert(config.read_object(path), dict[str, Count])
        yield from (_Token(text).added(id) for text, id in by_text.items())

    def _named(self, values: Mapping[str, Any], strips_mask: bool) -> Iterator[AddedToken]:
        rows = [(role, values.get(f"{role}_token")) for role in config.STANDARD_ROLES]
        for key in ("additional_special_tokens", "extra_special_tokens"):
            more: list[Any] | dict[str, Any] = self.get(key, [], list[Any] | dict[str, Any])
            rows += [(key, token) for token in (more.values() if isinstance(more, dict) else more)]
        for role, value in rows:
            if value:
                with blaming(self._folder / files.CONFIG):
                    token = msgspec.convert(value, str | _Token)
                if isinstance(token, str):
                    # The makers' `<mask>` stands for a word with its space.
                    token = _Token(
                        token, lstrip=strips_mask and (role, token) == ("mask", "<mask>")
                    )
                yield token.added(0, special=True)


def _with_numbered(spec: Spec, tokens: Sequence[AddedToken]) -> Spec:
    """Add tokens under the ids that they come with, which must agree with the vocabulary."""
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
