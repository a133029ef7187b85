"""`chunk`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from piecemill.cli import inputs

if TYPE_CHECKING:
    from piecemill import Tokenizer

_USUAL_TOKENS = 512


@click.command(cls=inputs.FilesCommand)
@inputs.model_option
@click.argument("paths", metavar="[FILES]...", nargs=-1, type=click.Path(allow_dash=True))
@inputs.files_option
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
    model: str, paths: tuple[str, ...], files: tuple[str, ...], max_tokens: int | None, overlap: int
) -> None:
    """Cut files, or standard input, into chunks for retrieval.

    Each line of JSON has file, text, start, end and n_tokens. Offsets count characters, with no
    BOM and with each line end as one.

    \b
    Example:
      piecemill chunk -m FacebookAI/xlm-roberta-base --max-tokens 256 --overlap 32 notes.txt
    """
    tok = inputs.load_model(model)
    max_tokens = max_tokens or _fitting_tokens(tok)
    tok.chunk("", max_tokens, overlap)  # Bad options are refused before any input is read.
    for name in (*paths, *files) or ("-",):
        text = inputs.read_file(name)
        try:
            chunks = tok.chunk(text, max_tokens, overlap)
        except ValueError as error:
            raise ValueError(f"{inputs.describe(name)}: {error}") from None
        for found in chunks:
            inputs.write(json.dumps({"file": name, **found._asdict()}) + "\n")


def _fitting_tokens(tok: Tokenizer) -> int:
    """A model that names no limit is taken to have the usual one."""
    limit = tok.model_max_length or _USUAL_TOKENS
    if (room := limit - len(tok.encode(""))) < 1:
        raise ValueError(f"the template fills the model's limit of {limit}; give --max-tokens")
    return min(room, _USUAL_TOKENS)
