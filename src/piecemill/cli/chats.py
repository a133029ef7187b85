"""What the commands that take chats share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from piecemill.cli import inputs, paths

_Result = TypeVar("_Result")
template_option = click.option(
    "--chat-template",
    type=paths.Input(dir_okay=False),
    help="A Jinja file to use in place of the model's chat template.",
)
options = inputs.together(
    click.option(
        "--chat", is_flag=True, help="Each text is JSON: a list of messages, or an object with one."
    ),
    template_option,
    click.option(
        "--generation-prompt", is_flag=True, help="With --chat, open the assistant's next turn."
    ),
)


def settings(
    chat: bool, template: str | None, generation_prompt: bool = False, excluded: Iterable[str] = ()
) -> dict[str, Any] | None:
    """The options for `encode_chat`, or None without `--chat`, which rules `excluded` ones out."""
    if not chat:
        if template is not None or generation_prompt:
            given = "--generation-prompt" if generation_prompt else "--chat-template"
            raise click.UsageError(f"{given} needs --chat")
        return None
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in excluded and context.get_parameter_source(name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} does not apply to a chat")
    stated: dict[str, Any] = {"add_generation_prompt": True} if generation_prompt else {}
    return stated if template is None else stated | {"chat_template": inputs.read_file(template)}


def each(
    method: Callable[..., _Result],
    arguments: Sequence[str],
    files: Sequence[str],
    lines: bool,
    stated: dict[str, Any],
) -> Iterator[_Result]:
    """Call a method such as `encode_chat` on each chat."""
    sources: list[tuple[str, list[str], list[str]]]
    sources = [(f"argument {n}", [text], []) for n, text in enumerate(arguments, 1)]
    sources += [(inputs.describe(name), [], [name]) for name in files or ["-"] * (not arguments)]
    for where, texts, names in sources:
        for number, text in enumerate(inputs.read_texts(texts, names, lines), 1):
            if lines and not text.strip():
                continue
            yield one(method, text, stated, where + f", line {number}" * lines)


def one(method: Callable[..., _Result], text: str, stated: dict[str, Any], where: str) -> _Result:
    """Call the method on a chat in JSON. An error says where the chat is."""
    from piecemill.chat.records import read_chat

    try:
        messages, own = read_chat(text)
        return method(messages, **own | stated)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where}: {error}") from None
