"""What transformers 4.57 and 5.27 do to a folder, given its tokenizer class and model type.

The facts are in `class_table.json`. `python tools/folder_sweep table` measures them again.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

# The class that runs `tokenizer.json` unchanged. Version 5 uses it for any unknown class name.
GENERIC = "PreTrainedTokenizer"

# The value that a pipeline option gets, or "file" if it keeps its value from `tokenizer.json`.
Outcome = bool | Literal["file"] | None


class ClassBehavior(Struct, frozen=True, forbid_unknown_fields=True):
    """What one class does in one version of transformers. The defaults mean "change nothing"."""

    # Whether the class tokenizes in Python code instead of running `tokenizer.json`.
    python: bool = False
    # The default special token for each role.
    tokens: dict[str, str] = {}
    # For each role, the flags such as "lstrip" that its token gets if the file lacks the token.
    flags: dict[str, list[str]] = {}
    # The default `additional_special_tokens`.
    extras: list[str] = []
    # The settings that rename one of `extras`, each with its default token.
    extra_settings: dict[str, str] = {}
    # Each setting that changes an option in `tokenizer.json`, with the option's value when the
    # setting is absent, true and false.
    switches: dict[str, list[Outcome]] = {}
    # Whether `add_prefix_space` and `legacy` decide where "▁" is prepended, as in Llama's class.
    marks_spaces: bool = False
    # The defaults of `add_bos_token` and `add_eos_token`, or None if the class ignores them.
    ends: tuple[bool, bool] | None = None
    # The post-processor's patterns for one text and for a pair, if both versions replace the file's
    # post-processor with the same one.
    post_processor: tuple[str, str] | None = None
    # The patterns to use instead when a setting, such as `legacy_behaviour`, is on.
    post_processors_if: dict[str, tuple[str, str]] = {}
    # The default `src_lang`, and the format string that turns a language code into its token.
    language: tuple[str, str] | None = None
    # For each value of the `language_codes` setting, the codes appended to the vocabulary.
    language_codes: dict[str, list[str]] = {}
    pads_left: bool = False
    input_names: list[str] | None = None


class _Table(Struct, forbid_unknown_fields=True):
    versions: tuple[str, str]
    # Each class has a `ClassBehavior` or null for each version. A row is parsed only when needed.
    classes: dict[str, msgspec.Raw]
    # Each model type has three class names or nulls: its default class in each version, and the
    # class that version 5 uses even if the settings name another.
    model_types: dict[str, msgspec.Raw]


@cache
def table() -> _Table:
    """The contents of `class_table.json`."""
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_Table)


@cache
def behaviors(name: str | None) -> tuple[ClassBehavior | None, ClassBehavior | None]:
    """A class's behavior in 4.57 and in 5.27, or None for a version that lacks the class."""
    row = table().classes.get(name or "", b"[null, null]")
    old, new = msgspec.json.decode(row, type=list[ClassBehavior | None])
    return old, new


def is_python(name: str) -> bool:
    """Whether the class tokenizes in Python code even in version 5."""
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


class ClassChoice(NamedTuple):
    """The class that `AutoTokenizer` picks for a folder."""

    # The name without "Fast". It is the stated class, or else the model type's, or else "".
    name: str
    # Its behavior in 4.57, or in 5.27 if 4.57 cannot open the folder.
    first: ClassBehavior
    # What both versions do. If only one can open the folder, this is what that one does.
    agreed: ClassBehavior
    # Whether version 5 uses the generic class instead of this one.
    is_ignored_by_v5: bool


def choose(tokenizer_class: str, model_type: str, on_bytes: bool = False) -> ClassChoice:
    """Pick a folder's class. `on_bytes` says whether its `tokenizer.json` is byte-level."""
    old_name, new_name, overruling = _classes_of(model_type)
    if stated := tokenizer_class.removesuffix("Fast"):
        old_name = stated
        new_name = overruling or (GENERIC if on_bytes and stated == "LlamaTokenizer" else stated)
    old, new = behaviors(old_name)[0], behaviors(new_name)[1]
    is_ignored_by_v5 = new is None or new_name == GENERIC
    new = new or behaviors(GENERIC)[1] or ClassBehavior()
    # If neither version has a specific class for the folder, its file is used unchanged.
    first = old or (ClassBehavior() if is_ignored_by_v5 else new)
    return ClassChoice(old_name or new_name or "", first, _agreement(first, new), is_ignored_by_v5)


def _agreement(old: ClassBehavior, new: ClassBehavior) -> ClassBehavior:
    same_post_processor = (old.post_processor, old.language) == (new.post_processor, new.language)
    return ClassBehavior(
        tokens=dict(item for item in old.tokens.items() if item in new.tokens.items()),
        # A new token needs flags even if the versions disagree. Most models were made with 4.x.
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
        post_processor=old.post_processor if same_post_processor else None,
        post_processors_if=dict(old.post_processors_if.items() & new.post_processors_if.items()),
        language=old.language if same_post_processor else None,
        language_codes=old.language_codes,
        pads_left=old.pads_left and new.pads_left,
        input_names=old.input_names if old.input_names == new.input_names else None,
    )


def _common_outcomes(old: list[Outcome], new: list[Outcome]) -> list[Outcome]:
    return [first if first == second else "file" for first, second in zip(old, new, strict=True)]
