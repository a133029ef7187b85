"""Replaces `apply_chat_template` of `transformers` with piecemill's faster rendering."""

from __future__ import annotations

import inspect
from contextlib import suppress
from functools import cache
from typing import Any

from piecemill.chat.inputs import prepare
from piecemill.chat.rendering import render
from piecemill.integrations.transformers.protocols import (
    FastTokenizer,
    Method,
    Options,
)

_FOR_THE_CALL = {"padding": False, "truncation": False, "max_length": None, "return_tensors": None}
_FOR_THE_TEMPLATE = {"tools", "documents", "add_generation_prompt", "continue_final_message"}
# Versions of transformers differ in what a template may use, and in what they do to a message
# before the template sees it.
_PROBE = """{{ messages }} {{ tools }} {{ documents }} {{ strftime_now is defined }}
  {% for m in messages %}{{ m | tojson(indent=1) }}{% break %}{% endfor %}
"""
_PLAIN = [{"role": "user", "content": "é <a>"}]
_ODD = [*_PLAIN, {"role": "assistant", "content": None, "reasoning": "a", "image": b""}]
_AGREES: dict[Method, tuple[bool, ...]] = {}


@cache
def _parameters(original: Method) -> frozenset[str]:
    return frozenset(inspect.signature(original).parameters) - _FOR_THE_TEMPLATE


@cache
def _returns_dict(original: Method) -> bool:
    return bool(inspect.signature(original).parameters["return_dict"].default)


def _agrees(tokenizer: FastTokenizer, original: Method) -> tuple[bool, ...]:
    """Whether the original renders like piecemill: for plain messages, and for unusual ones."""

    def agrees_on(messages: Any) -> bool:
        theirs = None
        with suppress(Exception):  # An older version may raise anything.
            theirs = original(tokenizer, messages, chat_template=_PROBE, tokenize=False)
        return bool(theirs == render(prepare(_PROBE, messages)))

    if original not in _AGREES:
        _AGREES[original] = agrees_on(_PLAIN), agrees_on(_ODD)
    return _AGREES[original]


def _rendered(source: str, messages: Any, variables: Options, plain_only: bool) -> str:
    chat = prepare(source, messages, **variables)
    if plain_only and (chat.variables["messages"] != messages or chat.unfinished is not None):
        raise ValueError("this version of transformers may render it otherwise")
    return render(chat)


def apply_chat_template(
    tokenizer: FastTokenizer, original: Method, /, *arguments: object, **options: Any
) -> object:
    """Like the original, which still handles unusual calls and raises every error."""
    rest = dict(options)
    chats: Any = arguments[0] if arguments else rest.pop("conversation", None)
    tokenize, return_dict = rest.pop("tokenize", True), rest.pop("return_dict", None)
    call = {name: rest.pop(name, default) for name, default in _FOR_THE_CALL.items()}
    more = rest.pop("tokenizer_kwargs", None) or {}
    template = rest.pop("chat_template", None)
    if (sanitize := rest.pop("sanitize_control_tokens", None)) is None:
        sanitize = tokenize and getattr(tokenizer, "sanitize_control_tokens", False)
    needs_original = rest.pop("return_assistant_tokens_mask", False) or sanitize
    is_usual = len(arguments) < 2 and type(chats) is list and _parameters(original).isdisjoint(rest)
    on_plain, on_all = _agrees(tokenizer, original)
    # Version 4 refuses to give a text as a dict.
    if needs_original or (return_dict and not tokenize) or not (is_usual and chats and on_plain):
        return original(tokenizer, *arguments, **options)
    source = tokenizer.get_chat_template(template, rest.get("tools"))
    variables, is_batch = tokenizer.special_tokens_map | rest, type(chats[0]) is list
    texts = None
    if all(type(rest.get(name)) in (list, type(None)) for name in ("tools", "documents")):
        with suppress(TypeError, ValueError):
            texts = [
                _rendered(source, c, variables, not on_all)
                for c in (chats if is_batch else [chats])
            ]
    if texts is None:
        return original(tokenizer, *arguments, **options)
    rendered = texts if is_batch else texts[0]
    if not tokenize:
        return rendered
    if "return_dict" not in options:
        return_dict = _returns_dict(original)
    encoded = tokenizer(rendered, add_special_tokens=False, **call, **more)
    return encoded if return_dict else encoded["input_ids"]
