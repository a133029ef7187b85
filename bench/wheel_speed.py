"""Compares the speed of a wheel with that of the piecemill that this Python has.

    python bench/wheel_speed.py dist/piecemill-*x86_64.whl [ROUNDS]

The builds take turns in fresh processes, on one thread. The local build runs twice a round, and the
ratio of its two medians shows the noise.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))
import samples

MODELS = ("xlmr", "minilm", "llama3", "mistral")


def measure() -> dict[str, float]:
    """Seconds for each job, by whichever piecemill is first on the path."""
    import piecemill

    seconds = {}

    def timed(job: str, call: Callable, *arguments: object):
        start = perf_counter()
        result = call(*arguments)
        seconds[job] = perf_counter() - start
        return result

    texts = [text for name in samples.CORPORA for text in samples.small_corpus(name)]
    queries = [text[at : at + 64] for text in texts for at in range(0, len(text), 64)]
    for name in MODELS:
        load = partial(piecemill.load, backend="native", threads=1)
        tok = timed(f"{name} load", load, samples.model_path(name))
        rows = timed(f"{name} batch", tok.encode_batch, texts)
        timed(f"{name} queries", list, map(tok.encode, queries))
        timed(f"{name} decode", tok.decode_batch, rows)
    return seconds


def run(site: str | None) -> dict[str, float]:
    env = os.environ | ({"PYTHONPATH": site} if site else {})
    return json.loads(subprocess.check_output([sys.executable, __file__, "--measure"], env=env))


def compare(wheel: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
        run(folder)  # Fetches the samples and compiles the wheel's modules.
        runs = [[run(site) for site in (None, folder, None)] for _ in range(rounds)]
    print(f"{'':16} {'local ms':>9} {'wheel ms':>9} {'wheel/local':>12} {'local/local':>12}")
    ratios = []
    for job in runs[0][0]:
        local, ours, again = (median(turns[turn][job] for turns in runs) for turn in range(3))
        ratios.append((ours / local, again / local))
        print(f"{job:16} {local * 1e3:9.1f} {ours * 1e3:9.1f}", end="")
        print(f" {ours / local:12.3f} {again / local:12.3f}")
    means = (f"{geometric_mean(column):12.3f}" for column in zip(*ratios, strict=True))
    print(f"{'geometric mean':36}", *means)


if __name__ == "__main__":
    if sys.argv[1:] == ["--measure"]:
        print(json.dumps(measure()))
    elif len(sys.argv) in (2, 3):
        compare(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 11)
    else:
        sys.exit(__doc__)
