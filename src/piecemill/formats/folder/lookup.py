"""Finds the files that hold the vocabulary in a model's folder."""

from __future__ import annotations

import re
from pathlib import Path

from piecemill.base.errors import LoadError
from piecemill.formats import files
from piecemill.formats.detection import format_of
from piecemill.formats.folder import class_table
from piecemill.formats.folder.config_files import FolderSettings

# This class is Python code in transformers, but its two vocabulary files fully define its ids.
M2M100 = "M2M100Tokenizer"


def json_name(settings: FolderSettings) -> str:
    """The name of the folder's `tokenizer.json`, which `fast_tokenizer_files` may change."""
    listed: list[str] = settings.get("fast_tokenizer_files", [], list[str])
    if not listed:
        return files.JSON
    with files.blaming(settings.folder / files.CONFIG):
        old, new = (_newest_for(version, listed) for version in class_table.table().versions)
    return old if old == new else files.JSON


def _newest_for(version: str, names: list[str]) -> str:
    by_version = {}
    for name in names:
        if match := re.fullmatch(r"tokenizer\.([0-9]{1,9}(\.[0-9]{1,9})*)\.json", name):
            by_version[match[1]] = name
        elif re.search(r"tokenizer\..*\.json", name):
            raise ValueError(
                f"fast_tokenizer_files: {name!r} is not a name such as 'tokenizer.4.0.0.json'"
            )
    chosen = files.JSON
    # transformers sorts the versions as text, and stops at the first that is too new.
    for since, name in sorted(by_version.items()):
        if _numbers(since) > _numbers(version):
            break
        chosen = name
    return chosen


def _numbers(version: str) -> list[int]:
    return [*map(int, re.sub(r"(\.0+)+$", "", version).split("."))]


def prefers_plain_files(settings: FolderSettings) -> bool:
    """Whether transformers reads the plain vocabulary files even beside a `tokenizer.json`."""
    return settings.choice.name == M2M100


def find_vocabulary(settings: FolderSettings) -> Path | dict[str, Path]:
    """The file that holds the whole tokenizer, or else the plain vocabulary files.

    The keys of the latter are "vocab.txt", "vocab.json" and ".model".
    """
    folder, name = settings.folder, json_name(settings)
    whole = files.find(folder, name)
    if whole and not prefers_plain_files(settings):
        return whole
    plain = _plain_files(folder)
    if whole and not plain.keys() >= {"vocab.json", ".model"}:
        return whole
    if plain:
        return _as_ranks(plain) or plain
    path = files.find(folder, files.TEKKEN) or _only(folder, r".+\.tiktoken")
    if path := path or _only(folder, r".+\.gguf"):
        return path
    if path := _only(folder, files.VERSIONED_MODEL.pattern):
        return {".model": path}
    if name != files.JSON:
        raise LoadError(f"{folder}: {name}, which fast_tokenizer_files names, is missing")
    if files.find(folder, "merges.txt"):
        raise LoadError(f"{folder / 'merges.txt'}: its companion vocab.json is missing")
    raise LoadError(
        f"{folder}: the vocabulary is missing: there is no tokenizer.json, vocab.txt, "
        f"vocab.json, tekken.json, .model, .tiktoken or .gguf file{_subfolder_advice(folder)}"
    )


def _subfolder_advice(folder: Path) -> str:
    """diffusers, and older sentence-transformers, save the tokenizer in a subfolder."""
    found = (path for name in (files.JSON, files.CONFIG) for path in folder.glob(f"*/{name}"))
    names = sorted({path.parent.name for path in found})
    choices = " or ".join(f"subfolder={name!r}" for name in names[:3])
    return f". A subfolder has a tokenizer, so pass {choices}" if names else ""


def find_ranks(folder: Path) -> Path | None:
    """The folder's tiktoken rank file, if it has one."""
    return _as_ranks(_plain_files(folder)) or _only(folder, r".+\.tiktoken")


def _plain_files(folder: Path) -> dict[str, Path]:
    names = ("vocab.txt", "vocab.json")
    found = {name: path for name in names if (path := files.find(folder, name))}
    usual = next(filter(None, (files.find(folder, name) for name in files.MODEL_NAMES)), None)
    if model := usual or (None if found else _only(folder, r".+\.(model|spm)")):
        found[".model"] = model
    return found


def _as_ranks(plain: dict[str, Path]) -> Path | None:
    """The `.model` file if it really holds tiktoken ranks, as Llama 3's does."""
    model = plain.get(".model")
    with files.blaming(model):
        return model if model and format_of(model) == "tiktoken" else None


def _only(folder: Path, pattern: str) -> Path | None:
    paths = sorted(p for p in folder.iterdir() if re.fullmatch(pattern, p.name, re.IGNORECASE))
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise LoadError(f"{folder}: it has several vocabularies, so name one: {names}")
    return paths[0] if paths else None
