"""Replacing a file that is open, which Windows allows only if it was opened for sharing."""

import gc
import os
import sys
from contextlib import ExitStack, suppress

import pytest
from commands import run, spawn
from support import load, model_path

import piecemill


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_compiling_over_a_file_that_another_process_has_loaded(tmp_path):
    load("minilm").compile(path := tmp_path / "model.mill")
    old = piecemill.load(path)
    assert spawn("compile", "-m", model_path("gpt2"), "-o", path) == (0, "", "")
    assert old.encode("Hello world") == [101, 7592, 2088, 102]
    assert piecemill.load(path).encode("Hello world") == [15496, 995]
    del old
    gc.collect()
    assert os.listdir(tmp_path) == ["model.mill"]


@pytest.mark.parametrize(
    ("command", "held"),
    [
        ("compile -o out.mill", "out.mill"),
        ("convert -o ./", "tokenizer_config.json"),
        ("corpus rows.jsonl -q -o out", "out.bin"),
        ("corpus rows.jsonl -q -o out", "out.idx"),
    ],
)
def test_an_open_file_is_replaced_or_no_file_changes(command, held, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").write_text('{"text": "a\\n\\n\\n b"}')
    assert run(*command.split(), "-m", model_path("minilm")).status == 0
    before = contents(tmp_path)
    with open(held, "rb") as file:
        result = run(*command.split(), "-m", model_path("gpt2"))
        assert file.read() == before[held]
    if sys.platform == "win32":
        assert f"{held}: Windows cannot replace a file that a program has open" in result.failure()
        assert contents(tmp_path) == before
    else:
        assert result.status == 0
        assert contents(tmp_path)[held] != before[held]


def test_ids_opened_during_a_run_still_match_their_index(tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text('{"text": "a\\n\\n\\n b"}')
    ids, index = piecemill.write_corpus(load("minilm"), rows, tmp_path / "out").files
    before = contents(tmp_path)
    with ExitStack() as held, suppress(PermissionError):
        piecemill.write_corpus(
            load("gpt2"), rows, ids, progress=lambda _: held.enter_context(ids.open("rb"))
        )
    unchanged = [path.read_bytes() == before[path.name] for path in (ids, index)]
    assert unchanged == [sys.platform == "win32"] * 2
    assert contents(tmp_path).keys() == before.keys()
