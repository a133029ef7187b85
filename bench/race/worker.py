"""What runs in a fresh process: `worker.py JOB ARGUMENT...` prints the job's answer as JSON."""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import entrants
from cells import WORKLOADS

SECONDS = 0.5  # A slow entrant is stopped here, and rated on the text that it got through.
CHARACTERS_BETWEEN_CLOCKS = 20_000
# Like NumPy, these are imported before the clock starts, so that `load` times only the library.
COMMON_MODULES = ["argparse", "hashlib", "lzma", "pickle", "shutil", "statistics", "subprocess"]


def measure(entrant: str, model: str, corpus: str, workload: str, sample: str) -> dict[str, Any]:
    """One figure: MB of text a second, or for `load` milliseconds."""
    for module in COMMON_MODULES:
        importlib.import_module(module)
    size, rows, _, call_name, limit = WORKLOADS[workload]
    text = Path(corpus).read_bytes().decode()[:limit]
    texts = [text[at : at + size] for at in range(0, len(text) - size, size)]
    weights = [len(s.encode()) for s in texts]
    rows = len(texts) // 5 if rows is None else rows

    before, start = resident_mb(), time.perf_counter()
    calls = getattr(entrants, entrant)(model)
    calls["ids"]("first call")
    figure = (time.perf_counter() - start) * 1e3
    if workload != "load":
        call, inputs = calls[call_name or workload], texts
        if rows:
            starts = range(0, len(texts) - rows + 1, rows)
            inputs = [texts[at : at + rows] for at in starts]
            weights = [sum(weights[at : at + rows]) for at in starts]
        elif workload == "decode":
            inputs = [calls["ids"](s) for s in texts[:500]]
        if workload == "again":
            for item in inputs:
                call(item)
        warm = 0 if workload in ("cold", "again") else max(1, len(inputs) // 5)
        step = max(1, CHARACTERS_BETWEEN_CLOCKS // (size * max(rows, 1)))
        timed(call, inputs[:warm], step)
        seconds, done = timed(call, inputs[warm:], step)
        figure = sum(weights[warm : warm + done]) / seconds / 1e6
    memory = resident_mb() - before

    # Checked last, so that the sample's words are not in a cache when they are timed.
    cases, ids = json.loads(Path(sample).read_bytes()), calls.get("comparable", calls["ids"])
    exact = sum(list(ids(s)) == expected for s, expected in cases) / len(cases)
    return {"figure": figure, "exact": exact, "memory_mb": memory}


def timed(call: entrants.Call, inputs: list[Any], step: int) -> tuple[float, int]:
    """Seconds spent and inputs done, stopping early at SECONDS."""
    start, done = time.perf_counter(), 0
    for done in range(0, len(inputs), step):
        for item in inputs[done : done + step]:
            call(item)
        if time.perf_counter() - start > SECONDS:
            break
    return time.perf_counter() - start, min(done + step, len(inputs))


def resident_mb() -> float:
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def sample(entrant: str, model: str, corpus: str) -> list[tuple[str, list[int]]]:
    """200 texts from the start of the corpus, with the entrant's ids."""
    text, ids = Path(corpus).read_bytes().decode(), getattr(entrants, entrant)(model)["ids"]
    texts = [text[at : at + 600].strip() for at in range(0, 120_000, 600)]
    return [(s, ids(s)) for s in texts]


def locate(model: str) -> str:
    """The folder that piecemill is imported from, once it has shown that it can run the model."""
    entrants.piecemill(model)
    return str(Path(sys.modules["piecemill"].__path__[0]).parent.resolve())


if __name__ == "__main__":
    job = {"measure": measure, "sample": sample, "locate": locate}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
