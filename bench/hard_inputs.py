"""CPU time and memory on inputs that make naive tokenizers quadratic, and a soak. Linux only.

python bench/hard_inputs.py [MODEL...]
python bench/hard_inputs.py --soak 2000 [MODEL...]
"""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import piecemill

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

from samples import HARD_KINDS, HUB, hard_text

MODELS = [HUB["xlmr"], HUB["gpt2"], HUB["minilm"]]
CALLS = {
    "encode": lambda tok, text: tok.encode_array(text),
    "offsets": lambda tok, text: tok.encode_with_offsets(text),
    "pair": lambda tok, text: tok.encode(text, text, max_length=512),
}


def memory(field):
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024


def measure(tok, call, text, results):
    tok.encode("warm")
    Path("/proc/self/clear_refs").write_text("5")
    before, start = memory("VmRSS"), time.process_time()
    CALLS[call](tok, text)
    results.put((time.process_time() - start, memory("VmHWM") - before))


def hard_inputs(tok, call):
    context = multiprocessing.get_context("fork")
    for kind in HARD_KINDS:
        line = f"  {kind:8}"
        for size in (10**6, 10**7):
            results = context.SimpleQueue()
            child = context.Process(
                target=measure, args=(tok, call, hard_text(kind, size), results)
            )
            child.start()
            child.join()
            if child.exitcode:
                sys.exit(f"{kind} failed")
            seconds, grown = results.get()
            line += f"  {size // 10**6:3} MB: {seconds:5.2f} s {grown / size:5.1f} bytes a byte"
        print(line, flush=True)


def soak(tok, megabytes, threads=4):
    def encode_a_megabyte(seed):
        rng = np.random.default_rng(seed)
        letters = rng.integers(97, 123, 10**6, np.uint8)
        letters[rng.integers(0, 10**6, 150_000)] = 32
        text = letters.tobytes().decode()
        tok.encode_batch([text[start : start + 5000] for start in range(0, 10**6, 5000)])

    step = max(megabytes // 5, 1)
    with ThreadPoolExecutor(threads) as pool:
        for done in range(0, megabytes, step):
            list(pool.map(encode_a_megabyte, range(done, done + step)))
            print(f"  {done + step:6} MB encoded: {memory('VmRSS') / 1e6:.0f} MB resident")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--call", choices=CALLS, default="encode")
    parser.add_argument("--soak", type=int, metavar="MB", help="encode this much ever-new text")
    arguments = parser.parse_args()
    for model in arguments.models:
        print(model, flush=True)
        if arguments.soak:
            soak(piecemill.load(model), arguments.soak)
        else:
            hard_inputs(piecemill.load(model), arguments.call)
