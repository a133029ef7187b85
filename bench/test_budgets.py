"""Chunks and prompts beside other libraries: `pytest bench/test_budgets.py`.

A peer that is not installed is skipped. Each round of chunking reads text that no earlier one has.
"""

import base64
import random
import time
from functools import cache

import pytest
from samples import long_text, model_path, oracle, prose

import piecemill
from piecemill.native.cpus import default_threads

MODELS = ["xlmr", "gpt2", "minilm"]
BUDGET, ROUNDS, SIZE = 512, 3, 1_000_000


@cache
def documents():
    return long_text("\n\n")


def our_chunker(name):
    tok = piecemill.load(model_path(name))
    return lambda text: tok.chunk(text, BUDGET)


def counter(name):
    tokenizer = oracle(name)
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def semchunk(name):
    return pytest.importorskip("semchunk").chunkerify(counter(name), BUDGET)


def langchain(name):
    splitter = pytest.importorskip("langchain_text_splitters").RecursiveCharacterTextSplitter
    return splitter(chunk_size=BUDGET, chunk_overlap=0, length_function=counter(name)).split_text


def semantic_text_splitter(name):
    splitter = pytest.importorskip("semantic_text_splitter").TextSplitter
    return splitter.from_huggingface_tokenizer(oracle(name), BUDGET).chunks


def chonkie(kind):
    def make(name):
        tokenizer = pytest.importorskip("tokie").Tokenizer.from_json(str(model_path(name)))
        return getattr(pytest.importorskip("chonkie"), kind)(tokenizer, chunk_size=BUDGET).chunk

    return make


# Each peer, and how many times faster than it piecemill has to be.
PEERS = {
    "chonkie-recursive": (chonkie("RecursiveChunker"), 2),
    "chonkie-token": (chonkie("TokenChunker"), 2),
    "semchunk": (semchunk, 10),
    "langchain": (langchain, 10),
    "semantic-text-splitter": (semantic_text_splitter, 2),
}


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def unseen_texts():
    return [documents()[round * SIZE :][:SIZE] for round in range(ROUNDS)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("name", MODELS)
def test_chunk(benchmark, name, peer):
    """The table has the peer's time, and `extra_info` both speeds."""
    make, factor = PEERS[peer]
    theirs, ours, texts = make(name), our_chunker(name), unseen_texts()
    our_time = min(seconds(ours, text) for text in texts)
    chunks = benchmark.pedantic(theirs, setup=lambda: ((texts.pop(0),), {}), rounds=ROUNDS)
    their_time, count = benchmark.stats["min"], counter(name)
    over = sum(count(getattr(chunk, "text", chunk)) > BUDGET for chunk in chunks) / len(chunks)
    benchmark.extra_info.update(
        ours_mb_s=SIZE / our_time / 1e6, theirs_mb_s=SIZE / their_time / 1e6, theirs_over=over
    )
    assert their_time >= factor * our_time


TEN_MEGABYTES = {
    "prose": lambda: (documents() * 4)[:10_000_000],
    "letter": lambda: "a" * 10_000_000,
    "spaces": lambda: "a" + " " * 9_999_998 + "a",
    "marks": lambda: "\u0301" * 5_000_000,
    "base64": lambda: base64.b64encode(random.Random(0).randbytes(7_500_000)).decode(),
    "han": lambda: "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x9000), k=3_333_333))),
}


@pytest.mark.parametrize("kind", TEN_MEGABYTES)
@pytest.mark.parametrize("name", MODELS)
def test_chunk_is_linear(benchmark, name, kind):
    text, chunk = TEN_MEGABYTES[kind](), our_chunker(name)
    benchmark.pedantic(chunk, (text,), rounds=2)
    growth = seconds(chunk, text * 3) / benchmark.stats["min"]
    benchmark.extra_info["growth_at_30_mb"] = growth
    # Very short runs are exempt, because their growth reflects the size of the CPU's cache.
    assert growth < 6 or growth * benchmark.stats["min"] < 0.1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_prompts(benchmark, name):
    """1,000 prompts of 550 tokens. Both times include preparing the corpus."""
    transformers = pytest.importorskip("transformers")
    theirs = transformers.AutoTokenizer.from_pretrained(model_path(name).parent)
    tok, rng, their_counts = piecemill.load(model_path(name)), random.Random(0), []

    def slice_decode_and_recount():
        ids = theirs.encode(prose(), add_special_tokens=False)
        for start in rng.choices(range(len(ids) - 550), k=1000):
            text = theirs.decode(ids[start : start + 550])
            their_counts.append(len(theirs.encode(text, add_special_tokens=False)))

    def generate():
        generator = piecemill.PromptGenerator(tok)
        return [generator.prompt(550) for _ in range(1000)]

    their_time = min(seconds(slice_decode_and_recount) for _ in range(ROUNDS))
    counts = list(map(counter(name), benchmark.pedantic(generate, rounds=ROUNDS)))
    benchmark.extra_info.update(
        theirs_s=their_time,
        theirs_exact=their_counts.count(550) / len(their_counts),
        ours_exact=counts.count(550) / len(counts),
    )
    assert set(counts) == {550}
    assert their_time >= 10 * benchmark.stats["min"]


@pytest.mark.parametrize("size", [600, 20_000])
def test_chunk_batch(benchmark, size):
    """Texts of `size` characters, beside a call of `chunk` for each."""
    tok = piecemill.load(model_path("minilm"))
    batches = [[text[at : at + size] for at in range(0, SIZE, size)] for text in unseen_texts()]
    apart = min(seconds(lambda rows: [tok.chunk(row, 256) for row in rows], b) for b in batches)
    benchmark.pedantic(tok.chunk_batch, setup=lambda: ((batches.pop(), 256), {}), rounds=ROUNDS)
    assert benchmark.stats["min"] <= apart


@pytest.mark.skipif(default_threads() < 2, reason="needs two CPUs")
@pytest.mark.parametrize("name", MODELS)
def test_chunk_batch_gains_from_threads(benchmark, name):
    """Texts of 20,000 characters, beside the same batch on one thread."""
    alone, shared = piecemill.load(model_path(name), threads=1), piecemill.load(model_path(name))
    texts = [documents()[at : at + 20_000] for at in range(0, ROUNDS * SIZE, 20_000)]
    on_one = min(seconds(alone.chunk_batch, texts, BUDGET) for _ in range(ROUNDS))
    benchmark.pedantic(shared.chunk_batch, (texts, BUDGET), rounds=ROUNDS)
    benchmark.extra_info["gain"] = gain = on_one / benchmark.stats["min"]
    # Choosing the cuts is most of the work, and holds the GIL.
    assert gain >= 1.1
