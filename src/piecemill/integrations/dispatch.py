"""`piecemill.accelerate`, which finds the tokenizers in an object and hooks each of them."""

from __future__ import annotations

from typing import Any, TypeVar

from piecemill.integrations.embeddings import static
from piecemill.integrations.embeddings.backend import BatchWrapper
from piecemill.integrations.tokenizers.mirror import warn_unchanged
from piecemill.integrations.transformers import accelerator

_Model = TypeVar("_Model")


def accelerate(tokenizer: _Model) -> _Model:
    """Speed up a `transformers` tokenizer or a model's tokenizers in place, and return it.

    A model is a `SentenceTransformer`, a `CrossEncoder`, a `transformers` pipeline or a fastembed
    model. Results stay the same, and later changes such as `add_tokens` apply. A `transformers`
    tokenizer keeps its class, and becomes safe to call from many threads with different options.
    Anything that piecemill cannot run uses the original code, with a `RuntimeWarning` that says
    why.

    >>> import piecemill
    >>> from transformers import AutoTokenizer
    >>> tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    >>> piecemill.accelerate(tokenizer)("The tide turns")["input_ids"]
    [101, 1996, 10401, 4332, 102]
    """
    given: Any = tokenizer
    if _is_transformers_tokenizer(given):
        return accelerator.accelerate(tokenizer)
    if _is_a(given, "sentence_transformers") or _is_a(given, "transformers", "Pipeline"):
        found = _speed_up_modules(given)
    elif _is_a(given, "fastembed"):
        found = _speed_up_fastembed(given)
    else:
        raise TypeError(
            "accelerate takes a transformers tokenizer or pipeline, or a model of "
            f"sentence-transformers or fastembed, not {type(given).__name__}; "
            "piecemill.compat.Tokenizer stands in for a tokenizers.Tokenizer"
        )
    if not found:
        reason = f"{type(given).__name__} holds no tokenizer of transformers or tokenizers 0.x"
        warn_unchanged(reason, "model")
    return tokenizer


def _is_a(value: object, package: str, name: str | None = None) -> bool:
    """`isinstance` by name, because libraries move their classes and may not be installed."""
    return any(
        kind.__module__.partition(".")[0] == package and name in (None, kind.__name__)
        for kind in type(value).__mro__
    )


def _is_transformers_tokenizer(value: object) -> bool:
    return _is_a(value, "transformers", "PreTrainedTokenizerBase")


def _speed_up_modules(model: Any) -> bool:
    """Returns whether the model has a tokenizer. A model with a `Router` has several."""
    found = False
    for module in model.modules() if hasattr(model, "modules") else [model]:
        if _is_a(module, "sentence_transformers", "StaticEmbedding"):
            static.speed_up(module)
            found = True
        for held in list(vars(module).values()):
            tokenizer = held
            if _is_a(held, "transformers", "ProcessorMixin"):
                tokenizer = getattr(held, "tokenizer", None)
            if _is_transformers_tokenizer(tokenizer):
                accelerator.accelerate(tokenizer)
                found = True
    static.skip_modality_check(model)
    return found


def _speed_up_fastembed(model: object) -> bool:
    """Returns whether the model has a tokenizer. ColBERT has a second one for queries."""
    while _is_a(inner := getattr(model, "model", None), "fastembed"):
        model = inner
    # With `lazy_load`, the model has not loaded its tokenizer yet.
    if getattr(model, "tokenizer", None) is None:
        for name in ("_ensure_tokenizer", "_ensure_model"):
            if hasattr(model, name):
                getattr(model, name)()
                break
    for name, held in list(vars(model).items()):
        if _is_a(held, "tokenizers", "Tokenizer") and hasattr(held, "encode_batch"):
            setattr(model, name, BatchWrapper(held))
    return any(isinstance(held, BatchWrapper) for held in vars(model).values())
