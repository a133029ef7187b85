"""Folders that are filled once, whole or not at all, and the programs that fill them."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from unittest import SkipTest

from filelock import FileLock


class SampleError(Exception):
    """A sample could not be fetched or made."""


class MissingProgram(SampleError, SkipTest):
    """This system lacks a program that is needed. In a test, that is a skip."""


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache's folder `name`. The first process to ask fills it, while any others wait."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = root / "piecemill" / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)  # A killed process leaves one.
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def digest(content: bytes) -> str:
    """For the name of a folder that must be filled again when `content` changes."""
    return hashlib.sha256(content).hexdigest()[:12]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """What the command prints."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = "\n".join(done.stderr.strip().splitlines()[-3:])
        raise SampleError(f"`{' '.join(map(str, command))}` failed:\n{cause}")
    return done.stdout


def pip(*arguments: str | Path) -> None:
    run(sys.executable, "-m", "pip", "--quiet", *arguments)
