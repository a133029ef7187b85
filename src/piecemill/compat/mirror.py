"""Keeps a pipeline in step with a live `tokenizers.Tokenizer`.

Such an object has no version number, its stages can be changed in place through any handle, and
comparing it with a copy costs more than encoding. So the methods of `tokenizers` that change
something are wrapped, once, to mark the mirrors stale. The wrappers alter no result.
"""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any
from weakref import WeakSet

import msgspec
from msgspec.structs import replace

from piecemill.compat.recipe import Pipeline
from piecemill.formats.json_components import read_template
from piecemill.formats.live import spec_of
from piecemill.spec import AddedToken, Spec
from piecemill.spec.check import check
from piecemill.tokenizer import Tokenizer

# Held while a mirror catches up, and while Hugging Face's own code runs: that sets its options on
# the shared object and then encodes. A fork waits for it, so no child inherits half a call.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK._at_fork_reinit,  # type: ignore[attr-defined]
    )

_MOST_TEMPLATES = 256
_ATTRIBUTE = "_piecemill_mirror"
_MIRRORS: WeakSet[Mirror] = WeakSet()
# What each way of changing a `tokenizers.Tokenizer` may touch.
_SETTERS = {
    "model": "model",
    "normalizer": "stages",
    "pre_tokenizer": "stages",
    "post_processor": "post_processor",
}
_METHODS = {
    "add_tokens": "stages",
    "add_special_tokens": "stages",
    "train": "model",
    "train_from_iterator": "model",
    "__setstate__": "model",
}


class Mirror:
    """What piecemill has built for one `tokenizers.Tokenizer`, which holds it."""

    def __init__(self, prepare: Callable[[Pipeline], Any]) -> None:
        self._prepare = prepare
        self._touched = {"model"}
        self._stages: object = None
        self._tok: Tokenizer | None = None
        # For each post-processor that it has had, as some models switch at every call.
        self._prepared: dict[bytes | None, Any] = {}
        # `prepare(pipeline)`; False if piecemill cannot run the tokenizer; None if stale.
        self.current: Any = None

    def touch(self, part: str) -> None:
        """Note that a part may have changed."""
        with LOCK:
            self._touched.add(part)
            self.current = None

    def catch_up(self, backend: Any) -> Any:
        """Make `current` current, rebuilding no more than has changed."""
        with LOCK:
            if self.current is None:
                try:
                    self.current = self._follow(backend)
                except (ValueError, msgspec.MsgspecError) as error:
                    self.current = False
                    warn_unchanged(error)
                self._touched = set()
            return self.current

    def _follow(self, backend: Any) -> Any:
        if self._touched != {"post_processor"}:
            earlier, self._stages = self._stages, None
            try:
                self._stages = _stages_of(backend)
            finally:
                if "model" in self._touched or self._stages != earlier:
                    self._tok, self._prepared = None, {}
        state = _state(backend.post_processor)
        if state not in self._prepared:
            if len(self._prepared) >= _MOST_TEMPLATES:
                self._prepared = {}
            try:
                self._prepared[state] = self._prepare(self._pipeline(backend, state))
            except (ValueError, msgspec.MsgspecError):
                self._prepared[state] = False
                raise
        return self._prepared[state]

    def _pipeline(self, backend: Any, post_processor: bytes | None) -> Pipeline:
        node = post_processor and msgspec.json.decode(post_processor)
        template = read_template(node)
        spec = replace(self._tok._spec if self._tok else _spec_of(backend), template=template)
        check(spec)
        # Of the post-processor, only the trimming of offsets is built into the engine.
        if self._tok is None or template.trims != self._tok._spec.template.trims:
            self._tok = Tokenizer(spec)
        return Pipeline(self._tok, node)


def warn_unchanged(reason: object) -> None:
    """Say why a tokenizer is no faster."""
    message = f"piecemill cannot speed this tokenizer up, so it runs as before: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def mirror_of(backend: Any, prepare: Callable[[Pipeline], Any]) -> Mirror:
    """The mirror of a `tokenizers.Tokenizer`, made on first use."""
    with LOCK:
        if _ATTRIBUTE not in vars(backend):
            _watch_tokenizers()
            vars(backend)[_ATTRIBUTE] = mirror = Mirror(prepare)
            _MIRRORS.add(mirror)
        found: Mirror = vars(backend)[_ATTRIBUTE]
        return found


def _spec_of(backend: Any) -> Spec:
    if getattr(backend.model, "alpha", None) is not None:
        raise ValueError("its Unigram model samples")
    spec = spec_of(backend)
    return replace(spec, added_tokens=tuple(_as_held(backend, t) for t in spec.added_tokens))


def _as_held(backend: Any, token: AddedToken) -> AddedToken:
    """What the JSON does not show.

    A token stays special when it is added again as an ordinary one, and keeps its earlier
    normalized form when the normalizer is changed in place.
    """
    special = token.special or backend.decode([token.id], True) != backend.decode([token.id], False)
    return replace(token, content=backend.id_to_token(token.id), verbatim=True, special=special)


def _state(stage: Any) -> bytes | None:
    try:
        return None if stage is None else bytes(stage.__getstate__())
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise ValueError(f"it has a stage written in Python ({error})") from None


def _stages_of(backend: Any) -> object:
    """Equal for two states that encode alike, given one vocabulary and one post-processor."""
    model = backend.model
    fields = inspect.getmembers(type(model), inspect.isgetsetdescriptor)
    added = backend.get_added_tokens_decoder()
    return (
        _state(backend.normalizer),
        _state(backend.pre_tokenizer),
        [getattr(model, name) for name, _ in fields],
        [(id, repr(token), backend.id_to_token(id)) for id, token in added.items()],
    )


def _after(kind: type, name: str, notice: Callable[..., None]) -> None:
    """Have a method call `notice` with its arguments once it has run."""
    method = getattr(kind, name)

    @wraps(method)
    def watched(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        finally:
            notice(*arguments)

    setattr(kind, name, watched)


def _touch_one(backend: Any, part: str | None) -> None:
    if part and (mirror := vars(backend).get(_ATTRIBUTE)):
        mirror.touch(part)


def _touch_all(*_: object) -> None:
    """A stage does not know which tokenizers hold it."""
    with LOCK:
        for mirror in _MIRRORS:
            mirror.touch("stages")


@cache
def _watch_tokenizers() -> None:
    library = import_module("tokenizers")
    _after(library.Tokenizer, "__setattr__", lambda it, name, _: _touch_one(it, _SETTERS.get(name)))
    for name, part in _METHODS.items():
        _after(library.Tokenizer, name, lambda it, *_, part=part: _touch_one(it, part))
    _after(library.models.Model, "__setattr__", _touch_all)
    for module, base in (
        (library.normalizers, "Normalizer"),
        (library.pre_tokenizers, "PreTokenizer"),
        (library.processors, "PostProcessor"),
    ):
        _after(getattr(module, base), "__setattr__", _touch_all)
        _after(module.Sequence, "__setitem__", _touch_all)
