"""The `piecemill` command. For a quick start, a subcommand is imported only when it runs."""

from __future__ import annotations

import errno
import os
import sys
import warnings
from collections import Counter
from importlib import import_module

import click

from piecemill import __version__
from piecemill.cli import streams
from piecemill.cli.terminal import naming_flags, printable

# Each command and the module that has it, in the order of `--help`.
_COMMANDS = {
    "encode": "ids",
    "decode": "ids",
    "count": "ids",
    "show": "show",
    "corpus": "corpus",
    "train": "train",
    "chunk": "chunk",
    "prompts": "prompts",
    "convert": "convert",
    "compile": "convert",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"piecemill.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _refuse_repeated_options(command, rest)
        return name, command, rest


def _refuse_repeated_options(command: click.Command, args: list[str]) -> None:
    """Refuse a second value for an option that takes one. click would ignore the first."""
    context = click.Context(command, resilient_parsing=True, ignore_unknown_options=True)
    _, _, given = command.make_parser(context).parse_args(list(args))
    for option, count in Counter(given).items():
        if (
            count > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            raise click.UsageError(f"{option.opts[-1]} is given {count} times, but takes one value")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="piecemill")
def commands() -> None:
    """A fast, exact tokenizer.

    \b
    Example:
      piecemill encode -m FacebookAI/xlm-roberta-base "Hello world"
    """


def main() -> None:
    """Run a command. Any error gives one line on standard error and a non-zero exit status."""
    streams.prepare()
    warnings.showwarning = lambda message, *_, **__: _print_error(f"warning: {message}")
    try:
        status = commands.main(
            prog_name="piecemill", standalone_mode=False, windows_expand_args=False
        )
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        status = _fail(error.format_message(), error.exit_code)
    except click.Abort:
        status = 130
    except BrokenPipeError:
        streams.discard_output()
        status = 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        # Windows words this error differently for each system call. Use one wording everywhere.
        is_reworded = isinstance(error, FileNotFoundError) and getattr(error, "winerror", None)
        cause = os.strerror(errno.ENOENT) if is_reworded else error.strerror or error
        status = _fail(f"{where}{cause}")
    except MemoryError:
        status = _fail("out of memory")
    except (ValueError, ImportError) as error:
        status = _fail(str(error))
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        status = _fail(f"{type(error).__name__}: {error} (PYTHONDEVMODE=1 shows where)")
    sys.exit(status)


def _print_error(message: str) -> None:
    click.echo(f"piecemill: {printable(naming_flags(' '.join(message.splitlines())))}", err=True)


def _fail(message: str, status: int = 1) -> int:
    _print_error(message)
    try:
        sys.stdout.flush()
    except OSError:
        streams.discard_output()
    return status
