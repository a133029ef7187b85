"""New pickles of the adapters name one stable module, and the names in old ones still resolve."""

import pickle
import pickletools
from types import SimpleNamespace

import pytest
import tokenizers
from adapters import shown
from format_files import small_ranks
from samples.encodings import tiktoken_cache
from support import model_path

import piecemill
from piecemill import compat
from piecemill.compat import tiktoken
from piecemill.compat.tokenizers.tokens import Tokens
from piecemill.integrations import vllm
from piecemill.integrations.embeddings.backend import BatchWrapper
from piecemill.integrations.embeddings.static import ModelPreprocess, ModulePreprocess
from piecemill.integrations.transformers.accelerator import Accelerator
from piecemill.integrations.vllm.tokenizer import accelerate_for_vllm


def round_trip(value):
    data = pickle.dumps(value)
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("piecemill.")} == {"piecemill.pickles"}
    opened = pickle.loads(data)
    assert type(opened) is type(value)
    return opened


def test_the_replacements_for_tokenizers():
    tokenizer = compat.Tokenizer.from_file(model_path("minilm"))
    tokenizer.enable_truncation(4)
    tokenizer.encode_special_tokens = True
    encoding = tokenizer.encode("the [SEP] tide turns")
    assert shown(round_trip(tokenizer).encode("the [SEP] tide turns")) == shown(encoding)
    assert shown(round_trip(encoding)) == shown(encoding)
    token = compat.AddedToken("tide", lstrip=True, normalized=True, special=True)
    assert round_trip(token) == token


def test_the_replacement_for_tiktoken(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tiktoken_cache()))
    named = tiktoken.get_encoding("cl100k_base")
    assert round_trip(named) is named
    own = tiktoken.Encoding("own", pat_str=r"\w+", mergeable_ranks=small_ranks(), special_tokens={})
    assert round_trip(own).encode("tide") == own.encode("tide")


def test_an_accelerated_tokenizer_and_its_batch():
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_path("minilm").parent)
    batch = piecemill.accelerate(tokenizer)(["high tide"])
    for got in (round_trip(tokenizer)(["high tide"]), round_trip(batch)):
        assert (got.data, type(got[0])) == (batch.data, compat.Encoding)


def test_the_hooks_in_embedding_models():
    backend = tokenizers.Tokenizer.from_file(str(model_path("minilm")))
    (row,) = round_trip(BatchWrapper(backend)).encode_batch(["high tide"])
    assert (type(row), row.ids) == (compat.Encoding, backend.encode("high tide").ids)
    holder = SimpleNamespace()
    holder.hooks = ModelPreprocess(holder), ModulePreprocess(holder, "tokenize")
    opened = round_trip(holder)
    assert [vars(hook) for hook in opened.hooks] == [
        {"_model": opened},
        {"_module": opened, "_name": "tokenize"},
    ]


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("accelerator", "Accelerator", Accelerator),
        ("added_token", "AddedToken", compat.AddedToken),
        ("backend", "Backend", BatchWrapper),
        ("static", "Features", ModulePreprocess),
        ("static", "Shortcut", ModelPreprocess),
        ("tiktoken", "Encoding", tiktoken.Encoding),
        ("tiktoken", "get_encoding", tiktoken.get_encoding),
        ("tokens", "Tokens", Tokens),
        ("vllm", "register", vllm.register),
        ("vllm", "served", accelerate_for_vllm),
    ],
)
def test_a_name_in_a_released_pickle(module, name, expected):
    assert pickle.loads(f"cpiecemill.compat.{module}\n{name}\n.".encode()) is expected
