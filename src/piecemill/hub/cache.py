"""Checks whether huggingface_hub's cache holds all the files of a tokenizer.

Importing that library takes longer than loading most vocabularies, so this module inspects the
cache's files directly. It never writes there, because other libraries trust that cache. Its own
notes about missing files go into piecemill's cache folder.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import msgspec

from piecemill.base.errors import LoadError
from piecemill.formats import files, tokenizer_config
from piecemill.formats.folder import lookup
from piecemill.formats.folder.config_files import FolderSettings

PLAIN_NAMES = ("merges.txt", "vocab.json", "vocab.txt", *files.MODEL_NAMES, files.TEKKEN)
# The names to try one by one if a mirror cannot list a model's files.
_USUAL_VERSIONS = [f"tokenizer.model.v{version}" for version in ("1", "2", "3", "7", "7m1")]


class _Listing(msgspec.Struct):
    files: dict[str, msgspec.Raw]


class Snapshot:
    """The cached files of one commit of a model, within one subfolder."""

    def __init__(self, root: Path, commit: str, subfolder: str) -> None:
        self.commit = commit
        self.folder = root / "snapshots" / commit / subfolder
        self._absent = root / ".no_exist" / commit / subfolder
        self._notes = _notes_folder(root) / commit / subfolder
        self._begun = self._notes / "download-begun"
        self.listed = _listed(root / "trees" / f"{commit}.json", subfolder)

    def has(self, name: str) -> bool:
        """Whether the file is cached. huggingface_hub adds a file only once it is complete."""
        return (self.folder / name).exists()

    def is_resolved(self, name: str) -> bool:
        """Whether the file is cached, or is known not to exist on the Hub."""
        if self.listed is not None:
            return self.has(name) or name not in self.listed
        return self.has(name) or (self._absent / name).exists() or self._note(name).exists()

    def _note(self, name: str) -> Path:
        return self._notes / f"{name}.absent"

    def vocabulary(self) -> str | None:
        """The name of a cached vocabulary file, if there is one."""
        pair = ["vocab.json"] * self.has("merges.txt")
        names = (self._json()[0], "vocab.txt", *pair, *files.MODEL_NAMES, files.TEKKEN)
        return next(filter(self.has, chain(names, self._versioned_here())), None)

    def _versioned_here(self) -> Iterator[str]:
        names = (path.name for path in self.folder.glob("tokenizer.model.v*"))
        yield from sorted(filter(files.VERSIONED_MODEL.fullmatch, names))

    def _json(self) -> tuple[str, bool]:
        """The name of the `tokenizer.json`, and whether it is the only vocabulary file needed."""
        try:
            settings = FolderSettings(self.folder)
            return lookup.json_name(settings), not lookup.prefers_plain_files(settings)
        except LoadError:
            # Loading reports the bad settings later, unless a newer commit replaces them first.
            return files.JSON, True

    def vocabulary_names(self, listed: set[str] | None) -> Iterator[str]:
        """The vocabulary files to look for. Later names depend on which earlier files exist."""
        name, is_enough = self._json()
        yield name
        if is_enough and self.has(name):
            return
        yield from PLAIN_NAMES
        if not any(map(self.has, PLAIN_NAMES)):
            # Without the listing, trust the cached files: their versions may not be the usual ones.
            here = list(self._versioned_here()) if listed is None else []
            yield from here or versioned_names(listed)

    def unresolved(self) -> list[str]:
        """The files that could affect the tokenizer and are neither cached nor known absent."""
        named = filter(files.is_named_template, sorted(self.listed or ()))
        names = (*files.SETTINGS, *named, *self.vocabulary_names(self.listed))
        return [name for name in names if not self.is_resolved(name)]

    def needed(self) -> list[str]:
        """The `unresolved` files, without those that tokenizer_config.json makes unnecessary."""
        stated = tokenizer_config.read_json_object(self.folder / files.CONFIG)
        covered = [files.MODEL_CONFIG] if stated.get("tokenizer_class") else []
        if "added_tokens_decoder" in stated:
            covered += [files.SPECIAL_MAP, files.ADDED_TOKENS]
        return [name for name in self.unresolved() if name not in covered]

    def is_complete(self) -> bool:
        """Whether all of the tokenizer's files are known to be cached."""
        return bool(self.vocabulary()) and not self.unresolved()

    def looks_complete(self) -> bool:
        """Whether the tokenizer is probably complete, judging from the cache alone.

        With some mirrors, other programs do not record which files a model lacks, so `is_complete`
        is false for the caches that they fill.
        """
        if self.is_complete():
            return True
        if not self.vocabulary() or self._begun.exists():
            return False
        if self.listed is not None:
            return not self.needed()
        # transformers requests tokenizer_config.json after config.json and before the vocabulary,
        # so if both of those are cached, it has tried.
        asked = self.has(files.MODEL_CONFIG) and any(map(self.has, PLAIN_NAMES))
        return asked or self.is_resolved(files.CONFIG)

    @contextmanager
    def downloading(self) -> Iterator[None]:
        """Mark a download as begun, so that a partial one does not satisfy `looks_complete`."""
        before, was_begun = self.unresolved(), self._begun.exists()
        _touch(self._begun)
        try:
            yield
        finally:
            # If nothing arrived, as when offline, remove the mark. Another program may still
            # complete the download.
            if not was_begun and self.unresolved() == before:
                with suppress(OSError):
                    self._begun.unlink()

    def note_absent(self, names: Iterable[str]) -> None:
        """Record missing files. huggingface_hub does so only if a 404 has the Hub's headers."""
        for name in names:
            _touch(self._note(name))


def versioned_names(listed: set[str] | None) -> list[str]:
    """The `tokenizer.model.v*` files to request, which Mistral's own layout uses."""
    if listed is None:
        return _USUAL_VERSIONS
    return sorted(filter(files.VERSIONED_MODEL.fullmatch, listed))


def _notes_folder(root: Path) -> Path:
    # Two caches may have come from different mirrors, so each has its own notes.
    cache = f"{zlib.crc32(os.fsencode(root.parent)):08x}"
    return Path(_user_cache(), "piecemill", "hub", cache, root.name)


def _user_cache() -> str:
    return os.path.expanduser(os.getenv("XDG_CACHE_HOME") or "~/.cache")


def _touch(path: Path) -> None:
    with suppress(OSError):  # Without notes, the next load just asks again.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def _listed(path: Path, subfolder: str) -> set[str] | None:
    """The commit's files in the subfolder, if `snapshot_download` has cached a listing."""
    try:
        names = msgspec.json.decode(path.read_bytes(), type=_Listing).files
    except (OSError, msgspec.MsgspecError):
        return None
    prefix = subfolder and f"{subfolder}/"
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def model_root(repo: str, cache_dir: str | os.PathLike[str] | None) -> Path:
    """The folder for all commits of a model."""
    if cache_dir is None:
        home = os.getenv("HF_HOME", os.path.join(_user_cache(), "huggingface"))
        older = os.getenv("HUGGINGFACE_HUB_CACHE", os.path.join(home, "hub"))
        cache_dir = os.path.expandvars(os.getenv("HF_HUB_CACHE", older))
    return Path(cache_dir).expanduser().resolve() / f"models--{repo.replace('/', '--')}"


def find_snapshot(root: Path, revision: str | None, subfolder: str) -> Snapshot | None:
    """The snapshot that a branch, tag or commit referred to when the Hub was last asked."""
    try:
        commit = (root / "refs" / (revision or "main")).read_text().strip()
    except (OSError, ValueError):
        commit = revision or ""
    return Snapshot(root, commit, subfolder) if re.fullmatch("[0-9a-f]{40}", commit) else None
