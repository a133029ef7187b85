"""`chunk`."""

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

_USUAL_TOKENS = 512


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
    f"[default: what fits the model's limit with its template, up to {_USUAL_TOKENS}]",
)
@click.option(
    "--overlap", type=click.IntRange(min=0), default=0, help="The most tokens that two share."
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

    Each line of JSON has file, text, start, end and n_tokens. Offsets count characters, with no
    BOM and with each line end as one. Each record of JSON Lines or Parquet is cut by itself, and
    its chunks also have document, which counts the file's records from 0.

    \b
    Example:
      piecemill chunk -m FacebookAI/xlm-roberta-base --max-tokens 256 --overlap 32 notes.txt
    """
    tok = inputs.load_model(model)
    max_tokens = max_tokens or _fitting_tokens(tok)
    tok.chunk("", max_tokens, overlap)  # Bad options are refused before any input is read.
    reader = Reader(field, input_format)
    for name in (*names, *files) or ("-",):
        has_records, done = reader.format_of(name) != "text", 0
        for texts in reader.file(name):
            try:
                rows = tok.chunk_batch(texts, max_tokens, overlap)
            except ValueError as error:
                raise _placed(error, name, done if has_records else None) from None
            for number, chunks in enumerate(rows, done):
                _write(
                    {"file": name, "document": number} if has_records else {"file": name}, chunks
                )
            done += len(rows)


def _write(source: dict[str, Any], chunks: Sequence[Chunk]) -> None:
    for found in chunks:
        inputs.write(json.dumps(source | found._asdict()) + "\n")


def _placed(error: ValueError, name: str, done: int | None) -> ValueError:
    """The fault with its file and document, in place of its row in a batch."""
    where, cause = inputs.describe(name), str(error)
    if row := re.match(r"row (\d+): ", cause):
        where += "" if done is None else f", document {done + int(row[1])}"
        cause = cause[row.end() :]
    return ValueError(f"{where}: {cause}")


def _fitting_tokens(tok: Tokenizer) -> int:
    """A model that names no limit is taken to have the usual one."""
    limit = tok.model_max_length or _USUAL_TOKENS
    if (room := limit - len(tok.encode(""))) < 1:
        raise ValueError(f"the template fills the model's limit of {limit}; give --max-tokens")
    return min(room, _USUAL_TOKENS)
