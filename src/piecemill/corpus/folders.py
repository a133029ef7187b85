"""Expands the folders among a corpus's input paths into their files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from piecemill.corpus.sources import Source

# Prefixes of files that tools leave beside data: `.gitattributes`, Spark's `_SUCCESS`, a dataset
# card, and the hidden files of Windows Explorer.
_NOT_DATA = (".", "_", "README", "LICENSE", "desktop.ini", "Thumbs.db")


def list_files(
    paths: Iterable[Source], outputs: Iterable[Path] = ()
) -> tuple[list[Source], list[Path]]:
    """Replace each folder with its files at any depth, sorted by name, except the `outputs`.

    Also return the files and folders that were left out because of their names.
    """
    written = {output.resolve() for output in outputs}
    files: list[Source] = []
    left_out: list[Path] = []
    for path in paths:
        if not isinstance(path, Path) or not path.is_dir():
            files.append(path)
        elif found := [file for file in _walk(path, (), left_out) if file.resolve() not in written]:
            files += found
        else:
            raise ValueError(f"there are no files to read in the folder {path}")
    return files, left_out


def _walk(folder: Path, ancestors: tuple[Path, ...], left_out: list[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:
        raise ValueError(f"{folder} is a link to a folder that holds it")
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith(_NOT_DATA):
            left_out.append(path)
        else:
            yield from _walk(path, (*ancestors, real), left_out) if path.is_dir() else [path]
