"""Reading a vocabulary's files, and saying what is wrong with them."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from piecemill.errors import LoadError

# The usual names of a SentencePiece model.
MODEL_NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Turn a fault found in the block into a LoadError that names its source."""
    try:
        yield
    except LoadError:
        raise
    except (ValueError, msgspec.MsgspecError) as error:
        raise LoadError(f"{source}: {error}") from error
    except RecursionError:
        raise LoadError(f"{source}: the JSON is nested too deeply") from None


def check_not_a_stand_in(head: bytes, path: Path) -> None:
    """Refuse what a failed download leaves in a file's place, given the file's first bytes."""
    start = head[:200].lstrip().lower()
    if not head or head.isspace():
        raise LoadError(f"{path}: the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise LoadError(
            f"{path}: this is a Git LFS pointer, not the file itself; "
            "run `git lfs pull` in its repository to fetch it"
        )
    if start.startswith((b"<!doctype html", b"<html")):
        raise LoadError(f"{path}: this is an HTML page, probably left by a failed download")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise LoadError(f"{path}: the file is UTF-16; save it as UTF-8")


def read_bytes(path: Path) -> bytes:
    """A file's content, less any UTF-8 byte order mark."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    check_not_a_stand_in(data, path)
    return data


def find(folder: Path, name: str) -> Path | None:
    """The file of this name, in any case. A broken link counts, so that it is reported."""
    if os.path.lexists(folder / name):
        return folder / name
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == name), None)
