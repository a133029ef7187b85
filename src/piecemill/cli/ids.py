"""`encode`, `decode` and `count`."""

from __future__ import annotations

import re
import sys

import click

from piecemill.cli import inputs
from piecemill.cli.terminal import printable

_BATCH = 4096
_lines_option = click.option("--lines", is_flag=True, help="Take each line as a text of its own.")


@click.command()
@inputs.model_option
@click.argument("texts", nargs=-1)
@inputs.files_option
@_lines_option
@inputs.parse_special_option
@click.option("--special/--no-special", default=True, help="Apply the model's template.")
@click.option("--bos/--no-bos", default=None, help="Force the opening token on or off.")
@click.option("--eos/--no-eos", default=None, help="Force the closing token on or off.")
@click.option("--max-length", type=click.IntRange(min=0), help="Cut to this many ids.")
def encode(
    model: str,
    texts: tuple[str, ...],
    files: tuple[str, ...],
    lines: bool,
    parse_special: bool,
    special: bool,
    bos: bool | None,
    eos: bool | None,
    max_length: int | None,
) -> None:
    """Print the ids of each text on a line.

    The texts are the arguments, the files, or standard input.

    \b
    Example:
      piecemill encode -m FacebookAI/xlm-roberta-base "Hello world"
    """
    from piecemill.cli.digits import format_rows

    tok = inputs.load_model(model)
    for batch in inputs.batched(inputs.read_texts(texts, files, lines), _BATCH):
        rows = tok.encode_batch(
            batch,
            add_special_tokens=special,
            parse_special=parse_special,
            bos=bos,
            eos=eos,
            max_length=max_length,
        )
        sys.stdout.buffer.writelines(format_rows(rows))


@click.command()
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
    separate them. On a terminal, control characters are shown as escapes.

    \b
    Example:
      piecemill decode -m FacebookAI/xlm-roberta-base 0 35378 8999 2
    """
    tok = inputs.load_model(model)
    shown = printable if sys.stdout.isatty() else str
    rows = inputs.read_texts([" ".join(ids)] if ids else [], files, lines=True)
    for number, row in enumerate(rows, 1):
        if not row.strip():
            continue
        try:
            text = tok.decode(
                _parse_ids(row),
                skip_special_tokens=not keep_special,
                unknown_ids="skip" if skip_unknown else "raise",
            )
        except ValueError as error:
            message = str(error).replace("unknown_ids='skip'", "--skip-unknown")
            raise ValueError(message if ids else f"line {number}: {message}") from None
        inputs.write(shown(text) + "\n")


def _parse_ids(row: str) -> list[int]:
    words = row.strip().strip("[]").replace(",", " ").split()
    try:
        return list(map(int, words))
    except ValueError:
        bad = next(word for word in words if not re.fullmatch(r"[-+]?\d{1,20}", word))
        raise ValueError(f"{bad[:40]!r} is not an id") from None


@click.command()
@inputs.model_option
@click.argument("texts", nargs=-1)
@inputs.files_option
@_lines_option
@inputs.parse_special_option
def count(
    model: str, texts: tuple[str, ...], files: tuple[str, ...], lines: bool, parse_special: bool
) -> None:
    """Print each text's number of tokens, with no special tokens added.

    The texts are the arguments, the files, or standard input.

    \b
    Example:
      piecemill count -m openai-community/gpt2 "Hello world"
    """
    tok = inputs.load_model(model)
    for batch in inputs.batched(inputs.read_texts(texts, files, lines), _BATCH):
        counts = tok.count_batch(batch, parse_special=parse_special)
        inputs.write("".join(f"{number}\n" for number in counts.tolist()))
