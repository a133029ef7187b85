"""Tests of the tools that CI and the other tests depend on."""

import os
import re
import subprocess
import sys

import pytest
import samples
from support import ROOT

from piecemill.formats.files import SETTINGS

PATHS = f"pythonpath='{ROOT / 'tests' / 'helpers'}' '{ROOT / 'tools'}'"
SKIPS = {
    "test": "def test_a():\n    pytest.skip('no tide')",
    "module": "pytest.skip('no tide', allow_module_level=True)",
    "sample": "def test_a():\n    raise samples.MissingProgram('no tide')",
}


@pytest.mark.parametrize(
    ("kind", "line", "workers", "status"),
    [
        ("test", "test_a.py::test_a: no t*", 0, 0),
        ("test", "test_b.py*: no tide", 1, 1),
        ("test", "*: no tide ; python_version < '3'", 0, 1),
        ("module", "*: no wind", 0, 1),
        ("sample", "*: no wind", 0, 1),
    ],
)
def test_only_an_expected_skip_passes(tmp_path, kind, line, workers, status):
    (tmp_path / "conftest.py").write_bytes((ROOT / "tests" / "conftest.py").read_bytes())
    (tmp_path / "test_a.py").write_text(f"import pytest, samples\n{SKIPS[kind]}")
    (tmp_path / "test_b.py").write_text("def test_b():\n    pass")
    (tmp_path / "skips").write_text(f"# A comment\n\n{line}\n")
    command = [
        sys.executable,
        "-m",
        "pytest",
        f"-n{workers}",
        "-o",
        PATHS,
        "--expected-skips=skips",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 passed, 1 skipped" in done.stdout
    assert (done.returncode, "SKIP NOT IN" in done.stdout) == (status, bool(status))


def test_a_test_that_no_step_runs_is_reported(tmp_path):
    (tmp_path / "conftest.py").write_bytes((ROOT / "tests" / "conftest.py").read_bytes())
    (tmp_path / "pytest.ini").write_text(f"[pytest]\n{PATHS}\nmarkers=exhaustive")
    (tmp_path / "test_a.py").write_text("""import pytest
@pytest.mark.parametrize("n", [0, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_partly_run(n): pass
def test_skipped(): pytest.skip()
@pytest.mark.exhaustive
def test_deselected(): pass
@pytest.mark.exhaustive
def test_listed(): pass
""")
    (tmp_path / "exceptions").write_text("# A comment\n*::test_listed\n")

    def run(*arguments):
        env = os.environ | {"PIECEMILL_TEST_RECORD": "record"}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert run("-m", "pytest").returncode == 0
    done = run(ROOT / "tools" / "check_tests_ran.py", "record", "exceptions")
    assert done.returncode == 1
    assert re.findall(r"::(\w+)", done.stderr) == ["test_deselected", "test_skipped"]


def test_samples_fetch_every_settings_file():
    assert set(samples.models.SETTINGS) == set(SETTINGS)


@pytest.mark.parametrize(
    ("name", "scripts"),
    [
        ("cjk", ["ぁ-ん", "一-龥", "가-힣"]),
        ("multilingual", ["а-я", "α-ω", "ا-ي", "क-ह", "ก-ฮ", "à-ÿ"]),
    ],
)
def test_small_corpora_hold_their_scripts(name, scripts):
    text = "".join(samples.small_corpus(name))
    assert min(len(re.findall(f"[{script}]", text)) for script in scripts) > 2000
