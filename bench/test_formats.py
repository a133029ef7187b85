"""Each format's loading beside its home library's, and its encoding beside the same model's JSON.

Run with `pytest bench/test_formats.py`. The llama.cpp rows need `llama-tokenize` on the PATH.
"""

import json
import shutil
from functools import cache

import pytest
import sentencepiece
import support
import tiktoken
import tiktoken.load
import tokenizers
from format_files import (
    gguf_of_pieces,
    hub_file,
    llama_tokenize,
    model_proto,
    pieces_of,
    rank_file,
    write_gguf,
)
from test_formats_gguf import bert_gguf

import piecemill
from piecemill.formats.writer import write
from piecemill.spec import patterns
from piecemill.spec.component import BYTE_ALPHABET

# Each case, and the Hub model that has the same vocabulary as JSON.
CASES = {
    "xlmr.model": "xlmr",
    "t5.model": "t5",
    "bpe.model": None,
    "gpt2.tiktoken": "gpt2",
    "vocab.txt": "bert",
    "vocab.json": "gpt2",
    "gpt2.gguf": "gpt2",
    "llama.gguf": None,
    "bert.gguf": "bert",
    "t5.gguf": "t5",
}


@cache
def trained_bpe(folder):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(support.prose().splitlines()),
        model_prefix=str(folder / "bpe"),
        model_type="bpe",
        vocab_size=8000,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    return folder / "bpe.model"


@cache
def source(case, folder):
    (path := folder / case.replace(".", "-") / case).parent.mkdir()
    vocab = json.loads(hub_file("gpt2", "vocab.json").read_bytes())
    match case:
        case "xlmr.model":
            return hub_file("xlmr", "sentencepiece.bpe.model")
        case "t5.model":
            return hub_file("t5", "spiece.model")
        case "bpe.model":
            return trained_bpe(folder)
        case "gpt2.tiktoken":
            del vocab["<|endoftext|>"]
            ranks = {bytes(map(BYTE_ALPHABET.index, token)): id for token, id in vocab.items()}
            path.write_bytes(rank_file(ranks))
        case "vocab.txt" | "vocab.json":
            for name in [case] + ["merges.txt"] * (case == "vocab.json"):
                shutil.copy(hub_file(CASES[case], name), path.parent)
        case "gpt2.gguf":
            merges = hub_file("gpt2", "merges.txt").read_text("utf-8").splitlines()[1:]
            write_gguf(path, "gpt2", sorted(vocab, key=vocab.get), pre="gpt-2", merges=merges)
        case "llama.gguf":
            gguf_of_pieces(path, "llama", pieces_of(model_proto(trained_bpe(folder).read_bytes())))
        case "bert.gguf":
            bert_gguf(path, hub_file("bert", "vocab.txt").read_text("utf-8").split("\n")[:-1])
        case "t5.gguf":
            proto = model_proto(hub_file("t5", "spiece.model").read_bytes())
            charsmap = proto.normalizer_spec.precompiled_charsmap
            spaces = {"add_space_prefix": True, "remove_extra_whitespaces": True}
            gguf_of_pieces(path, "t5", pieces_of(proto), precompiled_charsmap=charsmap, **spaces)
    return path


def ours(path):
    return piecemill.load(path, pattern="gpt2" if path.suffix == ".tiktoken" else None, threads=1)


def home(path):
    match path.suffix:
        case ".model":
            return sentencepiece.SentencePieceProcessor(str(path))
        case ".tiktoken":
            ranks = tiktoken.load.load_tiktoken_bpe(str(path))
            return tiktoken.Encoding(
                "", pat_str=patterns.GPT2, mergeable_ranks=ranks, special_tokens={}
            )
        case ".txt":
            return tokenizers.BertWordPieceTokenizer(str(path))
        case ".json":
            return tokenizers.ByteLevelBPETokenizer(str(path), str(path.with_name("merges.txt")))
    return llama_tokenize(path, "a")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.mark.parametrize("library", [ours, home])
@pytest.mark.parametrize("case", CASES)
def test_load(benchmark, folder, monkeypatch, case, library):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    benchmark.group = f"load {case}"
    assert benchmark.pedantic(library, (source(case, folder),), rounds=5, warmup_rounds=1)


@pytest.mark.parametrize("form", ["own", "json"])
@pytest.mark.parametrize("case", CASES)
def test_encode(benchmark, folder, case, form):
    """One thread, 1,000-character texts, each round with a newly loaded tokenizer."""
    path = source(case, folder)
    if form == "json" and CASES[case]:
        path = support.model_path(CASES[case])
    elif form == "json":
        write(ours(path)._spec, path := folder / f"{case}.json")
    texts = [support.prose()[at : at + 1000] for at in range(0, len(support.prose()), 1000)]
    benchmark.group = f"encode {case}"
    rows = benchmark.pedantic(
        lambda tok: tok.encode_batch(texts), setup=lambda: ((ours(path),), {}), rounds=9
    )
    assert len(rows) == len(texts)
