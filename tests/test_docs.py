"""Every example in the README and the docs runs, and every link leads somewhere."""

import gzip
import json
import os
import random
import re
import string
import subprocess
import sys
from pathlib import Path

import pytest
from samples.encodings import tiktoken_cache
from samples.files import rank_file
from support import ROOT, prose

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Shell blocks that install, test, benchmark or serve are not examples, and are not run here.
NOT_EXAMPLES = re.compile(
    r"^\s*(\w+=\S+ )*(pip|pytest|tools/|python3? (-m venv|bench/|examples/|tools/)|uvicorn|curl)",
    re.M,
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def write_sample_files(folder):
    """The files that the shell examples name."""
    rng = random.Random(0)
    lines = prose().splitlines()
    # Enough different words for a vocabulary of a real size.
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(20_000)]
    lines += [" ".join(rng.choices(words, k=50)) for _ in range(2000)]
    rows = "".join(json.dumps({"text": line}) + "\n" for line in lines).encode()
    ranks = rank_file({bytes([id]): id for id in range(256)})
    files = {
        "notes.txt": prose()[:5000].encode(),
        "book.txt": prose().encode(),
        "trace.jsonl": b'{"input_length": 600, "hash_ids": [0, 1]}\n',
        "corpus.jsonl": rows,
        "shard-0.jsonl.gz": gzip.compress(rows, 1),
        "cl100k_base.tiktoken": ranks,
        "cl100k.tiktoken": ranks,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    (folder / "data").mkdir(exist_ok=True)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "TIKTOKEN_CACHE_DIR": str(tiktoken_cache())}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def shell_examples(page):
    return [block for block in blocks(page, "(?:sh|bash)") if not NOT_EXAMPLES.search(block)]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") or shell_examples(page)],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    if python := blocks(page, "python"):
        if any("from transformers" in block for block in python):
            pytest.importorskip("transformers")
        run([sys.executable, "-c", "\n".join(python)], tmp_path)
    if shell := shell_examples(page):
        command = f'piecemill() {{ "{sys.executable}" -m piecemill "$@"; }}\n'
        write_sample_files(tmp_path)
        run(["bash", "-ec", command + "\n".join(shell)], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
