"""Fetching a Hub model's tokenizer files. Retries and time-outs are huggingface_hub's.

The errors of a request are caught as `Exception`: their classes depend on the HTTP library that
the installed huggingface_hub uses.
"""

from __future__ import annotations

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from piecemill.base.errors import LoadError
from piecemill.formats import files
from piecemill.hub.cache import (
    PLAIN_NAMES,
    Snapshot,
    find_snapshot,
    model_root,
    versioned_names,
)

# Asked for one by one where a mirror gives no listing.
_USUAL_TEMPLATES = [f"{files.NAMED_TEMPLATES}/{name}.jinja" for name in ("tool_use", "rag")]
_NO_MODEL = "No such folder, and no such model on the Hub (a private one needs `hf auth login`)"


class Place(NamedTuple):
    """The arguments of `load` that say where a model's files are."""

    revision: str | None = None
    subfolder: str | os.PathLike[str] | None = None
    token: str | bool | None = None
    cache_dir: str | os.PathLike[str] | None = None


def file(repo: str, name: str, place: Place) -> Path:
    """Download one file into the cache, unless it is there. The errors are huggingface_hub's."""
    from huggingface_hub import hf_hub_download

    cache_dir = Path(place.cache_dir) if place.cache_dir else None
    return Path(
        hf_hub_download(repo, name, revision=place.revision, cache_dir=cache_dir, token=place.token)
    )


def folder(repo: str, place: Place) -> Path:
    """A folder with all of the model's tokenizer files.

    A model that is whole in the cache is used without the network, unless a branch or tag is named.
    """
    download = _Download(repo, place)
    cached = download.cached
    if cached and place.revision in (None, cached.commit) and cached.is_whole():
        return cached.folder
    spare = cached if cached and cached.looks_whole() else None
    filling = cached.filling() if cached and cached.vocabulary() and not spare else nullcontext()
    try:
        with filling:
            return download.run(spare)
    except Exception as error:
        failure = download.explain(error)
        # While the Hub serves the model, what failed to arrive may be a file that matters.
        if spare and (spare.is_whole() or not download.is_served(spare)):
            from huggingface_hub.errors import RevisionNotFoundError

            if not isinstance(error, RevisionNotFoundError) or place.revision == spare.commit:
                return spare.folder
        if failure is error:
            raise
        raise failure from error


class _Download:
    def __init__(self, repo: str, place: Place) -> None:
        self._repo, self._token, self._revision = repo, place.token, place.revision
        self._subfolder = "/".join(Path(place.subfolder or "").parts)
        self._root = model_root(repo, place.cache_dir)
        self.cached = find_snapshot(self._root, place.revision, self._subfolder)
        # Every file comes from the commit of the first that arrives.
        self._snapshot: Snapshot | None = None
        self._asking = files.CONFIG
        # Whether the Hub has said that it has the model.
        self._is_known = False
        # The names of the model's files, if the Hub gives a listing.
        self._listed: set[str] | None = None

    def run(self, spare: Snapshot | None) -> Path:
        """Fetch what the cache lacks. If that fails, the branch still leads to `spare`."""
        if spare:
            # Asking for a file by its branch would move the branch before the other files arrive.
            with nullcontext() if spare.is_whole() else suppress(Exception):
                self._pin_commit(spare)
        had = self.cached and self.cached.vocabulary() and self.cached.commit
        absent = [name for name in self._names() if not self._fetch(name)]
        snapshot = self._snapshot
        if not snapshot or not snapshot.vocabulary():
            raise self._nothing_there()
        if absent and had == snapshot.commit and not self._is_known:
            # A mirror that lacks the whole model says 404 too, which tells nothing of its files.
            try:
                self._ask_for_vocabulary(snapshot, snapshot.commit)
            except Exception as error:
                if _answer(error) is not None or not snapshot.looks_whole():
                    raise
                return snapshot.folder
        snapshot.note_absent(absent)
        if spare and spare.commit != snapshot.commit:
            # All of the newer commit is here, so huggingface_hub may now move the branch to it.
            self._download(snapshot.vocabulary() or "", self._revision)
        return snapshot.folder

    def _names(self) -> Iterator[str]:
        """The vocabulary comes last, so that a download which breaks off leaves nothing to load."""
        self._listed = self._listing()
        yield files.CONFIG
        if self._listed is None:
            yield from _USUAL_TEMPLATES
        else:
            yield from filter(files.is_named_template, sorted(self._listed))
        yield from (name for name in files.SETTINGS if name != files.CONFIG)
        if not self._snapshot:
            # The model has no settings, so the first vocabulary to arrive tells the commit.
            usual = (files.JSON, *PLAIN_NAMES, *versioned_names(self._listed))
            yield from takewhile(lambda _: not self._snapshot, usual)
        if self._snapshot:
            yield from self._snapshot.vocabulary_names(self._listed)

    def _pin_commit(self, cached: Snapshot) -> None:
        try:
            commit = self._ask_for_vocabulary(cached, self._revision)
        except Exception as error:
            # A newer commit may keep its vocabulary under another name.
            if not _is_missing_file(error):
                raise
            commit = _answer(error).headers.get("X-Repo-Commit")
        if commit:
            self._snapshot, self._is_known = Snapshot(self._root, commit, self._subfolder), True

    def _fetch(self, name: str) -> bool:
        """Put a file into the cache. False if the Hub says that there is none."""
        if self._snapshot and self._snapshot.has(name):
            return True
        is_listed = None if self._listed is None else name in self._listed
        if is_listed is False and self._snapshot and self._snapshot.is_settled(name):
            return False
        for is_last_try in (False, True):
            try:
                cached = self._download(name, self._commit())
            except Exception as error:
                if not _is_missing_file(error) or (is_listed and is_last_try):
                    raise
                is_certain = "X-Error-Code" in _answer(error).headers
                self._is_known |= is_certain
                # A mirror's plain 404 may be a passing fault, so it has to be said twice.
                if is_listed is False or (is_certain and not is_listed):
                    break
            else:
                commit = cached.parents[posixpath.join(self._subfolder, name).count("/")].name
                self._snapshot = self._snapshot or Snapshot(self._root, commit, self._subfolder)
                return True
        return False

    def _download(self, name: str, revision: str | None) -> Path:
        self._asking, path = name, posixpath.join(self._subfolder, name)
        return file(self._repo, path, Place(revision, None, self._token, self._root.parent))

    def _commit(self) -> str | None:
        return self._snapshot.commit if self._snapshot else self._revision

    def _listing(self) -> set[str] | None:
        from huggingface_hub import HfApi, constants

        if self._snapshot and self._snapshot.listed is not None:
            return self._snapshot.listed
        timeout, prefix = constants.HF_HUB_ETAG_TIMEOUT, posixpath.join(self._subfolder, "")
        try:
            info = HfApi().model_info(
                self._repo, revision=self._commit(), timeout=timeout, token=self._token
            )
        except Exception:
            return None
        paths = [file.rfilename for file in info.siblings or ()]
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)} or None

    def _ask_for_vocabulary(self, snapshot: Snapshot, revision: str | None) -> str | None:
        """The revision's commit. This makes a request, unlike the download of a cached file."""
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

        self._asking = snapshot.vocabulary() or "tokenizer.json"
        url = hf_hub_url(self._repo, self._asking, subfolder=self._subfolder, revision=revision)
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        return get_hf_file_metadata(url, token=self._token, timeout=timeout).commit_hash

    def is_served(self, snapshot: Snapshot) -> bool:
        """Whether the Hub can be reached, and lets this user have this model."""
        try:
            self._ask_for_vocabulary(snapshot, snapshot.commit)
        except Exception:
            return False
        return True

    def _nothing_there(self) -> Exception:
        if not self._snapshot and self._subfolder:
            cause = f"No such model on the Hub, or no tokenizer in its folder {self._subfolder!r}"
            return FileNotFoundError(errno.ENOENT, cause, self._repo)
        if not self._snapshot and not self._is_known:
            cause = f"No such model on the Hub, or no revision {self._revision!r} of it"
            return FileNotFoundError(
                errno.ENOENT, cause if self._revision else _NO_MODEL, self._repo
            )
        return LoadError(
            f"{self._repo}: this Hub repository has no tokenizer files that can be read; give "
            "`subfolder` if they are in one, and if it holds GGUF files, download one and load that"
        )

    def explain(self, error: Exception) -> Exception:
        """The error to raise for one that `run` met."""
        from huggingface_hub import errors

        repo, reason = self._repo, error.__cause__ or error
        if isinstance(error, errors.GatedRepoError):
            return LoadError(
                f"{repo}: this model is gated; accept its terms on the Hub, then run "
                "`hf auth login` or give `token`"
            )
        if isinstance(error, errors.RevisionNotFoundError):
            cause = f"The model has no revision {self._revision!r} on the Hub"
            return FileNotFoundError(errno.ENOENT, cause, repo)
        if isinstance(error, errors.RepositoryNotFoundError):
            return FileNotFoundError(errno.ENOENT, _NO_MODEL, repo)
        if isinstance(error, LoadError) or getattr(error, "filename", None) == repo:
            return error
        if isinstance(reason, errors.OfflineModeIsEnabled):
            cause = "offline mode is on"
        elif (answer := _answer(error)) is not None:
            cause = f"the Hub answered with status {answer.status_code}"
        elif isinstance(error, errors.LocalEntryNotFoundError):
            cause = f"the Hub cannot be reached ({type(reason).__name__}: {reason})"
        else:
            cause = f"its download broke off ({type(error).__name__}: {error})"
        name = self._lacking() if _answer(error) is None else None
        return LoadError(
            f"{repo}: it is no local folder, {name or self._asking} is not in the cache, "
            f"and {cause}"
        )

    def _lacking(self) -> str | None:
        """A file to blame in the place of one that the model may not have, or can do without."""
        snapshot = self._snapshot
        if snapshot and self._asking not in (needed := snapshot.needed()):
            return next(iter(needed), None) if snapshot.vocabulary() else "its vocabulary"
        return None


def _is_missing_file(error: Exception) -> bool:
    answer = _answer(error)
    if answer is None or (answer.status_code, answer.request.method) != (404, "HEAD"):
        return False
    return answer.headers.get("X-Error-Code") in (None, "", "EntryNotFound")


def _answer(error: Exception) -> Any:
    """The HTTP response behind an error, or None."""
    answers = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((answer for answer in answers if answer is not None), None)
