"""Atomic writes. A file that is replaced keeps its permissions, and its owner where allowed."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def publishing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the name `path` only once the block has ended well."""
    if path.is_char_device() or path.is_fifo() or path.as_posix() == "/dev/stdout":
        # Renaming would put a plain file in the place of a device or a pipe.
        with path.open("wb") as stream:
            yield stream
        return
    with _beside(path) as partial:
        with _replacement(path, partial) as file:
            yield file
        partial.replace(path)


def publish_together(files: Mapping[Path, bytes | None]) -> None:
    """Write all of these files, in this order, or leave everything as it was.

    None removes a file. Missing folders are made.
    """
    with ExitStack() as scratch, ExitStack() as undo:
        for folder in sorted({up for path in files for up in path.parents if not up.exists()}):
            folder.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, folder)
        with ExitStack() as partials:
            staged = []
            for path, data in files.items():
                new, old = (
                    partials.enter_context(_beside(path)),
                    scratch.enter_context(_beside(path)),
                )
                if os.path.lexists(path):
                    _back_up(path, old)
                if data is not None:
                    with _replacement(path, new) as file:
                        file.write(data)
                staged.append((path, None if data is None else new, old))
            # Nothing below needs room on the disk.
            for path, ready, old in staged:
                if ready:
                    ready.replace(path)
                else:
                    path.unlink()
                undo.callback(_restore, path, old)
        undo.pop_all()


def _back_up(path: Path, old: Path) -> None:
    if not path.is_symlink():
        with _replacement(path, old):
            pass  # The copy must not be readable by others even for a moment.
        old.chmod(0o600)
    shutil.copy2(path, old, follow_symlinks=False)


def _restore(path: Path, old: Path) -> None:
    if os.path.lexists(old):
        old.replace(path)
    else:
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    """A free name next to `path`, which is free again afterwards. Errors name `path` instead."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _replacement(path: Path, partial: Path) -> Iterator[BinaryIO]:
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
        # Only root may give a file away, but any member of the old group may keep that.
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
