"""Keeps a pipeline in step with a live `tokenizers.Tokenizer`.

Such an object has no version number, its stages can be changed in place through any handle, and
comparing it with a copy costs more than encoding. So the methods of `tokenizers` that change
something are wrapped, once, to mark the mirrors stale. The wrappers alter no result.
"""

from __future__ import annotations

import inspect
import os
import threading
import time
import warnings
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakSet

import msgspec
from msgspec.structs import replace

from piecemill.base.core import HAS_CORE, needs_core
from piecemill.compat.decoder_mirror import DecoderMirror, PrepareDecoder
from piecemill.compat.held_tokens import HeldTokens
from piecemill.compat.recipe import Pipeline
from piecemill.formats.json_components import read_template
from piecemill.formats.live import spec_of
from piecemill.spec import AddedToken, Spec, Template
from piecemill.spec.check import check
from piecemill.tokenizer import Tokenizer, build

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
# Catching up reads every added token, at about this cost each. That shows once they are many.
_SECONDS_A_TOKEN = 20e-6
_MANY_TOKENS = 300
# A mirror for `transformers`, and one for direct callers, as their self-checks differ.
_WRAPPED, BARE = "_piecemill_mirror", "_piecemill_bare_mirror"
_MIRRORS: WeakSet[Mirror] = WeakSet()
# What each setter of a `tokenizers.Tokenizer` may touch.
_SETTERS = {
    "model": "model",
    "normalizer": "stages",
    "pre_tokenizer": "stages",
    "post_processor": "post_processor",
    "decoder": "decoder",
}
# The options of a model that piecemill follows, or that only matter beside one that it refuses.
_MODEL_OPTIONS = {
    "byte_fallback",
    "continuing_subword_prefix",
    "dropout",
    "end_of_word_suffix",
    "fuse_unk",
    "ignore_merges",
    "max_input_chars_per_word",
    "nbest_size",
    "unk_token",
}
# Makes what `Mirror.current` holds, or raises a ValueError that says why it must not be used.
# It also gets the ids of the added tokens that have passed already.
Prepare = Callable[[Pipeline, set[int]], Any]


class _Stages(NamedTuple):
    """Equal for two states that encode alike, given one vocabulary and one post-processor."""

    # The normalizer, the pre-tokenizer and the model's options.
    rules: tuple[bytes | None, bytes | None, dict[str, Any]]
    added_tokens: tuple[AddedToken, ...]


class Mirror:
    """What piecemill has built for one `tokenizers.Tokenizer`, which holds it."""

    def __init__(self, backend: Any) -> None:
        self.tokens, self.decoder = HeldTokens(backend), DecoderMirror()
        self._touched = {"model"}
        self._stages: _Stages | None = None
        # None if it must be read afresh. `_tok` may be older, and then lends its tables.
        self._spec: Spec | None = None
        self._tok: Tokenizer | None = None
        # The added tokens that have passed `prepare`, and whether an addition came before that.
        self._passed: frozenset[AddedToken] = frozenset()
        self._has_added = False
        self._busy_until = 0.0
        # For each post-processor that it has had, as some models switch at every call.
        self._prepared: dict[bytes | None, Any] = {}
        # `prepare(pipeline)`; False if piecemill cannot run the tokenizer; None if stale.
        self.current: Any = None

    def touch(self, part: str) -> None:
        """Note that a part may have changed."""
        with LOCK:
            if part != "post_processor":
                self.decoder.touch()
            if part != "decoder":
                self._touched.add(part)
                self.current = None
            if part == "tokens" and self._has_added and len(self._passed) > _MANY_TOKENS:
                self._busy_until = time.monotonic() + len(self._passed) * _SECONDS_A_TOKEN

    def expects_more(self) -> bool:
        """Whether tokens are being added faster than it could catch up with each addition.

        Small calls then run the original code, or a loop would take quadratic time.
        """
        return time.monotonic() < self._busy_until

    def catch_up(self, backend: Any, prepare: Prepare) -> Any:
        """Make `current` current, rebuilding no more than has changed."""
        with LOCK:
            if self.current is None:
                try:
                    self.current = self._follow(backend, prepare)
                except (ValueError, msgspec.MsgspecError) as error:
                    self.current = False
                    warn_unchanged(error)
                self._touched = set()
            return self.current

    def catch_up_decoder(self, backend: Any, rows: int, prepare: PrepareDecoder) -> Any:
        """`decoder.current`, for a call with so many rows. `current` must be current."""
        with LOCK:
            if self.decoder.current is None and self.current and self._tok:
                try:
                    model, state = self._tok.runtime.spec.model, _state(backend.decoder)
                    self.decoder.catch_up(backend, model, state, rows, prepare)
                except (ValueError, msgspec.MsgspecError) as error:
                    self.decoder.current = False
                    warn_unchanged(error, "tokenizer's decoding")
            return self.decoder.current

    def _follow(self, backend: Any, prepare: Prepare) -> Any:
        if not HAS_CORE:
            # The reference is far slower than the tokenizer that it would replace.
            raise ValueError(needs_core("accelerate"))
        if self._stages is None or self._touched != {"post_processor"}:
            self._stages = self._read_stages(backend)
        state, tokens = _state(backend.post_processor), self._stages.added_tokens
        if state not in self._prepared:
            if len(self._prepared) >= _MOST_TEMPLATES:
                self._prepared = {}
            doubtful = {token.id for token in self._passed.symmetric_difference(tokens)}
            passed = {token.id for token in tokens} - doubtful
            try:
                self._prepared[state] = prepare(self._pipeline(backend, tokens, state), passed)
            except (ValueError, msgspec.MsgspecError):
                self._prepared[state] = False
                raise
            self._passed = frozenset(tokens)
        return self._prepared[state]

    def _read_stages(self, backend: Any) -> _Stages:
        """Also forgets whatever they make stale."""
        earlier, self._stages = self._stages, None
        rules = (
            _state(backend.normalizer),
            _state(backend.pre_tokenizer),
            _options_of(backend.model),
        )
        stages = _Stages(rules, self.tokens.read(backend))
        if "model" in self._touched or earlier is None or earlier.rules != stages.rules:
            self._spec, self._prepared = None, {}
            self._passed, self._has_added = frozenset(), False
        elif "tokens" in self._touched and (stages == earlier or not self._has_added):
            # The first addition under a normalizer may change what any token matches, unseen. So
            # may one that shows no change.
            self._prepared, self._passed, self._has_added = {}, frozenset(), True
        elif stages != earlier:
            self._prepared = {}
        return stages

    def _pipeline(
        self, backend: Any, tokens: tuple[AddedToken, ...], post_processor: bytes | None
    ) -> Pipeline:
        node = post_processor and msgspec.json.decode(post_processor)
        template = read_template(node)
        self._spec = self._spec or spec_of(backend)
        spec = replace(self._spec, template=template, added_tokens=tokens)
        check(spec)
        # Of the post-processor, only the trimming of offsets is built into the engine.
        spec = replace(spec, template=Template(trims=template.trims))
        if self._tok is None or self._tok.runtime.spec != spec:
            self._tok = build(spec, shared=self._tok.runtime if self._tok else None)
        return Pipeline(self._tok, node)


def warn_unchanged(reason: object, what: str = "tokenizer") -> None:
    """Say why a tokenizer, or one call of it, is no faster."""
    message = f"piecemill cannot speed this {what} up, so it runs as before: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def mirror_of(backend: Any, attribute: str = _WRAPPED) -> Mirror:
    """The mirror of a `tokenizers.Tokenizer`, made on first use."""
    with LOCK:
        if attribute not in vars(backend):
            _watch_tokenizers()
            vars(backend)[attribute] = mirror = Mirror(backend)
            _MIRRORS.add(mirror)
        found: Mirror = vars(backend)[attribute]
        return found


def _state(stage: Any) -> bytes | None:
    try:
        return None if stage is None else bytes(stage.__getstate__())
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise ValueError(f"it has a stage written in Python ({error})") from None


def _options_of(model: Any) -> dict[str, Any]:
    fields = inspect.getmembers(type(model), inspect.isgetsetdescriptor)
    options = {name: getattr(model, name) for name, _ in fields if not name.startswith("_")}
    for name, value in options.items():
        if name not in _MODEL_OPTIONS and value is not None and value is not False:
            raise ValueError(f"its {type(model).__name__} model has the option {name}={value!r}")
    return options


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


def _mirrors_of(backend: Any) -> list[Mirror]:
    return [mirror for name in (_WRAPPED, BARE) if (mirror := vars(backend).get(name))]


def _touch_one(backend: Any, part: str | None) -> None:
    if part:
        for mirror in _mirrors_of(backend):
            mirror.touch(part)


def _added(backend: Any, *_: object) -> None:
    for mirror in _mirrors_of(backend):
        with LOCK:
            mirror.touch("tokens")
            mirror.tokens.note_addition(backend)


def _trained(backend: Any, *_: object) -> None:
    """Training adds tokens, and changes in place a model that other tokenizers may share."""
    _touch_all(part="model")
    _added(backend)


def _restored(backend: Any, *_: object) -> None:
    for mirror in _mirrors_of(backend):
        with LOCK:
            mirror.touch("model")
            mirror.tokens = HeldTokens(backend)


def _touch_all(*_: object, part: str = "stages") -> None:
    """A stage does not know which tokenizers hold it."""
    with LOCK:
        for mirror in _MIRRORS:
            mirror.touch(part)


@cache
def _watch_tokenizers() -> None:
    library = import_module("tokenizers")
    _after(library.Tokenizer, "__setattr__", lambda it, name, _: _touch_one(it, _SETTERS.get(name)))
    _after(library.Tokenizer, "add_tokens", _added)
    _after(library.Tokenizer, "add_special_tokens", _added)
    _after(library.Tokenizer, "train", _trained)
    _after(library.Tokenizer, "train_from_iterator", _trained)
    _after(library.Tokenizer, "__setstate__", _restored)
    _after(library.decoders.Decoder, "__setattr__", partial(_touch_all, part="decoder"))
    _after(library.models.Model, "__setattr__", _touch_all)
    for module, base in (
        (library.normalizers, "Normalizer"),
        (library.pre_tokenizers, "PreTokenizer"),
        (library.processors, "PostProcessor"),
    ):
        _after(getattr(module, base), "__setattr__", _touch_all)
        if hasattr(module.Sequence, "__setitem__"):
            _after(module.Sequence, "__setitem__", _touch_all)
