"""Whole embedding models with and without `accelerate`. Needs the `clients` extra."""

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


def race_models(benchmark, make, size, count, rounds, **options):
    """Each round is one call of `encode`, with `count` unseen texts of `size` characters."""
    fast, original, texts = piecemill.accelerate(make()), make(), cuts(size)
    first, *inputs = ([next(texts) for _ in range(count)] for _ in range(rounds + 1))
    np.testing.assert_array_equal(fast.encode(first, **options), original.encode(first, **options))
    callers = (
        lambda texts, model=model: model.encode(texts, **options) for model in (fast, original)
    )
    return race(benchmark, *callers, inputs, 1)


@pytest.mark.parametrize("batch_size", [32, 1024])
@pytest.mark.parametrize("size", [300, 1000])
def test_static_embeddings(benchmark, size, batch_size):
    """XLM-R's vocabulary and 256 dimensions."""
    weights = np.random.default_rng(0).random((250_002, 256), np.float32)

    def make():
        tokenizer = tokenizers.Tokenizer.from_file(str(model_path("xlmr")))
        module = import_module("sentence_transformers.models").StaticEmbedding(tokenizer, weights)
        return sentence_transformers.SentenceTransformer(modules=[module], device="cpu")

    assert race_models(benchmark, make, size, 1024, 5, batch_size=batch_size) >= 10


def test_a_transformer_on_a_cpu(benchmark):
    """The model is nearly all of the work, so there is only something to lose."""

    def make():
        name = "sentence-transformers/all-MiniLM-L6-v2"
        return sentence_transformers.SentenceTransformer(name, device="cpu")

    assert race_models(benchmark, make, 300, 32, 7) >= 0.9
