"""Builds the input of sentence-transformers' `StaticEmbedding` with no Python object per id."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from piecemill.integrations.embeddings.backend import refresh, rows_of
from piecemill.integrations.tokenizers.mirror import warn_unchanged
from piecemill.integrations.tokenizers.probes import TEXTS
from piecemill.integrations.tokenizers.protocols import Backend
from piecemill.pickles import restore

# The tensors that a model's first module makes of its input.
Features = dict[str, Any]


class StaticEmbedding(Protocol):
    """The members of that sentence-transformers module that piecemill uses."""

    tokenizer: Backend

    def _prepend_prompt(self, texts: object, prompt: object, /) -> list[str]: ...


def speed_up(module: StaticEmbedding) -> None:
    """Replace the module's tokenizing method with a `ModulePreprocess`."""
    name = "preprocess" if hasattr(module, "preprocess") else "tokenize"
    if isinstance(vars(module).get(name), ModulePreprocess):
        return
    if _has_own(module, name):
        warn_unchanged(f"{type(module).__name__} has its own {name}")
    elif refresh(module.tokenizer) and not _replace(module, name, ModulePreprocess(module, name)):
        warn_unchanged(f"in a self-check, piecemill's result was not that of {name}")


def skip_modality_check(model: object) -> None:
    """Install a `ModelPreprocess` if the model's first module has been sped up."""
    if _fast_preprocess(model) and not _has_own(model, "preprocess"):
        _replace(model, "preprocess", ModelPreprocess(model))


def _fast_preprocess(model: object) -> ModulePreprocess | None:
    first = next(iter(getattr(model, "_modules", {}).values()), None)
    method = getattr(first, "preprocess", None)
    return method if isinstance(method, ModulePreprocess) else None


def _has_own(holder: object, name: str) -> bool:
    method = getattr(holder, name, None)
    home = getattr(method, "__module__", "")
    return name in vars(holder) or not home.startswith("sentence_transformers.")


def _replace(holder: object, name: str, replacement: Callable[..., Features]) -> bool:
    """Install the replacement if it gives the method's result on probe texts."""
    texts = [*TEXTS, "", "https://example.com/tide.png"]
    if agrees := _comparable(replacement(texts)) == _comparable(getattr(holder, name)(texts)):
        vars(holder)[name] = replacement
    return agrees


class ModelPreprocess:
    """Replaces the model's `preprocess`.

    The original checks whether each text names an image, a video or a sound, which takes longer
    than tokenizing it. A static model treats it as text either way.
    """

    def __init__(self, model: Any) -> None:
        self._model = model

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("integrations.ModelPreprocess", self._model)

    def __call__(self, *arguments: object, **options: object) -> Any:
        """The first module's features for the inputs."""
        model, texts = self._model, arguments[0] if len(arguments) == 1 else None
        if (
            type(texts) is list
            and set(map(type, texts)) == {str}
            and (own := _fast_preprocess(model))
        ):
            return own(texts, **options)
        return type(model).preprocess(model, *arguments, **options)


class ModulePreprocess:
    """Replaces `StaticEmbedding.preprocess`, which older releases call `tokenize`."""

    def __init__(self, module: StaticEmbedding, name: str) -> None:
        self._module, self._name = module, name

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("integrations.ModulePreprocess", self._module, self._name)

    def __call__(self, *arguments: object, **options: object) -> Any:
        """All ids in one flat tensor, and the offset at which each text starts."""
        module, rows = self._module, None
        # A `task` only chooses among a model's modules.
        if len(arguments) == 1 and options.keys() <= {"prompt", "task"}:
            texts = arguments[0]
            if (prompt := options.get("prompt")) and self._name == "preprocess":
                texts = module._prepend_prompt(texts, prompt)
            rows = rows_of(module.tokenizer, texts, False)
        if rows is None or rows.recipe.padding:
            return getattr(type(module), self._name)(module, *arguments, **options)
        flat, tensor = rows.encode().rows, sys.modules["torch"].from_numpy
        return {
            "input_ids": tensor(flat.ids.astype(np.int64)),
            "offsets": tensor(flat.bounds[:-1].astype(np.int64)),
        }


def _comparable(features: Features) -> dict[str, object]:
    return {
        key: (value.dtype, value.tolist()) if hasattr(value, "dtype") else value
        for key, value in features.items()
    }
