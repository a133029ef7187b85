"""Which files of a model's folder hold its tokenizer, and which folders are refused."""

from __future__ import annotations

import re

from piecemill.base.errors import LoadError
from piecemill.formats import classes, files
from piecemill.formats.settings import Settings

# Its rules are Python code in transformers, but all that they need is in its two vocabulary files.
M2M100 = "M2M100Tokenizer"


def json_name(settings: Settings) -> str:
    """The name of the folder's `tokenizer.json`, which `fast_tokenizer_files` may change."""
    listed: list[str] = settings.get("fast_tokenizer_files", [], list[str])
    if not listed:
        return files.JSON
    with files.blaming(settings.folder / files.CONFIG):
        old, new = (_newest_for(version, listed) for version in classes.table().versions)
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


def prefers_plain_files(settings: Settings) -> bool:
    """Whether transformers reads the plain vocabulary files even beside a `tokenizer.json`."""
    return settings.choice.name == M2M100


def check_runs_no_code(settings: Settings, source: str, download: str | None) -> None:
    """Refuse a folder whose ids come from Python code.

    `source` is the arguments that name the folder in a call. `download` is those that fetch one of
    its files from the Hub, with `{}` in the place of the file's name, or None for a local folder.
    """
    name = settings.choice.name
    if own := settings.own_class():
        cause = f"its auto_map names the tokenizer {own!r}, whose rules are Python code"
        live = (
            "If you trust that code and its tokenizer has a `backend_tokenizer`, "
            f"piecemill.load(AutoTokenizer.from_pretrained({source}, trust_remote_code=True)) "
            "takes the rules that the code has set up there."
        )
    elif classes.is_refused(name) and name != M2M100:
        of_type = "" if settings.tokenizer_class else f" of the model type {settings.model_type!r}"
        cause = f"the tokenizer class {name!r}{of_type} has its rules in Python code"
        live = f"In transformers 5, piecemill.load(AutoTokenizer.from_pretrained({source})) works."
        if classes.is_python(name):
            live = "Its transformers object cannot be loaded either, so keep using AutoTokenizer."
    else:
        return
    raise LoadError(
        f"{settings.folder}: {cause}, so piecemill cannot give this model's ids. "
        f"{_file_alone(settings, download)}{live}"
    )


def _file_alone(settings: Settings, download: str | None) -> str:
    # A vocab.txt or vocab.json is of no use alone, as its rules would come from the same class.
    names = (json_name(settings), files.JSON, *files.MODEL_NAMES)
    path = next(filter(None, (files.find(settings.folder, name) for name in names)), None)
    if path is None:
        return ""
    start = f"For the ids of its {path.name} alone, which may differ, call piecemill.load"
    if download is not None:
        arguments = download.replace("{}", repr(path.name), 1)
        return f"{start}(huggingface_hub.hf_hub_download({arguments})). "
    return f"{start}({str(path)!r}); for a Hub id, huggingface_hub.hf_hub_download gives the path. "
