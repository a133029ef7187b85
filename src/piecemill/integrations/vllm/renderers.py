"""The vLLM plug-in's renderers, which turn a request into a prompt's ids.

vLLM imports this module when one of piecemill's tokenizer modes is chosen.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from importlib import import_module
from typing import Any

from piecemill.calls.runtime import normalize_all
from piecemill.integrations.transformers.protocols import FastTokenizer
from piecemill.integrations.vllm.tokenizer import accelerate_for_vllm, hook_streams
from piecemill.loading import load

# The conversation, and the prompt that was rendered from it.
_Rendered = tuple[object, dict[str, object]]
_HfRenderer: Any = import_module("vllm.renderers.hf").HfRenderer
_MODE = "the tokenizer mode piecemill-unforgeable"
# These options are removed before the template's variables are passed on to `encode_chat`. In
# particular, a request must not be able to set `parse_special`.
_NOT_FOR_THE_TEMPLATE = ("tokenize", "return_dict", "parse_special")
_NOT_VARIABLES = {"chat_template", "tools", "documents"}


class Renderer(_HfRenderer):  # type: ignore[misc]
    """vLLM's renderer for Hugging Face models, running on an accelerated tokenizer."""

    def __init__(self, config: object, tokenizer: FastTokenizer | None) -> None:
        hook_streams()
        # For a few types of model vLLM loads the tokenizer itself, whatever the mode.
        super().__init__(config, None if tokenizer is None else accelerate_for_vllm(tokenizer))


class UnforgeableRenderer(Renderer):
    """Encodes chats with `encode_chat`, so that a message cannot produce a control token."""

    def __init__(self, config: Any, tokenizer: FastTokenizer | None) -> None:
        if tokenizer is None:
            raise ValueError(f"{_MODE} needs a tokenizer")
        if config.model_config.enable_prompt_embeds:
            raise ValueError(f"{_MODE} does not support enable_prompt_embeds")
        super().__init__(config, copy.copy(tokenizer))
        # vLLM chooses the template and its variables, and then calls this.
        self.tokenizer.apply_chat_template = _UnforgeableChats(self.tokenizer).apply

    def render_messages(self, messages: object, params: object) -> _Rendered:
        return _only_text(super().render_messages(messages, _asking_for_ids(params)))

    async def render_messages_async(self, messages: object, params: object) -> _Rendered:
        return _only_text(await super().render_messages_async(messages, _asking_for_ids(params)))


def _asking_for_ids(params: Any) -> object:
    """Make vLLM ask `apply_chat_template` for ids instead of text.

    Once a chat is one string, a control token that the template wrote cannot be told from the same
    characters in a user's message.
    """
    return replace(params, chat_template_kwargs=params.chat_template_kwargs | {"tokenize": True})


class _UnforgeableChats:
    """Calls `encode_chat` after checking the template variables that a request sets.

    `encode_chat` trusts those variables, so a control token in one of them could forge a turn.
    """

    def __init__(self, host: FastTokenizer) -> None:
        self._original, self._roles = host.apply_chat_template, host.special_tokens_map
        self._tok = load(host)
        self._spec = spec = self._tok.runtime.spec
        # The server's template may use any added token in brackets as a control token.
        self._controls = {t.content for t in spec.added_tokens if t.special or t.content[0] in "<["}
        self._starts = tuple({text[:end] for text in self._controls for end in range(1, len(text))})

    def apply(self, /, conversation: Any, **options: Any) -> object:
        """Replaces `apply_chat_template`. The renderer always asks for a plain list of ids."""
        if not options.get("tokenize", True) or options.get("return_dict", True):
            return self._original(conversation, **options)
        for name in _NOT_FOR_THE_TEMPLATE:
            options.pop(name, None)
        for name in options.keys() - _NOT_VARIABLES:
            if self._could_forge(options[name]):
                raise ValueError(f"{_MODE} allows no control token in the variable {name}")
        # vLLM has adapted the messages, and it passes variables that the template may not read.
        own = {name: options.pop(name) for name in list(options) if name.endswith("_token")}
        own["chat_template"] = options.pop("chat_template", None)
        own = self._roles | own | {"adapt": False, "chat_template_kwargs": options}
        return self._tok.encode_chat(conversation, **own)

    def _could_forge(self, value: object) -> bool:
        """Whether a value holds a control token, or ends in a prefix that could become one."""
        if value is None or isinstance(value, int | float):
            return False
        if isinstance(value, dict | list | tuple):
            return any(map(self._could_forge, value.items() if isinstance(value, dict) else value))
        forms = [str(value), *normalize_all(self._spec.normalizers, [str(value)])]
        return any(
            text.rstrip().endswith(self._starts) or any(token in text for token in self._controls)
            for text in forms
        )


def _only_text(rendered: _Rendered) -> _Rendered:
    """Refuse media, because their placeholders in the messages would be encoded as text."""
    prompt = rendered[1]
    if "prompt_token_ids" not in prompt:
        raise RuntimeError("this vLLM rendered a chat as text, which could forge control tokens")
    if prompt.get("multi_modal_data"):
        raise ValueError(f"{_MODE} takes only text in a chat, and no images, audio or video")
    return rendered
