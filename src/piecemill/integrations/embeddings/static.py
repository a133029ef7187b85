"""The input of sentence-transformers' `StaticEmbedding`, made with no Python object for an id."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from piecemill.integrations.embeddings.backend import catch_up, rows_of
from piecemill.integrations.tokenizers.mirror import warn_unchanged
from piecemill.integrations.transformers.self_check import TEXTS


def speed_up(module: Any) -> None:
    """Put a `ModulePreprocess` in the place of the module's method that tokenizes."""
    name = "preprocess" if hasattr(module, "preprocess") else "tokenize"
    if isinstance(vars(module).get(name), ModulePreprocess):
        return
    if _has_own(module, name):
        warn_unchanged(f"{type(module).__name__} has its own {name}")
    elif catch_up(module.tokenizer) and not _replace(module, name, ModulePreprocess(module, name)):
        warn_unchanged(f"in a self-check, piecemill's result was not that of {name}")


def shorten(model: Any) -> None:
    """Give a `ModelPreprocess` to a model that starts with a module that is sped up."""
    if _features_of(model) and not _has_own(model, "preprocess"):
        _replace(model, "preprocess", ModelPreprocess(model))


def _features_of(model: Any) -> ModulePreprocess | None:
    first = next(iter(getattr(model, "_modules", {}).values()), None)
    method = getattr(first, "preprocess", None)
    return method if isinstance(method, ModulePreprocess) else None


def _has_own(holder: Any, name: str) -> bool:
    method = getattr(holder, name, None)
    home = getattr(method, "__module__", "")
    return name in vars(holder) or not home.startswith("sentence_transformers.")


def _replace(holder: Any, name: str, stand_in: Any) -> bool:
    """Only if it gives what the method does."""
    texts = [*TEXTS, "", "https://example.com/tide.png"]
    if agrees := _shown(stand_in(texts)) == _shown(getattr(holder, name)(texts)):
        vars(holder)[name] = stand_in
    return agrees


class ModelPreprocess:
    """The model's `preprocess`. Stored pickles name it.

    The original asks of each text whether it names an image, a film or a sound, which takes longer
    than tokenizing it. For a static model it is text all the same.
    """

    def __init__(self, model: Any) -> None:
        self._model = model

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """What the first module makes of the inputs."""
        model, texts = self._model, arguments[0] if len(arguments) == 1 else None
        if type(texts) is list and set(map(type, texts)) == {str} and (own := _features_of(model)):
            return own(texts, **options)
        return type(model).preprocess(model, *arguments, **options)


class ModulePreprocess:
    """`StaticEmbedding.preprocess`, or `tokenize` as it was called. Stored pickles name it."""

    def __init__(self, module: Any, name: str) -> None:
        self._module, self._name = module, name

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """All ids end to end, and where each text's start."""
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


def _shown(features: dict[str, Any]) -> dict[str, Any]:
    return {
        key: (value.dtype, value.tolist()) if hasattr(value, "dtype") else value
        for key, value in features.items()
    }
