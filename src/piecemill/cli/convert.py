"""The `convert` and `compile` commands."""

from __future__ import annotations

import os

import click

from piecemill.cli import inputs, paths
from piecemill.cli.terminal import printable


@click.command()
@click.argument("source", required=False, type=inputs.MODEL)
@click.argument("target", required=False, type=paths.Output())
@click.option(
    "-m",
    "--model",
    type=inputs.MODEL,
    metavar="MODEL",
    help="A Hub id, a model folder or a vocabulary file. The same as SOURCE.",
)
@click.option(
    "-o", "--output", type=paths.Output(), help="The JSON file or folder. The same as TARGET."
)
@inputs.load_options
def convert(source: str | None, target: str | None, model: str | None, output: str | None) -> None:
    """Write any vocabulary as a tokenizer.json.

    If that format cannot hold all of the source's rules, the inputs that would differ are listed
    on standard error.

    \b
    Example:
      piecemill convert -m FacebookAI/xlm-roberta-base -o tokenizer.json
    """
    from piecemill.calls.runtime import normalize_all
    from piecemill.formats.saving.save import write

    rest = [argument for argument in (source, target) if argument is not None]
    model = rest.pop(0) if model is None and rest else model
    output = rest.pop(0) if output is None and rest else output
    if model is None or output is None or rest:
        raise click.UsageError("give one source (-m) and one file or folder to write (-o)")
    spec = inputs.load_model(model).runtime.spec
    for differing in write(spec, output, normalize_all):
        click.echo(printable(f"{output} differs from its source on {differing}"), err=True)


@click.command()
@inputs.model_option
@click.option(
    "-o",
    "--output",
    required=True,
    type=paths.Output(),
    help="The file to write. By convention its name ends in .mill.",
)
def compile(model: str, output: str) -> None:
    """Write a vocabulary to a file that loads quickly.

    The file holds prebuilt lookup tables. Every command, `piecemill.load` and the C library can
    open it.

    \b
    Example:
      piecemill compile -m FacebookAI/xlm-roberta-base -o xlmr.mill
    """
    from piecemill.formats import compiled

    is_source = all(map(os.path.isfile, (model, output))) and os.path.samefile(model, output)
    if is_source and not compiled.find(model):
        raise click.UsageError(f"{output} is the vocabulary itself; name another file to write")
    inputs.load_model(model).compile(output)
