"""Times loading each format beside its own library, and encoding beside the same model as JSON.

Run with `pytest bench/test_formats.py`. The llama.cpp rows need `llama-tokenize` on the PATH.
"""

import shutil
import warnings
from functools import cache

import pytest
import sentencepiece
import tiktoken
import tiktoken.load
import tokenizers
from samples import gguf_file, hub_file, model_path, original_file, prose
from samples.files import (
    gguf_of_pieces,
    gpt2_ranks,
    llama_tokenize,
    model_proto,
    pieces_of,
    rank_file,
    train_sentencepiece,
)
from tiktoken_ext.openai_public import r50k_pat_str

import piecemill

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
def trained_bpe():
    return train_sentencepiece(
        prose().splitlines(),
        model_type="bpe",
        vocab_size=8000,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
    )


@cache
def source(case, folder):
    (path := folder / case.replace(".", "-") / case).parent.mkdir()
    match case:
        case "xlmr.model" | "t5.model":
            return original_file(CASES[case])
        case "bpe.model":
            path.write_bytes(trained_bpe())
        case "gpt2.tiktoken":
            path.write_bytes(rank_file(gpt2_ranks()))
        case "vocab.txt" | "vocab.json":
            for name in [case] + ["merges.txt"] * (case == "vocab.json"):
                shutil.copy(hub_file(CASES[case], name), path.parent)
        case "gpt2.gguf" | "bert.gguf" | "t5.gguf":
            return gguf_file(CASES[case])
        case "llama.gguf":
            gguf_of_pieces(path, "llama", pieces_of(model_proto(trained_bpe())))
    return path


def ours(path):
    return piecemill.load(path, pattern="gpt2" if path.suffix == ".tiktoken" else None, threads=1)


def theirs(path):
    match path.suffix:
        case ".model":
            return sentencepiece.SentencePieceProcessor(str(path))
        case ".tiktoken":
            ranks = tiktoken.load.load_tiktoken_bpe(str(path))
            return tiktoken.Encoding(
                "", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={}
            )
        case ".txt":
            return tokenizers.BertWordPieceTokenizer(str(path))
        case ".json":
            return tokenizers.ByteLevelBPETokenizer(str(path), str(path.with_name("merges.txt")))
    return llama_tokenize(path, "a")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.mark.parametrize("library", [ours, theirs])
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
        path = model_path(CASES[case])
    elif form == "json":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", piecemill.ConversionWarning)
            ours(path).save(path := folder / f"{case}.json")
    texts = [prose()[at : at + 1000] for at in range(0, len(prose()), 1000)]
    benchmark.group = f"encode {case}"
    rows = benchmark.pedantic(
        lambda tok: tok.encode_batch(texts), setup=lambda: ((ours(path),), {}), rounds=9
    )
    assert len(rows) == len(texts)
