"""piecemill: a fast, exact tokenizer for Unigram, BPE and WordPiece vocabularies.

>>> import piecemill
>>> piecemill.load("FacebookAI/xlm-roberta-base").encode("Hello world")
[0, 35378, 8999, 2]
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from piecemill import compat as compat
    from piecemill.base.errors import ConversionWarning as ConversionWarning
    from piecemill.base.errors import LoadError as LoadError
    from piecemill.base.errors import NoLabelsError as NoLabelsError
    from piecemill.budgets.chunks import Chunk as Chunk
    from piecemill.budgets.prompts import PromptGenerator as PromptGenerator
    from piecemill.budgets.samples import Sample as Sample
    from piecemill.budgets.samples import collate as collate
    from piecemill.budgets.segments import Segment as Segment
    from piecemill.calls.stream import DecodeStream as DecodeStream
    from piecemill.corpus.building import write_corpus as write_corpus
    from piecemill.corpus.distributed import tokenize_dataset as tokenize_dataset
    from piecemill.corpus.summary import CorpusSummary as CorpusSummary
    from piecemill.integrations.dispatch import accelerate as accelerate
    from piecemill.loading import load as load
    from piecemill.results import Encoding as Encoding
    from piecemill.results import Ragged as Ragged
    from piecemill.tokenizer import Tokenizer as Tokenizer
    from piecemill.training import train as train

__version__ = "0.3.0"

# Names are imported on first use, so that `import piecemill` and `--help` do not wait for NumPy.
_HOMES = {
    "Chunk": "budgets.chunks",
    "ConversionWarning": "base.errors",
    "CorpusSummary": "corpus.summary",
    "DecodeStream": "calls.stream",
    "Encoding": "results",
    "LoadError": "base.errors",
    "NoLabelsError": "base.errors",
    "PromptGenerator": "budgets.prompts",
    "Ragged": "results",
    "Sample": "budgets.samples",
    "Segment": "budgets.segments",
    "Tokenizer": "tokenizer",
    "collate": "budgets.samples",
    "accelerate": "integrations.dispatch",
    "compat": "compat",
    "load": "loading",
    "tokenize_dataset": "corpus.distributed",
    "train": "training",
    "write_corpus": "corpus.building",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'piecemill' has no attribute {name!r}")
        module = import_module(f"piecemill.{_HOMES[name]}")
        globals()[name] = value = module if _HOMES[name] == name else getattr(module, name)
        return value
