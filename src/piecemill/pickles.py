"""The one name that piecemill's pickles refer to, so that every other module is free to move.

A pickle holds `restore`, one of the keys below and plain data. Stored pickles must open in every
later release, so never rename this module, that function or a key, nor change a key's arguments.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

# The module and the function that rebuild each kind of object.
_CONSTRUCTORS = {
    "Chunk": ("budgets.chunks.result", "Chunk"),
    "CorpusSummary": ("corpus.summary", "CorpusSummary"),
    "Encoding": ("results", "unpickle_encoding"),
    "Ragged": ("results", "Ragged"),
    "Sample": ("budgets.samples", "Sample"),
    "Segment": ("budgets.segments", "Segment"),
    "Tokenizer": ("tokenizer", "_unpickle"),
    "compat.AddedToken": ("compat", "AddedToken"),
    "compat.Encoding": ("compat.tokenizers.encoding", "unpickle"),
    "compat.Tokenizer": ("compat", "Tokenizer"),
    "compat.Tokens": ("compat.tokenizers.tokens", "Tokens"),
    "compat.tiktoken.Encoding": ("compat.tiktoken", "_blank"),
    "compat.tiktoken.get_encoding": ("compat.tiktoken", "get_encoding"),
    "integrations.Accelerator": ("integrations.transformers.accelerator", "Accelerator"),
    "integrations.BatchWrapper": ("integrations.embeddings.backend", "BatchWrapper"),
    "integrations.ModelPreprocess": ("integrations.embeddings.static", "ModelPreprocess"),
    "integrations.ModulePreprocess": ("integrations.embeddings.static", "ModulePreprocess"),
    "integrations.VllmTokenizer": ("integrations.vllm.tokenizer", "accelerate_for_vllm"),
}


def restore(kind: str, /, *arguments: Any) -> Any:
    """Rebuild a pickled object."""
    if kind not in _CONSTRUCTORS:
        raise ValueError(f"the pickled {kind} was written by a newer piecemill")
    module, name = _CONSTRUCTORS[kind]
    return getattr(import_module(f"piecemill.{module}"), name)(*arguments)
