"""Turns the source that was passed to `load` into a local path, downloading it if necessary."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path
from types import UnionType

from piecemill.formats.folder.refusals import Origin
from piecemill.hub import download
from piecemill.hub.download import Place

_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_FILE_ENDINGS = (".json", ".txt", ".model", ".gguf", ".tiktoken", ".spm", ".mill")


def _check_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def check_place(place: Place) -> None:
    """Validate the arguments of `load` that say where the files are."""
    _check_type("revision", place.revision, str, "a str")
    _check_type("subfolder", place.subfolder, str | os.PathLike, "a str or a path")
    _check_type("token", place.token, str | bool, "a str, True or False")
    _check_type("cache_dir", place.cache_dir, str | os.PathLike, "a str or a path")
    if (inner := Path(place.subfolder or "")).anchor or ".." in inner.parts:
        raise ValueError(f"subfolder must be a path within the model, not {str(inner)!r}")
    # The HTTP library's own error would quote the token.
    if isinstance(place.token, str) and not re.fullmatch("[!-~]+", place.token):
        raise ValueError("token is empty, or holds whitespace or a character outside ASCII")


def locate(source: str | os.PathLike[str], place: Place) -> tuple[Path, Origin | None]:
    """The local file or folder, and for a Hub model also how error messages should refer to it."""
    path = Path(source).expanduser() if str(source).startswith("~/") else Path(source)
    if source != "" and path.exists():
        if place.revision is not None:
            raise ValueError(f"revision is only for Hub ids, and {source} is a local path")
        if place.subfolder and not path.is_dir():
            raise ValueError(f"subfolder is only for Hub ids and folders, and {source} is a file")
        if place.subfolder and not (path := path / place.subfolder).is_dir():
            raise FileNotFoundError(errno.ENOENT, "No such subfolder", str(path))
        return path, None
    if not isinstance(source, str) or not _could_be_id(source):
        cause = "A link to a file that is gone" if path.is_symlink() else "No such file or folder"
        raise FileNotFoundError(errno.ENOENT, cause, str(source))
    return download.folder(source, place), place.origin(source)


def _could_be_id(name: str) -> bool:
    """Whether a name that is not a local path could be a Hub id."""
    well_formed = _ID.fullmatch(name) and "--" not in name and ".." not in name
    return bool(well_formed) and not name.lower().endswith(_FILE_ENDINGS)
