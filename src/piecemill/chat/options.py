"""The options that the chat methods share. Importing this module does not import Jinja."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class ChatOptions(NamedTuple):
    """The options as the caller gave them. `Tokenizer.render_chat` describes each."""

    variables: Mapping[str, Any]
    tools: Any = None
    documents: Any = None
    add_generation_prompt: bool = False
    continue_final_message: bool | str = False
    chat_template: str | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    adapt: bool = True

    @classmethod
    def of(cls, /, **keywords: Any) -> ChatOptions:
        """The options of a call that has these keywords."""
        named = {name: keywords.pop(name) for name in cls._fields[1:] if name in keywords}
        return cls(keywords, **named)
