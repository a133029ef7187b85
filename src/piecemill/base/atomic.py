"""Atomic writes: data goes to a temporary file, which is renamed once it is complete.

A file that is replaced keeps its permissions, and also its owner where the system allows that.
"""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_SHARING_VIOLATION = 32
_IN_USE = (
    "Windows cannot replace a file that a program has open; "
    "close it there, or write under another name"
)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file, and rename it to `path` if the `with` block raises no exception."""
    if path.is_char_device() or path.is_fifo() or path.as_posix() == "/dev/stdout":
        # Write directly, because a rename would replace the device or pipe with a regular file.
        with path.open("wb") as stream:
            yield stream
        return
    check_replaceable(path)
    with _temporary_path(path) as partial:
        with _create_replacement(path, partial) as file:
            yield file
        _replace(partial, path)


def atomic_write_all(files: Mapping[Path, bytes | None]) -> None:
    """Write all of these files, in this order, or leave everything as it was.

    A value of None deletes the file. Missing folders are created.
    """
    with ExitStack() as scratch, ExitStack() as undo:
        for folder in sorted({up for path in files for up in path.parents if not up.exists()}):
            folder.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, folder)
        with ExitStack() as partials:
            staged = []
            for path, data in files.items():
                check_replaceable(path)
                new, old = (
                    partials.enter_context(_temporary_path(path)),
                    scratch.enter_context(_temporary_path(path)),
                )
                if os.path.lexists(path):
                    _back_up(path, old)
                if data is not None:
                    with _create_replacement(path, new) as file:
                        file.write(data)
                staged.append((path, None if data is None else new, old))
            # Only renames and deletions remain, so a full disk cannot interrupt them.
            for path, ready, old in staged:
                if ready:
                    _replace(ready, path)
                else:
                    remove(path)
                undo.callback(_restore, path, old)
        undo.pop_all()


def check_replaceable(path: Path) -> None:
    """Raise if Windows would refuse to replace the file because a program has it open."""
    if sys.platform == "win32" and path.is_file():
        try:
            path.rename(path)  # This changes nothing, but fails if a replacement would.
        except PermissionError as error:
            if error.winerror != _SHARING_VIOLATION:
                raise
            raise PermissionError(errno.EACCES, _IN_USE, str(path)) from None


def _replace(new: Path, path: Path) -> None:
    try:
        new.replace(path)
    except PermissionError:
        if sys.platform != "win32" or not path.is_file():
            raise
        # Windows cannot replace a file that is read-only or memory-mapped, as a loaded .mill file
        # is, but it can rename one. Programs that have it open keep the old content, as on POSIX.
        check_replaceable(path)
        aside = path.rename(_temporary_name(path))
        try:
            new.replace(path)
        except BaseException:
            aside.rename(path)
            raise
        with suppress(OSError):
            remove(aside)


def remove(path: Path) -> None:
    """Delete a file, even on Windows if it is read-only or is a loaded .mill file."""
    try:
        path.unlink()
    except PermissionError:
        if sys.platform == "win32" and path.is_file():
            path.chmod(stat.S_IWRITE)
            # With O_TEMPORARY, Windows deletes the file when its last handle is closed.
            os.close(os.open(path, os.O_RDONLY | os.O_TEMPORARY))
        else:
            raise


def _back_up(path: Path, old: Path) -> None:
    if not path.is_symlink():
        with _create_replacement(path, old):
            pass  # Create the backup with the original's access rights, before it has any data.
        old.chmod(0o600)
    shutil.copy2(path, old, follow_symlinks=False)


def _restore(path: Path, old: Path) -> None:
    if os.path.lexists(old):
        _replace(old, path)
    else:
        remove(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


@contextmanager
def _temporary_path(path: Path) -> Iterator[Path]:
    """Yield an unused path beside `path`, and delete any file that is left there afterwards.

    An OSError about the temporary file is changed to name `path`, which the user knows.
    """
    partial = _temporary_name(path)
    try:
        yield partial
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if os.path.lexists(partial):
            remove(partial)


@contextmanager
def _create_replacement(path: Path, partial: Path) -> Iterator[BinaryIO]:
    """Create `partial`, with the access rights of any file at `path`, and flush it to disk."""
    is_replacing = path.is_file()
    mode = 0o600 if is_replacing else 0o666
    with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if is_replacing:
            _copy_access(path, partial)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _copy_access(path: Path, partial: Path) -> None:
    old = path.stat()
    if hasattr(os, "chown"):
        # Only root may change the owner, but any member of the old group may set the group.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(partial, owner, group)
    # Some file systems, such as FAT and network shares, have no permissions to set.
    with suppress(OSError):
        if partial.stat().st_gid == old.st_gid:
            shutil.copystat(path, partial)  # On Linux this includes the access control list.
            os.utime(partial)
        else:
            partial.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)
