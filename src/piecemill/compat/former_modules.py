"""Keeps old pickles opening, which name modules that this package had up to release 0.2.0.

Each old module name is an alias of this module, which finds a class or function in its new place.
That includes the vLLM entry point, for an installation whose metadata has the old path.
"""

import sys
from importlib import import_module

_MODULES = (
    "accelerator",
    "added_token",
    "backend",
    "encoding",
    "static",
    "tokenizer",
    "tokens",
    "vllm",
)
# Each name that those modules had, and where it is now.
_NAMES = {
    "Accelerator": "integrations.transformers.accelerator.Accelerator",
    "_accelerated_blank": "integrations.transformers.accelerator._accelerated_blank",
    "Backend": "integrations.embeddings.backend.BatchWrapper",
    "Encoding": "compat.Encoding",
    "Features": "integrations.embeddings.static.ModulePreprocess",
    "Shortcut": "integrations.embeddings.static.ModelPreprocess",
    "AddedToken": "compat.AddedToken",
    "Tokenizer": "compat.Tokenizer",
    "Tokens": "compat.tokenizers.tokens.Tokens",
    "register": "integrations.vllm.register",
    "served": "integrations.vllm.tokenizer.accelerate_for_vllm",
}
sys.modules.update({f"{__package__}.{name}": sys.modules[__name__] for name in _MODULES})


def __getattr__(name: str) -> object:
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _NAMES[name].rpartition(".")
    return getattr(import_module(f"piecemill.{module}"), attribute)
