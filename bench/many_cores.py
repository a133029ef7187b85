"""What many threads cost, measured on a machine of any size: `python bench/many_cores.py`.

A preloaded library makes each process believe in 64 CPUs. Wall time then means nothing, so this
compares CPU time and memory with those of one thread. Work that 64 threads add here, a large server
pays too. It needs Linux and a C compiler, and exits with 1 if a target is missed.
"""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import piecemill
from piecemill.calls.options import Options

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

from samples import corpus, many_cpus, model_path

MODELS = ["xlmr", "gpt2", "qwen", "minilm"]
THREADS = many_cpus.CPUS
# The most that each figure may be.
TARGETS = {
    "CPU for batches of 32": 1.3,
    "CPU for bulk work": 1.5,
    "memory": 2,
    "CPU for text dealt to every thread": 1 / 0.75,
    "the caller's share of a batch": 0.03,
}


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1])


def server(path, rows, threads):
    """Bulk work, and then small batches with a model's turn between them."""
    before, tok = resident(), piecemill.load(path, threads=threads)
    start = time.process_time()
    for at in range(4800, len(rows), 4096):
        tok.encode_batch(rows[at : at + 4096])
    bulk, start = time.process_time() - start, time.process_time()
    for at in range(0, 4800, 32):
        tok(rows[at : at + 32], max_length=512)
        time.sleep(0.004)
    return [time.process_time() - start, bulk, resident() - before]


def dealt(path, rows, threads):
    """The threads take turns at batches, so that each sees an equal share of the text."""
    tok, turns = piecemill.load(path, threads=1), [threading.Semaphore(0) for _ in range(threads)]
    batches, seconds = [rows[at : at + 128] for at in range(0, len(rows), 128)], []

    def work(number):
        for batch in batches[number::threads]:
            turns[number].acquire()
            start = time.thread_time()
            tok.encode_batch(batch)
            seconds.append(time.thread_time() - start)
            turns[(number + 1) % threads].release()

    workers = [threading.Thread(target=work, args=[number]) for number in range(threads)]
    for worker in workers:
        worker.start()
    turns[0].release()
    for worker in workers:
        worker.join()
    return [sum(seconds)]


def callers_share(path, rows, threads):
    """Reading the list, dividing the rows among tasks and freeing the result, as a share of all.

    A batch whose first row is invalid does only the first two, and stops at its first task.
    """
    encoder = piecemill.load(path, threads=threads).runtime.bind(False, Options()).encoder
    serial = total = 0
    for at in range(0, len(rows) - 16_384, 16_384):
        batch = rows[at : at + 16_384]
        invalid, start = ["\ud800", *batch[1:]], time.perf_counter()
        with suppress(UnicodeError):
            encoder.encode_rows(invalid, None, False)
        refused = time.perf_counter()
        result = encoder.encode_rows(batch, None, False)
        encoded = time.perf_counter()
        del result
        serial += refused - start + time.perf_counter() - encoded
        total += time.perf_counter() - refused
    return [serial / total]


def best(job, model, *thread_counts):
    """The least figures of several new processes, for each number of threads. These take turns."""

    def run(threads):
        command = [sys.executable, __file__, job.__name__, model_path(model), str(threads)]
        return json.loads(subprocess.check_output(command, env=many_cpus.environment()))

    return np.min([[*map(run, thread_counts)] for _ in range(7)], axis=0)


def main():
    missed = False
    for model in MODELS:
        ratios = [np.divide(*best(job, model, THREADS, 1)) for job in (server, dealt)]
        figures = np.concatenate([*ratios, *best(callers_share, model, 1)])
        for (name, target), figure in zip(TARGETS.items(), figures, strict=True):
            print(f"{model:8}{name:36}{figure:6.3f}  (at most {target:.2f})", flush=True)
            missed |= figure > target
    return int(missed)


def measure(job, path, threads):
    text = "\n".join(corpus("english"))[:20_000_000]
    rows = [text[at : at + 300] for at in range(0, len(text), 300)]
    print(json.dumps(globals()[job](path, rows, int(threads))))


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[1:]) if sys.argv[1:] else main())
