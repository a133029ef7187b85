"""Renders a chat to text, in Jinja's sandbox."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

from jinja2 import Template, TemplateError, TemplateSyntaxError

from piecemill.chat.inputs import Chat
from piecemill.chat.rendering.sandbox import Sandbox, run
from piecemill.chat.rendering.time_limit import OutOfTimeError

_Result = TypeVar("_Result")
sandbox = cache(Sandbox)


def blaming_template(step: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call `step`, and turn any error into a ValueError that blames the chat template."""
    try:
        return step(*arguments)
    except TemplateSyntaxError as error:
        cause = f"line {error.lineno}: {error.message}"
        raise ValueError(f"the chat template cannot be read: {cause}") from error
    except Exception as error:
        kind = "" if isinstance(error, TemplateError | ValueError) else f"{type(error).__name__}: "
        raise ValueError(f"the chat template failed: {kind}{error}") from error


@lru_cache(64)
def _compiled(source: str) -> Template:
    return sandbox().build(sandbox().parse(source))


def whole_text(chat: Chat) -> str:
    """The template's output, before `continue_final_message` removes its end."""
    return blaming_template(run, blaming_template(_compiled, chat.source), chat.variables)


def text_or_none(chat: Chat) -> str | None:
    """`whole_text`, or None if the template fails. Running out of time is still an error."""
    try:
        return whole_text(chat)
    except ValueError as error:
        if isinstance(error.__cause__, OutOfTimeError):
            raise
        return None


def render(chat: Chat) -> str:
    """The text that `Tokenizer.render_chat` returns."""
    return chat.cut(whole_text(chat))
