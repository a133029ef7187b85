"""From whatever was passed to `load` to the reader for it. Readers are imported on use."""

from __future__ import annotations

import codecs
import errno
import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.base.errors import LoadError
from piecemill.formats import folders, hub, tokenizer_json
from piecemill.formats.files import (
    JSON,
    MODEL_NAMES,
    TEKKEN,
    VERSIONED_MODEL,
    blaming,
    check_not_a_stand_in,
    find,
    read_bytes,
)
from piecemill.formats.served import as_served
from piecemill.formats.settings import Settings
from piecemill.spec import Spec

_HEAD = 4096
# How each format begins, tried in order, as the names of files say little.
_BEGINNINGS = {
    "gguf": rb"GGUF",
    "tekken": rb'\s*\{.*("token_bytes"\s*:\s*"|"num_vocab_tokens"\s*:|"token_str"\s*:\s*")',
    "json": rb'\s*\{\s*("|\Z)',
    # A piece, inside it its text, and then its score.
    "sentencepiece": rb"\n.\n.[^\x15]{1,100}\x15",
    "tiktoken": rb"\s*([A-Za-z0-9+/=]{4})+[ \t]+\d+[ \t]*(\r|\n|\Z)",
}
_BY_ENDING = {".gguf": "gguf", ".json": "json", ".tiktoken": "tiktoken", ".txt": "vocab.txt"}
_RANKS_ONLY = "pattern and special_tokens are only for tiktoken rank files"
_ANYWHERE = hub.Place()


def read_source(
    source: object,
    place: hub.Place = _ANYWHERE,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Spec:
    """The spec of a Hub id, a folder, a file, an encoding's name or another library's object."""
    _check_place(place)
    _check_options(pattern, special_tokens)
    for_ranks = pattern is not None or special_tokens is not None
    is_encoding = _names_an_encoding(source)
    if is_encoding or not isinstance(source, str | os.PathLike):
        if for_ranks:
            raise ValueError(_RANKS_ONLY)
        if place.revision is not None:
            raise ValueError("revision is only for Hub ids")
        if place.subfolder:
            raise ValueError("subfolder is only for Hub ids and folders")
        from piecemill.formats.live import read_encoding, read_object

        return read_encoding(str(source)) if is_encoding else read_object(source)
    path = _locate(source, place)
    settings = Settings(path) if path.is_dir() and not for_ranks else None
    if settings:
        folders.check_runs_no_code(settings, *_arguments(source, place, path))
    if path.is_dir():
        found = _main_file(path, settings)
        if isinstance(found, dict):
            from piecemill.formats import families

            return families.read_folder(settings or Settings(path), found)
        path = found
    with blaming(path):
        kind = _format_of(path)
    if for_ranks and kind != "tiktoken":
        raise ValueError(f"{_RANKS_ONLY}, and {path} is not one")
    with blaming(path):
        if kind == "tiktoken":
            from piecemill.formats import tiktoken

            return tiktoken.read(read_bytes(path), pattern, special_tokens)
        return _read_file(path, kind, settings)


def _names_an_encoding(source: object) -> bool:
    """Whether it has the form of "cl100k_base". "gpt2" has not, and stays the Hub's model."""
    if not isinstance(source, str) or not re.fullmatch(r"[a-z]+[0-9]+k_[a-z]+", source):
        return False
    return not os.path.lexists(source)


def _check_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def _check_place(place: hub.Place) -> None:
    _check_type("revision", place.revision, str, "a str")
    _check_type("subfolder", place.subfolder, str | os.PathLike, "a str or a path")
    _check_type("token", place.token, str | bool, "a str, True or False")
    _check_type("cache_dir", place.cache_dir, str | os.PathLike, "a str or a path")
    if (inner := Path(place.subfolder or "")).anchor or ".." in inner.parts:
        raise ValueError(f"subfolder must be a path within the model, not {str(inner)!r}")
    # The HTTP library's own error would quote the token.
    if isinstance(place.token, str) and not re.fullmatch("[!-~]+", place.token):
        raise ValueError("token is empty, or holds whitespace or a character outside ASCII")


def _check_options(pattern: object, special_tokens: object) -> None:
    _check_type("pattern", pattern, str, "a str")
    if special_tokens is None:
        return
    if not isinstance(special_tokens, Mapping):
        raise TypeError(f"special_tokens must map text to ids, not {type(special_tokens).__name__}")
    for text, id in special_tokens.items():
        if not isinstance(text, str):
            raise TypeError(f"a key of special_tokens must be a str, not {type(text).__name__}")
        if not text:
            raise ValueError("a key of special_tokens is empty")
        integer(f"the id of the special token {text!r}", id, 0, limits.VOCABULARY_IDS - 1)


def _locate(source: str | os.PathLike[str], place: hub.Place) -> Path:
    path = Path(source).expanduser() if str(source).startswith("~/") else Path(source)
    if source != "" and path.exists():
        if place.revision is not None:
            raise ValueError(f"revision is only for Hub ids, and {source} is a local path")
        if place.subfolder and not path.is_dir():
            raise ValueError(f"subfolder is only for Hub ids and folders, and {source} is a file")
        if place.subfolder and not (path := path / place.subfolder).is_dir():
            raise FileNotFoundError(errno.ENOENT, "No such subfolder", str(path))
        return path
    if not isinstance(source, str) or not hub.could_be_id(source):
        cause = "A link to a file that is gone" if path.is_symlink() else "No such file or folder"
        raise FileNotFoundError(errno.ENOENT, cause, str(source))
    return hub.folder(source, place)


def _arguments(source: object, place: hub.Place, path: Path) -> tuple[str, str | None]:
    """For messages: the arguments that name this model, and those that download a file of it."""
    if not isinstance(source, str) or os.path.exists(os.path.expanduser(source)):
        return repr(str(path)), None
    given = {"revision": place.revision, "subfolder": place.subfolder, "cache_dir": place.cache_dir}
    more = "".join(f", {key}={os.fspath(value)!r}" for key, value in given.items() if value)
    return f"{source!r}{more}", f"{source!r}, {{}}{more}"


def _main_file(folder: Path, settings: Settings | None) -> Path | dict[str, Path]:
    """The one file that holds a folder's tokenizer, or its vocabulary files by kind.

    Without settings, only a tiktoken rank file will do.
    """
    for_ranks = settings is None
    json_name = folders.json_name(settings) if settings else JSON
    path = find(folder, json_name) if settings else None
    if settings and path and not folders.prefers_plain_files(settings):
        return path
    usual = next(filter(None, (find(folder, name) for name in MODEL_NAMES)), None)
    if path and not (usual and find(folder, "vocab.json")):
        return path

    def only(pattern: str) -> Path | None:
        paths = sorted(p for p in folder.iterdir() if re.fullmatch(pattern, p.name, re.IGNORECASE))
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise LoadError(f"{folder}: it has several vocabularies, so name one: {names}")
        return paths[0] if paths else None

    found = {name: path for name in ("vocab.txt", "vocab.json") if (path := find(folder, name))}
    if model := usual or (None if found else only(r".+\.(model|spm)")):
        with blaming(model):
            if _format_of(model) == "tiktoken":
                return model
        found[".model"] = model
    if not for_ranks and not found and (path := find(folder, TEKKEN)):
        return path
    if (for_ranks or not found) and (path := only(r".+\.tiktoken") or only(r".+\.gguf")):
        return path
    if for_ranks:
        raise ValueError(f"{_RANKS_ONLY}, and {folder} has none")
    if not found and (path := only(VERSIONED_MODEL.pattern)):
        return {".model": path}
    if not found and json_name != JSON:
        raise LoadError(f"{folder}: {json_name}, which fast_tokenizer_files names, is missing")
    if not found and find(folder, "merges.txt"):
        raise LoadError(f"{folder / 'merges.txt'}: its companion vocab.json is missing")
    if not found:
        raise LoadError(
            f"{folder}: the vocabulary is missing: there is no tokenizer.json, vocab.txt, "
            "vocab.json, tekken.json, .model, .tiktoken or .gguf file"
        )
    return found


def _format_of(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise ValueError("this is not a regular file")
    with path.open("rb") as file:
        head = file.read(_HEAD).removeprefix(codecs.BOM_UTF8)
    check_not_a_stand_in(head, path)
    for kind, beginning in _BEGINNINGS.items():
        if re.match(beginning, head, re.DOTALL):
            return kind
    ending = path.suffix.lower()
    if ending in (".model", ".spm") and head.startswith(b"\n"):
        return "sentencepiece"
    if ending not in _BY_ENDING:
        raise ValueError(
            "this is not a tokenizer.json, a SentencePiece model, a tiktoken rank file, GGUF, "
            "a tekken.json, a vocab.txt or a vocab.json"
        )
    return _BY_ENDING[ending]


def _read_file(path: Path, kind: str, settings: Settings | None) -> Spec:
    """With its folder's settings, the file stands for that folder."""
    if kind == "gguf":
        from piecemill.formats import gguf

        with path.open("rb") as file:
            return gguf.read(file)
    if kind == "sentencepiece":
        from piecemill.formats import sentencepiece

        return sentencepiece.read(read_bytes(path))
    if kind == "tekken":
        from piecemill.formats import tekken

        spec = tekken.read(read_bytes(path))
        return tekken.as_served(spec, settings) if settings else spec
    if kind == "json" and not tokenizer_json.is_bare_vocabulary(data := read_bytes(path)):
        spec = tokenizer_json.read(data)
        if settings is None:
            return Settings(path.parent).beside(spec).describe(spec, is_model=False)
        settings = settings.beside(spec)
        return settings.describe(as_served(spec, settings))
    from piecemill.formats import families

    if path.name.lower() == "merges.txt":
        if not (vocab := find(path.parent, "vocab.json")):
            raise ValueError("its companion vocab.json is missing from the folder")
        return families.read_file(vocab, "vocab.json")
    return families.read_file(path, "vocab.json" if kind == "json" else "vocab.txt")
