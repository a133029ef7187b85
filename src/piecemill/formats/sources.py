"""Passes a local file or folder to the reader for its format. Readers are imported on first use."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from piecemill.base import limits
from piecemill.base.arguments import integer
from piecemill.formats.detection import format_of
from piecemill.formats.files import blaming, find, read_bytes
from piecemill.formats.folder import lookup, overrides, refusals
from piecemill.formats.folder.config_files import FolderSettings
from piecemill.formats.json import tokenizer_json
from piecemill.spec import Spec

RANKS_ONLY = "pattern and special_tokens are only for tiktoken rank files"


def read_path(path: Path, origin: refusals.Origin | None = None) -> Spec:
    """The spec of a file or folder. `origin` is the Hub model that a folder came from."""
    if not path.is_dir():
        return _read_file(path, None)
    settings = FolderSettings(path)
    refusals.check_runs_no_code(settings, origin)
    found = lookup.find_vocabulary(settings)
    if isinstance(found, Path):
        return _read_file(found, settings)
    from piecemill.formats.folder import families

    return families.read_folder(settings, found)


def read_ranks(path: Path, pattern: str | None, special_tokens: Mapping[str, int] | None) -> Spec:
    """The spec of a tiktoken rank file, or of the one in a folder."""
    from piecemill.formats import tiktoken

    if not (file := lookup.find_ranks(path) if path.is_dir() else path):
        raise ValueError(f"{RANKS_ONLY}, and {path} has none")
    with blaming(file):
        if format_of(file) == "tiktoken":
            return tiktoken.read(read_bytes(file), pattern, special_tokens)
    raise ValueError(f"{RANKS_ONLY}, and {file} is not one")


def check_rank_options(pattern: object, special_tokens: object) -> None:
    """Validate the arguments of `load` that complete a rank file."""
    if not isinstance(pattern, str | None):
        raise TypeError(f"pattern must be a str, not {type(pattern).__name__}")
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


def _read_file(path: Path, settings: FolderSettings | None) -> Spec:
    """Read one file. If `settings` is given, the user asked for the whole folder."""
    with blaming(path):
        kind = format_of(path)
        if kind == "tiktoken":
            return read_ranks(path, None, None)
        if kind == "gguf":
            from piecemill.formats import gguf

            with path.open("rb") as file:
                return gguf.read(file)
        if kind == "sentencepiece":
            from piecemill.formats import sentencepiece

            return sentencepiece.read(read_bytes(path))
        if kind == "tekken":
            from piecemill.formats.tiktoken import tekken

            spec = tekken.read(read_bytes(path))
            if settings is None:
                return spec
            # Mistral's prompts start with BOS.
            return overrides.with_ends(
                settings.add_metadata(settings.add_listed_tokens(spec)), settings, bos=True
            )
        if kind == "json" and not tokenizer_json.is_bare_vocabulary(data := read_bytes(path)):
            spec = tokenizer_json.read(data)
            if settings is None:
                return FolderSettings(path.parent).for_file(spec).add_metadata(spec, is_model=False)
            settings = settings.for_file(spec)
            return settings.add_metadata(overrides.apply(spec, settings))
        from piecemill.formats.folder import families

        if path.name.lower() == "merges.txt":
            if not (vocab := find(path.parent, "vocab.json")):
                raise ValueError("its companion vocab.json is missing from the folder")
            return families.read_file(vocab, "vocab.json")
        return families.read_file(path, "vocab.json" if kind == "json" else "vocab.txt")
