"""A chat's text."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

from jinja2 import Template, TemplateError, TemplateSyntaxError

from piecemill.chat.inputs import Chat
from piecemill.chat.rendering.sandbox import Sandbox, run

_Result = TypeVar("_Result")
sandbox = cache(Sandbox)


def blaming_template(step: Callable[..., _Result], *arguments: Any) -> _Result:
    """Run a step in which a template could raise anything."""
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
    """All that the template writes."""
    return blaming_template(run, blaming_template(_compiled, chat.source), chat.variables)


def render(chat: Chat) -> str:
    """`Tokenizer.render_chat`."""
    return chat.cut(whole_text(chat))
