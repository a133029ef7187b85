"""What the commands share: the model option, and reading text."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from piecemill import Tokenizer

_Item = TypeVar("_Item")

model_option = click.option(
    "-m", "--model", required=True, help="A Hub id, a model folder or a vocabulary file."
)
files_option = click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Read this UTF-8 file; may be repeated.",
)
parse_special_option = click.option(
    "--parse-special", is_flag=True, help="Read special tokens such as </s> in the text."
)


def load_model(model: str) -> Tokenizer:
    """The tokenizer that `--model` names."""
    from piecemill import load

    return load(model)


def read_file(name: str) -> str:
    """A UTF-8 file, or standard input for "-", less any BOM and with every line end as "\\n"."""
    data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        where = "standard input" if name == "-" else name
        raise ValueError(f"{where}, line {line}: not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_texts(arguments: Sequence[str], files: Sequence[str], lines: bool) -> Iterator[str]:
    """Each argument, then each file, or with neither standard input; with `lines`, by line."""
    yield from arguments
    for name in files or (() if arguments else ("-",)):
        text = read_file(name)
        if not lines:
            yield text
        elif text:
            yield from text.removesuffix("\n").split("\n")


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Lists of up to `size` items."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def write(text: str) -> None:
    """Write to standard output as UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode())
