"""The renderers of the vLLM plug-in. vLLM imports this once one of its modes is chosen."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from piecemill.compat.vllm import hook_streams, served
from piecemill.loading import load

_HfRenderer: Any = import_module("vllm.renderers.hf").HfRenderer
# A request's template variables are passed on, and must not be able to set the last of these.
_NOT_FOR_THE_TEMPLATE = ("tokenize", "return_dict", "parse_special")


class Renderer(_HfRenderer):  # type: ignore[misc]
    """vLLM's renderer for Hugging Face models, with its ids and its text."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        hook_streams()
        # For a few types of model vLLM loads the tokenizer itself, whatever the mode.
        super().__init__(config, None if tokenizer is None else served(tokenizer))


class UnforgeableRenderer(Renderer):
    """Takes a chat's ids from `encode_chat`, so that only the template makes control ids."""

    def __init__(self, config: Any, tokenizer: Any) -> None:
        if tokenizer is None:
            raise ValueError("the tokenizer mode piecemill-unforgeable needs a tokenizer")
        super().__init__(config, copy.copy(tokenizer))
        host = self.tokenizer
        # vLLM chooses the template and its variables, and then calls this.
        host.apply_chat_template = partial(_chat, load(host), host.apply_chat_template)

    def render_messages(self, messages: Any, params: Any) -> Any:
        return _only_text(super().render_messages(messages, _asking_for_ids(params)))

    async def render_messages_async(self, messages: Any, params: Any) -> Any:
        return _only_text(await super().render_messages_async(messages, _asking_for_ids(params)))


def _asking_for_ids(params: Any) -> Any:
    """vLLM otherwise renders text and encodes that, by when no one knows who wrote what."""
    return replace(params, chat_template_kwargs=params.chat_template_kwargs | {"tokenize": True})


def _chat(tok: Any, original: Any, /, conversation: Any, **options: Any) -> Any:
    """`apply_chat_template`. A renderer's call asks for plain ids, whatever its request says."""
    if not options.get("tokenize", True) or options.get("return_dict", True):
        return original(conversation, **options)
    for name in _NOT_FOR_THE_TEMPLATE:
        options.pop(name, None)
    return tok.encode_chat(conversation, **options)


def _only_text(rendered: tuple[Any, dict[str, Any]]) -> Any:
    """vLLM writes the placeholders of other parts into the messages, where they would stay text."""
    prompt = rendered[1]
    if prompt.get("multi_modal_data") or "prompt_embeds" in prompt:
        raise ValueError(
            "the tokenizer mode piecemill-unforgeable takes only text in a chat, "
            "and no images, audio, video or embeddings"
        )
    return rendered
