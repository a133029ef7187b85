"""The `--chat` options, and the parsing of chats given as JSON, which several commands share."""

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
adapt_option = click.option(
    "--adapt/--no-adapt",
    default=True,
    help="Adapt messages to the chat template, and refuse a chat of which it would leave out "
    "anything (the default).",
)
options = inputs.option_group(
    click.option(
        "--chat",
        is_flag=True,
        help="Each text is JSON: a list of messages, or a record that holds a chat.",
    ),
    template_option,
    adapt_option,
    click.option(
        "--generation-prompt", is_flag=True, help="With --chat, start the assistant's next turn."
    ),
)


def settings(
    chat: bool, template: str | None, generation_prompt: bool = False, excluded: Iterable[str] = ()
) -> dict[str, Any] | None:
    """Return the options for `encode_chat`, or None without `--chat`.

    `excluded` names the command's options that cannot be combined with `--chat`.
    """
    if not chat:
        if template is not None or generation_prompt:
            given = "--generation-prompt" if generation_prompt else "--chat-template"
            raise click.UsageError(f"{given} needs --chat")
        return None
    refuse_options(excluded)
    chat_options: dict[str, Any] = {"add_generation_prompt": True} if generation_prompt else {}
    if template is not None:
        chat_options["chat_template"] = inputs.read_template(template)
    return chat_options


def refuse_options(excluded: Iterable[str]) -> None:
    """Refuse those of the named options that were given, because the input is a chat."""
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in excluded and context.get_parameter_source(name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} does not apply to a chat")


def call_on_each(
    method: Callable[..., _Result],
    arguments: Sequence[str],
    files: Sequence[str],
    lines: bool,
    chat_options: dict[str, Any],
) -> Iterator[_Result]:
    """Call a method such as `encode_chat` on each chat."""
    sources: list[tuple[str, list[str], list[str]]]
    sources = [(f"argument {n}", [text], []) for n, text in enumerate(arguments, 1)]
    sources += [(inputs.describe(name), [], [name]) for name in files]
    for where, texts, names in sources:
        for number, text in enumerate(inputs.read_texts(texts, names, lines), 1):
            if lines and not text.strip():
                continue
            yield call_on(method, text, chat_options, where + f", line {number}" * lines)


def call_on(
    method: Callable[..., _Result], text: str, chat_options: dict[str, Any], where: str
) -> _Result:
    """Call the method on a chat in JSON. An error says where the chat is."""
    from piecemill.chat.records import read_chat

    try:
        messages, row_options = read_chat(text)
        return method(messages, **row_options | chat_options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where}: {error}") from None
