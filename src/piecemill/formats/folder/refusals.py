"""Refuses a folder whose ids come from Python code, and tells the user what to load instead."""

from __future__ import annotations

from typing import NamedTuple

from piecemill.base.errors import LoadError
from piecemill.formats import files
from piecemill.formats.folder import class_table, lookup
from piecemill.formats.folder.config_files import FolderSettings


class Origin(NamedTuple):
    """The Hub model that a folder was downloaded from, for the calls that messages suggest."""

    repo: str
    # The keyword arguments as source code, such as ", revision='v2'".
    options: str


def check_runs_no_code(settings: FolderSettings, origin: Origin | None) -> None:
    """Raise a LoadError if the tokenizer's class or `auto_map` has its rules in Python code."""
    name = settings.choice.name
    source = f"{origin.repo!r}{origin.options}" if origin else repr(str(settings.folder))
    if own := settings.auto_map_class():
        cause = f"its auto_map names the tokenizer {own!r}, whose rules are Python code"
        advice = (
            "If you trust that code and its tokenizer has a `backend_tokenizer`, "
            f"piecemill.load(AutoTokenizer.from_pretrained({source}, trust_remote_code=True)) "
            "uses the rules that the code has set up there."
        )
    elif class_table.is_refused(name) and name != lookup.M2M100:
        of_type = "" if settings.tokenizer_class else f" of the model type {settings.model_type!r}"
        cause = f"the tokenizer class {name!r}{of_type} has its rules in Python code"
        advice = (
            f"With transformers 5, use piecemill.load(AutoTokenizer.from_pretrained({source}))."
        )
        if class_table.is_python(name):
            advice = "Its transformers object cannot be loaded either, so keep using AutoTokenizer."
    else:
        return
    raise LoadError(
        f"{settings.folder}: {cause}, so piecemill cannot give this model's ids. "
        f"{_how_to_load_the_file(settings, origin)}{advice}"
    )


def _how_to_load_the_file(settings: FolderSettings, origin: Origin | None) -> str:
    # A vocab.txt or vocab.json is no use alone, because its rules would come from the same class.
    names = (lookup.json_name(settings), files.JSON, *files.MODEL_NAMES)
    path = next(filter(None, (files.find(settings.folder, name) for name in names)), None)
    if path is None:
        return ""
    start = f"For the ids of its {path.name} alone, which may differ, call piecemill.load"
    if origin:
        arguments = f"{origin.repo!r}, {path.name!r}{origin.options}"
        return f"{start}(huggingface_hub.hf_hub_download({arguments})). "
    return f"{start}({str(path)!r}); for a Hub id, huggingface_hub.hf_hub_download gives the path. "
