"""Notices changes to the objects of `tokenizers`.

A `tokenizers.Tokenizer` has no version number, its stages can be changed in place through any
handle, and comparing it with a copy costs more than encoding. So the methods and attributes that
change something are wrapped, once, to report it. The wrappers alter no result.

A method that the program took before that, such as `add = backend.add_tokens`, bypasses its
wrapper. A tokenizer that such a method can change is compared with a snapshot at every call.
"""

from __future__ import annotations

import gc
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from types import BuiltinMethodType, ModuleType
from typing import Any

from piecemill.integrations.tokenizers.protocols import Backend, BackendModel, Stage

# A callback that takes the `tokenizers.Tokenizer` that changed, or None if it could be any of them,
# and the kind of change.
Report = Callable[[object, str], None]
# The kind of change that each member of a `tokenizers.Tokenizer` makes.
_CHANGES = {
    "add_tokens": "tokens",
    "add_special_tokens": "tokens",
    "train": "training",
    "train_from_iterator": "training",
    "__setstate__": "state",
    "model": "model",
    "normalizer": "normalizer",
    "pre_tokenizer": "stages",
    "post_processor": "post_processor",
    "decoder": "decoder",
}
_STAGES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_SAMPLED_IDS = 64


def is_backend(value: object) -> bool:
    """Whether this is a real `tokenizers.Tokenizer`, the only class whose changes we can see."""
    return type(value) is sys.modules["tokenizers"].Tokenizer


@cache
def watch(report: Report) -> frozenset[str]:
    """Install the wrappers, and return the kinds of change that can bypass them on any tokenizer.

    That happens if the program holds an unbound method, as after `add = Tokenizer.add_tokens`,
    which shows as an extra reference to the method. It may also happen if another library has
    wrapped the method.
    """
    library = import_module("tokenizers")
    usual = sys.getrefcount(vars(library.Tokenizer)["__getnewargs__"])
    bypassed = set()
    for kind, name, change in list(_members(library)):
        if sys.getrefcount(vars(kind)[name]) > usual or inspect.isfunction(vars(kind)[name]):
            bypassed.add(change)
        _wrap(kind, name, change, report, kind is library.Tokenizer)
    return frozenset(bypassed)


def _members(library: ModuleType) -> Iterator[tuple[type, str, str]]:
    """The class and name of each member that changes a tokenizer, and the kind of its change."""
    for name, change in _CHANGES.items():
        yield library.Tokenizer, name, change
    for base, change in (
        (library.models.Model, "stages"),
        (library.normalizers.Normalizer, "normalizer"),
        (library.pre_tokenizers.PreTokenizer, "stages"),
        (library.processors.PostProcessor, "stages"),
        (library.decoders.Decoder, "decoder"),
    ):
        for kind in base.__subclasses__():
            for name, member in vars(kind).items():
                is_option = inspect.isgetsetdescriptor(member) and not name.startswith("_")
                if is_option or name == "__setitem__":
                    yield kind, name, change


def _wrap(kind: type, name: str, change: str, report: Report, is_tokenizer: bool) -> None:
    original = vars(kind)[name]
    is_attribute = inspect.isdatadescriptor(original)
    method = original.__set__ if is_attribute else original

    @wraps(method)
    def watched(changed: object, /, *arguments: object, **options: object) -> Any:
        try:
            return method(changed, *arguments, **options)
        finally:
            # A stage does not know which tokenizers hold it.
            report(changed if is_tokenizer else None, change)

    if is_attribute:
        setattr(
            kind, name, property(original.__get__, watched, original.__delete__, original.__doc__)
        )
    else:
        setattr(kind, name, watched)


@cache
def bound_changes() -> dict[int | None, set[str]]:
    """The kinds of change that methods bound before `watch` can make, by their tokenizer's `id`.

    The key None stands for every tokenizer. One search is enough, because a method that is bound
    after `watch` goes through its wrapper.
    """
    library = sys.modules["tokenizers"]
    objects, changes = gc.get_objects(), defaultdict[int | None, set[str]](set)
    for method in objects:
        is_bound = type(method) is BuiltinMethodType and is_backend(method.__self__)
        if is_bound and method.__name__ in _CHANGES:
            changes[id(method.__self__)].add(_CHANGES[method.__name__])
    # `gc.freeze` hides the objects that exist when it is called. If it hides the library's
    # namespace, it may also hide a method.
    if gc.get_freeze_count() and id(vars(library)) not in map(id, objects):
        changes[None].add("tokens")
    return changes


def snapshot(backend: Backend, changes: frozenset[str]) -> dict[str, object]:
    """For each kind of change to look for, a value that differs after such a change."""
    listing, kept = backend.get_added_tokens_decoder(), None
    # A token that has ever been special stays special, and only decoding reveals that.
    with suppress(Exception):  # `tokenizers` raises no narrower class.
        kept = backend.decode(list(listing), True)
    shown: dict[str, object] = {"tokens": (listing, kept)}
    if changes == {"tokens"}:
        return shown
    # Reading the whole vocabulary would add many milliseconds to every call, so this samples it.
    model, size = backend.model, backend.get_vocab_size(False)
    sample = list(map(model.id_to_token, range(size - 1, -1, -(size // _SAMPLED_IDS + 1))))
    stages: list[object] = [options_of(model)]
    for name in _STAGES:
        with suppress(ValueError):
            stages.append(state_of(getattr(backend, name)))
    return {"model": (type(model), size, sample), "stages": stages} | shown


def state_of(stage: Stage | None) -> bytes | None:
    """A stage's JSON. Raises ValueError for a stage that is written in Python."""
    try:
        return None if stage is None else bytes(stage.__getstate__())
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise ValueError(f"it has a stage written in Python ({error})") from None


def options_of(model: BackendModel) -> dict[str, object]:
    """The attributes of a model, such as its `dropout`."""
    return {
        name: getattr(model, name)
        for name, member in vars(type(model)).items()
        if inspect.isdatadescriptor(member) and not name.startswith("_")
    }
