"""Installing on a machine that cannot compile the core, and running without one."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT, model_path

import piecemill

toolchain = runpy.run_path(str(ROOT / "cmake" / "toolchain.py"))
MissingTool = toolchain["MissingTool"]

LOAD_TWICE = """
import sys, warnings, piecemill
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    tok, _ = piecemill.load(sys.argv[1]), piecemill.load(sys.argv[1])
print(tok.backend, tok.encode("Hello world"), [warning.filename for warning in seen])
print(seen[0].message)
"""


def pip_install(source, site, *arguments, **variables):
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target"]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    return subprocess.run(
        [*command, site, source, *arguments], env=env, capture_output=True, text=True
    )


def run_from(site, code):
    command = [sys.executable, "-c", code, model_path("minilm")]
    env = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.run(command, cwd=site, env=env, capture_output=True, text=True)


def write_compiler(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """What `pip install .` installs where there is no compiler."""
    folder = tmp_path_factory.mktemp("site")
    done = pip_install(ROOT, folder, CXX="/no/such/c++")
    assert done.returncode == 0, done.stderr
    return folder


def test_the_reference_is_installed_and_warns_once_with_the_cause_and_the_fix(site):
    result, warning = run_from(site, LOAD_TWICE).stdout.splitlines()
    assert result == "python [101, 7592, 2088, 102] ['<string>']"
    assert "/no/such/c++, was not found. Unset CXX, or set it" in warning
    assert "--force-reinstall" in warning
    assert "Tag: py3-none-any" in next(site.glob("*.dist-info/WHEEL")).read_text()


def test_asking_for_the_reference_does_not_warn(site):
    done = run_from(site, "import sys, piecemill; piecemill.load(sys.argv[1], backend='python')")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("call", "feature"),
    [
        ("load(sys.argv[1], backend='native')", 'backend="native"'),
        ("load(sys.argv[1]).compile('model.mill')", "Compiling a tokenizer"),
        ("train(['high tide'], model='unigram', vocab_size=300)", "Training a Unigram model"),
    ],
)
def test_features_that_need_the_core_say_so(site, call, feature):
    last = run_from(site, f"import sys, piecemill; piecemill.{call}").stderr.splitlines()[-1]
    assert last.startswith(f"ImportError: {feature} needs the compiled core")
    assert "/no/such/c++" in last


def test_accelerate_never_slows_a_tokenizer_down_with_the_reference(site):
    pytest.importorskip("transformers")
    code = """
import sys, piecemill, transformers
tok = piecemill.accelerate(transformers.PreTrainedTokenizerFast(tokenizer_file=sys.argv[1]))
ids = tok("Hello world")["input_ids"]
print(ids, tok.decode(ids[1:3]), "piecemill.reference.encoder" in sys.modules)
"""
    done = run_from(site, code)
    assert done.stdout == "[101, 7592, 2088, 102] hello world False\n"
    assert done.stderr.count("runs as before: accelerate needs the compiled core") == 1


def test_the_warning_gives_the_cause_of_a_failed_import(tmp_path):
    package = tmp_path / "piecemill"
    shutil.copytree(Path(piecemill.__file__).parent, package, ignore=shutil.ignore_patterns("*.so"))
    (package / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}").write_bytes(b"cut short")
    cause = run_from(tmp_path, "import piecemill._core").stderr.split("ImportError: ")[-1].strip()
    result, warning = run_from(tmp_path, LOAD_TWICE).stdout.splitlines()
    assert result.startswith("python [101, 7592, 2088, 102]")
    assert f"cannot be imported: {cause}" in warning


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        (["--config-settings=cmake.define.PIECEMILL_WERROR=ON"], {}),
        ([], {"PIECEMILL_REQUIRE_CORE": "1"}),
    ],
)
def test_a_build_that_requires_the_core_fails_without_a_compiler(tmp_path, arguments, variables):
    done = pip_install(ROOT, tmp_path, *arguments, CXX="/no/such/c++", **variables)
    assert done.returncode == 1
    assert "piecemill's core did not build" in done.stderr


def test_an_error_in_our_code_fails_the_install(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "cmake", source / "cmake")
    for name in ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, source)
    for name in ("base/broken.cpp", "python/module.cpp", "python/bindings.hpp"):
        (source / "cpp" / name).parent.mkdir(parents=True, exist_ok=True)
        (source / "cpp" / name).write_text("#error low tide\n")
    done = pip_install(source, tmp_path / "site")
    assert done.returncode == 1
    assert "#error low tide" in done.stderr


def test_an_old_compiler_is_named_and_a_newer_one_is_preferred(tmp_path, monkeypatch):
    real, path = shutil.which("c++"), os.environ["PATH"]
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingTool, match=r"^no C\+\+ compiler was found\. Install"):
        toolchain["find_compiler"]()
    write_compiler(tmp_path / "c++", f'PATH="{path}" exec {real} "$@" -std=c++17')
    with pytest.raises(MissingTool, match=r"^c\+\+ cannot build a C\+\+20 program \(.*error: "):
        toolchain["find_compiler"]()
    write_compiler(tmp_path / "clang++", f'PATH="{path}" exec {real} "$@"')
    assert toolchain["find_compiler"]() == "clang++"


@pytest.mark.parametrize("variable", ["CXXFLAGS", "LDFLAGS"])
def test_bad_flags_are_not_blamed_on_the_compiler(monkeypatch, variable):
    for name in ("CXX", "CXXFLAGS", "LDFLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, "--low-tide")
    with pytest.raises(MissingTool, match=rf"--low-tide.*\)\. Correct or unset {variable}$"):
        toolchain["find_compiler"]()


def test_a_missing_compiler_and_missing_headers_are_named_together(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(MissingTool, match=r"^no C\+\+ compiler .* Also, Python\.h is not in"):
        toolchain["check_tools"]()


def test_the_reference_alone_can_be_chosen(tmp_path):
    done = pip_install(ROOT, tmp_path, "--config-settings=wheel.cmake=false")
    assert done.returncode == 0, done.stderr
    result, warning = run_from(tmp_path, LOAD_TWICE).stdout.splitlines()
    assert result.startswith("python [101, 7592, 2088, 102]")
    assert "built with wheel.cmake=false" in warning


def test_missing_python_headers_are_named(tmp_path, monkeypatch):
    toolchain["check_headers"]()
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(MissingTool, match=r"Python\.h is not in .*python3-dev"):
        toolchain["check_headers"]()
