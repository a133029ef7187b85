"""Answers for the modules of this package that pickles of release 0.2.0 name.

That release's entry point for vLLM is here too, for an installation whose metadata still has it.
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
# Each name that they had, and where it is now.
_NAMES = {
    "Accelerator": "integrations.transformers.accelerator.Accelerator",
    "_accelerated_blank": "integrations.transformers.accelerator._accelerated_blank",
    "Backend": "integrations.embeddings.backend.Backend",
    "Encoding": "compat.Encoding",
    "Features": "integrations.embeddings.static.ModulePreprocess",
    "Shortcut": "integrations.embeddings.static.ModelPreprocess",
    "AddedToken": "compat.AddedToken",
    "Tokenizer": "compat.Tokenizer",
    "Tokens": "compat.tokenizers.tokens.Tokens",
    "register": "integrations.vllm.register",
    "served": "integrations.vllm.tokenizer.served",
}
sys.modules.update({f"{__package__}.{name}": sys.modules[__name__] for name in _MODULES})


def __getattr__(name: str) -> object:
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attribute = _NAMES[name].rpartition(".")
    return getattr(import_module(f"piecemill.{module}"), attribute)
