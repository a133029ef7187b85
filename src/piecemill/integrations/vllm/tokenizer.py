"""Loads and accelerates the tokenizer for our vLLM modes, and replaces its decoding streams.

vLLM loads the tokenizer as in its mode `hf`, so the ids are those of that mode.
"""

from __future__ import annotations

import copy
import logging
import sys
from functools import cache, wraps
from importlib import import_module
from typing import Any

from piecemill.compat.tokenizers.decoding import TextStream, TextStreams
from piecemill.integrations.tokenizers.mirror import mirror_of
from piecemill.integrations.transformers.accelerator import accelerate
from piecemill.integrations.transformers.self_check import twin_of


class Loader:
    """What vLLM's `TokenizerRegistry` takes for a tokenizer's class."""

    @staticmethod
    def from_pretrained(source: Any, *arguments: Any, **options: Any) -> Any:
        """vLLM has several rules for the mode `hf` alone, so it is asked for that very mode."""
        load = import_module("vllm.tokenizers.registry").get_tokenizer
        return served(load(source, *arguments, **options, tokenizer_mode="hf"))


class _Served:
    """Mixed into the class of a tokenizer that piecemill runs for vLLM."""

    _host_class: type

    def __copy__(self) -> Any:
        # vLLM's own way reads the whole vocabulary again, and would lose the acceleration.
        return twin_of(self)

    def __reduce__(self) -> tuple[Any, ...]:
        host = twin_of(self)
        host.__class__ = self._host_class
        return served, (host,)


def served(tokenizer: Any) -> Any:
    """Accelerate one of vLLM's tokenizers in place, with its streams, and return it.

    vLLM keeps a pool of deep copies for its threads, and makes another whenever all are in use.
    An accelerated tokenizer can be shared, and is marked so that no copy is made at all.
    """
    if isinstance(tokenizer, _Served):
        return tokenizer
    accelerate(tokenizer)
    backend = getattr(tokenizer, "_tokenizer", None)
    if not isinstance(backend, sys.modules["tokenizers"].Tokenizer):
        return tokenizer
    if not mirror_of(backend).current:
        return tokenizer  # `accelerate` has said why.
    host_class = type(tokenizer)
    bases: tuple[type, ...] = _Served, host_class
    shareable = import_module("vllm.tokenizers.hf").ThreadSafeHFTokenizerMixin
    bases += (shareable,) * (not isinstance(tokenizer, shareable))
    tokenizer.__class__ = type(host_class.__name__, bases, {"_host_class": host_class})
    _streams_of(tokenizer)  # Builds the tables now, and not in the first request.
    # vLLM shows only the records of its own loggers.
    logging.getLogger("vllm.piecemill").info("piecemill runs the %s.", host_class.__name__)
    return tokenizer


def _streams_of(tokenizer: Any) -> TextStreams | None:
    """For the tokenizer as it now is, if piecemill can decode for it."""
    decoder = mirror_of(tokenizer._tokenizer).decoder
    if decoder.current is None:
        tokenizer.decode([0])
    return decoder.streams if decoder.current else None


@cache
def hook_streams() -> None:
    """Give our tokenizers' requests a `TextStream`. vLLM has no registry for this."""
    owner = import_module("vllm.v1.engine.detokenizer").IncrementalDetokenizer
    theirs, original = import_module("tokenizers.decoders"), owner.from_new_request.__func__

    @wraps(original)
    def from_new_request(kind: type, tokenizer: Any, request: Any, *more: Any, **named: Any) -> Any:
        if isinstance(tokenizer, _Served) and (shared := _streams_of(tokenizer)):
            # vLLM would prime its own stream, which some releases do with the whole prompt.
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
