"""Real vocabularies and texts for the tests and the benchmarks.

They belong to others, so none is kept in this repository: each is fetched on first use and cached.
Nothing here imports piecemill, so that the tests never compare piecemill with its own output.
"""

from samples.cache import MissingProgram, SampleError
from samples.corpora import CORPORA, corpus, corpus_path, long_text, small_corpus
from samples.gguf_models import gguf_file
from samples.models import HUB, MODELS, hub_file, model_path, oracle, original_file
from samples.texts import HARD_KINDS, hard_text, prose

__all__ = [
    "CORPORA",
    "HARD_KINDS",
    "HUB",
    "MODELS",
    "MissingProgram",
    "SampleError",
    "corpus",
    "corpus_path",
    "gguf_file",
    "hard_text",
    "hub_file",
    "long_text",
    "model_path",
    "oracle",
    "original_file",
    "prose",
    "small_corpus",
]
