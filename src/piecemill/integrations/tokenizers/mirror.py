"""Keeps piecemill's engine equal to a live `tokenizers.Tokenizer`.

`watching` reports each change, which marks the mirror as stale. The next call rebuilds the tables
that the change affects, and compares the result with the original before anyone uses it.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple
from weakref import WeakSet

import msgspec
from msgspec.structs import replace

from piecemill.base.core import HAS_CORE, needs_core
from piecemill.compat.tokenizers.recipe import TokenizerEngine
from piecemill.formats.json.components import read_post_processor
from piecemill.formats.objects import spec_of
from piecemill.integrations.tokenizers.added_tokens import (
    AddedTokenTracker,
    shows_which_are_special,
)
from piecemill.integrations.tokenizers.decoder_mirror import DecoderMirror, PrepareDecoder
from piecemill.integrations.tokenizers.locks import BOOKKEEPING, lock_of
from piecemill.integrations.tokenizers.observer import Observer, shows_normalized_tokens
from piecemill.integrations.tokenizers.protocols import Backend, BackendModel
from piecemill.integrations.tokenizers.rebuilding import Rebuildable, Value
from piecemill.integrations.tokenizers.watching import (
    bound_changes,
    options_of,
    snapshot,
    state_of,
    watch,
)
from piecemill.spec import AddedToken, PostProcessor, Spec
from piecemill.spec.check import check
from piecemill.tokenizer import Tokenizer, build

_MOST_POST_PROCESSORS = 256
# A rebuild reads every added token, at about this cost each. That matters once there are many.
_SECONDS_A_TOKEN = 20e-6
_MANY_TOKENS = 300
# The attributes that hold a backend's mirrors: one for `transformers`, and one for libraries that
# call the backend directly. Their self-checks differ.
WRAPPED, BARE = "_piecemill_mirror", "_piecemill_bare_mirror"
_MIRRORS: WeakSet[Mirror[Any]] = WeakSet()
# Model options that piecemill supports, or that only matter together with one that it refuses.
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
# Runs the self-check on a new engine, and returns the mirror's value. It raises a ValueError with
# the reason if the engine must not be used. The ids are those of the added tokens that have already
# passed the check.
Prepare = Callable[[Observer, TokenizerEngine, set[int]], Value]


class _Stages(NamedTuple):
    """Two tokenizers encode alike if this, their vocabulary and their post-processor are equal."""

    # The normalizer, the pre-tokenizer and the model's options.
    rules: tuple[bytes | None, bytes | None, dict[str, object]]
    added_tokens: tuple[AddedToken, ...]


class Mirror(Rebuildable[Value]):
    """Everything that piecemill has built for one `tokenizers.Tokenizer`.

    The tokenizer holds its mirror in an attribute. The mirror does not refer back to it, so that a
    dropped tokenizer is freed at once.

    Attributes:
        unwatched: The kinds of change that may go unreported. If there are any, a caller must
            `poll` before it uses `current`.
    """

    def __init__(self, backend: Backend, unwatched: frozenset[str]) -> None:
        super().__init__()
        self._lock, self.unwatched = lock_of(backend), unwatched
        self._tokens, self.decoder = AddedTokenTracker(backend), DecoderMirror[Any]()
        self._snapshot = snapshot(backend, unwatched) if unwatched else {}
        self._stages: _Stages | None = None
        # `_spec` is None if it must be read again. `_tok` may be out of date, and the next
        # tokenizer then reuses the tables that are still valid.
        self._spec: Spec | None = None
        self._tok: Tokenizer | None = None
        # The added tokens that have passed the self-check, for each value of
        # `encode_special_tokens`.
        self._passed: dict[bool, frozenset[AddedToken]] = {}
        # Whether tokens have been added since the model or a stage last changed.
        self._has_added = False
        self._busy_until = 0.0
        self._normalizer_has_changed = False
        # The value for each post-processor so far, because translation models switch at every call.
        self._prepared: dict[bytes | None, Value | Literal[False]] = {}

    def mark_stale(self, part: str) -> None:
        with BOOKKEEPING:
            self._normalizer_has_changed |= part == "normalizer"
            if part != "post_processor":
                self.decoder.mark_stale(part)
            if part != "decoder":
                super().mark_stale(part)

    def note_tokens(self, backend: Backend, restored: bool = False) -> None:
        """Note that tokens were added, or with `restored` that the whole state was replaced."""
        with self._lock:
            self.mark_stale("model" if restored else "tokens")
            if restored:
                self._tokens = AddedTokenTracker(backend)
            else:
                self._tokens.note_addition(backend)
            if self.unwatched:
                now = snapshot(backend, self.unwatched)
                self._snapshot = self._snapshot | {"tokens": now["tokens"]}
            count = len(self._stages.added_tokens) if self._stages else 0
            if self._has_added and count > _MANY_TOKENS:
                self._busy_until = time.monotonic() + count * _SECONDS_A_TOKEN

    def poll(self, backend: Backend) -> None:
        """Look for the changes that no wrapper reports."""
        if snapshot(backend, self.unwatched) == self._snapshot:
            return
        with self._lock:
            now = snapshot(backend, self.unwatched)
            for part in [part for part in now if now[part] != self._snapshot[part]]:
                if part == "tokens":
                    self.note_tokens(backend)
                else:
                    self.mark_stale(part)
            self._snapshot = now

    def expects_more(self) -> bool:
        """Whether tokens are being added faster than the mirror could be rebuilt after each one.

        Small calls then run the original code, because a loop that adds and encodes would otherwise
        take quadratic time.
        """
        return time.monotonic() < self._busy_until

    def refresh(self, backend: Backend, prepare: Prepare[Value]) -> Value | Literal[False] | None:
        """Return `current`, after rebuilding whatever has changed."""
        if (current := self.current) is not None:
            return current
        with self._lock:
            return self.rebuild(partial(self._build, Observer(backend), prepare))

    def check_for_a_call(
        self, backend: Backend, prepare: Prepare[Value], split: bool
    ) -> Value | Literal[False] | None:
        """Run the self-check for a call that raised `UncheckedError(split)`, and return `current`.

        The result is False if the tokenizer cannot be observed with that setting. The original code
        then runs and leaves the setting on the tokenizer, so the next such call can be checked.
        """
        with self._lock:
            observer = Observer(backend, for_a_call=True)
            if split not in observer.modes:
                return False
            self._prepared.pop(state_of(backend.post_processor), None)
            self.mark_stale("stages")
            return self.rebuild(partial(self._build, observer, prepare))

    def refresh_decoder(self, backend: Backend, rows: int, prepare: PrepareDecoder[object]) -> Any:
        """Return `decoder.current` for a call that decodes so many rows. Call `refresh` first."""

        def build(changed: set[str]) -> object:
            if not (self.current and self._tok):
                # Another thread has changed the tokenizer since, so the model may be out of date.
                self.decoder.mark_stale("model")
                return None
            model = self._tok.runtime.spec.model
            try:
                return self.decoder.follow(backend, model, rows, prepare, changed)
            except (ValueError, msgspec.MsgspecError) as error:
                warn_unchanged(error, "tokenizer's decoding")
                return False

        if (current := self.decoder.current) is not None:
            return current
        with self._lock:
            return self.decoder.rebuild(build)

    def _build(
        self, observer: Observer, prepare: Prepare[Value], changed: set[str]
    ) -> Value | Literal[False] | None:
        try:
            if not HAS_CORE:
                # The reference is far slower than the tokenizer that it would replace.
                raise ValueError(needs_core("accelerate"))
            if self._stages is None or changed != {"post_processor"}:
                self._stages = self._read_stages(observer, changed)
            state = state_of(observer.backend.post_processor)
            if state not in self._prepared:
                if len(self._prepared) >= _MOST_POST_PROCESSORS:
                    self._prepared = {}
                self._prepare(observer, prepare, self._stages.added_tokens, state)
            return self._prepared[state]
        except (ValueError, msgspec.MsgspecError) as error:
            warn_unchanged(error)
            return False
        finally:
            observer.forget()

    def _prepare(
        self,
        observer: Observer,
        prepare: Prepare[Value],
        tokens: tuple[AddedToken, ...],
        post_processor: bytes | None,
    ) -> None:
        held, passed = frozenset(tokens), {token.id for token in tokens}
        for split in observer.modes:
            passed -= {token.id for token in held ^ self._passed.get(split, frozenset())}
        try:
            engine = self._engine(observer.backend, tokens, post_processor)
            self._prepared[post_processor] = prepare(observer, engine, passed)
        except (ValueError, msgspec.MsgspecError):
            self._prepared[post_processor] = False
            raise
        self._passed |= dict.fromkeys(observer.modes, held)
        checked = {
            split for split in self._passed if observer.modes and self._passed[split] == held
        }
        # Splitting only stops special tokens from matching, so it needs no check of its own.
        if checked == {False} and shows_which_are_special(observer.backend):
            checked.add(True)
        engine.unchecked = {False, True} - checked

    def _read_stages(self, observer: Observer, changed: set[str]) -> _Stages:
        """Read the tokenizer's stages, and drop the cached values that they make stale."""
        backend, earlier, self._stages = observer.backend, self._stages, None
        # Before 0.23 an addition normalizes all added tokens again, which no snapshot shows.
        is_hidden = "tokens" in self.unwatched and not shows_normalized_tokens()
        if is_hidden and self._normalizer_has_changed:
            raise ValueError("a normalizer changed, and `add_tokens` was bound before `accelerate`")
        rules = (
            state_of(backend.normalizer),
            state_of(backend.pre_tokenizer),
            _supported_options(backend.model),
        )
        stages = _Stages(rules, self._tokens.read(observer))
        if "model" in changed or earlier is None or earlier.rules != stages.rules:
            self._spec, self._prepared = None, {}
            self._passed, self._has_added = {}, False
        elif "tokens" in changed and (stages == earlier or not self._has_added):
            # Before 0.23, the first addition after a change of normalizer may invisibly change what
            # any token matches. So may an addition that leaves the listing unchanged.
            self._prepared, self._passed, self._has_added = {}, {}, True
        elif stages != earlier:
            self._prepared = {}
        return stages

    def _engine(
        self, backend: Backend, tokens: tuple[AddedToken, ...], post_processor: bytes | None
    ) -> TokenizerEngine:
        node = post_processor and msgspec.json.decode(post_processor)
        parsed = read_post_processor(node)
        self._spec = self._spec or spec_of(backend)
        spec = replace(self._spec, post_processor=parsed, added_tokens=tokens)
        check(spec)
        # The only part of the post-processor that is built into the tables is offset trimming.
        spec = replace(spec, post_processor=PostProcessor(trims=parsed.trims))
        if self._tok is None or self._tok.runtime.spec != spec:
            self._tok = build(spec, shared=self._tok.runtime if self._tok else None)
        return TokenizerEngine(self._tok, node)


def warn_unchanged(reason: object, what: str = "tokenizer") -> None:
    """Warn that a tokenizer, or one call of it, is not accelerated, and say why."""
    message = f"piecemill cannot speed this {what} up, so it runs as before: {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def warn_foreign(backend: object) -> None:
    """Warn that another kind of object stands where a `tokenizers.Tokenizer` belongs."""
    warn_unchanged(f"it holds a {type(backend).__name__} in place of a tokenizers.Tokenizer")


def mirror_of(backend: Backend, attribute: str = WRAPPED) -> Mirror[Any]:
    """The mirror of a `tokenizers.Tokenizer`, created on first use and told of every change."""
    mirror: Mirror[Any] | None = vars(backend).get(attribute)
    if mirror is None:
        with BOOKKEEPING:
            unwatched, bound = watch(_report), bound_changes()
        with lock_of(backend):
            if (mirror := vars(backend).get(attribute)) is None:
                mirror = Mirror(
                    backend, unwatched.union(*(bound.get(key, ()) for key in (None, id(backend))))
                )
                with BOOKKEEPING:
                    _MIRRORS.add(mirror)
                vars(backend)[attribute] = mirror
    if mirror.unwatched:
        mirror.poll(backend)
    return mirror


def _supported_options(model: BackendModel) -> dict[str, object]:
    options = options_of(model)
    for name, value in options.items():
        if name not in _MODEL_OPTIONS and value is not None and value is not False:
            raise ValueError(f"its {type(model).__name__} model has the option {name}={value!r}")
    return options


def _report(backend: object, change: str) -> None:
    """Pass a change that `watching` has noticed on to the mirrors that it may affect."""
    # Training also changes in place a model that other tokenizers may share.
    if backend is None or change == "training":
        with BOOKKEEPING:
            for mirror in _MIRRORS:
                mirror.mark_stale(change if backend is None else "model")
    state = getattr(backend, "__dict__", {})
    for mirror in (state[name] for name in (WRAPPED, BARE) if name in state):
        if change in ("tokens", "training", "state"):
            mirror.note_tokens(backend, restored=change == "state")
        else:
            mirror.mark_stale(change)
