"""`encode`, `decode` and `count`."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from piecemill.cli import chats, inputs
from piecemill.cli.terminal import printable

_BATCH = 4096
_WORTH_A_BATCH = 10_000_000
_lines_option = click.option("--lines", is_flag=True, help="Take each line as a text of its own.")


@click.command(cls=inputs.FilesCommand)
@inputs.model_option
@click.argument("texts", nargs=-1)
@inputs.texts_options
@_lines_option
@inputs.parse_special_option
@inputs.template_options
@click.option("--eos/--no-eos", default=None, help="Force the closing token on or off.")
@click.option("--max-length", type=click.IntRange(min=0), help="Cut to this many ids.")
@chats.options
def encode(
    model: str,
    texts: tuple[str, ...],
    files: tuple[str, ...],
    literals: tuple[str, ...],
    lines: bool,
    chat: bool,
    chat_template: str | None,
    generation_prompt: bool,
    **options: Any,
) -> None:
    """Print the ids of each text on a line.

    The texts are the arguments, the files, or standard input.

    \b
    Example:
      piecemill encode -m FacebookAI/xlm-roberta-base "Hello world"
    """
    from piecemill.cli.digits import format_rows

    inputs.refuse_file_names(texts)
    stated = chats.settings(
        chat, chat_template, generation_prompt, options.keys() - {"parse_special"}
    )
    tok = inputs.load_model(model)
    if stated is not None:
        stated["parse_special"] = options["parse_special"]
        for ids in chats.each(tok.encode_chat, texts + literals, files, lines, stated):
            inputs.write(" ".join(map(str, ids)) + "\n")
        return
    for batch in inputs.batched(inputs.read_texts(texts + literals, files, lines), _BATCH):
        sys.stdout.buffer.writelines(format_rows(tok.encode_batch(batch, **options)))


# Or a label of -100 would be taken for an option.
@click.command(cls=inputs.FilesCommand, context_settings={"ignore_unknown_options": True})
@inputs.model_option
@click.argument("ids", nargs=-1)
@inputs.files_option
@click.option("--keep-special", is_flag=True, help="Print special tokens too.")
@click.option("--skip-unknown", is_flag=True, help="Leave out ids that the vocabulary lacks.")
def decode(
    model: str, ids: tuple[str, ...], files: tuple[str, ...], keep_special: bool, skip_unknown: bool
) -> None:
    """Print the text of some ids.

    The ids are the arguments, or each line of the files or of standard input. Spaces or commas
    separate them, and a blank line gives a blank line. On a terminal, control characters are shown
    as escapes.

    \b
    Example:
      piecemill decode -m FacebookAI/xlm-roberta-base 0 35378 8999 2
    """
    tok = inputs.load_model(model)
    shown = printable if sys.stdout.isatty() else str
    for where, row in _rows_of_ids(ids, files):
        try:
            text = tok.decode(
                _parse_ids(row),
                skip_special_tokens=not keep_special,
                unknown_ids="skip" if skip_unknown else "raise",
            )
        except ValueError as error:
            message = str(error).replace("unknown_ids='skip'", "--skip-unknown")
            raise ValueError(where + message) from None
        inputs.write(shown(text) + "\n")


def _rows_of_ids(ids: Sequence[str], files: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each row, after the words that say where it is."""
    if ids:
        yield "", " ".join(ids)
    for name in files or (() if ids else ("-",)):
        for number, row in enumerate(inputs.read_texts([], [name], lines=True), 1):
            yield f"{inputs.describe(name)}, line {number}: ", row


def _parse_ids(row: str) -> list[int]:
    words = row.strip().removeprefix("[").removesuffix("]").replace(",", " ").split()
    # `int` also takes underscores and other scripts' digits.
    if "_" not in row and "".join(words).isascii():
        with suppress(ValueError):
            return list(map(int, words))
    bad = next(word for word in words if not re.fullmatch(r"[-+]?[0-9]{1,20}", word))
    hint = "; give a file with -f" if inputs.is_file(bad) else ""
    raise ValueError(f"{bad[:40]!r} is not an id{hint}")


@click.command(cls=inputs.FilesCommand)
@inputs.model_option
@click.argument("texts", nargs=-1)
@inputs.texts_options
@_lines_option
@inputs.parse_special_option
@chats.options
def count(
    model: str,
    texts: tuple[str, ...],
    files: tuple[str, ...],
    literals: tuple[str, ...],
    lines: bool,
    parse_special: bool,
    chat: bool,
    chat_template: str | None,
    generation_prompt: bool,
) -> None:
    """Print each text's number of tokens, with no special tokens added.

    The texts are the arguments, the files, or standard input. A chat's count includes its template.

    \b
    Example:
      piecemill count -m openai-community/gpt2 "Hello world"
      piecemill count -m openai-community/gpt2 -f *.md
    """
    inputs.refuse_file_names(texts)
    stated = chats.settings(chat, chat_template, generation_prompt)
    tok = inputs.load_model(model)
    if stated is not None:
        stated["parse_special"] = parse_special
        for ids in chats.each(tok.encode_chat, texts + literals, files, lines, stated):
            inputs.write(f"{len(ids)}\n")
        return
    for batch in inputs.batched(inputs.read_texts(texts + literals, files, lines), _BATCH):
        # An array needs NumPy, whose import takes as long as counting megabytes.
        if sum(map(len, batch)) < _WORTH_A_BATCH and len(batch) < _BATCH:
            counts = [tok.count(text, parse_special=parse_special) for text in batch]
        else:
            counts = tok.count_batch(batch, parse_special=parse_special).tolist()
        inputs.write("".join(f"{number}\n" for number in counts))
