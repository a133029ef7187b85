"""The `show` command. The `display` package draws its output."""

from __future__ import annotations

import os
import shutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from piecemill.cli import chats, inputs, paths, streams
from piecemill.cli.terminal import printable

if TYPE_CHECKING:
    from piecemill import Tokenizer
    from piecemill.display.labels import Panel


@click.command(cls=inputs.FilesCommand)
@inputs.models_option
@click.argument("words", metavar="[TEXT]...", nargs=-1)
@inputs.texts_options
@click.option(
    "--html",
    type=paths.Output(dir_okay=False, allow_dash=True),
    help="Write a self-contained HTML page to this file.",
)
@click.option("--ids/--no-ids", default=True, help="Print each id under its token (the default).")
@click.option("--summary", is_flag=True, help="Print only the table of counts.")
@click.option("--special", is_flag=True, help="Add the model's special tokens.")
@inputs.parse_special_option
@click.option(
    "--color/--no-color", default=None, help="[default: in a terminal, unless NO_COLOR is set]"
)
@chats.options
def show(
    models: tuple[str, ...],
    words: tuple[str, ...],
    files: tuple[str, ...],
    literals: tuple[str, ...],
    html: str | None,
    ids: bool,
    summary: bool,
    special: bool,
    parse_special: bool,
    color: bool | None,
    chat: bool,
    chat_template: str | None,
    generation_prompt: bool,
) -> None:
    """Show a text's tokens, or compare models on it.

    The text is the arguments, the files, or standard input. A space is shown as ·, a tab as →, a
    newline as ↵, and part of a character as its bytes. In a chat, the tokens that have a label for
    training are underlined.

    \b
    Example:
      piecemill show -m openai-community/gpt2 -m FacebookAI/xlm-roberta-base "Привет, 2024"
    """
    from piecemill.base.atomic import atomic_write
    from piecemill.display import console, page
    from piecemill.display.labels import Panel, label_ids

    paths.refuse_as_texts(words)
    words += literals
    chat_options = chats.settings(chat, chat_template, generation_prompt, ["special"])
    if chat_options is not None and bool(words) + len(files) > 1:
        raise click.UsageError("show takes one chat at a time")
    tokenizers = inputs.load_models(models)
    text = "\n".join(inputs.read_texts([" ".join(words)] if words else [], files, lines=False))
    panels = []
    for model, tok in zip(models, tokenizers, strict=True):
        if chat_options is not None:
            where = "argument 1" if words else inputs.describe(files[0] if files else "-")
            panel = partial(_chat_panel, model, tok, parse_special)
            panels.append(chats.call_on(panel, text, chat_options, where))
            continue
        found = tok.encode(text, add_special_tokens=special, parse_special=parse_special)
        panels.append(
            Panel(printable(model), label_ids(found, tok.runtime.vocabulary), len(text.encode()))
        )
    if html == "-":
        inputs.write(page.page(panels))
        return
    if html is not None:
        with atomic_write(Path(html)) as file:
            file.write(page.page(panels).encode())
    has_colours = color is not False and streams.enable_colour()
    if color is None:
        color = has_colours and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
    if summary or html is not None:
        lines = console.comparison(panels)
    else:
        lines = console.report(panels, shutil.get_terminal_size().columns, color, ids)
    for line in lines:
        inputs.write(line + "\n")


def _chat_panel(
    model: str, tok: Tokenizer, parse_special: bool, messages: list[Any], /, **options: Any
) -> Panel:
    from piecemill.chat.calls import labelled
    from piecemill.chat.options import ChatOptions
    from piecemill.display.labels import Panel, label_ids

    rendered, tokens, learned = labelled(
        tok.runtime, messages, parse_special, ChatOptions.of(**options)
    )
    labels = label_ids(tokens.ids.tolist(), tok.runtime.vocabulary)
    marked = [a._replace(learned=b) for a, b in zip(labels, learned.tolist(), strict=True)]
    return Panel(printable(model), marked, len(rendered.encode()))
