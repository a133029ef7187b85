"""What the commands share: the model option, and reading text."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import click

from piecemill.cli import paths

if TYPE_CHECKING:
    from piecemill import Tokenizer

_Item = TypeVar("_Item")
_Command = TypeVar("_Command", bound=Callable[..., Any])
MODEL = paths.Input(readable=False)
_MODEL_HELP = "A Hub id, a model folder, a vocabulary file or a tiktoken encoding."


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Several options as one decorator."""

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
_rank_file_options = together(
    _load_option("--pattern", help="A tiktoken rank file's regex, or a name such as cl100k."),
    _load_option(
        "--special-token",
        "special_tokens",
        multiple=True,
        metavar="TOKEN=ID",
        help="A rank file's special token; may be repeated.",
    ),
)
_place_options = together(
    _load_option("--subfolder", help="The folder within the model that holds its tokenizer."),
    _load_option(
        "--cache-dir",
        type=paths.Output(),
        help="Where Hub downloads are kept.  [default: under HF_HOME]",
    ),
)
source_options = together(
    _load_option("--revision", help="A Hub branch, tag or commit."), _place_options
)
load_options = together(source_options, _rank_file_options)
model_option = together(
    click.option("-m", "--model", required=True, type=MODEL, metavar="MODEL", help=_MODEL_HELP),
    load_options,
)
models_option = together(
    click.option(
        "-m",
        "--model",
        "models",
        required=True,
        multiple=True,
        type=MODEL,
        metavar="MODEL",
        help=f"{_MODEL_HELP} Repeat it.",
    ),
    _place_options,
    _rank_file_options,
)
template_options = together(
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
    type=paths.Inputs(dir_okay=False, allow_dash=True),
    callback=paths.joined,
    metavar="FILE...",
    help="Read these UTF-8 files, which may be .gz, .zst, .xz or .bz2.",
)
texts_options = together(
    files_option,
    click.option("--text", "literals", multiple=True, help="A text, even if a file has that name."),
)
document_options = together(
    click.option(
        "--field",
        default="text",
        show_default=True,
        help="The JSON field or the column; a.b is b within a.",
    ),
    click.option(
        "--input-format",
        type=click.Choice(["text", "jsonl", "parquet"]),
        help="By default, what each file's suffix says.",
    ),
)
unit_option = partial(click.option, "--unit", type=click.Choice(["line", "paragraph", "file"]))
parse_special_option = click.option(
    "--parse-special", is_flag=True, help="Read special tokens such as </s> in the text."
)


class FilesCommand(click.Command):
    """A command whose `-f` takes all the names up to the next option, as a glob gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click has no options of varying length, so each further name gets an `-f` of its own.
        options = [param for param in self.params if isinstance(param, click.Option)]
        valued = {name for option in options if not option.is_flag for name in option.opts}
        spelled, words, in_files = [], iter(args), False
        for word in words:
            if word == "--":
                spelled += [word, *words]
            elif word.startswith("-") and word != "-":
                in_files = word.startswith("-f") or word.partition("=")[0] == "--file"
                spelled += [word, *islice(words, word in valued)]
            else:
                spelled += ["-f", word] if in_files else [word]
        return super().parse_args(ctx, spelled)


def _given_for_load() -> dict[str, Any]:
    context = click.get_current_context(silent=True)
    return dict(context.meta.get(__name__, {})) if context else {}


def refuse_load_options(without: str) -> None:
    """For a command whose model is optional, when it has none."""
    for name in _given_for_load():
        raise click.UsageError(f"--{name.replace('_', '-')} needs {without}")


def load_model(model: str, **options: Any) -> Tokenizer:
    """The tokenizer that `--model` names."""
    from piecemill import load

    return load(model, **_given_for_load(), **options)


def load_models(models: Sequence[str]) -> list[Tokenizer]:
    """Several tokenizers. The options for rank files go to those that do not load without."""
    from piecemill import load

    given = _given_for_load()
    for_all = {name: given[name] for name in given.keys() - {"pattern", "special_tokens"}}

    def load_one(model: str) -> Tokenizer:
        if len(models) > 1:
            with suppress(ValueError):
                return load(model, **for_all)
        return load_model(model)

    return list(map(load_one, models))


def describe(name: str) -> str:
    """A file argument, as a message names it."""
    return "standard input" if name == "-" else name


def read_file(name: str) -> str:
    """A UTF-8 file, or standard input for "-", less any BOM and with every line end as "\\n"."""
    from piecemill.corpus.lines import Lines

    with Lines(paths.source(name)) as lines:
        return "".join(text for text, _ in lines.texts())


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
