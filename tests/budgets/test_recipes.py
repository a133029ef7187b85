"""The recipes in docs/budgets.md, with the libraries that they are for."""

import os
import re
import subprocess
import sys

import pytest
from samples.cache import installed
from support import ROOT

LIBRARIES = ["chonkie==1.7.0", "langchain-text-splitters==1.2.0", "llama-index-core==0.14.26"]
CHECKS = """
for texts in (
    langchain.split_text(document),
    llama_index.split_text(document),
    [chunk.text for chunk in chonkie(document)],
):
    counts = tok.count_batch(texts)
    assert room / 2 < counts.mean() and counts.max() <= room + 8, counts
assert [each.page_content for each in documents] == [chunk.text for chunk in chunks]
assert all(node.text == document[node.start_char_idx : node.end_char_idx] for node in nodes)
"""


@pytest.mark.clients
def test_recipes():
    page = (ROOT / "docs" / "budgets.md").read_text("utf-8").partition("## Question answering")[0]
    code = "\n".join(re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.M | re.S))
    paths = [*filter(None, [os.getenv("PYTHONPATH")]), *map(str, map(installed, LIBRARIES))]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run([sys.executable, "-c", code + CHECKS], env=env, check=True)
