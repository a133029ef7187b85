"""The speed of `encode` with other pre-tokenizers on Llama 3's vocabulary, relative to its own.

python bench/splits.py [CHAINS.json] [--characters 2000] [--runs 5]

The file maps names to lists of pre-tokenizers as `tokenizer.json` has them.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import piecemill

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

from samples import CORPORA, corpus, model_path

PUBLISHED = Path(__file__).parents[1] / "tests" / "data" / "splits.json"
TEXT_CHARACTERS = 4_000_000


def speed(path, texts):
    """Texts a second of CPU time, for a new tokenizer that has seen only the first fifth."""
    encode, warm = piecemill.load(path).encode, len(texts) // 5
    for text in texts[:warm]:
        encode(text)
    start = time.process_time()
    for text in texts[warm:]:
        encode(text)
    return (len(texts) - warm) / (time.process_time() - start)


def ratio(path, own, texts, runs):
    """The relative speed. The two tokenizers take turns, so that other load slows both alike."""
    theirs, ours = zip(*((speed(path, texts), speed(own, texts)) for _ in range(runs)), strict=True)
    return max(theirs) / max(ours)


def main(chains, characters, runs):
    own, texts, ratios = model_path("llama3"), {}, []
    document = json.loads(own.read_bytes())
    for name in CORPORA:
        text = "\n".join(corpus(name))[:TEXT_CHARACTERS]
        texts[name] = [text[at : at + characters] for at in range(0, len(text), characters)]
    print(f"{'':20}", *(f"{name:>12}" for name in CORPORA))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tokenizer.json"
        for name, steps in chains.items():
            document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
            path.write_text(json.dumps(document), "utf-8")
            row = [ratio(path, own, texts[kind], runs) for kind in CORPORA]
            print(f"{name:20}", *(f"{value:12.2f}" for value in row), flush=True)
            ratios += row
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chains", nargs="?", type=Path, default=PUBLISHED)
    parser.add_argument("--characters", type=int, default=2000, help="in each call")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    main(json.loads(arguments.chains.read_bytes()), arguments.characters, arguments.runs)
