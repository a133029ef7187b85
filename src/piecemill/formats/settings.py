"""What a folder with no `tokenizer.json` says about its tokenizer's options and added tokens."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from piecemill.formats import config
from piecemill.formats.files import blaming
from piecemill.spec import AddedToken, Spec
from piecemill.spec.added import find_ids, with_added
from piecemill.spec.component import Count

_Value = TypeVar("_Value")
_NAMED = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")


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
        own, special_map, self.model = (config.read_object(folder / name) for name in config.FILES)
        # Where the newer file lists the added tokens, transformers ignores the older one.
        self.values = special_map | own if "added_tokens_decoder" in own else own | special_map

    def get(self, key: str, default: _Value, kind: Any = None) -> _Value:
        """A setting, which must be null or of the default's type."""
        if (value := self.values.get(key)) is None:
            return default
        with blaming(f"{self._folder / config.FILES[0]}: {key}"):
            converted: _Value = msgspec.convert(value, kind or type(default))
            return converted

    def token(self, role: str) -> str:
        """The text of the token that has a role, or "" if none is named."""
        token: str | _Token = self.get(f"{role}_token", "", str | _Token)
        return token if isinstance(token, str) else token.content

    def complete(self, spec: Spec, defaults: Mapping[str, str], raw: bool = False) -> Spec:
        """The spec with its added tokens and roles.

        `defaults` names the family's special tokens by role. With `raw`, every token is matched
        before the text is normalized.
        """
        usual = find_ids(spec, list(defaults.values()))
        numbered = list(self._numbered())
        known = usual.keys() | {token.content for token in numbered}
        values = {f"{role}_token": name for role, name in defaults.items() if name in known}
        values |= self.values
        named = list(self._named(values))
        specials = {token.content for token in named}
        numbered = [replace(t, special=t.special or t.content in specials) for t in numbered]
        listed = "added_tokens_decoder" in self.values
        with blaming(self._folder / (config.FILES[0] if listed else "added_tokens.json")):
            spec = _with_numbered(spec, numbered)
        if listed:
            flagged = {token.content for token in numbered}
            named = [token for token in named if token.content not in flagged]
        spec = with_added(spec, named)
        if raw:
            tokens = (t if t.verbatim else replace(t, normalized=False) for t in spec.added_tokens)
            spec = replace(spec, added_tokens=tuple(tokens))
        return config.with_settings(spec, values, self.model)

    def _numbered(self) -> Iterator[AddedToken]:
        if "added_tokens_decoder" in self.values:
            listed: dict[str, _Token] = self.get("added_tokens_decoder", {}, dict[str, _Token])
            with blaming(self._folder / config.FILES[0]):
                ids = msgspec.convert(list(listed), list[Count], strict=False)
            yield from (token.added(id) for id, token in zip(ids, listed.values(), strict=True))
            return
        path = self._folder / "added_tokens.json"
        with blaming(path):
            by_text = msgspec.convert(config.read_object(path), dict[str, Count])
        yield from (_Token(text).added(id) for text, id in by_text.items())

    def _named(self, values: Mapping[str, Any]) -> Iterator[AddedToken]:
        rows = [(role, values.get(f"{role}_token")) for role in _NAMED]
        for key in ("additional_special_tokens", "extra_special_tokens"):
            more: list[Any] | dict[str, Any] = self.get(key, [], list[Any] | dict[str, Any])
            rows += [(key, token) for token in (more.values() if isinstance(more, dict) else more)]
        for role, value in rows:
            if value:
                with blaming(self._folder / config.FILES[0]):
                    token = msgspec.convert(value, str | _Token)
                if isinstance(token, str):
                    # The makers' `<mask>` stands for a word with its space.
                    token = _Token(token, lstrip=role == "mask" and token == "<mask>")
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
