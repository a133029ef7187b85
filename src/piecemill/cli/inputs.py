"""What the commands share: the model option, and reading text."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from piecemill import Tokenizer

_Item = TypeVar("_Item")
_Command = TypeVar("_Command", bound=Callable[..., Any])
_MODEL_HELP = "A Hub id, a model folder or a vocabulary file."


def _together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _keep_for_load(context: click.Context, option: click.Parameter, value: Any) -> None:
    if option.name == "special_tokens":
        value = dict(map(_special_token, value)) or None
    if value is not None:
        context.meta.setdefault(__name__, {})[option.name] = value


def _special_token(given: str) -> tuple[str, int]:
    token, _, id = given.rpartition("=")
    if not token or not id.isdecimal():
        raise click.BadParameter(f"{given!r} is not TOKEN=ID")
    return token, int(id)


# Commands never see these: `load_model` passes them on.
_load_option = partial(click.option, expose_value=False, callback=_keep_for_load)
_rank_file_options = _together(
    _load_option("--pattern", help="A tiktoken rank file's regex, or a name such as cl100k."),
    _load_option(
        "--special-token",
        "special_tokens",
        multiple=True,
        metavar="TOKEN=ID",
        help="A rank file's special token; may be repeated.",
    ),
)
load_options = _together(
    _load_option("--revision", help="A Hub branch, tag or commit."), _rank_file_options
)
model_option = _together(
    click.option("-m", "--model", required=True, help=_MODEL_HELP), load_options
)
models_option = _together(
    click.option(
        "-m", "--model", "models", required=True, multiple=True, help=f"{_MODEL_HELP} Repeat it."
    ),
    _rank_file_options,
)
template_options = _together(
    click.option(
        "--special/--no-special",
        "add_special_tokens",
        default=True,
        help="Apply the model's template (the default).",
    ),
    click.option("--bos/--no-bos", default=None, help="Force the opening token on or off."),
)
files_option = click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Read this UTF-8 file; may be repeated.",
)
document_options = _together(
    click.option(
        "--field", default="text", show_default=True, help="The JSON field or the column."
    ),
    click.option(
        "--input-format",
        type=click.Choice(["text", "jsonl", "parquet"]),
        help="By default, what each file's suffix says.",
    ),
    click.option(
        "--unit",
        type=click.Choice(["line", "paragraph", "file"]),
        default="line",
        show_default=True,
        help="What one document of a text file is.",
    ),
)
parse_special_option = click.option(
    "--parse-special", is_flag=True, help="Read special tokens such as </s> in the text."
)


def load_model(model: str) -> Tokenizer:
    """The tokenizer that `--model` names."""
    from piecemill import load

    context = click.get_current_context(silent=True)
    return load(model, **(context.meta.get(__name__, {}) if context else {}))


def load_models(models: Sequence[str]) -> list[Tokenizer]:
    """Several tokenizers. The options for rank files go to those that do not load without."""
    from piecemill import load

    def load_one(model: str) -> Tokenizer:
        if len(models) > 1:
            with suppress(ValueError):
                return load(model)
        return load_model(model)

    return list(map(load_one, models))


def describe(name: str) -> str:
    """A file argument, as a message names it."""
    return "standard input" if name == "-" else name


def read_file(name: str) -> str:
    """A UTF-8 file, or standard input for "-", less any BOM and with every line end as "\\n"."""
    if name == "-" and sys.stdin is None:
        raise ValueError("there is no text: standard input is closed")
    data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{describe(name)}, line {line}: not UTF-8; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_texts(arguments: Sequence[str], files: Sequence[str], lines: bool) -> Iterator[str]:
    """Each argument, then each file, or with neither standard input; with `lines`, by line."""
    for number, text in enumerate(arguments, 1):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"argument {number} is not UTF-8") from None
        yield from text.split("\n") if lines else [text]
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
