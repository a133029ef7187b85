"""C programs build against the installed libraries, shared and static, and run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from c_library import HEADER, PREFIX, library
from support import DATA, ROOT, from_json, load

CMAKE = shutil.which("cmake", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
EXAMPLE = ROOT / "examples" / "embed.c"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the static library is for Linux")


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "minilm.mill"
    load("minilm").compile(path)
    return path


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries():
    return Path(library()._name).parent


def pkg_config(name, *options):
    if not shutil.which("pkg-config"):
        pytest.skip("needs pkg-config")
    path = libraries() / "pkgconfig" / f"{name}.pc"
    return output("pkg-config", "--cflags", "--libs", *options, path).split()


def check_example(program, model, static):
    texts = ["High tide", "and then low tide"]
    rows = [" ".join(map(str, row)) for row in load("minilm")(texts)["input_ids"]]
    assert output(program, model, *texts).splitlines() == [*rows, "high tide"]
    if sys.platform == "linux":
        assert ("libpiecemill" in output("readelf", "--dynamic", program)) != static
    # An error throws a C++ exception inside the library, which aborts a wrongly linked program.
    failed = subprocess.run([program, model, b"\xff"], capture_output=True, check=False)
    assert (failed.returncode, failed.stderr) == (1, b"the text in row 0 is not UTF-8\n")


@on_linux
@pytest.mark.parametrize(("name", "table"), [("libpiecemill.so", "-D"), ("libpiecemill.a", "-g")])
def test_only_the_functions_of_the_header_are_exported(name, table):
    lines = output("nm", table, "--defined-only", "--print-file-name", libraries() / name)
    exported = {line.split()[-1] for line in lines.splitlines()}
    assert exported == set(re.findall(r"(piecemill_\w+)\(", HEADER))


@pytest.mark.parametrize("target", ["piecemill", pytest.param("static", marks=on_linux)])
def test_the_example_builds_with_cmake(target, minilm, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(example C)
        find_package(piecemill 0.1 REQUIRED)
        add_executable(embed "{EXAMPLE.as_posix()}")
        target_link_libraries(embed piecemill::{target})""")
    output(CMAKE, "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={PREFIX}")
    output(CMAKE, "--build", tmp_path)
    check_example(tmp_path / "embed", minilm, static=target == "static")


@pytest.mark.parametrize(
    "way", ["shared", *(pytest.param(way, marks=on_linux) for way in ("static", "all static"))]
)
def test_the_example_builds_with_pkg_config(way, minilm, tmp_path):
    if way == "shared":
        flags = [*pkg_config("piecemill"), f"-Wl,-rpath,{libraries()}"]
    elif way == "static":
        flags = pkg_config("piecemill-static")
    else:
        flags = ["-static", *pkg_config("piecemill", "--static")]
    output("cc", *STRICT, EXAMPLE, *flags, "-o", tmp_path / "embed")
    check_example(tmp_path / "embed", minilm, static=way != "shared")


@pytest.mark.parametrize(
    "header", [DATA / "0.2.0-piecemill.h", PREFIX / "include" / "piecemill.h"], ids=["old", "new"]
)
def test_a_program_for_the_released_header(header, minilm, tmp_path):
    shutil.copy(header, tmp_path / "piecemill.h")
    source = Path(__file__).with_name("released_caller.c")
    flags = [f"-I{tmp_path}", f"-L{libraries()}", "-lpiecemill", f"-Wl,-rpath,{libraries()}"]
    output("cc", *STRICT, source, *flags, "-o", tmp_path / "old")
    assert output(tmp_path / "old", minilm).splitlines() == [
        "4 5 5 1 30522",
        "[CLS] high tide [SEP] [PAD] [CLS] and then low [SEP]",
        "-1 the text is not UTF-8",
    ]
    if sys.platform == "linux":
        assert "[libpiecemill.so.0]" in output("readelf", "--dynamic", tmp_path / "old")


@on_linux
def test_the_static_library_keeps_apart_from_a_programs_own_pcre2_and_templates(tmp_path):
    # A normalizer's regex always runs on PCRE2.
    spacing = {"type": "Replace", "pattern": {"Regex": "x+(?!yz)"}, "content": " "}
    model = {"type": "WordLevel", "vocab": {"?": 0, "aa": 1, "b": 2}, "unk_token": "?"}
    tok = from_json(
        tmp_path, {"model": model, "normalizer": spacing, "pre_tokenizer": {"type": "Whitespace"}}
    )
    tok.compile(tmp_path / "own.mill")
    (tmp_path / "own.cpp").write_text("""
        #include <piecemill.h>
        #include <iostream>
        #include <memory>
        #include <stdexcept>
        extern "C" int pcre2_compile_8() { throw std::runtime_error("own"); }
        int main(int, char** argv) {
          piecemill_tokenizer* tok;
          const auto ids = std::make_shared<int32_t[]>(3);
          std::cout << piecemill_open("", &tok) << piecemill_open(argv[1], &tok);
          std::cout << piecemill_encode(tok, "aaxbxxaa", 8, nullptr, ids.get(), 3) << ' ';
          try {
            pcre2_compile_8();
          } catch (const std::exception& error) {
            std::cout << ids[0] << ids[1] << ids[2] << error.what();
          }
        }""")
    flags = pkg_config("piecemill-static")
    output("c++", "-std=c++20", tmp_path / "own.cpp", *flags, "-o", tmp_path / "own")
    assert output(tmp_path / "own", tmp_path / "own.mill") == "-203 121own"
