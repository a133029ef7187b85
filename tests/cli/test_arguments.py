"""Texts are never expanded. Names of files are on Windows, whose shells leave that to us."""

import json
import os
import sys
from pathlib import Path

import pytest
from commands import run, spawn
from support import model_path, oracle

import piecemill
from piecemill.cli import paths

# Each of these would be changed by click's expansion on Windows, or is a device there.
TEXTS = [
    *("$TIDE", "${TIDE}", "%TIDE%", "100%%", "$$5", "~", "~/a", "~bob", "*", "**", "?.md"),
    *("[ab].md", "con", "nul", 'a "b" \\', "潮 é 🙂"),
]
FILES = {"b.md": "1 2", "a.md": "11", "home/c.md": "1 2 3", "x[1]/100%%.md": "1 2 3 4"}


@pytest.fixture(autouse=True)
def gpt2(tmp_path, monkeypatch):
    model = "-m", model_path("gpt2")
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setenv("TIDE", "home")
    return model


@pytest.fixture
def windows(tmp_path, monkeypatch):
    """Windows' rules for names, which other systems can try too."""
    monkeypatch.setattr(paths, "_WINDOWS", True)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))


def test_texts_reach_a_real_process_unchanged(gpt2):
    literals = [word for text in TEXTS for word in ("--text", text)]
    rows = [" ".join(map(str, oracle("gpt2").encode(text).ids)) + "\n" for text in TEXTS]
    assert spawn("encode", *gpt2, *TEXTS, *literals) == (0, "".join(rows) * 2, "")


@pytest.mark.usefixtures("windows")
def test_other_values_are_not_expanded(gpt2):
    assert run("show", *gpt2, *TEXTS) == run("show", *gpt2, stdin=" ".join(TEXTS).encode())
    assert "$TIDE" in json.loads(run("prompts", *gpt2, "--length", 3, "--field", "$TIDE").out)
    specials = ("--special-token", "%TIDE%", "--special-token", "*.md")
    assert run("train", "a.md", "--vocab-size", 258, *specials, "-o", "new.json").status == 0
    assert {"%TIDE%", "*.md"} <= piecemill.load("new.json").vocab.keys()


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("*.md", "1 2"),
        ("?.md", "1 2"),
        ("[ab].md", "1 2"),
        ("**/c.md", "3"),
        ("~/c.md", "3"),
        ("~/*", "3"),
        ("%TIDE%/c.md", "3"),
        ("$TIDE/*.md", "3"),
        ("x[1]/*.md", "4"),
        ("x[1]/100%%.md", "4"),
    ],
)
def test_file_arguments_are_expanded(gpt2, name, counts):
    assert run("count", *gpt2, "--no-names", "-f", name).out.split() == counts.split()
    chunks = map(json.loads, run("chunk", *gpt2, name).out.splitlines())
    assert [str(chunk["n_tokens"]) for chunk in chunks] == counts.split()
    assert run("corpus", *gpt2, name, "--unit", "file", "--no-eos", "-o", "~/ids").status == 0
    assert os.path.getsize("home/ids.bin") == 2 * sum(map(int, counts.split()))


@pytest.mark.usefixtures("windows")
@pytest.mark.parametrize("name", ["[ab].md", "$TIDE", "~$draft.md"])
def test_a_file_that_has_the_name_comes_first(gpt2, name):
    Path(name).write_text("1 2 3 4 5")
    assert run("count", *gpt2, "-f", name).out == "5\n"


@pytest.mark.usefixtures("windows")
def test_models_templates_and_outputs_are_expanded(gpt2):
    assert run("train", "*.md", "--vocab-size", 256, "-o", "~/new/").status == 0
    assert run("train", "*.md", "--extend", "~/n*", "--vocab-size", 257, "-o", "~b%%").status == 0
    assert piecemill.load(Path("~b%%")).vocab_size == 257
    assert run("show", "-m", "~/new", "--html", "~/page.html", "a").status == 0
    assert Path("home/page.html").exists()
    assert run("compile", "-m", "~/new", "-o", "~/new.mill").status == 0
    assert run("convert", "-m", "~/*.mill", "-o", "%TIDE%/a.json").status == 0
    assert run("convert", "~/a.json", "~/b.json").status == 0
    assert piecemill.load("home/b.json").vocab_size == 256
    chat = json.dumps([{"role": "user", "content": ""}])
    Path("home/chat.jinja").write_text("1 2 3{{ messages[0].content }}")
    assert run("count", *gpt2, "--chat", "--chat-template", "~/chat.jinja", chat).out == "3\n"
    assert json.loads(run("prompts", *gpt2, "--length", 1, "--corpus", "a.*").out)["text"] == "11"


@pytest.mark.usefixtures("windows")
def test_a_pattern_must_match_what_is_needed(gpt2):
    assert "no file matches *.txt" in run("count", *gpt2, "-f", "*.txt").failure()
    assert "matches 2 files" in run("prompts", *gpt2, "--trace", "*.md").failure()
    assert "is a directory" in run("count", *gpt2, "-f", "h*").failure()


def test_other_systems_leave_expansion_to_the_shell(gpt2):
    assert (run("count", *gpt2, "-f", "*.md").status == 0) == (sys.platform == "win32")


def test_the_advice_is_quoted_for_this_system(gpt2):
    Path("a b.md").touch()
    quoted = '"a b.md"' if sys.platform == "win32" else "'a b.md'"
    assert f"-f {quoted} " in run("count", *gpt2, "a b.md").failure()
