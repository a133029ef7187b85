"""Options that several commands share, and helpers that load the model and read plain text."""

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


def option_group(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Combine several click options into one decorator."""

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


# These options are not passed to the command. They are kept in click's context for `load_model`.
_load_option = partial(click.option, expose_value=False, callback=_keep_for_load)
_rank_file_options = option_group(
    _load_option("--pattern", help="A tiktoken rank file's regex, or a name such as cl100k."),
    _load_option(
        "--special-token",
        "special_tokens",
        multiple=True,
        metavar="TOKEN=ID",
        help="A rank file's special token; may be repeated.",
    ),
)
_folder_options = option_group(
    _load_option("--subfolder", help="The folder within the model that holds its tokenizer."),
    _load_option(
        "--cache-dir",
        type=paths.Output(),
        help="Where Hub downloads are kept.  [default: under HF_HOME]",
    ),
)
source_options = option_group(
    _load_option("--revision", help="A Hub branch, tag or commit."), _folder_options
)
load_options = option_group(source_options, _rank_file_options)
model_option = option_group(
    click.option("-m", "--model", required=True, type=MODEL, metavar="MODEL", help=_MODEL_HELP),
    load_options,
)
models_option = option_group(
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
    _folder_options,
    _rank_file_options,
)
post_processor_options = option_group(
    click.option(
        "--special/--no-special",
        "add_special_tokens",
        default=True,
        help="Add the model's special tokens (the default).",
    ),
    click.option("--bos/--no-bos", default=None, help="Always or never add the BOS token."),
)
_ENCODING = f"{__name__}.encoding"


def _keep_encoding(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value is not None:
        from piecemill.corpus.transcoding import other_encoding

        try:
            context.meta[_ENCODING] = other_encoding(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None


def given_encoding() -> str | None:
    """The codec that `--encoding` names, or None for UTF-8."""
    return click.get_current_context().meta.get(_ENCODING)


encoding_option = click.option(
    "--encoding",
    metavar="CODEC",
    expose_value=False,
    callback=_keep_encoding,
    help="The input's encoding, such as cp1252 or utf-16.  [default: utf-8]",
)
files_option = click.option(
    "-f",
    "--file",
    "files",
    multiple=True,
    type=paths.Inputs(dir_okay=False, allow_dash=True),
    callback=paths.joined,
    metavar="FILE...",
    help="Read these files, which may be .gz, .zst, .xz or .bz2.",
)
texts_options = option_group(
    files_option,
    click.option("--text", "literals", multiple=True, help="A text, even if a file has that name."),
)
document_options = option_group(
    click.option(
        "--field",
        default="text",
        show_default=True,
        help="The JSON field or the column; a.b is b within a.",
    ),
    click.option(
        "--input-format",
        type=click.Choice(["text", "jsonl", "json", "csv", "tsv", "unquoted-tsv", "parquet"]),
        help="By default, each file's suffix decides.",
    ),
    encoding_option,
)
unit_option = partial(click.option, "--unit", type=click.Choice(["line", "paragraph", "file"]))
parse_special_option = click.option(
    "--parse-special", is_flag=True, help="Treat </s> and the like in the text as special tokens."
)


class FilesCommand(click.Command):
    """A command whose `-f` takes every name up to the next option, so that `-f *.md` works."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click has no options of varying length, so each further name gets an `-f` of its own.
        options = [param for param in self.params if isinstance(param, click.Option)]
        valued = {name for option in options if not option.is_flag for name in option.opts}
        rewritten, words, in_files = [], iter(args), False
        for word in words:
            if word == "--":
                rewritten += [word, *words]
            elif word.startswith("-") and word != "-":
                in_files = word.startswith("-f") or word.partition("=")[0] == "--file"
                rewritten += [word, *islice(words, word in valued)]
            else:
                rewritten += ["-f", word] if in_files else [word]
        return super().parse_args(ctx, rewritten)


def _given_for_load() -> dict[str, Any]:
    context = click.get_current_context(silent=True)
    return dict(context.meta.get(__name__, {})) if context else {}


def refuse_load_options(without: str) -> None:
    """Refuse options such as `--revision` when there is no model to load."""
    for name in _given_for_load():
        raise click.UsageError(f"--{name.replace('_', '-')} needs {without}")


def load_model(model: str, **options: Any) -> Tokenizer:
    """Load the tokenizer that `--model` names, with options such as `--revision`."""
    from piecemill import load

    return load(model, **_given_for_load(), **options)


def load_models(models: Sequence[str]) -> list[Tokenizer]:
    """Load several tokenizers. Only those that fail without them get the rank file options."""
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
    """The name of a file argument in error messages."""
    return "standard input" if name == "-" else name


def _read_blocks(name: str, encoding: str | None) -> Iterator[str]:
    from piecemill.corpus.lines import Lines

    with Lines(paths.source(name), encoding) as lines:
        yield from (text for text, _ in lines.texts() if text)


def read_file(name: str) -> str:
    """Read a file, or standard input for "-". Drop a BOM, and turn CRLF and CR into LF."""
    return "".join(_read_blocks(name, given_encoding()))


def read_template(name: str) -> str:
    """Read a chat template. It is UTF-8, because `--encoding` describes only the data."""
    try:
        return "".join(_read_blocks(name, None))
    except ValueError as error:
        raise ValueError(str(error).partition("; give its encoding")[0]) from None


def files_or_stdin(files: Sequence[str], arguments: Sequence[str]) -> Sequence[str]:
    """The files to read. With neither files nor arguments, a command reads standard input."""
    return files if files or arguments else ["-"]


def read_texts(arguments: Sequence[str], files: Sequence[str], lines: bool) -> Iterator[str]:
    """Yield each argument and then each file's text or, with `lines`, each of their lines."""
    for number, text in enumerate(arguments, 1):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"argument {number} is not UTF-8") from None
        yield from text.split("\n") if lines else [text]
    for name in files_or_stdin(files, arguments):
        if not lines:
            yield read_file(name)
            continue
        for block in _read_blocks(name, given_encoding()):
            yield from block.removesuffix("\n").split("\n")


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """Yield lists of up to `size` items, as `itertools.batched` does from Python 3.12."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def write(text: str) -> None:
    """Write to standard output as UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode())
