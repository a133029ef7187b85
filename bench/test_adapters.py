"""The Hugging Face adapters beside the originals. Each call gets text that it has not seen."""

import random
import runpy
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import median

import pytest
import tokenizers
import transformers
from samples import long_text, model_path
from transformers import AutoTokenizer

import piecemill

MODELS = ["xlmr", "minilm"]
# Unigram, WordPiece and BPE.
FAMILIES = [*MODELS, "roberta"]
OPTIONS = {"padding": True, "truncation": True, "return_tensors": "np"}
text = cache(long_text)


def cuts(size):
    starts = list(range(0, len(text()) - size, size))
    random.Random(0).shuffle(starts)
    return (text()[start : start + size] for start in starts)


def batches(count):
    texts = cuts(300)
    return [[next(texts) for _ in range(128)] for _ in range(count)]


def queries(count):
    texts = cuts(64)
    return [next(texts) for _ in range(count)]


def race(benchmark, ours, theirs, inputs, chunk):
    """How many times faster ours is: the median over chunks that the two take in turn."""
    chunks = [inputs[start : start + chunk] for start in range(0, len(inputs), chunk)]
    waiting, their_times = iter(chunks), []

    def run(function, inputs):
        for item in inputs:
            function(item)

    def setup():
        inputs, start = next(waiting), time.perf_counter()
        run(theirs, inputs)
        their_times.append(time.perf_counter() - start)
        return (ours, inputs), {}

    benchmark.pedantic(run, setup=setup, rounds=len(chunks))
    if benchmark.disabled:
        pytest.skip("needs timings")
    before, after = median(their_times), benchmark.stats["median"]
    benchmark.extra_info["speedup"] = before / after
    print(f"\n{before / chunk * 1e6:.1f} µs → {after / chunk * 1e6:.1f} µs, {before / after:.1f}x")
    return before / after


@cache
def transformers_pair(name):
    fast, original = (AutoTokenizer.from_pretrained(model_path(name).parent) for _ in range(2))
    piecemill.accelerate(fast)
    return partial(fast, **OPTIONS), partial(original, **OPTIONS)


@pytest.mark.parametrize("name", FAMILIES)
def test_accelerate_batch(benchmark, name):
    """For another release of transformers, put it first on PYTHONPATH."""
    print(f"\ntransformers {transformers.__version__}", end="")
    assert race(benchmark, *transformers_pair(name), batches(90), 10) >= 20


@pytest.mark.parametrize("name", MODELS)
def test_accelerate_query(benchmark, name):
    transformers_pair.cache_clear()
    assert race(benchmark, *transformers_pair(name), queries(9000), 1000) >= 4


@pytest.mark.parametrize("offsets", [False, True], ids=["ids", "offsets"])
def test_accelerate_lists(benchmark, offsets):
    options = {"return_tensors": None, "return_offsets_mapping": offsets}
    callers = (partial(encode, **options) for encode in transformers_pair("minilm"))
    assert race(benchmark, *callers, batches(15), 3) >= 8


def reading(method, name, **options):
    """For each of the two tokenizers, a function that encodes and calls `method` on every row."""

    def call(encode, texts):
        batch = encode(*texts, **options)
        return [getattr(batch, method)(row) for row in range(len(batch["input_ids"]))]

    return (partial(call, encode) for encode in transformers_pair(name))


@pytest.mark.parametrize("tensors", [None, "np"], ids=["lists", "arrays"])
@pytest.mark.parametrize("name", FAMILIES)
def test_accelerate_words(benchmark, name, tensors):
    """Tagging: 128 sentences of about 25 words."""
    texts = cuts(150)
    inputs = [[[next(texts).split() for _ in range(128)]] for _ in range(45)]
    callers = reading("word_ids", name, is_split_into_words=True, return_tensors=tensors)
    assert race(benchmark, *callers, inputs, 5) >= 8


@pytest.mark.parametrize("padding", ["max_length", False], ids=["padded", "ragged"])
@pytest.mark.parametrize("tensors", [None, "np"], ids=["lists", "arrays"])
@pytest.mark.parametrize("name", FAMILIES)
def test_accelerate_windows(benchmark, name, tensors, padding):
    """Question answering: 32 questions, half of whose passages need a second window."""
    questions, passages = cuts(60), cuts(2400)
    inputs = [
        [[next(questions) for _ in range(32)], [next(passages)[:size] for size in [800, 2400] * 16]]
        for _ in range(14)
    ]
    options = {"truncation": "only_second", "max_length": 384, "stride": 128, "padding": padding}
    options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True}
    callers = reading("sequence_ids", name, return_tensors=tensors, **options)
    assert race(benchmark, *callers, inputs, 2) >= 8


@pytest.mark.parametrize(("count", "least"), [(10, 0.7), (100, 2.5)])
@pytest.mark.parametrize("name", FAMILIES)
def test_accelerate_one_sentence(benchmark, name, count, least):
    """Tagging with one call per sentence. The fixed cost of a call keeps the speedup below 8x."""
    texts = cuts(count * 9)
    inputs = [[next(texts).split()[:count]] for _ in range(900)]
    callers = (
        lambda words, tok=encode.func: tok(*words, is_split_into_words=True).word_ids()
        for encode in transformers_pair(name)
    )
    assert race(benchmark, *callers, inputs, 100) >= least


@pytest.mark.parametrize(("size", "least"), [(50, 0.8), (600, 2.5), (5000, 6)])
@pytest.mark.parametrize("name", FAMILIES)
def test_accelerate_one_question(benchmark, name, size, least):
    options = {"truncation": "only_second", "max_length": 384, "stride": 128}
    options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True}
    callers = (partial(encode.func, "Who?", **options) for encode in transformers_pair(name))
    assert race(benchmark, *callers, list(islice(cuts(size), 180)), 20) >= least


@pytest.mark.parametrize(
    "method",
    ["char_to_token", "char_to_word", "word_to_tokens", "word_to_chars", "token_to_chars"],
)
def test_accelerate_alignments(benchmark, method):
    """Many alignment lookups in the encoding of one 5 kB text."""
    results = (encode.func(text()[:5000]) for encode in transformers_pair("minilm"))
    callers = (getattr(result, method) for result in results)
    assert race(benchmark, *callers, list(range(700)) * 9, 700) >= 0.4


@pytest.mark.parametrize("name", FAMILIES)
def test_compat_one_sentence(benchmark, name):
    def caller(library):
        tok = library.Tokenizer.from_file(str(model_path(name)))
        tok.no_padding()
        return lambda words: tok.encode(words, is_pretokenized=True).word_ids

    inputs = [query.split() for query in queries(4500)]
    assert race(benchmark, caller(piecemill.compat), caller(tokenizers), inputs, 500) >= 0.6


@pytest.mark.parametrize("name", FAMILIES)
def test_windows_of_a_query(benchmark, name):
    ours = partial(piecemill.load(model_path(name)).windows, max_length=256, stride=32)
    theirs = tokenizers.Tokenizer.from_file(str(model_path(name)))
    theirs.no_padding()
    theirs.enable_truncation(256, stride=32)
    assert race(benchmark, ours, theirs.encode, queries(4500), 500) >= 2


@pytest.mark.parametrize("clean_up", [False, True], ids=["as is", "cleaned up"])
@pytest.mark.parametrize("form", ["row", "lists", "array"])
@pytest.mark.parametrize("name", FAMILIES)
def test_accelerate_decode(benchmark, name, form, clean_up):
    """Texts of 300 characters: one by one, or 128 at once."""
    fast, original = (encode.func for encode in transformers_pair(name))
    shape = OPTIONS if form == "array" else {}
    inputs = [fast(texts, **shape)["input_ids"] for texts in batches(27)]
    inputs = [row for rows in inputs for row in rows] if form == "row" else inputs
    method = "decode" if form == "row" else "batch_decode"
    options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": clean_up}
    callers = (partial(getattr(tok, method), **options) for tok in (fast, original))
    assert race(benchmark, *callers, inputs, len(inputs) // 9) >= 8


@pytest.mark.parametrize("read", [False, True], ids=["call", "call and read"])
@pytest.mark.parametrize("name", MODELS)
def test_compat_batch(benchmark, name, read):
    def caller(library):
        tok = library.Tokenizer.from_file(str(model_path(name)))
        tok.enable_truncation(512)
        tok.enable_padding()
        if read:
            return lambda texts: [(row.ids, row.attention_mask) for row in tok.encode_batch(texts)]
        return tok.encode_batch

    assert race(benchmark, caller(piecemill.compat), caller(tokenizers), batches(90), 10) >= 8


@pytest.mark.parametrize("callers", [2, 8])
@pytest.mark.parametrize("kind", ["batch", "query"])
@pytest.mark.parametrize("name", MODELS)
def test_concurrent_callers(benchmark, name, kind, callers):
    """Total throughput against one caller's. Each thread has a word cache, so they warm up."""
    encode = transformers_pair(name)[0]
    inputs = batches(min(400, len(text()) // 40_000)) * 2 if kind == "batch" else queries(8000)

    def run(share):
        for item in share:
            encode(item)

    with ThreadPoolExecutor(callers) as pool:

        def shared_by(count):
            return lambda inputs: list(pool.map(run, [inputs[n::count] for n in range(count)]))

        shared_by(callers)(inputs * callers)
        # Queries keep the GIL, so threads can only add the cost of contending for it.
        least = 0.95 if kind == "batch" else 0.8
        assert race(benchmark, shared_by(callers), shared_by(1), [inputs] * 7, 1) >= least


@pytest.mark.parametrize("kind", ["query", "batch"])
def test_share_of_a_request(benchmark, kind):
    """The share of each request to the example server's model that is spent on tokenizing."""
    server = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "embedding_server.py"))
    embedder = server["Embedder"]()
    transformers_pair.cache_clear()
    fast, original = transformers_pair("minilm")
    ways = {
        "original": original,
        "accelerate": fast,
        "load": partial(embedder.tokenize, truncate=True),
    }
    requests = batches(5) if kind == "batch" else [[query] for query in queries(200)]
    times = {name: [] for name in (*ways, "model")}

    def timed(name, function, argument):
        start = time.perf_counter()
        result = function(argument)
        times[name].append(time.perf_counter() - start)
        return result

    def serve():
        for texts in requests:
            for name, tokenize in ways.items():
                timed("model", embedder.embed, timed(name, tokenize, texts))

    benchmark.pedantic(serve)
    model = median(times.pop("model"))
    shares = {name: median(taken) / (median(taken) + model) for name, taken in times.items()}
    benchmark.extra_info.update(shares)
    for name, share in shares.items():
        print(
            f"\n{name}: {median(times[name]) * 1e6:.0f} µs, {share:.2%}; model {model * 1e3:.2f} ms"
        )
    assert shares["accelerate"] < shares["original"]
