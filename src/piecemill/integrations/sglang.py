"""The plug-in that `PIECEMILL_SGLANG=1` turns on, which accelerates SGLang's tokenizers.

Every SGLang process calls `register`. SGLang's own `--tokenizer-backend` has a fixed list of
choices, so an environment variable chooses piecemill instead. Without it nothing is imported or
changed.
"""

from __future__ import annotations

import os
from importlib import import_module

# Text models get their tokenizer from the first function, and multimodal models from the second.
_LOADERS = (
    "sglang.srt.hf_transformers.tokenizer.get_tokenizer",
    "sglang.srt.hf_transformers.processor.get_processor",
)


def register() -> None:
    """The entry point in `sglang.srt.plugins`. SGLang logs an exception from it and goes on."""
    choice = os.environ.get("PIECEMILL_SGLANG") or "0"
    if choice not in ("0", "1"):
        raise ValueError(f"PIECEMILL_SGLANG must be 0 or 1, not {choice!r}")
    if choice == "1":
        hooks = import_module("sglang.srt.plugins.hook_registry")
        for loader in _LOADERS:
            hooks.HookRegistry.register(loader, _accelerate, hooks.HookType.AFTER)


def _accelerate(loaded: object, /, *arguments: object, **options: object) -> None:
    """Accelerate the tokenizer that SGLang has loaded, or that of a processor, in place."""
    from piecemill.integrations.tokenizers.mirror import warn_unchanged
    from piecemill.integrations.transformers.accelerator import accelerate

    if (backend := options.get("tokenizer_backend", "huggingface")) != "huggingface":
        warn_unchanged(f"SGLang's tokenizer backend is {backend}")
    else:
        accelerate(getattr(loaded, "tokenizer", loaded))
