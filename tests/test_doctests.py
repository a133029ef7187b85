"""The examples in docstrings. `--doctest-modules` would import src/, which has no compiled core."""

import doctest
import importlib
from pathlib import Path

import pytest
from samples.encodings import tiktoken_cache

import piecemill

PACKAGE = Path(piecemill.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    # An example that needs a Ray cluster runs in tests/corpus/test_ray.py.
    if ">>> " in (source := path.read_text("utf-8")) and ">>> import ray" not in source
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_print_what_they_say(name, monkeypatch):
    if name == "piecemill.integrations.dispatch":
        pytest.importorskip("transformers")
    if name == "piecemill.compat.tiktoken":
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tiktoken_cache()))
    failed, attempted = doctest.testmod(importlib.import_module(name), verbose=False)
    assert attempted > failed == 0
