"""Loads and accelerates the tokenizer for our vLLM modes, and replaces its decoding streams.

vLLM loads the tokenizer as in its mode `hf`, so the ids are those of that mode.
"""

from __future__ import annotations

import copy
import logging
from functools import cache, wraps
from importlib import import_module
from typing import Any

from piecemill.compat.tokenizers.decoding import TextStream, TextStreams
from piecemill.integrations.tokenizers.mirror import mirror_of
from piecemill.integrations.tokenizers.watching import is_backend
from piecemill.integrations.transformers.accelerator import accelerate
from piecemill.integrations.transformers.protocols import (
    FastTokenizer,
)
from piecemill.integrations.transformers.self_check import shallow_copy
from piecemill.pickles import restore


class Loader:
    """Registered in vLLM's `TokenizerRegistry` in place of a tokenizer class."""

    @staticmethod
    def from_pretrained(source: object, *arguments: object, **options: object) -> FastTokenizer:
        """Ask vLLM itself for the mode `hf`, since it has several rules for that mode alone."""
        load = import_module("vllm.tokenizers.registry").get_tokenizer
        return accelerate_for_vllm(load(source, *arguments, **options, tokenizer_mode="hf"))


class _Accelerated:
    """Mixed into the class of a tokenizer that piecemill runs for vLLM."""

    _host_class: type

    def __copy__(self: Any) -> FastTokenizer:
        # vLLM's own `__copy__` reads the whole vocabulary again, and would lose the acceleration.
        return shallow_copy(self)

    def __reduce__(self: Any) -> tuple[object, ...]:
        host = shallow_copy(self)
        host.__class__ = self._host_class
        return restore, ("integrations.VllmTokenizer", host)


def accelerate_for_vllm(tokenizer: FastTokenizer) -> FastTokenizer:
    """Accelerate one of vLLM's tokenizers and its decoding streams in place, and return it.

    vLLM keeps a pool of deep copies for its threads, and adds one whenever all are in use. An
    accelerated tokenizer can be shared, so this marks it as thread-safe and vLLM makes no copies.
    """
    if isinstance(tokenizer, _Accelerated):
        return tokenizer
    accelerate(tokenizer)
    backend = getattr(tokenizer, "_tokenizer", None)
    if not is_backend(backend) or not mirror_of(tokenizer._tokenizer).current:
        return tokenizer  # `accelerate` has said why.
    host_class = type(tokenizer)
    bases: tuple[type, ...] = _Accelerated, host_class
    shareable = import_module("vllm.tokenizers.hf").ThreadSafeHFTokenizerMixin
    bases += (shareable,) * (not isinstance(tokenizer, shareable))
    tokenizer.__class__ = type(host_class.__name__, bases, {"_host_class": host_class})
    _streams_of(tokenizer)  # Builds the tables now, and not in the first request.
    # vLLM shows only the records of its own loggers.
    logging.getLogger("vllm.piecemill").info("piecemill runs the %s.", host_class.__name__)
    return tokenizer


def _streams_of(tokenizer: FastTokenizer) -> TextStreams | None:
    """The streams' shared state for the tokenizer, or None if piecemill cannot decode for it."""
    decoder = mirror_of(tokenizer._tokenizer).decoder
    if decoder.current is None:
        tokenizer.decode([0])
    return decoder.streams if decoder.current else None


@cache
def hook_streams() -> None:
    """Give requests on our tokenizers a `TextStream`. vLLM has no registry for streams."""
    owner = import_module("vllm.v1.engine.detokenizer").IncrementalDetokenizer
    theirs, original = import_module("tokenizers.decoders"), owner.from_new_request.__func__

    @wraps(original)
    def from_new_request(
        kind: Any, /, tokenizer: FastTokenizer, request: Any, *more: object, **named: object
    ) -> Any:
        if isinstance(tokenizer, _Accelerated) and (shared := _streams_of(tokenizer)):
            # Hide the prompt from vLLM, as some releases would decode all of it to start a stream.
            unprimed = copy.copy(request)
            unprimed.prompt_token_ids = None
            detokenizer = original(kind, tokenizer, unprimed, *more, **named)
            if isinstance(getattr(detokenizer, "stream", None), theirs.DecodeStream):
                skip = bool(request.sampling_params.skip_special_tokens)
                prompt = request.prompt_token_ids
                detokenizer.stream = TextStream(shared, () if prompt is None else prompt, skip)
                return detokenizer
        return original(kind, tokenizer, request, *more, **named)

    owner.from_new_request = classmethod(from_new_request)
