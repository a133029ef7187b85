"""`chunk`."""

from __future__ import annotations

import json

import click

from piecemill.cli import inputs


@click.command()
@inputs.model_option
@click.argument("paths", metavar="[FILES]...", nargs=-1, type=click.Path(allow_dash=True))
@inputs.files_option
@click.option(
    "-n",
    "--max-tokens",
    type=click.IntRange(min=1),
    default=512,
    show_default=True,
    help="The most tokens in a chunk, with no special tokens added.",
)
@click.option(
    "--overlap", type=click.IntRange(min=0), default=0, help="The most tokens that two share."
)
def chunk(
    model: str, paths: tuple[str, ...], files: tuple[str, ...], max_tokens: int, overlap: int
) -> None:
    """Cut files, or standard input, into chunks for retrieval.

    Each line of JSON has file, text, start, end and n_tokens. Offsets count characters, with no
    BOM and with each line end as one.

    \b
    Example:
      piecemill chunk -m FacebookAI/xlm-roberta-base --max-tokens 256 --overlap 32 notes.txt
    """
    tok = inputs.load_model(model)
    tok.chunk("", max_tokens, overlap)  # Bad options are refused before any input is read.
    for name in (*paths, *files) or ("-",):
        text = inputs.read_file(name)
        try:
            chunks = tok.chunk(text, max_tokens, overlap)
        except ValueError as error:
            raise ValueError(f"{'standard input' if name == '-' else name}: {error}") from None
        for found in chunks:
            inputs.write(json.dumps({"file": name, **found._asdict()}) + "\n")
