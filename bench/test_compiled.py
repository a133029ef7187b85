"""Targets for compiled vocabularies and the C library: `pytest -s bench/test_compiled.py`.

Run `tools/install` first. The figures for memory need Linux.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from functools import partial

import pytest
from c_library import PREFIX, CTokenizer, Text, library, text_of
from samples import corpus, model_path
from samples.cache import installed

import piecemill

FIRST_CALLS = """
import sys, time, numpy
{imports}
def private_mb():
    lines = open("/proc/self/smaps_rollup").read().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private")) / 1e3
path, text = sys.argv[1], "Hello world, how are you?"
before, start = private_mb(), time.perf_counter()
{calls}
print((time.perf_counter() - start) * 1e3, flush=True)
sys.stdin.readline()
print(private_mb() - before, flush=True)
sys.stdin.read()
"""
OURS = FIRST_CALLS.format(
    imports="from piecemill import load; from piecemill.formats import sources; "
    "from piecemill.native import decode, pipeline",
    calls="tok = load(path); tok.decode(tok.encode(text))",
)
# For each peer: its package, code that saves its own format, and code that loads and uses that.
PEERS = {
    "tokie": (
        "tokie==0.1.4",
        "tokie.Tokenizer.from_json(sys.argv[1]).save(sys.argv[2])",
        # It cannot decode Llama 3's special tokens from its own format.
        "tok = tokie.Tokenizer.from_file(path); tok.decode(tok.encode(text).ids[1:-1])",
    ),
    "kitoken": (
        "kitoken==0.11.1",
        "kitoken.Kitoken.from_tokenizers_file(sys.argv[1]).to_file(sys.argv[2])",
        "tok = kitoken.Kitoken.from_file(path); tok.decode(tok.encode(text))",
    ),
}
C_LOOP = """
#include <piecemill.h>
void encode_all(const piecemill_tokenizer *tok, const piecemill_text *texts, size_t count) {
  static int32_t ids[16384];
  for (size_t at = 0; at < count; at++)
    piecemill_encode(tok, texts[at].utf8, texts[at].size, 0, ids, 16384);
}
"""


@pytest.fixture(params=["xlmr", "llama3"])
def files(request, tmp_path):
    print(f"\n{request.param}:", end=" ")
    piecemill.load(model_path(request.param)).compile(tmp_path / "model.mill")
    return model_path(request.param), tmp_path / "model.mill"


def in_workers(code, path, count=1, env=None):
    """Each worker's milliseconds, and its private megabytes while all are alive."""
    command, pipes = (
        [sys.executable, "-c", code, path],
        {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
    )
    workers = [subprocess.Popen(command, bufsize=0, env=env, **pipes) for _ in range(count)]
    times = [float(worker.stdout.readline()) for worker in workers]
    for worker in workers:
        worker.stdin.write(b"\n")
    memories = [float(worker.stdout.readline()) for worker in workers]
    for worker in workers:
        worker.communicate()
    return times, memories


def first_calls_ms(code, path, env=None):
    return min(in_workers(code, path, env=env)[0][0] for _ in range(7))


def test_opening(files):
    json, compiled = (first_calls_ms(OURS, path) for path in files)
    print(f"{json:.0f} ms from JSON, {compiled:.1f} compiled, {json / compiled:.0f}x;", end=" ")
    print(f"{files[1].stat().st_size / 1e6:.0f} MB", end="")
    assert json / compiled >= 20


def test_eight_workers_share_the_file(files):
    json, compiled = (max(in_workers(OURS, path, 8)[1]) for path in files)
    print(f"{json:.0f} MB each from JSON, {compiled:.1f} compiled", end="")
    assert compiled <= 10


@pytest.mark.parametrize("peer", PEERS)
def test_opening_beside_a_peers_own_format(peer, files, tmp_path):
    package, write, calls = PEERS[peer]
    env, theirs = os.environ | {"PYTHONPATH": str(installed(package))}, tmp_path / peer
    command = [sys.executable, "-c", f"import sys, {peer}; {write}", files[0], theirs]
    subprocess.run(command, env=env, check=True)
    their_ms = first_calls_ms(
        FIRST_CALLS.format(imports=f"import {peer}", calls=calls), theirs, env
    )
    our_ms = first_calls_ms(OURS, files[1])
    print(
        f"{peer} {their_ms:.1f} ms and {theirs.stat().st_size / 1e6:.0f} MB, ours {our_ms:.1f}",
        end="",
    )
    assert our_ms < their_ms


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def lead(ours, other, rounds=9):
    """How many times faster `ours` is. Both return a time, and take turns to share any noise."""
    ratio = statistics.median(other() / ours() for _ in range(rounds))
    print(f"{ratio:.2f}x", end="")
    return ratio


def cut(name, size):
    text = "\n".join(corpus(name))[:4_000_000]
    return [text[start : start + size] for start in range(0, len(text), size)]


def encode_array_seconds(path, texts):
    encode = piecemill.load(path).encode_array
    return seconds(lambda: [encode(text) is None for text in texts])


@pytest.mark.parametrize("name", ["english", "multilingual", "cjk"])
def test_encoding_beside_json(files, name):
    texts = cut(name, 2000)
    assert lead(*(partial(encode_array_seconds, path, texts) for path in files[::-1])) >= 0.9


@pytest.mark.parametrize("size", [64, 2000])
@pytest.mark.parametrize("name", ["english", "cjk"])
def test_the_c_library_beside_encode_array(files, name, size, tmp_path):
    command = [
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        f"-I{PREFIX}/include",
        "-o",
        tmp_path / "loop.so",
    ]
    subprocess.run([*command, "-xnone", library()._name], input=C_LOOP, text=True, check=True)
    loop, texts = ctypes.CDLL(str(tmp_path / "loop.so")).encode_all, cut(name, size)
    given = (Text * len(texts))(*map(text_of, texts))

    def in_c():
        tok = CTokenizer(files[1])
        return seconds(partial(loop, tok.handle, given, ctypes.c_size_t(len(texts))))

    assert lead(in_c, partial(encode_array_seconds, files[1], texts)) >= 1


def test_count(files):
    def whole_process_ms(path):
        command = [sys.executable, "-m", "piecemill", "count", "-m", path, "Hello world"]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        return statistics.median(seconds(run) for _ in range(9)) * 1e3

    json, compiled = map(whole_process_ms, files)
    print(f"{json:.0f} ms from JSON, {compiled:.0f} compiled", end="")
    assert compiled <= json / 2
