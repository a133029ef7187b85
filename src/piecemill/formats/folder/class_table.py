"""What transformers 4.57 and 5.27 do to a folder, given its tokenizer class and model type.

The facts are in `class_table.json`. `python tools/folder_sweep table` measures them again.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

# The class that runs `tokenizer.json` as it is. Version 5 uses it for any name that it lacks.
GENERIC = "PreTrainedTokenizer"

# The value of a switch, or "file" if it stays as the file has it.
Outcome = bool | Literal["file"] | None


class Behavior(Struct, frozen=True):
    """What one class does in one version. The defaults stand for doing nothing."""

    # It tokenizes with Python code, and not with the rules in `tokenizer.json`.
    python: bool = False
    # The special tokens, by role, where the settings name none.
    tokens: dict[str, str] = {}
    # By role, the flags, such as "lstrip", of a special token that the file lacks.
    flags: dict[str, list[str]] = {}
    # The special tokens without a role, where the settings list none.
    extras: list[str] = []
    # The settings that rename one of `extras`, and the name that each has by default.
    extra_settings: dict[str, str] = {}
    # For each setting that changes a switch in the pipeline of a `tokenizer.json`: what the switch
    # becomes if the setting is not stated, if it is true and if it is false.
    switches: dict[str, list[Outcome]] = {}
    # Whether `add_prefix_space` and `legacy` decide how spaces are marked, as in Llama's class.
    marks_spaces: bool = False
    # The defaults of `add_bos_token` and `add_eos_token`, if it obeys them.
    ends: tuple[bool, bool] | None = None
    # The templates for one text and for a pair, if both versions replace those of the file alike.
    template: tuple[str, str] | None = None
    # The templates that replace those if a setting, such as `legacy_behaviour`, is on.
    templates_if: dict[str, tuple[str, str]] = {}
    # The default of `src_lang`, and the format that makes a token of it.
    language: tuple[str, str] | None = None
    # The language codes that follow the vocabulary, for each value of `language_codes`.
    language_codes: dict[str, list[str]] = {}
    pads_left: bool = False
    input_names: list[str] | None = None


class _Table(Struct):
    versions: tuple[str, str]
    # Each has a `Behavior` for each version, or null. Only those in use are parsed.
    classes: dict[str, msgspec.Raw]
    # Each has three class names or nulls: the class in each version if the settings name none,
    # and the one that version 5 takes in the place of any that they name.
    model_types: dict[str, msgspec.Raw]


@cache
def table() -> _Table:
    """The contents of `class_table.json`."""
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_Table)


@cache
def behaviors(name: str | None) -> tuple[Behavior | None, Behavior | None]:
    """A class in 4.57 and in 5.27. None stands for a version that lacks it."""
    row = table().classes.get(name or "", b"[null, null]")
    old, new = msgspec.json.decode(row, type=list[Behavior | None])
    return old, new


def is_python(name: str) -> bool:
    """Whether the class has rules in Python code that even version 5 cannot do without."""
    new = behaviors(name.removesuffix("Fast"))[1]
    return new is not None and new.python


def _classes_of(model_type: str) -> list[str | None]:
    row = table().model_types.get(model_type, b"[null, null, null]")
    return msgspec.json.decode(row, type=list[str | None])


def forced_class(model_type: str) -> str | None:
    """The model-specific class that version 5 uses for this type, whichever the settings name."""
    name = _classes_of(model_type)[2]
    return None if name == GENERIC else name


def is_refused(name: str) -> bool:
    """Whether version 5 has the class, and at least one version runs it as Python code."""
    old, new = behaviors(name)
    return new is not None and (new.python or (old is not None and old.python))


class Choice(NamedTuple):
    """The class that `AutoTokenizer` picks for a folder."""

    # Its name less "Fast": the stated one, else that of the model type, else "".
    name: str
    # Its behavior in 4.57, or in 5.27 if 4.57 cannot open the folder.
    first: Behavior
    # What both versions do, or the one that can open the folder.
    agreed: Behavior
    # Whether version 5 passes over it for the generic class.
    is_passed_over: bool


def choose(tokenizer_class: str, model_type: str, on_bytes: bool = False) -> Choice:
    """The class of a folder. `on_bytes` says that its `tokenizer.json` is byte-level."""
    old_name, new_name, overruling = _classes_of(model_type)
    if stated := tokenizer_class.removesuffix("Fast"):
        old_name = stated
        new_name = overruling or (GENERIC if on_bytes and stated == "LlamaTokenizer" else stated)
    old, new = behaviors(old_name)[0], behaviors(new_name)[1]
    is_passed_over = new is None or new_name == GENERIC
    new = new or behaviors(GENERIC)[1] or Behavior()
    # A folder for which neither version has a class of its own means its file.
    first = old or (Behavior() if is_passed_over else new)
    return Choice(old_name or new_name or "", first, _agreement(first, new), is_passed_over)


def _agreement(old: Behavior, new: Behavior) -> Behavior:
    same_template = (old.template, old.language) == (new.template, new.language)
    return Behavior(
        tokens=dict(item for item in old.tokens.items() if item in new.tokens.items()),
        # A token that the file lacks must have some flags, and most models were made with 4.x.
        flags=old.flags,
        extras=list(filter(set(new.extras).__contains__, old.extras)),
        extra_settings=old.extra_settings,
        switches={
            key: _common_outcomes(outcomes, new.switches[key])
            for key, outcomes in old.switches.items()
            if key in new.switches
        },
        marks_spaces=old.marks_spaces and new.marks_spaces,
        # Version 5 ignores these two settings, but the model was trained with them.
        ends=old.ends,
        template=old.template if same_template else None,
        templates_if=dict(old.templates_if.items() & new.templates_if.items()),
        language=old.language if same_template else None,
        language_codes=old.language_codes,
        pads_left=old.pads_left and new.pads_left,
        input_names=old.input_names if old.input_names == new.input_names else None,
    )


def _common_outcomes(old: list[Outcome], new: list[Outcome]) -> list[Outcome]:
    return [first if first == second else "file" for first, second in zip(old, new, strict=True)]
