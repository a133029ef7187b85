"""The `train` command."""

from __future__ import annotations

import errno
import os
from pathlib import Path
from typing import Any

import click

from piecemill.cli import inputs, paths

_NORMALIZATIONS = ["nmt_nfkc", "nmt_nfkc_cf", "nfkc", "nfkc_cf", "nfc", "identity"]


@click.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    type=paths.Inputs(dir_okay=False, allow_dash=True),
    callback=paths.joined,
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=paths.Output(),
    help="A tokenizer.json, or a folder (end it with /), which also records BOS, EOS and PAD.",
)
@click.option("--vocab-size", type=int, required=True, help="The number of ids in the result.")
@click.option(
    "-m",
    "--model",
    type=click.Choice(["bpe", "unigram", "sentencepiece-bpe"]),
    default="bpe",
    show_default=True,
    help="Byte-level BPE, Unigram, or BPE on characters.",
)
@click.option(
    "--extend",
    type=inputs.MODEL,
    metavar="MODEL",
    help="Learn more merges for this BPE tokenizer. Its ids do not change.",
)
@inputs.source_options
@click.option(
    "--special-token", "special_tokens", multiple=True, help="A special token; may be repeated."
)
@click.option("--eos-token", help="The special token that ends a document.")
@click.option(
    "--pattern",
    help="For bpe, or a rank file to extend: a pre-tokenizer regex or its name.  [default: cl100k]",
)
@click.option(
    "--normalization",
    type=click.Choice(_NORMALIZATIONS),
    help="[default: identity for bpe, else nmt_nfkc]",
)
@click.option(
    "--character-coverage",
    type=float,
    help="The share of the text whose characters get ids. Not for bpe.  [default: 0.9995]",
)
@click.option(
    "--byte-fallback/--no-byte-fallback",
    default=None,
    help="Encode other characters as bytes, not as <unk>. Not for bpe.  [default: on]",
)
@click.option(
    "--split-digits/--no-split-digits",
    default=None,
    help="Keep each digit a token of its own. Not for a new bpe.  [default: off]",
)
@click.option(
    "--split-by-script/--no-split-by-script",
    default=None,
    help="Let no token mix scripts. Not for a new bpe.  [default: on]",
)
@click.option(
    "--remove-extra-whitespace/--keep-whitespace",
    default=None,
    help="Strip texts and collapse whitespace. Not for bpe.  [default: remove]",
)
@click.option(
    "--max-piece-length",
    type=int,
    help="The longest token.  [default: 16 characters, or 1024 bytes for bpe]",
)
@inputs.document_options
@inputs.unit_option(
    help="What one text of a text file is.  [default: for bpe all of it, with line ends; else line]"
)
@click.option("--threads", type=int, help="[default: all CPUs]")
@click.option("--progress/--no-progress", default=None, help="[default: in a terminal]")
def train(files: tuple[str, ...], output: str, extend: str | None, **options: Any) -> None:
    """Train a tokenizer on text, JSON, CSV or Parquet files.

    \b
    Example:
      piecemill train corpus.jsonl --model unigram --vocab-size 16000 -o my-model/
    """
    import piecemill

    _check_files(files, output)
    if extend is None:
        inputs.refuse_load_options(without="--extend")
    old = None if extend is None else inputs.load_model(extend, pattern=options.pop("pattern"))
    tokenizer = piecemill.train(
        map(paths.source, files), extend=old, encoding=inputs.given_encoding(), **options
    )
    tokenizer.save(output)
    click.echo(f"{tokenizer.vocab_size:,} ids saved", err=True)


def _check_files(files: tuple[str, ...], output: str) -> None:
    """Check the paths now, so that a bad one does not waste a long training run."""
    from piecemill.corpus.sources import file_status
    from piecemill.formats.saving import destination, file_names

    if not output:
        raise ValueError("--output is empty")
    target = Path(output)
    statuses = [status for name in files if (status := file_status(paths.source(name)))]
    if target.is_file() and any(os.path.samestat(target.stat(), status) for status in statuses):
        raise ValueError(f"the output {output} is also an input")
    folder = target.parent
    if target.is_dir() or output.endswith(("/", os.sep)):
        folder = next(path for path in (target, *target.absolute().parents) if path.exists())
        destination.check_takes_new_vocabulary(target)
    else:
        file_names.check_json_name(target)
    if not folder.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, "no such folder", str(folder))
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "the folder cannot be written to", str(folder))
