"""What huggingface_hub's cache holds of a tokenizer, and whether that is all of it.

Importing that library takes longer than loading most vocabularies, so this only looks at files.
It never writes to that cache, which other libraries trust. What piecemill learns about a model's
files goes into notes in a folder of its own.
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
# Asked for one by one where a mirror gives no listing.
_USUAL_VERSIONS = [f"tokenizer.model.v{version}" for version in ("1", "2", "3", "7", "7m1")]


class _Listing(msgspec.Struct):
    files: dict[str, msgspec.Raw]


class Snapshot:
    """One folder of one commit of a model."""

    def __init__(self, root: Path, commit: str, subfolder: str) -> None:
        self.commit = commit
        self.folder = root / "snapshots" / commit / subfolder
        self._absent = root / ".no_exist" / commit / subfolder
        self._notes = _notes_folder(root) / commit / subfolder
        self._begun = self._notes / "download-begun"
        self.listed = _listed(root / "trees" / f"{commit}.json", subfolder)

    def has(self, name: str) -> bool:
        """Whether the file is here. One appears only once all of it has arrived."""
        return (self.folder / name).exists()

    def is_settled(self, name: str) -> bool:
        """Whether the file is here, or is known not to be on the Hub."""
        if self.listed is not None:
            return self.has(name) or name not in self.listed
        return self.has(name) or (self._absent / name).exists() or self._note(name).exists()

    def _note(self, name: str) -> Path:
        return self._notes / f"{name}.absent"

    def vocabulary(self) -> str | None:
        """The name of a vocabulary that is here."""
        pair = ["vocab.json"] * self.has("merges.txt")
        names = (self._json()[0], "vocab.txt", *pair, *files.MODEL_NAMES, files.TEKKEN)
        return next(filter(self.has, chain(names, self._versioned_here())), None)

    def _versioned_here(self) -> Iterator[str]:
        names = (path.name for path in self.folder.glob("tokenizer.model.v*"))
        yield from sorted(filter(files.VERSIONED_MODEL.fullmatch, names))

    def _json(self) -> tuple[str, bool]:
        """The name of the `tokenizer.json`, and whether it makes other vocabularies needless."""
        try:
            settings = FolderSettings(self.folder)
            return lookup.json_name(settings), not lookup.prefers_plain_files(settings)
        except LoadError:
            # Reading the folder will report it, unless a newer commit takes its place first.
            return files.JSON, True

    def vocabulary_names(self, listed: set[str] | None) -> Iterator[str]:
        """The vocabulary files to look for. Later names depend on which earlier files exist."""
        name, is_enough = self._json()
        yield name
        if is_enough and self.has(name):
            return
        yield from PLAIN_NAMES
        if not any(map(self.has, PLAIN_NAMES)):
            # A listing that was not kept may have had other versions.
            here = list(self._versioned_here()) if listed is None else []
            yield from here or versioned_names(listed)

    def unsettled(self) -> list[str]:
        """The files that could change the tokenizer, and that may be on the Hub but not here."""
        named = filter(files.is_named_template, sorted(self.listed or ()))
        names = (*files.SETTINGS, *named, *self.vocabulary_names(self.listed))
        return [name for name in names if not self.is_settled(name)]

    def needed(self) -> list[str]:
        """Those of `unsettled` for which the tokenizer's own configuration does not stand in."""
        stated = tokenizer_config.read_object(self.folder / files.CONFIG)
        covered = [files.MODEL_CONFIG] if stated.get("tokenizer_class") else []
        if "added_tokens_decoder" in stated:
            covered += [files.SPECIAL_MAP, files.ADDED_TOKENS]
        return [name for name in self.unsettled() if name not in covered]

    def is_whole(self) -> bool:
        """Whether the Hub has nothing to add."""
        return bool(self.vocabulary()) and not self.unsettled()

    def looks_whole(self) -> bool:
        """Whether it is whole as far as can be told without the Hub.

        Behind some mirrors other programs keep no note of the files that a model lacks.
        """
        if self.is_whole():
            return True
        if not self.vocabulary() or self._begun.exists():
            return False
        if self.listed is not None:
            return not self.needed()
        # transformers asks for the tokenizer's configuration between these two.
        asked = self.has(files.MODEL_CONFIG) and any(map(self.has, PLAIN_NAMES))
        return asked or self.is_settled(files.CONFIG)

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Keep the files that arrive in the block from making it look whole before it is."""
        before, was_begun = self.unsettled(), self._begun.exists()
        _touch(self._begun)
        try:
            yield
        finally:
            # If nothing came, as when offline, another program may still complete it.
            if not was_begun and self.unsettled() == before:
                with suppress(OSError):
                    self._begun.unlink()

    def note_absent(self, names: Iterable[str]) -> None:
        """huggingface_hub keeps such a note only if a 404 has headers that many mirrors omit."""
        for name in names:
            _touch(self._note(name))


def versioned_names(listed: set[str] | None) -> list[str]:
    """The names to ask for of a SentencePiece model in Mistral's layout."""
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
    """The commit's files below the subfolder, if a download of many files has left their list."""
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
    """The snapshot that a branch, tag or commit stood for when the Hub was last asked."""
    try:
        commit = (root / "refs" / (revision or "main")).read_text().strip()
    except (OSError, ValueError):
        commit = revision or ""
    return Snapshot(root, commit, subfolder) if re.fullmatch("[0-9a-f]{40}", commit) else None
