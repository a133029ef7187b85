"""Downloads a Hub model's tokenizer files. huggingface_hub handles retries and time-outs.

Request errors are caught as `Exception`, because their classes depend on which HTTP library the
installed huggingface_hub uses.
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
from piecemill.formats.folder import refusals
from piecemill.formats.folder.config_files import FolderSettings
from piecemill.hub.cache import (
    PLAIN_NAMES,
    Snapshot,
    find_snapshot,
    model_root,
    versioned_names,
)

# The names to try one by one if a mirror cannot list a model's files.
_USUAL_TEMPLATES = [f"{files.NAMED_TEMPLATES}/{name}.jinja" for name in ("tool_use", "rag")]
_NO_MODEL = "No such folder, and no such model on the Hub (a private one needs `hf auth login`)"


class Place(NamedTuple):
    """The arguments of `load` that say where a model's files are."""

    revision: str | None = None
    subfolder: str | os.PathLike[str] | None = None
    token: str | bool | None = None
    cache_dir: str | os.PathLike[str] | None = None

    def origin(self, repo: str) -> refusals.Origin:
        """How error messages refer to the model. They never show the token."""
        given = {key: value for key, value in self._asdict().items() if value and key != "token"}
        options = "".join(f", {key}={os.fspath(value)!r}" for key, value in given.items())
        return refusals.Origin(repo, options)


def file(repo: str, name: str, place: Place) -> Path:
    """Download one file into the cache, unless it is there. The errors are huggingface_hub's."""
    from huggingface_hub import hf_hub_download

    cache_dir = Path(place.cache_dir) if place.cache_dir else None
    return Path(
        hf_hub_download(repo, name, revision=place.revision, cache_dir=cache_dir, token=place.token)
    )


def folder(repo: str, place: Place) -> Path:
    """A local folder with all of the model's tokenizer files.

    If the cache has them all, no request is made unless `place` names a branch or tag.
    """
    download = _Download(repo, place)
    cached = download.cached
    if cached and place.revision in (None, cached.commit) and cached.is_complete():
        return cached.folder
    fallback = cached if cached and cached.looks_complete() else None
    downloading = (
        cached.downloading() if cached and cached.vocabulary() and not fallback else nullcontext()
    )
    try:
        with downloading:
            return download.run(fallback)
    except Exception as error:
        failure = download.explain(error)
        # Use a cache that only looks complete as a last resort. If the Hub is reachable, the file
        # that failed to download may be one that matters.
        if fallback and (fallback.is_complete() or not download.is_reachable(fallback)):
            from huggingface_hub.errors import RevisionNotFoundError

            if not isinstance(error, RevisionNotFoundError) or place.revision == fallback.commit:
                return fallback.folder
        if failure is error:
            raise
        raise failure from error


class _Download:
    def __init__(self, repo: str, place: Place) -> None:
        self._repo, self._token, self._revision = repo, place.token, place.revision
        self._origin = place.origin(repo)
        self._subfolder = "/".join(Path(place.subfolder or "").parts)
        self._root = model_root(repo, place.cache_dir)
        self.cached = find_snapshot(self._root, place.revision, self._subfolder)
        # The first file that arrives fixes the commit, and all other files come from that commit.
        self._snapshot: Snapshot | None = None
        self._asking = files.CONFIG
        # Whether the Hub has said that it has the model.
        self._is_known = False
        # The names of the model's files, if the Hub gives a listing.
        self._listed: set[str] | None = None

    def run(self, fallback: Snapshot | None) -> Path:
        """Download the missing files. On failure, the cached branch still points to `fallback`."""
        if fallback:
            # Downloading a file by branch would update the cached branch before the other files
            # arrive, so look up the commit first.
            with nullcontext() if fallback.is_complete() else suppress(Exception):
                self._pin_commit(fallback)
        had = self.cached and self.cached.vocabulary() and self.cached.commit
        absent = [name for name in self._names() if not self._fetch(name)]
        snapshot = self._snapshot
        if not snapshot or not snapshot.vocabulary():
            if snapshot:
                # A class written in Python may have vocabulary files of its own kind, or none.
                refusals.check_runs_no_code(FolderSettings(snapshot.folder), self._origin)
            raise self._nothing_there()
        if absent and had == snapshot.commit and not self._is_known:
            # A mirror that lacks the whole model also answers 404. Check that it has the model
            # before recording any file as absent.
            try:
                self._ask_for_vocabulary(snapshot, snapshot.commit)
            except Exception as error:
                if _answer(error) is not None or not snapshot.looks_complete():
                    raise
                return snapshot.folder
        snapshot.note_absent(absent)
        if fallback and fallback.commit != snapshot.commit:
            # The newer commit is complete, so let huggingface_hub point the cached branch to it.
            self._download(snapshot.vocabulary() or "", self._revision)
        return snapshot.folder

    def _names(self) -> Iterator[str]:
        """The files to request. The vocabulary is last, so a partial download cannot be loaded."""
        self._listed = self._listing()
        yield files.CONFIG
        if self._listed is None:
            yield from _USUAL_TEMPLATES
        else:
            yield from filter(files.is_named_template, sorted(self._listed))
        yield from (name for name in files.SETTINGS if name != files.CONFIG)
        if not self._snapshot:
            # The model has no configuration files, so the first vocabulary file fixes the commit.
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
        """Download a file into the cache. Returns False if the Hub says that it does not exist."""
        if self._snapshot and self._snapshot.has(name):
            return True
        is_listed = None if self._listed is None else name in self._listed
        if is_listed is False and self._snapshot and self._snapshot.is_resolved(name):
            return False
        for is_last_try in (False, True):
            try:
                cached = self._download(name, self._commit())
            except Exception as error:
                if not _is_missing_file(error) or (is_listed and is_last_try):
                    raise
                is_certain = "X-Error-Code" in _answer(error).headers
                self._is_known |= is_certain
                # A mirror's plain 404 may be a transient error, so it is believed only the second
                # time.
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
        """Look up the revision's commit. This makes a request even if the file is cached."""
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

        self._asking = snapshot.vocabulary() or "tokenizer.json"
        url = hf_hub_url(self._repo, self._asking, subfolder=self._subfolder, revision=revision)
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        return get_hf_file_metadata(url, token=self._token, timeout=timeout).commit_hash

    def is_reachable(self, snapshot: Snapshot) -> bool:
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
        """Convert an error from `run` to the one that the user should see."""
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
        """A better file to name in the error, if the failed request was for an optional one."""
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
