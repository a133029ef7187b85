"""The options that the chat methods share. Importing this does not import Jinja."""

from __future__ import annotations

from typing import Any, NamedTuple


class ChatOptions(NamedTuple):
    """Not yet validated. `Tokenizer.render_chat` describes them."""

    tools: Any
    documents: Any
    add_generation_prompt: bool
    continue_final_message: bool | str
    chat_template: str | None
    variables: dict[str, Any]

    @classmethod
    def of(cls, /, **keywords: Any) -> ChatOptions:
        """The options of a call with these keywords."""
        return cls._make(
            [*map(keywords.pop, cls._fields[:-1], (None, None, False, False, None)), keywords]
        )
