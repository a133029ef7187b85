"""Real clients, unmodified, with and without the adapters. tools/test-clients runs these."""

import copy
import pickle

import numpy as np
import pytest
import tokenizers
from adapters import sample_texts, shown
from huggingface_hub import snapshot_download
from support import HUB, load, model_path, prose

import piecemill
from piecemill import compat

from .test_server import MODEL, embed, port  # noqa: F401

# The clients' own warnings are not ours to fix.
pytestmark = [
    pytest.mark.clients,
    pytest.mark.filterwarnings("ignore", "error:piecemill"),
]
TEXTS = [*sample_texts(12, seed=0), prose()[:4000]]


def client(name):
    return pytest.importorskip(name, reason=f"needs {name}, of the `clients` extra")


def accelerated(model, monkeypatch):
    """Accelerate a model, and fail if the original encoding code runs after all."""
    assert piecemill.accelerate(model) is model

    def original(*_, **__):
        pytest.fail("the original code ran")

    monkeypatch.setattr(model.tokenizer._piecemill, "run_locked", original)


@pytest.mark.parametrize("name", ["minilm", "paraphrase"])
def test_sentence_transformers(name, monkeypatch):
    model = client("sentence_transformers").SentenceTransformer(HUB[name], device="cpu")
    expected = model.encode(TEXTS, batch_size=5)
    accelerated(model, monkeypatch)
    np.testing.assert_array_equal(model.encode(TEXTS, batch_size=5), expected)
    assert model.tokenizer._tokenizer._piecemill_mirror.current.cache_info().misses


def static_module(name, kind=None):
    tokenizer = tokenizers.Tokenizer.from_file(str(model_path(name)))
    weights = np.random.default_rng(0).random((tokenizer.get_vocab_size() + 1, 8), np.float32)
    kind = kind or client("sentence_transformers.models").StaticEmbedding
    return kind(tokenizer, weights)


def model_of(module):
    return client("sentence_transformers").SentenceTransformer(modules=[module], device="cpu")


def forbid_original_batches(monkeypatch):
    for name in ("encode_batch", "encode_batch_fast"):
        monkeypatch.setattr(tokenizers.Tokenizer, name, lambda *_, **__: pytest.fail("it ran"))


@pytest.mark.parametrize("name", ["xlmr", "minilm", "roberta"])
def test_static_embeddings(name, monkeypatch):
    fast, original = (model_of(static_module(name)) for _ in range(2))
    assert piecemill.accelerate(piecemill.accelerate(fast)) is fast
    texts = [*sample_texts(300, seed=1), "", "</s> [SEP] Mooring", *("-" * n for n in range(60))]
    calls = [
        lambda model: model.encode(texts),
        lambda model: model.encode(texts, prompt="query: ", normalize_embeddings=True),
        lambda model: model.encode(texts[:9], batch_size=2),
        lambda model: model.encode([("a text", "and its pair")]),
        lambda model: model.encode(""),
    ]
    for change in [
        lambda tokenizer: tokenizer.no_truncation(),
        lambda tokenizer: tokenizer.add_tokens(["Mooring"]),
        lambda tokenizer: tokenizer.enable_truncation(6, direction="left"),
        lambda tokenizer: setattr(tokenizer, "encode_special_tokens", True),
    ]:
        change(fast.tokenizer)
        change(original.tokenizer)
        expected = [call(original) for call in calls]
        with monkeypatch.context() as patch:
            forbid_original_batches(patch)
            np.testing.assert_equal([call(fast) for call in calls], expected)
    for model in (fast, original):
        model.tokenizer.enable_padding(length=9)
    np.testing.assert_equal(fast.encode(texts), original.encode(texts))
    for bad in (["\ud800"], [None], ["a", 1]):
        with pytest.raises((TypeError, ValueError)) as expected:
            original.encode(bad)
        with pytest.raises(expected.type):
            fast.encode(bad)


def test_a_static_model_is_copied_saved_and_routed_to(tmp_path, monkeypatch):
    library = client("sentence_transformers")
    model = model_of(static_module("minilm"))
    expected = model.encode(TEXTS)
    piecemill.accelerate(model).save(str(tmp_path), create_model_card=False)
    np.testing.assert_equal(library.SentenceTransformer(str(tmp_path)).encode(TEXTS), expected)
    routes = [static_module("minilm")], [static_module("minilm")]
    routed = piecemill.accelerate(model_of(library.models.Router.for_query_document(*routes)))
    twins = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    model.tokenizer.enable_truncation(1)
    forbid_original_batches(monkeypatch)
    for encode in (routed.encode_query, routed.encode_document, *(twin.encode for twin in twins)):
        np.testing.assert_equal(encode(TEXTS), expected)


def test_a_static_module_with_its_own_code_runs_it():
    class Shouting(client("sentence_transformers.models").StaticEmbedding):
        def preprocess(self, inputs, **options):
            return super().preprocess([text + "!" for text in inputs], **options)

    model = model_of(static_module("minilm", Shouting))
    expected = model.encode(TEXTS)
    with pytest.warns(RuntimeWarning, match="Shouting has its own preprocess"):
        piecemill.accelerate(model)
    np.testing.assert_equal(model.encode(TEXTS), expected)


def test_a_model_without_a_tokenizer_is_named():
    model = model_of(client("sentence_transformers.models").Normalize())
    with pytest.warns(RuntimeWarning, match="SentenceTransformer holds no tokenizer"):
        assert piecemill.accelerate(model) is model


def test_the_example_server_gives_the_vectors_of_sentence_transformers(embed):  # noqa: F811
    model = client("sentence_transformers").SentenceTransformer(HUB["minilm"], device="cpu")
    texts = [*filter(None, TEXTS), " ", "a [SEP] b [MASK] [PAD]", "\x1c tide\x85"]
    reply = embed(texts, extra_body={"truncate": True})
    got = [row.embedding for row in reply.data]
    np.testing.assert_allclose(got, model.encode(texts), atol=1e-5)


def test_langchain_calls_the_example_server(embed, port):  # noqa: F811
    embeddings = client("langchain_openai").OpenAIEmbeddings(
        base_url=f"http://127.0.0.1:{port}/v1",
        api_key="unused",
        model=MODEL,
        check_embedding_ctx_length=False,
        http_client=client("openai").DefaultHttpxClient(trust_env=False),
    )
    expected = [row.embedding for row in embed(["The tide", "turns"]).data]
    np.testing.assert_allclose(
        embeddings.embed_documents(["The tide", "turns"]), expected, atol=1e-6
    )


def test_cross_encoder(monkeypatch):
    model = client("sentence_transformers").CrossEncoder(HUB["marco"], device="cpu")
    pairs = [("when does the tide turn?", text) for text in TEXTS]
    expected = model.predict(pairs, batch_size=5)
    accelerated(model, monkeypatch)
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
    accelerated(ner, monkeypatch)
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
    # If the fingerprint changed, every later `map` would miss its cache.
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
    for lazy in (False, True):
        model = fastembed.TextEmbedding(name, specific_model_path=folder, lazy_load=lazy)
        assert piecemill.accelerate(piecemill.accelerate(model)) is model
        with monkeypatch.context() as patch:
            forbid_original_batches(patch)
            got = list(model.embed(TEXTS, batch_size=5)), model.token_count(TEXTS)
        np.testing.assert_equal(got, expected)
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
