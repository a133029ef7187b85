"""Expands the folders among a corpus's input paths into their files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from piecemill.corpus.sources import Source

# Prefixes of files that tools leave beside data: `.gitattributes`, Spark's `_SUCCESS`, a dataset
# card, and the hidden files of Windows Explorer.
_NOT_DATA = (".", "_", "README", "LICENSE", "desktop.ini", "Thumbs.db")


def list_files(paths: Iterable[Source], outputs: Iterable[Path] = ()) -> list[Source]:
    """Replace each folder with its files at any depth, sorted by name, except the `outputs`."""
    written = {output.resolve() for output in outputs}
    files: list[Source] = []
    for path in paths:
        if not isinstance(path, Path) or not path.is_dir():
            files.append(path)
        elif found := [file for file in _walk(path, ()) if file.resolve() not in written]:
            files += found
        else:
            raise ValueError(f"there are no files to read in the folder {path}")
    return files


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:
        raise ValueError(f"{folder} is a link to a folder that holds it")
    for name in sorted(os.listdir(folder)):
        if not name.startswith(_NOT_DATA):
            path = folder / name
            yield from _walk(path, (*ancestors, real)) if path.is_dir() else [path]
