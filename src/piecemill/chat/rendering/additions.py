"""The tags, filters and global names that transformers adds to Jinja for a chat template."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

import msgspec
from jinja2 import TemplateError, nodes, utils
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension
from jinja2.parser import Parser

from piecemill.chat.rendering.size_limit import built, check_size, checked, joined, size_of


class Generation(Extension):
    """`{% generation %}`, which is only a scope here, since labels do not need it."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class Namespace(utils.Namespace):
    """`namespace()`. It keeps its values where the sandbox's `getattr` can read them directly."""

    __getattribute__ = object.__getattribute__

    def __init__(self, /, *arguments: Any, **items: Any) -> None:
        self._values: dict[Any, Any] = {}
        for name, value in dict(*arguments, **items).items():
            self[name] = value

    def __getattr__(self, name: str) -> Any:
        if name not in self._values:
            raise AttributeError(name)
        return self._values[name]

    def __setitem__(self, name: Any, value: Any) -> None:
        if isinstance(name, str) and name[:1] == "_":
            raise SecurityError(
                f"a namespace cannot hold {name!r}, which starts with an underscore"
            )
        self._values[name] = value

    def __repr__(self) -> str:
        return str(built(f"<Namespace {checked(self._values)!r}>"))


class Dict:
    """The global `dict`. It is an instance, so a template cannot reach a class's attributes."""

    def __call__(self, /, *arguments: Any, **items: Any) -> dict[Any, Any]:
        return dict(*arguments, **items)

    def fromkeys(self, *arguments: Any) -> dict[Any, Any]:
        return dict.fromkeys(*arguments)


def raise_exception(message: object) -> NoReturn:
    """The function that a template calls to refuse a chat."""
    raise TemplateError(str(message))


@lru_cache(32)
def _json_encoder(ensure_ascii: bool, indent: Any, separators: Any, sort_keys: bool) -> Any:
    options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    # A template's lists and dicts cannot contain themselves, so no check for cycles is needed.
    return json.JSONEncoder(ensure_ascii=ensure_ascii, check_circular=False, **options)


def tojson(
    x: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """`json.dumps`. Unlike Jinja's own filter, it escapes no HTML and keeps the keys' order."""
    if type(x) is str and not ensure_ascii and indent is separators is None:
        # This gives the same text several times as fast, but refuses a lone surrogate.
        with suppress(UnicodeEncodeError):
            return msgspec.json.encode(x).decode()
    separators = None if separators is None else tuple(separators)
    encoder = _json_encoder(bool(ensure_ascii), indent, separators, bool(sort_keys))
    if indent is None and separators is None:
        return str(encoder.encode(x))
    # The spacing is repeated for every item, so the text can be far larger than the value.
    check_size(indent if isinstance(indent, int) else size_of(indent))
    return joined(encoder.iterencode(x))
