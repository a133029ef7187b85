"""Finds out how a live `tokenizers.Tokenizer` encodes, without changing any of its settings.

Other threads may be using the object, so its truncation, padding and `encode_special_tokens` must
stay as they are. If a private replica is sure to behave the same, the replica encodes the probe
texts. Otherwise the object encodes them under its own settings, and we strip the padding and join
the overflow windows to get the full ids.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from piecemill.compat.tokenizers.recipe import Input
from piecemill.integrations.tokenizers.protocols import Backend, BackendEncoding, BackendModel

# The members through which `transformers` configures a `tokenizers.Tokenizer` for a call.
_SETTINGS = (
    "enable_padding",
    "enable_truncation",
    "encode_special_tokens",
    "no_padding",
    "no_truncation",
    "padding",
    "truncation",
)


class Observer:
    """Encodes probe texts during one rebuild. The caller holds the tokenizer's lock.

    Padding starts the thread pool of `tokenizers`, after which that library cannot use threads in
    forked workers. So an object that pads encodes probes only if `for_a_call` is set. That flag
    means that the program has asked for an encoding, which would have started the pool without
    piecemill too.
    """

    def __init__(self, backend: Backend, for_a_call: bool = False) -> None:
        self.backend, self._for_a_call = backend, for_a_call
        self._has_encoded = False

    @cached_property
    def _replica(self) -> Backend | None:
        """A private tokenizer with the same model and stages, or None if it might differ."""
        backend = self.backend
        listing = dict(sorted(backend.get_added_tokens_decoder().items()))
        if listing and not shows_normalized_tokens():
            return None
        replica = type(backend)(backend.model)
        for name in ("normalizer", "pre_tokenizer"):
            if (stage := getattr(backend, name)) is not None:
                setattr(replica, name, stage)
        replica.add_tokens(list(listing.values()))
        is_faithful = replica.get_added_tokens_decoder() == listing and all(
            backend.id_to_token(id) == replica.id_to_token(id) == token.content
            and (token.special or not is_skipped(backend, id))
            for id, token in listing.items()
        )
        return replica if is_faithful else None

    @cached_property
    def modes(self) -> tuple[bool, ...]:
        """The values of `encode_special_tokens` under which `ids` can answer."""
        if self._replica is not None:
            return False, True
        cut = self.backend.truncation
        # `tokenizers` accepts such a stride, but panics when it has to cut a text.
        cannot_cut = cut and cut["stride"] >= cut["max_length"] > 0
        if cannot_cut or (self.backend.padding and not self._for_a_call):
            return ()
        return (self.backend.encode_special_tokens,)

    def ids(self, text: Input, split: bool) -> list[int]:
        """The ids of a text or word list before post-processing. `split` must be in `modes`."""
        self._has_encoded = True
        source = self._replica or self.backend
        if source is self._replica:
            source.encode_special_tokens = split
        cut = source.truncation
        texts = (text[:0], text) if cut and cut["strategy"] == "only_second" else (text,)
        first = source.encode(
            *texts, is_pretokenized=not isinstance(text, str), add_special_tokens=False
        )
        ids = _unpadded(first)
        if cut is None:
            return ids
        for window in map(_unpadded, first.overflowing):
            overlap = min(cut["stride"], len(ids))
            if cut["direction"] == "left":
                ids = window[: len(window) - overlap] + ids
            else:
                ids += window[overlap:]
        return ids

    def forget(self) -> None:
        """Remove the probes' words from the model's cache, which can only be emptied as a whole.

        A model keeps using cached words after its options change, so our probes could alter its
        results.
        """
        if self._has_encoded and hasattr(self.backend.model, "_clear_cache"):
            self.backend.model._clear_cache()


class ProbeBackend:
    """Takes the place of the observed tokenizer in code that configures it and then encodes.

    The settings go to a private `tokenizers.Tokenizer`, which applies them and the post-processor
    to the observer's ids. Only the ids, type ids and masks of the resulting encodings are
    meaningful.
    """

    _observer: Observer
    _private: Backend

    def __init__(self, observer: Observer) -> None:
        private = type(observer.backend)(_numbers([]))
        if (post_processor := observer.backend.post_processor) is not None:
            private.post_processor = post_processor
        vars(self).update(_observer=observer, _private=private)

    def __getattr__(self, name: str) -> object:
        return getattr(self._private if name in _SETTINGS else self._observer.backend, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._private, name, value)

    def encode(
        self,
        sequence: Input,
        pair: Input | None = None,
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> BackendEncoding:
        """Like `tokenizers.Tokenizer.encode`."""
        texts = [sequence] if pair is None else [sequence, pair]
        rows = [self._observer.ids(text, self._private.encode_special_tokens) for text in texts]
        self._private.model = _numbers([id for row in rows for id in row])
        words = ([str(id) for id in row] for row in rows)
        return self._private.encode(
            *words, is_pretokenized=True, add_special_tokens=add_special_tokens
        )

    def encode_batch(
        self, rows: list[Input | tuple[Input, Input]], **options: Any
    ) -> list[BackendEncoding]:
        """Encode row by row, so that the thread pool does not start. A tuple is a pair."""
        return [
            self.encode(*(row if isinstance(row, tuple) else (row,)), **options) for row in rows
        ]


def _numbers(ids: list[int]) -> BackendModel:
    """A model that encodes the word "123" as the id 123, for each of these ids."""
    word_level: Callable[..., BackendModel] = import_module("tokenizers").models.WordLevel
    return word_level({str(id): id for id in ids}, "?")


def _unpadded(encoding: BackendEncoding) -> list[int]:
    return [id for id, real in zip(encoding.ids, encoding.attention_mask, strict=True) if real]


@cache
def shows_normalized_tokens() -> bool:
    """Whether `id_to_token` returns an added token's normalized text, as it does from 0.23."""
    library = import_module("tokenizers")
    trial = library.Tokenizer(library.models.BPE())
    trial.normalizer = library.normalizers.Lowercase()
    trial.add_tokens(["A"])
    return bool(trial.id_to_token(0) == "a")


def is_skipped(backend: Backend, id: int) -> bool:
    """Whether `decode` leaves an id out when it skips special tokens."""
    # The id is decoded twice over, because a decoder may drop a single space.
    return backend.decode([id, id], True) != backend.decode([id, id], False)
