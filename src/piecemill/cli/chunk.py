"""The `chunk` command."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from piecemill.cli import inputs, paths
from piecemill.cli.documents import Reader

if TYPE_CHECKING:
    from piecemill import Chunk, Tokenizer

_DEFAULT_TOKENS = 512


@click.command(cls=inputs.FilesCommand)
@inputs.model_option
@click.argument(
    "names",
    metavar="[FILES]...",
    nargs=-1,
    type=paths.Inputs(dir_okay=False, allow_dash=True),
    callback=paths.joined,
)
@inputs.files_option
@inputs.document_options
@click.option(
    "-n",
    "--max-tokens",
    type=click.IntRange(min=1),
    help="The most tokens in a chunk, with no special tokens added.  "
    f"[default: the model's limit minus its special tokens, up to {_DEFAULT_TOKENS}]",
)
@click.option(
    "--overlap",
    type=click.IntRange(min=0),
    default=0,
    help="The most tokens that neighbouring chunks share.",
)
def chunk(
    model: str,
    names: tuple[str, ...],
    files: tuple[str, ...],
    field: str,
    input_format: str | None,
    max_tokens: int | None,
    overlap: int,
) -> None:
    """Cut files, or standard input, into chunks for retrieval.

    Each chunk is a line of JSON with file, text, start, end, n_tokens and headings. Offsets count
    characters; a BOM is not counted, and CRLF counts as one. Each record of JSON or of a table
    is cut separately, and its chunks also have document, the record's index in the file from 0.

    \b
    Example:
      piecemill chunk -m FacebookAI/xlm-roberta-base --max-tokens 256 --overlap 32 notes.txt
    """
    tok = inputs.load_model(model)
    max_tokens = max_tokens or _default_max_tokens(tok)
    tok.chunk("", max_tokens, overlap)  # Check the options before any input is read.
    reader = Reader(field, input_format)
    for name in (*names, *files) or ("-",):
        has_records, done = reader.format_of(name) != "text", 0
        for texts in reader.file(name):
            try:
                rows = tok.chunk_batch(texts, max_tokens, overlap)
            except ValueError as error:
                raise _with_location(error, name, done if has_records else None) from None
            for number, chunks in enumerate(rows, done):
                _write(
                    {"file": name, "document": number} if has_records else {"file": name}, chunks
                )
            done += len(rows)


def _write(source: dict[str, Any], chunks: Sequence[Chunk]) -> None:
    for found in chunks:
        inputs.write(json.dumps(source | found._asdict() | {"headings": found.headings}) + "\n")


def _with_location(error: ValueError, name: str, done: int | None) -> ValueError:
    """Make an error name the file and the document, rather than a row of a batch."""
    where, cause = inputs.describe(name), str(error)
    if row := re.match(r"row (\d+): ", cause):
        where += "" if done is None else f", document {done + int(row[1])}"
        cause = cause[row.end() :]
    return ValueError(f"{where}: {cause}")


def _default_max_tokens(tok: Tokenizer) -> int:
    """The longest chunk that fits the model once its special tokens are added."""
    limit = tok.model_max_length or _DEFAULT_TOKENS
    if (room := limit - len(tok.encode(""))) < 1:
        raise ValueError(f"special tokens fill the model's limit of {limit}; give --max-tokens")
    return min(room, _DEFAULT_TOKENS)
