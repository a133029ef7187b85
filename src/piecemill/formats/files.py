"""The names of a model's files, and helpers that read them and report bad ones."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from piecemill.base.errors import LoadError

# The usual names of a SentencePiece model.
MODEL_NAMES = (
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
)
# In Mistral's own layout, the file name ends with the version of the prompt format.
VERSIONED_MODEL = re.compile(r"tokenizer\.model\.v[0-9]+(m[0-9]+)?", re.IGNORECASE)
JSON = "tokenizer.json"
CONFIG = "tokenizer_config.json"
SPECIAL_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
MODEL_CONFIG = "config.json"
SENTENCE_CONFIG = "sentence_bert_config.json"
TEMPLATE = "chat_template.jinja"
# All the configuration files that are read, except those in NAMED_TEMPLATES.
SETTINGS = (CONFIG, SPECIAL_MAP, ADDED_TOKENS, MODEL_CONFIG, SENTENCE_CONFIG, TEMPLATE)
NAMED_TEMPLATES = "additional_chat_templates"
TEKKEN = "tekken.json"

_LONGEST_ERROR = 4000
# A failed download may leave an error response in the file: JSON, a storage service's XML, or one
# line of text.
_ERROR_JSON = rb'\{(?s:.*)"(error|errors|message|detail)"\s*:\s*["{\[](?s:.*)\}'
_ERROR_KEYS = frozenset(
    ("error", "errors", "error_description", "message", "detail", "code", "status", "statuscode")
) | {"type", "title", "path", "timestamp", "request_id", "requestid", "documentation_url"}
_ERROR_TEXT = (
    rb"(<\?xml[^>]*>\s*)?<error>(?s:.*)</error>"
    rb"|(http\S* |error:? )?[45]\d\d\b[:. -]+[a-z].*"
    rb"|[\w ]*(not found|access denied|access to model|unauthorized|forbidden|invalid username"
    rb"|invalid credentials|too many requests|rate limit|server error|bad gateway|unavailable"
    rb"|gateway time|upstream connect error).*"
)


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Convert a parsing error in the block to a LoadError whose message starts with `source`."""
    try:
        yield
    except LoadError:
        raise
    except (ValueError, msgspec.MsgspecError) as error:
        raise LoadError(f"{source}: {error}") from error
    except RecursionError:
        raise LoadError(f"{source}: the JSON is nested too deeply") from None


def check_not_failed_download(head: bytes, path: Path) -> None:
    """Raise a LoadError if a file's first bytes show that it is not the real file."""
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
    if head.startswith((b"\x1f\x8b", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", b"PK\3\4")):
        raise LoadError(f"{path}: the file is compressed; unpack it first")
    if len(head) < _LONGEST_ERROR and _is_error_body(head.strip().lower()):
        said = " ".join(head.decode(errors="replace").split())[:200]
        raise LoadError(f"{path}: this is a server's error, left by a failed download: {said}")


def _is_error_body(body: bytes) -> bool:
    if not re.fullmatch(_ERROR_JSON, body):
        return re.fullmatch(_ERROR_TEXT, body) is not None
    try:
        return msgspec.json.decode(body, type=dict[str, msgspec.Raw]).keys() <= _ERROR_KEYS
    except msgspec.MsgspecError:
        return False


def is_there(path: Path) -> bool:
    """Whether an optional file exists. A broken link counts, so that reading it reports it."""
    return path.is_file() or (path.is_symlink() and not path.exists())


def is_named_template(name: str) -> bool:
    """Whether a path within a model's folder is that of a named chat template."""
    return re.fullmatch(rf"{NAMED_TEMPLATES}/[^/\\]+\.jinja", name) is not None


def read_bytes(path: Path) -> bytes:
    """A file's content, without any UTF-8 byte order mark."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    check_not_failed_download(data, path)
    return data


def sentence_configs(folder: Path) -> list[Path]:
    """The folder's settings files for sentence-transformers, with the one in force first.

    Older releases put the model's family in the name instead of "bert".
    """
    paths = sorted(folder.glob("sentence_*_config.json"))
    return sorted(paths, key=lambda path: path.name != SENTENCE_CONFIG)


def find(folder: Path, name: str) -> Path | None:
    """Find a file by name, ignoring case. A broken link counts, so that reading it reports it."""
    if os.path.lexists(folder / name):
        return folder / name
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == name), None)
