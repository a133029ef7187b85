"""The `encode`, `decode` and `count` commands."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from piecemill.cli import chats, inputs, paths
from piecemill.cli.documents import BATCH, Reader
from piecemill.cli.terminal import printable

if TYPE_CHECKING:
    from piecemill import Tokenizer

_CHARACTERS_WORTH_A_BATCH = 10_000_000
_SPACES = re.compile(r"\s")
_lines_option = click.option(
    "--lines", is_flag=True, help="Take each line, or each record, as a text of its own."
)


@click.command(cls=inputs.FilesCommand)
@inputs.model_option
@click.argument("texts", nargs=-1)
@inputs.texts_options
@inputs.document_options
@_lines_option
@inputs.parse_special_option
@inputs.post_processor_options
@click.option("--eos/--no-eos", default=None, help="Always or never add the EOS token.")
@click.option("--max-length", type=click.IntRange(min=0), help="Truncate to this many ids.")
@click.option(
    "--tokens", is_flag=True, help="Print tokens, with whitespace and controls as escapes."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON with ids, tokens and offsets.")
@chats.options
def encode(
    model: str,
    texts: tuple[str, ...],
    files: tuple[str, ...],
    literals: tuple[str, ...],
    field: str,
    input_format: str | None,
    lines: bool,
    tokens: bool,
    as_json: bool,
    chat: bool,
    chat_template: str | None,
    adapt: bool,
    generation_prompt: bool,
    **options: Any,
) -> None:
    """Print the ids of each text on a line.

    The texts are the arguments, then each --text, then the files; or else standard input. Each
    record of JSON or of a table is a text. With --lines, so is each line of plain text, even a
    blank one. --json has the exact tokens, and offsets in characters.

    \b
    Example:
      piecemill encode -m FacebookAI/xlm-roberta-base "Hello world"
    """
    from piecemill.cli.digits import format_rows

    if tokens and as_json:
        raise click.UsageError("give --tokens or --json, not both")
    paths.refuse_as_texts(texts)
    for_texts = options.keys() - {"parse_special"}
    chat_options = chats.settings(chat, chat_template, generation_prompt, for_texts)
    tok = inputs.load_model(model)

    def encode_chat(messages: list[Any], /, **given: Any) -> list[int]:
        if not chat:  # Records can hold chats without --chat.
            chats.refuse_options(for_texts)
        return tok.encode_chat(
            messages, parse_special=options["parse_special"], adapt=adapt, **given
        )

    reader = Reader(field, input_format, lines, encode_chat, chat_options)
    names = inputs.files_or_stdin(files, texts + literals)
    for batch in chain(reader.arguments(texts + literals), *map(reader.file, names)):
        if isinstance(batch[0], str) and not (tokens or as_json):
            sys.stdout.buffer.writelines(format_rows(tok.encode_batch(batch, **options)))
            continue
        for document in batch:
            row = _encoded(tok, document, options)
            words = map(_escaped_token, row["tokens"]) if tokens else map(str, row["ids"])
            inputs.write((json.dumps(row) if as_json else " ".join(words)) + "\n")


def _encoded(tok: Tokenizer, document: str | list[int], options: dict[str, Any]) -> dict[str, Any]:
    """The output fields for a document. A chat is already encoded, and has no offsets."""
    if not isinstance(document, str):
        return {"ids": document, "tokens": list(map(tok.id_to_token, document))}
    found = tok.encode_with_offsets(document, **options)
    return {"ids": found.ids.tolist(), "tokens": found.tokens, "offsets": found.offsets.tolist()}


def _escaped_token(token: str) -> str:
    """Escape whitespace, so that spaces separate tokens and a row stays on one line."""
    return printable(_SPACES.sub(_escape, token))


def _escape(space: re.Match[str]) -> str:
    return "\\x20" if space[0] == " " else space[0].encode("unicode_escape").decode()


# Without ignore_unknown_options, click would parse a label of -100 as an option.
@click.command(cls=inputs.FilesCommand, context_settings={"ignore_unknown_options": True})
@inputs.model_option
@click.argument("ids", nargs=-1)
@inputs.files_option
@inputs.encoding_option
@click.option("--keep-special", is_flag=True, help="Print special tokens too.")
@click.option("--skip-unknown", is_flag=True, help="Leave out unknown ids, such as -100.")
def decode(
    model: str, ids: tuple[str, ...], files: tuple[str, ...], keep_special: bool, skip_unknown: bool
) -> None:
    """Print the text of some ids.

    The ids are the arguments, or each line of the files or of standard input. Spaces or commas
    separate them, square brackets around them are allowed, and a blank line gives a blank line. On
    a terminal, control characters are shown as escapes.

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
    """Yield each row's location, as a prefix for error messages, and the row."""
    if ids:
        yield "", " ".join(ids)
    for name in inputs.files_or_stdin(files, ids):
        for number, row in enumerate(inputs.read_texts([], [name], lines=True), 1):
            yield f"{inputs.describe(name)}, line {number}: ", row


def _parse_ids(row: str) -> list[int]:
    words = row.strip().removeprefix("[").removesuffix("]").replace(",", " ").split()
    # `int` would also accept underscores and non-ASCII digits.
    if "_" not in row and "".join(words).isascii():
        with suppress(ValueError):
            return list(map(int, words))
    bad = next(word for word in words if not re.fullmatch(r"[-+]?[0-9]{1,20}", word))
    hint = "; give a file with -f" if paths.is_file(bad) else ""
    raise ValueError(f"{bad[:40]!r} is not an id{hint}")


@click.command(cls=inputs.FilesCommand)
@inputs.model_option
@click.argument("texts", nargs=-1)
@inputs.texts_options
@inputs.document_options
@_lines_option
@click.option(
    "--names/--no-names",
    default=None,
    help="Print each file's name, and a total.  [default: for several files, without --lines]",
)
@inputs.parse_special_option
@chats.options
def count(
    model: str,
    texts: tuple[str, ...],
    files: tuple[str, ...],
    literals: tuple[str, ...],
    field: str,
    input_format: str | None,
    lines: bool,
    names: bool | None,
    parse_special: bool,
    chat: bool,
    chat_template: str | None,
    adapt: bool,
    generation_prompt: bool,
) -> None:
    """Print each text's number of tokens, with no special tokens added.

    The texts are the arguments, the files, or standard input. The count of a JSON or Parquet file,
    or of a CSV file with --field, is the sum over its records. A chat's count includes the tokens
    of its chat template.

    \b
    Example:
      piecemill count -m openai-community/gpt2 "Hello world"
      piecemill count -m openai-community/gpt2 -f *.md
    """
    paths.refuse_as_texts(texts)
    chat_options = chats.settings(chat, chat_template, generation_prompt)
    tok = inputs.load_model(model)
    encode_chat = partial(tok.encode_chat, parse_special=parse_special, adapt=adapt)
    reader = Reader(field, input_format, lines, encode_chat, chat_options)
    if names is None:
        names = len(files) > 1 and not lines
    counted = partial(_counts, tok, parse_special)

    def rows() -> Iterator[tuple[list[int], str]]:
        for batch in reader.arguments(texts + literals):
            yield counted(batch), "(argument)"
        for name in inputs.files_or_stdin(files, texts + literals):
            batches = map(counted, reader.file(name))
            for counts in batches if lines else [[sum(map(sum, batches))]]:
                yield counts, name

    total = 0
    for counts, name in rows():
        total += sum(counts)
        ending = f"\t{_escaped_name(name)}\n" if names else "\n"
        inputs.write("".join(f"{number}{ending}" for number in counts))
    if names:
        inputs.write(f"{total}\ttotal\n")


def _counts(tok: Tokenizer, parse_special: bool, batch: Sequence[Any]) -> list[int]:
    if not isinstance(batch[0], str):
        return list(map(len, batch))
    # `count_batch` needs NumPy, and importing that takes as long as counting megabytes of text.
    if (
        "numpy" not in sys.modules
        and len(batch) < BATCH
        and sum(map(len, batch)) < _CHARACTERS_WORTH_A_BATCH
    ):
        return [tok.count(text, parse_special=parse_special) for text in batch]
    return list(tok.count_batch(batch, parse_special=parse_special).tolist())


def _escaped_name(name: str) -> str:
    """Escape any line breaks, and any bytes that are not UTF-8, in a file's name."""
    return printable(re.sub(r"[^\S ]", _escape, name.encode(errors="backslashreplace").decode()))
