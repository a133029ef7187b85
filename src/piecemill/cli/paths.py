"""click types for arguments that name files.

Windows shells leave `~` and wildcards to the program. click would expand those in every argument,
texts included, so that is turned off, and only arguments of the types below are expanded.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from piecemill.corpus.sources import Source

_WINDOWS = sys.platform == "win32"
_VARIABLE = re.compile(r"%([^%]+)%|\$(\w+)|\$\{(\w+)\}")


class Output(click.Path):
    """A path to write. Wildcards are not expanded, as they would pick a file to overwrite."""

    def __init__(self, dir_okay: bool = True, allow_dash: bool = False) -> None:
        super().__init__(readable=False, dir_okay=dir_okay, allow_dash=allow_dash)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(_substituted(value), param, ctx)


class Inputs(click.Path):
    """A name or a pattern, converted to a list of names. Use it with `callback=joined`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        check = super().convert
        return [check(name, param, ctx) for name in _matches(value)]


class Input(Inputs):
    """A name, or a pattern that matches exactly one file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        first, *others = super().convert(value, param, ctx)
        if others:
            self.fail(f"{value} matches {len(others) + 1} files, but only one is read", param, ctx)
        return first


def joined(ctx: click.Context, param: click.Parameter, lists: Sequence[list[str]]) -> Sequence[str]:
    """Flatten the lists that `Inputs` made of each argument."""
    return tuple(name for names in lists for name in names)


def _substituted(name: str) -> str:
    """On Windows, expand `~` and environment variables, unless a file has this exact name."""
    if not _WINDOWS or os.path.lexists(name):
        return name
    # `os.path` would also turn "%%" into "%", and take "~draft.txt" for another user's home.
    if re.match(r"~($|[\\/])", name):
        name = os.path.expanduser(name)
    return _VARIABLE.sub(lambda use: os.getenv(use[1] or use[2] or use[3], use[0]), name)


def _matches(pattern: str) -> list[str]:
    if not _WINDOWS or pattern == "-":
        return [pattern]
    pattern = _substituted(pattern)
    # Unlike * and ?, square brackets are allowed in Windows names, so try them literally first.
    for attempt in (pattern.replace("[", "[[]"), pattern):
        if names := glob.glob(attempt, recursive=True):
            return sorted(names)
    if re.search("[*?]", os.path.splitdrive(pattern)[1]):
        raise click.BadParameter(f"no file matches {pattern}")
    return [pattern]


def source(name: str) -> Source:
    """Convert a file argument for the readers. "-" means standard input."""
    from piecemill.corpus.sources import StandardInput, as_source

    return StandardInput() if name == "-" else as_source(name)


def is_file(text: str) -> bool:
    """Whether a text argument is also the name of something that `-f` could read."""
    if _WINDOWS:
        # Words such as "con" name devices there, and looking up "//a/b" would contact the host a.
        return not re.match(r"[\\/]{2}", text) and os.path.isfile(text)
    # This includes pipes, such as the one that the shell makes for `<(...)`.
    return os.path.exists(text) and not os.path.isdir(text)


def refuse_as_texts(arguments: Sequence[str]) -> None:
    """Refuse a text argument that names a file, as it could mean the name or the content."""
    for name in map(_quoted, filter(is_file, arguments)):
        raise click.UsageError(
            f"{name} is a file: write -f {name} to read it, or --text {name} for the name itself"
        )


def _quoted(name: str) -> str:
    if _WINDOWS:
        return name if re.fullmatch(r"[\w.:\\/-]+", name) else f'"{name}"'
    return shlex.quote(name)
