"""Arguments that name files.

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
    """A place to write. Wildcards are left alone, as they would choose a file to overwrite."""

    def __init__(self, dir_okay: bool = True, allow_dash: bool = False) -> None:
        super().__init__(readable=False, dir_okay=dir_okay, allow_dash=allow_dash)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(_substituted(value), param, ctx)


class Inputs(click.Path):
    """A name or a pattern, which gives a list of names. Its parameter's callback is `joined`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        check = super().convert
        return [check(name, param, ctx) for name in _matches(value)]


class Input(Inputs):
    """A name, or a pattern that matches one."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        first, *others = super().convert(value, param, ctx)
        if others:
            self.fail(f"{value} matches {len(others) + 1} files, but only one is read", param, ctx)
        return first


def joined(ctx: click.Context, param: click.Parameter, lists: Sequence[list[str]]) -> Sequence[str]:
    """All the names that a parameter's `Inputs` gave, in order."""
    return tuple(name for names in lists for name in names)


def _substituted(name: str) -> str:
    """With the home folder and environment variables filled in, unless a file has this name."""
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
    # Unlike * and ?, square brackets are allowed in names, so they first stand for themselves.
    for spelling in (pattern.replace("[", "[[]"), pattern):
        if names := glob.glob(spelling, recursive=True):
            return sorted(names)
    if re.search("[*?]", os.path.splitdrive(pattern)[1]):
        raise click.BadParameter(f"no file matches {pattern}")
    return [pattern]


def source(name: str) -> Source:
    """What a file argument stands for: "-" is standard input."""
    from piecemill.corpus.sources import StandardInput, as_source

    return StandardInput() if name == "-" else as_source(name)


def is_file(text: str) -> bool:
    """Whether a text is also something that `-f` could read."""
    if _WINDOWS:
        # Words such as "con" are devices there, and to look up "//a/b" is to contact the host a.
        return not re.match(r"[\\/]{2}", text) and os.path.isfile(text)
    # That includes a pipe, as the shell's `<(...)` gives.
    return os.path.exists(text) and not os.path.isdir(text)


def refuse_as_texts(arguments: Sequence[str]) -> None:
    """An argument that names a file may mean the name or the content."""
    for name in map(_quoted, filter(is_file, arguments)):
        raise click.UsageError(
            f"{name} is a file: write -f {name} to read it, or --text {name} for the name itself"
        )


def _quoted(name: str) -> str:
    if _WINDOWS:
        return name if re.fullmatch(r"[\w.:\\/-]+", name) else f'"{name}"'
    return shlex.quote(name)
