"""Whole embedding models with and without `accelerate`. Needs the `clients` extra."""

from functools import cache, partial
from importlib import import_module

import numpy as np
import pytest
import tokenizers
from samples import model_path
from test_adapters import cuts, race

import piecemill

# The libraries' own warnings are not ours to fix.
pytestmark = pytest.mark.filterwarnings("ignore", "error:piecemill")
sentence_transformers = pytest.importorskip("sentence_transformers")


def race_models(benchmark, models, texts, count, **options):
    """Each round is one call of `encode`, with `count` texts."""
    fast, original = (partial(model.encode, **options) for model in models)
    first, *inputs = ([next(texts) for _ in range(count)] for _ in range(6))
    np.testing.assert_array_equal(fast(first), original(first))
    return race(benchmark, fast, original, inputs, 1)


@cache
def static_models(size):
    """XLM-R's vocabulary and 256 dimensions, and texts that they have not seen."""
    weights = np.random.default_rng(0).random((250_002, 256), np.float32)

    def make():
        tokenizer = tokenizers.Tokenizer.from_file(str(model_path("xlmr")))
        module = import_module("sentence_transformers.models").StaticEmbedding(tokenizer, weights)
        return sentence_transformers.SentenceTransformer(modules=[module], device="cpu")

    return (piecemill.accelerate(make()), make()), cuts(size)


@pytest.mark.parametrize("batch_size", [32, 512])
@pytest.mark.parametrize("size", [300, 1000])
def test_static_embeddings(benchmark, size, batch_size):
    """PyTorch's threads wait for each other in every batch, so this needs an idle machine."""
    assert race_models(benchmark, *static_models(size), 512, batch_size=batch_size) >= 10


def test_a_transformer_on_a_cpu(benchmark):
    """The model does nearly all of the work, so this only checks that nothing gets slower."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    fast, original = (
        sentence_transformers.SentenceTransformer(name, device="cpu") for _ in range(2)
    )
    assert race_models(benchmark, (piecemill.accelerate(fast), original), cuts(300), 32) >= 0.9
