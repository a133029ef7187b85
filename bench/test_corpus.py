"""`corpus` beside `encode_batch`, its memory at 1 GB, and how quickly the commands start."""

import json
import os
import subprocess
import sys
import time

import pytest
from samples import HUB, prose

import piecemill

MODELS = [HUB["gpt2"], HUB["xlmr"]]
PROSE = prose()
COMMAND = [sys.executable, "-m", "piecemill"]


def write_json_lines(path, length, megabytes):
    """Returns the documents, which are `length` characters each."""
    texts = [PROSE[start : start + length] for start in range(0, len(PROSE), length)]
    block = "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts))
    copies = megabytes * 10**6 // len(block)
    with path.open("w") as file:
        file.writelines([block] * copies)
        file.flush()
        os.fsync(file.fileno())
    return texts * copies


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for path in tmp_path.iterdir():
        path.unlink()


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


@pytest.mark.parametrize("length", [200, 4000])
@pytest.mark.parametrize("model", MODELS)
def test_json_lines_at_half_the_speed_of_encode_batch(benchmark, folder, model, length):
    tok, path = piecemill.load(model), folder / "a.jsonl"
    texts = write_json_lines(path, length, 200)
    in_memory = min(seconds(lambda: tok.encode_batch(texts, eos=True)) for _ in range(3))
    benchmark.pedantic(
        piecemill.write_corpus,
        (tok, path, folder / "out"),
        setup=lambda: (folder / "out.bin").unlink(missing_ok=True),
        rounds=3,
    )
    best, megabytes = benchmark.stats["min"], sum(len(text.encode()) for text in texts) / 1e6
    speeds = {"corpus": round(megabytes / best), "encode_batch": round(megabytes / in_memory)}
    benchmark.extra_info["MB/s"] = speeds
    print(model, length, speeds)
    assert in_memory / best >= 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("format", ["megatron", "parquet"])
def test_memory_is_flat(folder, format):
    script = (
        "import sys, piecemill\n"
        "model, path, out, format = sys.argv[1:]\n"
        "piecemill.write_corpus(piecemill.load(model), path, out, format=format)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks = {}
    for megabytes in (100, 1000):
        write_json_lines(folder / "a.jsonl", 200, megabytes)
        arguments = [MODELS[0], folder / "a.jsonl", folder / "out", format]
        kilobytes = subprocess.check_output([sys.executable, "-c", script, *arguments])
        peaks[megabytes] = round(int(kilobytes) * 1024 / 1e6)
    print(format, peaks)
    assert peaks[1000] < peaks[100] * 1.25


def test_help_within_150_ms(benchmark):
    benchmark.pedantic(subprocess.check_output, ([*COMMAND, "--help"],), rounds=10)
    assert benchmark.stats["median"] < 0.15


@pytest.mark.parametrize("size", [50, 5000, 5_000_000])
@pytest.mark.parametrize("name", ["encode", "decode", "count", "show"])
def test_commands(benchmark, folder, name, size):
    tok, text = piecemill.load(MODELS[0]), (PROSE * 20)[:size]
    tok.save(folder / "tokenizer.json")
    data = " ".join(map(str, tok.encode(text))) if name == "decode" else text
    arguments = [*COMMAND, name, "-m", folder / "tokenizer.json"]
    options = {"input": data.encode()}
    assert benchmark.pedantic(subprocess.check_output, (arguments,), options, rounds=3)
