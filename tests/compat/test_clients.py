"""Real clients, unmodified, with and without the adapters.

pip install ".[test,clients]" && pytest tests/compat/test_clients.py --exhaustive
"""

import numpy as np
import pytest
from adapters import sample_texts, shown
from huggingface_hub import snapshot_download
from support import HUB, load, model_path, prose

import piecemill
from piecemill import compat

# The clients' own warnings are not ours to fix.
pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("ignore", "error:piecemill"),
]
TEXTS = [*sample_texts(12, seed=0), prose()[:4000]]


def client(name):
    return pytest.importorskip(name, reason=f"needs {name}, of the `clients` extra")


def accelerated(tokenizer, monkeypatch):
    """Accelerate a tokenizer, and fail if the original encoding code runs after all."""
    piecemill.accelerate(tokenizer)

    def original(*_, **__):
        pytest.fail("the original code ran")

    monkeypatch.setattr(tokenizer._piecemill, "alone", original)


@pytest.mark.parametrize("name", ["minilm", "paraphrase"])
def test_sentence_transformers(name, monkeypatch):
    model = client("sentence_transformers").SentenceTransformer(HUB[name], device="cpu")
    expected = model.encode(TEXTS, batch_size=5)
    accelerated(model.tokenizer, monkeypatch)
    np.testing.assert_array_equal(model.encode(TEXTS, batch_size=5), expected)
    assert model.tokenizer._tokenizer._piecemill_mirror.current.cache_info().misses


def test_cross_encoder(monkeypatch):
    model = client("sentence_transformers").CrossEncoder(HUB["marco"], device="cpu")
    pairs = [("when does the tide turn?", text) for text in TEXTS]
    expected = model.predict(pairs, batch_size=5)
    accelerated(model.tokenizer, monkeypatch)
    np.testing.assert_array_equal(model.predict(pairs, batch_size=5), expected)
    assert model.tokenizer._tokenizer._piecemill_mirror.current.cache_info().misses


def test_ner_pipeline(monkeypatch):
    client("torch")
    ner = client("transformers").pipeline("ner", "dslim/bert-base-NER", device="cpu")
    ner.tokenizer.model_max_length = 24
    text = "Ships of the Hanseatic League left Lübeck for Bergen, Tallinn and 東京 in May. " * 3
    calls = [
        lambda: ner(text),
        lambda: ner([text, "Besançon"], aggregation_strategy="first", stride=6),
        lambda: ner([text.split()], aggregation_strategy="simple", is_split_into_words=True),
    ]
    expected = [call() for call in calls]
    assert all(expected)
    accelerated(ner.tokenizer, monkeypatch)
    assert [call() for call in calls] == expected


def test_datasets_map_in_two_processes():
    datasets, transformers = client("datasets"), client("transformers")
    data = datasets.Dataset.from_dict({"text": TEXTS * 20})
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_path("t5").parent)

    def mapped():
        def encode(rows):
            batch = tokenizer(rows["text"], truncation=True, max_length=32, padding="max_length")
            return {**batch, "fast": [isinstance(row, compat.Encoding) for row in batch.encodings]}

        return data.map(encode, batched=True, num_proc=2)

    expected = mapped().to_dict()
    piecemill.accelerate(tokenizer)
    before = datasets.fingerprint.Hasher.hash(tokenizer)
    tokenizer(TEXTS * 20, max_length=7, truncation=True)
    assert mapped().to_dict() == expected | {"fast": [True] * len(data)}
    # A fingerprint that moved would lose the cache of every later `map`.
    assert datasets.fingerprint.Hasher.hash(tokenizer) == before


@pytest.mark.parametrize("name", ["minilm", "paraphrase", "mpnet"])
def test_fastembed_tokenizing(name, monkeypatch):
    loader, folder = client("fastembed.common.preprocessor_utils"), model_path(name).parent
    theirs, their_specials = loader.load_tokenizer(folder)
    monkeypatch.setattr(loader, "Tokenizer", compat.Tokenizer)
    ours, our_specials = loader.load_tokenizer(folder)
    assert isinstance(ours, compat.Tokenizer)
    assert our_specials == their_specials
    for method in ("encode_batch", "encode_batch_fast"):
        got, expected = (list(map(shown, getattr(tok, method)(TEXTS))) for tok in (ours, theirs))
        assert got == expected


def test_fastembed_embeddings(monkeypatch):
    fastembed, loader = client("fastembed"), client("fastembed.common.preprocessor_utils")
    from fastembed.common.model_description import ModelSource, PoolingType

    name, file = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
    folder = snapshot_download(name, allow_patterns=[file, "*.json"])
    fastembed.TextEmbedding.add_custom_model(
        name, PoolingType.MEAN, True, ModelSource(hf=name), 384, file
    )

    def results():
        model = fastembed.TextEmbedding(name, specific_model_path=folder)
        return list(model.embed(TEXTS, batch_size=5)), model.token_count(TEXTS)

    expected = results()
    monkeypatch.setattr(loader, "Tokenizer", compat.Tokenizer)
    np.testing.assert_equal(results(), expected)


@pytest.mark.filterwarnings("error")
def test_torch_takes_the_padded_arrays_as_they_are():
    torch = client("torch")
    for array in load("minilm")(TEXTS, return_offsets=True).values():
        tensor = torch.from_numpy(array)
        assert (tensor.dtype, tensor.data_ptr()) == (torch.int64, array.ctypes.data)
        assert tensor.is_contiguous()


@pytest.mark.parametrize("more", [{}, {"return_offsets_mapping": True}, {"return_length": True}])
def test_pytorch_tensors(more):
    torch, auto = client("torch"), client("transformers").AutoTokenizer
    fast, original = (auto.from_pretrained(model_path("minilm").parent) for _ in range(2))
    options = {"padding": True, "truncation": True, "return_tensors": "pt", **more}
    got, expected = piecemill.accelerate(fast)(TEXTS, **options), original(TEXTS, **options)
    assert list(got) == list(expected)
    torch.testing.assert_close(got.to("cpu").data, expected.data, rtol=0, atol=0)
