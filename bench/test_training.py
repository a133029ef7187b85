"""Training and sampling beside other libraries: `pytest bench/test_training.py`.

A peer that is not installed is skipped. Every trainer reads the same file with the same number of
threads, and `--benchmark-json` records each vocabulary's tokens on held-out lines.
"""

import os
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pytest
from samples import corpus, model_path, original_file
from samples.debian import has_apt

import piecemill

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
BYTES_EACH = 8_600_000


@cache
def split():
    """Lines to train on, and the held-out lines of every tenth document."""
    training, held_out = [], []
    for name in ["english", "multilingual"] if has_apt() else ["code"]:
        size = 0
        for number, document in enumerate(corpus(name)):
            if (size := size + len(document.encode())) > BYTES_EACH:
                break
            lines = [line for line in document.split("\n") if line.strip()]
            (training if number % 10 else held_out).extend(lines)
    return training, held_out


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("training") / "lines.txt"
    path.write_text("\n".join(split()[0]) + "\n", "utf-8")
    return path


# Each trainer returns a function that counts the tokens of some lines.


def ours(file, model, size):
    tok = piecemill.train(
        [file], model=model, vocab_size=size, unit="line", threads=THREADS, progress=False
    )
    return lambda lines: int(tok.count_batch(lines).sum())


def gigabpe(file, model, size):
    pytest.importorskip("gigabpe").train_bpe(
        [str(file)], vocab_size=size, pretokenizer="bytelevel", threads=THREADS
    )
    # It has only GPT-2's split pattern, so its count would not be comparable.
    return lambda lines: None


def rustbpe(file, model, size):
    trainer = pytest.importorskip("rustbpe").Tokenizer()
    trainer.train_from_iterator(iter(split()[0]), size)
    return lambda lines: sum(len(trainer.encode(line)) for line in lines)


def sentencepiece(file, model, size):
    library = pytest.importorskip("sentencepiece")
    library.SentencePieceTrainer.train(
        input=file,
        model_prefix=file.parent / model,
        model_type=model.removeprefix("sentencepiece-"),
        vocab_size=size,
        byte_fallback=True,
        num_threads=THREADS,
        minloglevel=2,
    )
    processor = library.SentencePieceProcessor(str(file.parent / f"{model}.model"))
    return lambda lines: sum(map(len, processor.encode(lines)))


@cache
def ours_measured(file, model, size):
    """Our best time of three runs, and our number of tokens on the held-out lines."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        count = ours(file, model, size)
        seconds.append(time.perf_counter() - start)
    return min(seconds), count(split()[1])


@pytest.mark.parametrize(
    ("model", "size", "trainer", "rounds", "most_time", "most_tokens"),
    [
        ("bpe", 32_000, ours, 5, None, None),
        ("bpe", 32_000, gigabpe, 5, 1, None),
        ("bpe", 32_000, rustbpe, 1, 1, 1.005),
        ("unigram", 16_000, ours, 2, None, None),
        ("unigram", 16_000, sentencepiece, 1, 0.5, 1.01),
        ("sentencepiece-bpe", 16_000, ours, 3, None, None),
        ("sentencepiece-bpe", 16_000, sentencepiece, 1, 1, 1.01),
    ],
)
def test_train(benchmark, file, model, size, trainer, rounds, most_time, most_tokens):
    benchmark.group = f"train {model}"
    tokens = benchmark.pedantic(trainer, (file, model, size), rounds=rounds)(split()[1])
    benchmark.extra_info.update(held_out_tokens=tokens, training_bytes=file.stat().st_size)
    our_seconds, our_tokens = ours_measured(file, model, size)
    if most_time and benchmark.stats:
        assert our_seconds <= most_time * benchmark.stats["min"]
    if most_tokens:
        assert our_tokens <= most_tokens * tokens


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_follows_the_distinct_words(benchmark, file):
    script = (
        "import pathlib, sys, piecemill\n"
        "piecemill.train([pathlib.Path(sys.argv[1])] * int(sys.argv[2]), vocab_size=32000)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )

    def peak_kb(copies):
        return int(subprocess.check_output([sys.executable, "-c", script, file, str(copies)]))

    benchmark.group = "train on 64 copies"
    once, often = peak_kb(1), benchmark.pedantic(peak_kb, (64,), rounds=1)
    benchmark.extra_info.update(peak_kb_once=once, peak_kb_64_copies=often)
    assert often < 1.25 * once


@pytest.mark.parametrize("model", ["bpe", "sentencepiece-bpe"])
def test_time_is_linear_in_the_distinct_words(benchmark, model):
    def seconds(words):
        letters = np.random.default_rng(0).integers(97, 123, (words, 14), np.uint8)
        letters[:, -1] = 32
        # User time, because what the system takes to hand out fresh memory varies tenfold.
        start = os.times().user
        piecemill.train([letters.tobytes().decode()], model=model, vocab_size=2000)
        return os.times().user - start

    benchmark.group = "train on two million random words"
    assert benchmark.pedantic(seconds, (2_000_000,), rounds=1) < 8 * seconds(500_000)


def our_unigram():
    return piecemill.load(model_path("t5")).sample


def our_dropout():
    return piecemill.load(model_path("gpt2")).sample


def sentencepiece_unigram():
    library = pytest.importorskip("sentencepiece")
    processor = library.SentencePieceProcessor(str(original_file("t5")))
    return lambda text: processor.encode(text, enable_sampling=True, alpha=0.1, nbest_size=-1)


def tokenizers_dropout():
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(str(model_path("gpt2")))
    tokenizer.model.dropout = 0.1
    return lambda text: tokenizer.encode(text).ids


@pytest.mark.parametrize(
    "make", [our_unigram, sentencepiece_unigram, our_dropout, tokenizers_dropout]
)
def test_sample(benchmark, make):
    sample, text = make(), " ".join(split()[1])[:400_000]
    passages = [text[start : start + 2000] for start in range(0, len(text), 2000)]
    benchmark.group = f"sample {make.__name__.split('_')[1]}"
    rows = benchmark.pedantic(lambda: [sample(passage) for passage in passages], rounds=3)
    benchmark.extra_info.update(text_bytes=len(text.encode()), tokens=sum(map(len, rows)))
    assert all(rows)
