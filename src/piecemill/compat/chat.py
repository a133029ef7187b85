"""transformers' `apply_chat_template`, rendered by piecemill's quicker sandbox."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from piecemill.chat.inputs import prepare
from piecemill.chat.rendering import render

_FOR_THE_CALL = {"padding": False, "truncation": False, "max_length": None, "return_tensors": None}
_FOR_THE_TEMPLATE = {"tools", "documents", "add_generation_prompt", "continue_final_message"}
# Versions of transformers differ in what they do to a message before the template sees it.
_PROBE = "{{ messages }} {{ tools }} {{ documents }}"
_PROBE_MESSAGES = [{"role": "assistant", "content": None, "reasoning": "a", "image": b""}]
_AGREES: dict[Callable[..., Any], bool] = {}


@cache
def _parameters(original: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(original).parameters) - _FOR_THE_TEMPLATE


@cache
def _returns_dict(original: Callable[..., Any]) -> bool:
    return bool(inspect.signature(original).parameters["return_dict"].default)


def _agrees(tokenizer: Any, original: Callable[..., Any]) -> bool:
    if original not in _AGREES:
        theirs = None
        with suppress(Exception):  # An older version may raise anything.
            theirs = original(tokenizer, _PROBE_MESSAGES, chat_template=_PROBE, tokenize=False)
        _AGREES[original] = theirs == render(prepare(_PROBE, _PROBE_MESSAGES))
    return _AGREES[original]


def apply_chat_template(
    tokenizer: Any, original: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    """As the original, which still takes whatever is unusual, and raises every error."""
    rest = dict(options)
    chats = arguments[0] if arguments else rest.pop("conversation", None)
    tokenize, return_dict = rest.pop("tokenize", True), rest.pop("return_dict", None)
    call = {name: rest.pop(name, default) for name, default in _FOR_THE_CALL.items()}
    more = rest.pop("tokenizer_kwargs", None) or {}
    template = rest.pop("chat_template", None)
    if (sanitize := rest.pop("sanitize_control_tokens", None)) is None:
        sanitize = tokenize and getattr(tokenizer, "sanitize_control_tokens", False)
    needs_original = rest.pop("return_assistant_tokens_mask", False) or sanitize
    is_usual = len(arguments) < 2 and type(chats) is list and _parameters(original).isdisjoint(rest)
    if needs_original or not (is_usual and chats and _agrees(tokenizer, original)):
        return original(tokenizer, *arguments, **options)
    source = tokenizer.get_chat_template(template, rest.get("tools"))
    variables, is_batch = tokenizer.special_tokens_map | rest, type(chats[0]) is list
    texts = None
    if all(type(rest.get(name)) in (list, type(None)) for name in ("tools", "documents")):
        with suppress(TypeError, ValueError):
            texts = [
                render(prepare(source, c, **variables)) for c in (chats if is_batch else [chats])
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
