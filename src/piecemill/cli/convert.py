"""`convert`."""

from __future__ import annotations

import click

from piecemill.cli.terminal import printable


@click.command()
@click.argument("source", required=False)
@click.argument("target", required=False)
@click.option("-m", "--model", help="A Hub id, a model folder or a vocabulary file, as SOURCE.")
@click.option("-o", "--output", help="The file to write, or a folder, as TARGET.")
@click.option("--pattern", help="For a tiktoken rank file: a regex, or a name such as cl100k.")
@click.option(
    "--special-token",
    "specials",
    type=(str, click.IntRange(min=0)),
    multiple=True,
    metavar="TEXT ID",
    help="For a tiktoken rank file: a special token; may be repeated.",
)
@click.option("--revision", help="A Hub branch, tag or commit.")
def convert(
    source: str | None,
    target: str | None,
    model: str | None,
    output: str | None,
    pattern: str | None,
    specials: tuple[tuple[str, int], ...],
    revision: str | None,
) -> None:
    """Write any vocabulary as a tokenizer.json.

    If that format cannot hold all of the source's rules, the inputs that would differ are listed
    on standard error.

    \b
    Example:
      piecemill convert -m FacebookAI/xlm-roberta-base -o tokenizer.json
    """
    from piecemill import load
    from piecemill.formats.writer import write

    rest = [argument for argument in (source, target) if argument is not None]
    model = rest.pop(0) if model is None and rest else model
    output = rest.pop(0) if output is None and rest else output
    if model is None or output is None or rest:
        raise click.UsageError("give one source (-m) and one file or folder to write (-o)")
    tok = load(model, pattern=pattern, special_tokens=dict(specials) or None, revision=revision)
    for inputs in write(tok._spec, output):
        click.echo(printable(f"{output} differs from its source on {inputs}"), err=True)
