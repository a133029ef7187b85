"""Calls that the race leaves out, each beside what it should beat: `python bench/side_calls.py`.

A figure is how many times faster the call is, from the medians of rounds that the two take in turn.
Every round has newly loaded tokenizers, so no text is met twice.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tokenizers.decoders import DecodeStream

import piecemill

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

from samples import long_text, model_path, oracle, original_file

MODELS = ("xlmr", "minilm", "llama3")
ROUNDS = 5
TEXT = long_text()[:8_000_000]


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text) - size, size)]


def seconds(call, inputs, callers=1):
    def run(share):
        for item in share:
            call(item)

    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        list(pool.map(run, [inputs[first::callers] for first in range(callers)]))
        return time.perf_counter() - start


def lead(ours, theirs):
    times = [(ours(), theirs()) for _ in range(ROUNDS)]
    our_time, their_time = map(statistics.median, zip(*times, strict=True))
    return f"{their_time / our_time:.2f}x"


def load(model):
    return piecemill.load(model_path(model))


def left_cut(model):
    """The last 512 ids of 50,000 characters, against the whole text"""
    texts, options = cut(TEXT, 50_000), {"max_length": 512, "truncation_side": "left"}
    return lead(
        lambda: seconds(partial(load(model).encode, **options), texts),
        lambda: seconds(load(model).encode, texts),
    )


def primed_stream(model):
    """Priming a stream with 128,000 ids and taking a step, against `tokenizers`"""
    tok, theirs = load(model), oracle(model)
    prompts = [tok.encode(text, max_length=128_000) for text in cut(TEXT, 1_000_000)]
    return lead(
        lambda: seconds(lambda ids: tok.decode_stream(ids).step(ids[9]), prompts),
        lambda: seconds(lambda ids: DecodeStream(ids, True).step(theirs, ids[9]), prompts),
    )


def stream_step(model):
    """A stream's `step`, against `tokenizers`"""
    ids, theirs = load(model).encode(TEXT[:500_000]), oracle(model)
    return lead(
        lambda: seconds(load(model).decode_stream().step, ids),
        lambda: seconds(partial(DecodeStream(skip_special_tokens=True).step, theirs), ids),
    )


def cold_callers(model):
    """Eight callers of batches with cold caches, against one"""
    batches = cut(cut(TEXT, 300), 128)
    return lead(lambda: seconds(load(model), batches, 8), lambda: seconds(load(model), batches))


def query_threads(model):
    """Two threads of queries, against one"""
    queries = cut(TEXT, 64)
    return lead(
        lambda: seconds(load(model).encode, queries, 2),
        lambda: seconds(load(model).encode, queries),
    )


def sentencepiece_file(text):
    passages = cut(text, 2000)
    return lead(
        lambda: seconds(piecemill.load(original_file("xlmr")).encode_array, passages),
        lambda: seconds(load("xlmr").encode_array, passages),
    )


def main():
    print("| Call |", " | ".join(MODELS), "|\n|---|" + "--:|" * len(MODELS))
    for call in (left_cut, primed_stream, stream_step, cold_callers, query_threads):
        print("|", call.__doc__, "|", " | ".join(map(call, MODELS)), "|", flush=True)
    ruled = "".join(f"{line}\n{'-' * len(line)}\n" for line in TEXT[:2_000_000].splitlines())
    for name, text in (("English", TEXT), ("text with every line underlined", ruled)):
        print(f"| From its `.model`, against its JSON, on {name} | {sentencepiece_file(text)} |||")


if __name__ == "__main__":
    main()
