"""Finding a Hub model's tokenizer files, in the cache if they are there."""

from __future__ import annotations

import errno
import os
import re
from pathlib import Path

from piecemill.errors import LoadError
from piecemill.formats import config
from piecemill.formats.files import MODEL_NAMES

_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_FILE_ENDINGS = (".json", ".txt", ".model", ".gguf", ".tiktoken", ".spm")
_PLAIN = ("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json")


def could_be_id(name: str) -> bool:
    """Whether a name that is no path on this machine is worth asking the Hub for."""
    well_formed = _ID.fullmatch(name) and "--" not in name and ".." not in name
    return bool(well_formed) and not name.lower().endswith(_FILE_ENDINGS)


def folder(repo: str, revision: str | None) -> Path:
    """A folder with the model's tokenizer files.

    A cached model is used without the network, unless a branch or tag is named.
    """
    snapshot = _snapshot(repo, revision or "main")
    if snapshot and revision in (None, snapshot.name) and _is_complete(snapshot):
        return snapshot
    from huggingface_hub import errors

    try:
        _check_reachable(repo, revision)
        return _download(repo, revision)
    except errors.GatedRepoError as error:
        raise LoadError(
            f"{repo}: this model is gated; accept its terms on the Hub and run `hf auth login`"
        ) from error
    except errors.RevisionNotFoundError as error:
        cause = f"The model has no revision {revision!r} on the Hub"
        raise FileNotFoundError(errno.ENOENT, cause, repo) from error
    except errors.RepositoryNotFoundError as error:
        cause = "No such folder, and no such model on the Hub (a private one needs `hf auth login`)"
        raise FileNotFoundError(errno.ENOENT, cause, repo) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError, ConnectionError) as error:
        if snapshot and _is_usable(snapshot):
            return snapshot
        answer = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        cause = f"answered with status {answer}" if answer else "cannot be reached (offline)"
        raise LoadError(
            f"{repo}: it is no local folder and is not in the cache, and the Hub {cause}"
        ) from error


def _check_reachable(repo: str, revision: str | None) -> None:
    """One request, as a download would retry for half a minute before it gave up."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repo, "tokenizer.json", revision=revision)
    try:
        get_hf_file_metadata(url)
    except errors.HfHubHTTPError:
        pass  # The download meets the same answer.
    except Exception as error:  # Its class depends on which HTTP library huggingface_hub uses.
        raise ConnectionError(str(error)) from error


def _download(repo: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download

    snapshot = None
    for name in ("tokenizer.json", *config.FILES, *_PLAIN, *MODEL_NAMES):
        try:
            # Every file comes from the commit of the first.
            commit = snapshot.name if snapshot else revision
            snapshot = Path(hf_hub_download(repo, name, revision=commit)).parent
        except errors.LocalEntryNotFoundError:
            raise
        except errors.EntryNotFoundError:
            pass
        if snapshot and name == config.FILES[-1] and (snapshot / "tokenizer.json").exists():
            return snapshot
    if not snapshot or not _is_usable(snapshot, needs_config=False):
        raise LoadError(
            f"{repo}: this Hub repository has no tokenizer files; "
            "if it holds GGUF files, download one and load that"
        )
    return snapshot


def _cache() -> Path:
    """As huggingface_hub has it. Importing that takes longer than loading most vocabularies."""
    base = os.getenv("XDG_CACHE_HOME", "~/.cache")
    home = os.getenv("HF_HOME", os.path.join(base, "huggingface"))
    older = os.getenv("HUGGINGFACE_HUB_CACHE", os.path.join(home, "hub"))
    return Path(os.path.expandvars(os.path.expanduser(os.getenv("HF_HUB_CACHE", older))))


def _snapshot(repo: str, revision: str) -> Path | None:
    root = _cache() / f"models--{repo.replace('/', '--')}"
    try:
        commit = (root / "refs" / revision).read_text().strip()
    except (OSError, ValueError):
        commit = revision
    return root / "snapshots" / commit if re.fullmatch("[0-9a-f]{40}", commit) else None


def _is_complete(snapshot: Path) -> bool:
    """Whether each file that matters is in the cache, or known there not to be on the Hub."""
    root, commit = snapshot.parent.parent, snapshot.name
    more = (
        () if (snapshot / "tokenizer.json").exists() else ("tokenizer.json", *_PLAIN, *MODEL_NAMES)
    )
    waiting = [
        name
        for name in (*config.FILES, *more)
        if not (snapshot / name).exists() and not (root / ".no_exist" / commit / name).exists()
    ]
    listing = root / "trees" / f"{commit}.json"
    if waiting and listing.is_file():
        listed = listing.read_bytes()
        waiting = [name for name in waiting if f'"{name}"'.encode() in listed]
    return not waiting and _is_usable(snapshot, needs_config=False)


def _is_usable(snapshot: Path, needs_config: bool = True) -> bool:
    """Whether it has a vocabulary, and with a plain one the configuration that decides its ids."""

    def has(*names: str) -> bool:
        return any((snapshot / name).exists() for name in names)

    configured = not needs_config or has("tokenizer_config.json")
    return has("tokenizer.json") or (configured and has("vocab.txt", "vocab.json", *MODEL_NAMES))
