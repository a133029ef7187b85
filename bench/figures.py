"""Times piecemill beside every peer that is installed, on unseen text, and draws the chart.

    python bench/figures.py [-m MODEL...] [-t TEXT_FILE...] [--chart speed.svg]

A model is a Hub id or a tokenizer.json. Each figure comes from a fresh process that loads the
model, warms up on the first fifth of the text, and then encodes the rest once. The best of
--runs counts. Peers: pip install tokenizers splintr-rs fastokens gigatoken nanotoken tokie
"""

import argparse
import importlib
import importlib.util
import json
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

MODELS = [
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "sentence-transformers/all-MiniLM-L6-v2",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
# For each library: how it loads a file, and its quickest public calls for one text and for many.
LIBRARIES = {
    "piecemill": ("load", "encode_array", "encode_batch"),
    "tokenizers": ("Tokenizer.from_file", None, "encode_batch_fast"),
    "splintr": ("from_json", "encode_flat", "encode_batch_flat"),
    "fastokens": ("Tokenizer.from_file", "encode", "encode_batch_flat"),
    "gigatoken": ("Tokenizer", "encode", "encode_batch"),
    "nanotoken": ("Tokenizer", "encode", "encode_batch"),
    "tokie": ("Tokenizer.from_json", "encode", "encode_batch_flat"),
}
# Characters a text, and texts a call.
WORKLOADS = {"one text of 2,000 characters": (2000, 1), "128 texts of 300": (300, 128)}


def default_text():
    """Python's reference manual and the docstrings of its standard library."""
    import ast
    import sysconfig
    from pydoc_data.topics import topics

    parts = list(dict.fromkeys(topics.values()))
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        parts += filter(None, (ast.get_docstring(n) for n in nodes if isinstance(n, documented)))
    return "\n".join(parts)


def measure(library, model, text, workload):
    """Megabytes a second, or None if the library cannot run the model."""
    loader, one, many = LIBRARIES[library]
    size, rows = WORKLOADS[workload]
    texts = [text[start : start + size] for start in range(0, len(text) - size, size)]
    batches = [texts[start : start + rows] for start in range(0, len(texts) - rows + 1, rows)]
    try:
        load = importlib.import_module(library)
        for name in loader.split("."):
            load = getattr(load, name)
        tok = load(model)
        tok.encode("first call")
    except Exception:
        if library == "piecemill":
            raise
        return None
    singly = rows == 1 and one
    call = getattr(tok, one if singly else many)
    inputs = [batch[0] for batch in batches] if singly else batches
    warm = len(inputs) // 5
    for item in inputs[:warm]:
        call(item)
    start = time.perf_counter()
    for item in inputs[warm:]:
        call(item)
    seconds = time.perf_counter() - start
    return sum(len(text.encode()) for batch in batches[warm:] for text in batch) / seconds / 1e6


def plain_copy(model, folder):
    """The model's tokenizer.json without stored truncation or padding, which peers would apply."""
    if not Path(model).is_file():
        from huggingface_hub import hf_hub_download

        model = hf_hub_download(model, "tokenizer.json")
    document = json.loads(Path(model).read_bytes()) | {"truncation": None, "padding": None}
    path = Path(folder, "tokenizer.json")
    path.write_text(json.dumps(document, ensure_ascii=False), "utf-8")
    return str(path)


def race(path, text, workload, runs):
    best = {name: 0.0 for name in LIBRARIES if importlib.util.find_spec(name)}
    for _ in range(runs):
        for library in list(best):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                speed = fresh.submit(measure, library, path, text, workload).result()
            if speed is None:
                del best[library]
            else:
                best[library] = max(best[library], speed)
    return dict(sorted(best.items(), key=lambda row: -row[1]))


def draw(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "piecemill", "font.size": 9}
    height = 0.8 + 0.75 * len(results) / len(WORKLOADS)
    figure, panels = plt.subplots(1, len(WORKLOADS), figsize=(9, height), sharey=True)
    for panel, workload in zip(panels, WORKLOADS, strict=True):
        rows = {label: speeds for (label, kind), speeds in results.items() if kind == workload}
        for row, speeds in enumerate(rows.values()):
            peer = next((name for name in speeds if name != "piecemill"), None)
            colours = {"tokenizers": "#c4c4c4", peer: "#8a8a8a", "piecemill": "#1f6fd0"}
            shown = [
                name for name in dict.fromkeys(("piecemill", peer, "tokenizers")) if name in speeds
            ]
            for place, name in enumerate(shown):
                bar = panel.barh(row + 0.28 * (place - 1), speeds[name], 0.25, color=colours[name])
                panel.bar_label(bar, [f"{name} {speeds[name]:.0f}"], padding=3)
        panel.set(title=f"{workload}, MB/s", yticks=range(len(rows)), yticklabels=rows, xticks=[])
        panel.margins(x=0.3)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("-m", "--models", nargs="+", default=MODELS)
    parser.add_argument("-t", "--texts", nargs="+", type=Path, help="UTF-8 files")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--chart", type=Path, default=Path("speed.svg"))
    arguments = parser.parse_args()
    texts = {f", {path.stem}": path.read_text("utf-8-sig") for path in arguments.texts or ()}
    if any(len(text) < 200_000 for text in texts.values()):
        parser.error("each text needs at least 200,000 characters")
    results = {}
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            path = plain_copy(model, folder)
            for text_name, text in (texts or {"": default_text()}).items():
                label = model.rpartition("/")[2].removesuffix(".json") + text_name
                for workload in WORKLOADS:
                    results[label, workload] = speeds = race(path, text, workload, arguments.runs)
                    row = "  ".join(f"{name} {speed:.0f}" for name, speed in speeds.items())
                    print(f"{label}; {workload}; MB/s: {row}", flush=True)
    draw(results, arguments.chart)


if __name__ == "__main__":
    main()
