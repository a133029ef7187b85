"""Runs the command line. `run` stays in this process, which is much faster than `spawn`."""

import io
import subprocess
import sys
import warnings
from functools import cache
from typing import NamedTuple
from unittest import mock

import piecemill
from piecemill import cli

_load = piecemill.load
_cached_load = cache(_load)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def failure(self):
        """Assert that the command failed with a one-line message, and return that message."""
        assert self.status != 0
        assert self.err.startswith("piecemill: ")
        assert self.err.count("\n") == 1
        assert "PYTHONDEVMODE" not in self.err
        return self.err


def run(*arguments, stdin=b"", terminal=False):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
    out.isatty = lambda: terminal
    streams = {"stdin": io.TextIOWrapper(io.BytesIO(stdin)), "stdout": out, "stderr": err}

    def load(source, **options):
        return _load(source, **options) if options else _cached_load(source)

    with (
        mock.patch.multiple(sys, argv=["piecemill", *map(str, arguments)], **streams),
        mock.patch.object(piecemill, "load", load),
        warnings.catch_warnings(),
    ):
        try:
            cli.main()
        except SystemExit as stop:
            status = stop.code or 0
    err.flush()
    return Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def command(*arguments):
    """The arguments that start the command line as a process."""
    return [sys.executable, "-m", "piecemill", *map(str, arguments)]


def spawn(*arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run(command(*arguments), stderr=subprocess.PIPE, check=False, **options)
    return Result(done.returncode, (done.stdout or b"").decode(), done.stderr.decode())
