"""The files that a corpus's paths stand for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from piecemill.corpus.sources import Source

# What tools leave beside data: `.gitattributes`, Spark's `_SUCCESS`, a dataset's card, and the
# hidden files of Windows Explorer.
_NOT_DATA = (".", "_", "README", "LICENSE", "desktop.ini", "Thumbs.db")


def list_files(paths: Iterable[Source], outputs: Iterable[Path] = ()) -> list[Source]:
    """Each path, and for a folder its files at any depth, in order of name, less the `outputs`."""
    written = {output.resolve() for output in outputs}
    files: list[Source] = []
    for path in paths:
        if not isinstance(path, Path) or not path.is_dir():
            files.append(path)
        elif found := [file for file in _within(path, ()) if file.resolve() not in written]:
            files += found
        else:
            raise ValueError(f"there are no files to read in the folder {path}")
    return files


def _within(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise ValueError(f"{folder} is a link to a folder that holds it")
    for name in sorted(os.listdir(folder)):
        if not name.startswith(_NOT_DATA):
            path = folder / name
            yield from _within(path, (*above, real)) if path.is_dir() else [path]
