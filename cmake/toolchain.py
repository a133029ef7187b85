"""Finds out whether this machine has the tools to compile the core.

This runs before pip has fetched CMake or PCRE2, so it uses only the standard library.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

# The probe has none of piecemill's code, so a bug of ours is never mistaken for a missing tool.
_PROBE = """
#include <algorithm>
#include <bit>
#include <charconv>
#include <filesystem>
#include <span>
#include <thread>
int main() {
  int numbers[] = {std::bit_cast<int>(0.0F), !std::filesystem::path().empty()};
  std::ranges::sort(numbers);
  return std::span(numbers).back();
}
"""


class MissingTool(Exception):
    """Its message says what is missing and what to install."""


def check_tools() -> str | None:
    """As `find_compiler`, and checks the headers too. `MissingTool` names all that is missing."""
    compiler, faults = None, []
    try:
        compiler = find_compiler()
    except MissingTool as error:
        faults.append(str(error))
    try:
        check_headers()
    except MissingTool as error:
        faults.append(str(error))
    if faults:
        raise MissingTool(". Also, ".join(faults))
    return compiler


def check_headers() -> None:
    """Raise `MissingTool` if this Python came without its C headers."""
    folder = sysconfig.get_path("include")
    if not Path(folder, "Python.h").exists():
        raise MissingTool(
            f"Python.h is not in {folder}. Install Python's headers (python3-dev on Debian and "
            "Ubuntu, python3-devel on Fedora and RHEL)"
        )


def find_compiler() -> str | None:
    """A value for `CXX` that compiles C++20, or None to let CMake choose. Raises `MissingTool`."""
    if sys.platform == "win32":
        _check_visual_studio()
        return None
    usual = "Xcode's tools (xcode-select --install)" if sys.platform == "darwin" else "GCC 11"
    cure = f"Install {usual} or another recent C++20 compiler"
    if chosen := os.environ.get("CXX"):
        candidates, fault = [chosen], f"the C++ compiler that CXX names, {chosen}, was not found"
        # Installing a compiler would not help while CXX names another.
        cure = "Unset CXX, or set it to a recent C++20 compiler"
    else:
        # Python's own compiler comes first, as it does in scikit-build-core.
        own = (sysconfig.get_config_var("CXX") or "").split()[:1]
        candidates = [name for name in own if "++" in name] + ["c++", "g++", "clang++"]
        fault = "no C++ compiler was found"
    settings = [name for name in ("CXXFLAGS", "LDFLAGS") if os.environ.get(name)]
    flags = shlex.split(" ".join(os.environ[name] for name in settings))
    faults = []
    for compiler in dict.fromkeys(candidates):
        command = [compiler] if shutil.which(compiler) else shlex.split(compiler)
        if command and shutil.which(command[0]):
            if (error := _probe([*command, *flags])) is None:
                return compiler
            advice = cure
            if flags and _probe(command) is None:
                advice = f"Correct or unset {' and '.join(settings)}"
            faults.append(f"{compiler} cannot build a C++20 program ({error}). {advice}")
    raise MissingTool(faults[0] if faults else f"{fault}. {cure}")


def _probe(command: list[str]) -> str | None:
    """Compile the probe, and return the compiler's first error, or None on success."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "probe.cpp"), Path(folder, "probe")
        source.write_text(_PROBE, "utf-8")
        command = [*command, "-std=c++20", str(source), "-o", str(program)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            return str(error)
    if done.returncode == 0:
        return None
    lines = done.stderr.replace(f"{folder}{os.sep}", "").strip().splitlines()
    errors = [line for line in lines if "error" in line] or lines
    return errors[0] if errors else f"exit status {done.returncode}"


def _check_visual_studio() -> None:
    # In a developer's shell, or with a compiler that the user chose, the search is left to CMake.
    if os.environ.get("CMAKE_GENERATOR") or shutil.which(os.environ.get("CXX") or "cl"):
        return
    programs = os.environ.get("PROGRAMFILES(X86)", r"C:\Program Files (x86)")
    vswhere = Path(programs, "Microsoft Visual Studio", "Installer", "vswhere.exe")
    tools = [f"Microsoft.VisualStudio.Component.VC.Tools.{cpu}" for cpu in ("x86.x64", "ARM64")]
    query = ["-products", "*", "-prerelease", "-version", "17.0", "-property", "installationPath"]
    query += ["-requiresAny", "-requires", *tools]
    if not vswhere.exists() or not subprocess.run([vswhere, *query], stdout=subprocess.PIPE).stdout:
        raise MissingTool(
            "no C++ compiler of Visual Studio 2022 or later was found. Install Microsoft's Build "
            'Tools with "Desktop development with C++"'
        )
