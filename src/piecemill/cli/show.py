"""The `show` command. The `display` package draws its output."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from piecemill.cli import chats, inputs, paths, streams
from piecemill.cli.documents import Reader, field_is_given
from piecemill.cli.terminal import printable

if TYPE_CHECKING:
    from piecemill import Tokenizer
    from piecemill.display.labels import Panel


@click.command(cls=inputs.FilesCommand)
@inputs.models_option
@click.argument("words", metavar="[TEXT]...", nargs=-1)
@inputs.texts_options
@inputs.document_options
@click.option(
    "--html",
    type=paths.Output(dir_okay=False, allow_dash=True),
    help="Write a self-contained HTML page to this file.",
)
@click.option("--ids/--no-ids", default=True, help="Print each id under its token (the default).")
@click.option(
    "--summary", is_flag=True, help="Print only the table of counts. Records are read as in count."
)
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
    field: str,
    input_format: str | None,
    html: str | None,
    ids: bool,
    summary: bool,
    special: bool,
    parse_special: bool,
    color: bool | None,
    chat: bool,
    chat_template: str | None,
    adapt: bool,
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
    texts = [" ".join(words)] if words else []
    tokenizers = inputs.load_models(models)
    if summary and html is None:
        count_chat = partial(_count_chat, tokenizers, parse_special, adapt)
        reader = Reader(field, input_format, False, count_chat, chat_options)
        totals = _totals(tokenizers, _documents(reader, texts, files), special, parse_special)
        rows = [(printable(model), *total) for model, total in zip(models, totals, strict=True)]
        inputs.write("".join(f"{line}\n" for line in console.comparison(rows)))
        return
    if field_is_given() or input_format not in (None, "text"):
        raise click.UsageError("show reads records only with --summary, and without --html")
    if chat_options is not None and len(texts) + len(files) > 1:
        raise click.UsageError("show takes one chat at a time")
    text = "\n".join(inputs.read_texts(texts, files, lines=False))
    panels = []
    for model, tok in zip(models, tokenizers, strict=True):
        if chat_options is not None:
            where = "argument 1" if words else inputs.describe(files[0] if files else "-")
            panel = partial(_chat_panel, model, tok, parse_special, adapt=adapt)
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
    if html is not None:
        lines = console.comparison(panel.counts for panel in panels)
    else:
        lines = console.report(panels, shutil.get_terminal_size().columns, color, ids)
    for line in lines:
        inputs.write(line + "\n")


def _documents(reader: Reader, texts: list[str], files: Sequence[str]) -> Iterable[Sequence[Any]]:
    """Batches of documents. Plain texts alone are joined, as they are when tokens are shown."""
    names = inputs.files_or_stdin(files, texts)
    batches = chain(reader.arguments(texts), *map(reader.file, names))
    if reader.chat_settings is None and all(reader.format_of(name) == "text" for name in names):
        return [["\n".join(chain.from_iterable(batches))]]
    return batches


def _count_chat(
    tokenizers: list[Tokenizer],
    parse_special: bool,
    adapt: bool,
    messages: list[Any],
    /,
    **options: Any,
) -> list[tuple[int, int]]:
    """For each tokenizer, the chat's number of tokens and the bytes of its rendered text."""
    return [
        (
            len(tok.encode_chat(messages, parse_special=parse_special, adapt=adapt, **options)),
            len(tok.render_chat(messages, adapt=adapt, **options).encode()),
        )
        for tok in tokenizers
    ]


def _totals(
    tokenizers: list[Tokenizer],
    batches: Iterable[Sequence[Any]],
    special: bool,
    parse_special: bool,
) -> list[tuple[int, int]]:
    """For each tokenizer, the tokens and the bytes of all the documents, which are read once."""
    import numpy as np

    totals = np.zeros((len(tokenizers), 2), np.int64)
    for batch in batches:
        if not isinstance(batch[0], str):
            chats.refuse_options(["special"])
            totals += np.sum(batch, axis=0)
            continue
        totals[:, 1] += sum(len(text.encode()) for text in batch)
        totals[:, 0] += [
            len(
                tok.encode_batch(batch, add_special_tokens=special, parse_special=parse_special).ids
            )
            for tok in tokenizers
        ]
    return [(tokens, text_bytes) for tokens, text_bytes in totals.tolist()]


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
