"""Every example in the README and the docs runs, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Setting up, testing, benchmarking and serving are run elsewhere.
NOT_EXAMPLES = re.compile(
    r"^\s*(pip|pytest|tools/|python3? (-m venv|bench/|examples/)|uvicorn|curl)", re.M
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    if python := blocks(page, "python"):
        run([sys.executable, "-c", "\n".join(python)], tmp_path)
    shell = [block for block in blocks(page, "(?:sh|bash)") if not NOT_EXAMPLES.search(block)]
    if shell:
        command = f'piecemill() {{ "{sys.executable}" -m piecemill "$@"; }}\n'
        run(["bash", "-ec", command + "\n".join(shell)], tmp_path)
    if not python and not shell:
        pytest.skip("the page has no examples")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
