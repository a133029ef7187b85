"""A cache of folders that are each filled once and atomically, and helpers that run pip."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
                shutil.rmtree(partial, ignore_errors=True)  # Left by a killed process.
                partial.mkdir()
                try:
                    fill(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def digest(content: bytes) -> str:
    """A short hash to put in a folder's name, so that it is filled again if `content` changes."""
    return hashlib.sha256(content).hexdigest()[:12]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Run a command, and return its standard output."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = "\n".join(done.stderr.strip().splitlines()[-3:])
        raise SampleError(f"`{' '.join(map(str, command))}` failed:\n{cause}")
    return done.stdout


def pip(*arguments: str | Path) -> None:
    run(sys.executable, "-m", "pip", "--quiet", *arguments)


@contextmanager
def wheel(requirement: str) -> Iterator[zipfile.ZipFile]:
    """Download a wheel to read data files from. Its requirements are ignored."""
    with tempfile.TemporaryDirectory() as scratch:
        only_the_wheel = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
        pip("download", *only_the_wheel, "--dest", scratch, requirement)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as archive:
            yield archive


def installed(requirement: str) -> Path:
    """A folder for PYTHONPATH that holds this version of a package, and all that it needs."""

    def fill(folder: Path) -> None:
        print(f"Installing {requirement}, once", file=sys.stderr)
        pip("install", "--target", folder, requirement)

    python = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    name = requirement.replace("==", "-")
    return cached(f"packages/{python}-{sysconfig.get_platform()}/{name}", fill)
