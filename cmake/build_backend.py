"""Wraps scikit-build-core, to install only the Python reference where the core cannot be built.

The choice is made before CMake runs, for two reasons. Without a compiler, Windows has no build tool
for CMake to start with, and pip cannot compile the `pcre2` package where that has no wheel. And a
retry after any failure, which scikit-build-core offers, would also hide errors in our own code.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import toolchain
from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, list[str] | str]

_PURE: Settings = {"wheel.cmake": "false"}
# `piecemill.base.core` reads this file, as pip shows nothing of a build that succeeds.
_NOTE = "piecemill/base/no_core.txt"


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    if _why_no_core(config_settings or {}):
        return []
    return build.get_requires_for_build_wheel(config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    settings = config_settings or {}
    if _why_no_core(settings):
        settings = settings | _PURE
    return build.prepare_metadata_for_build_wheel(metadata_directory, settings)


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = config_settings or {}
    if not (reason := _why_no_core(settings)):
        return build.build_wheel(wheel_directory, settings, metadata_directory)
    print(f"Building piecemill without its compiled core: {reason}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _NOTE).parent.mkdir(parents=True)
        Path(folder, _NOTE).write_text(reason, "utf-8")
        included: Settings = {f"wheel.force-include.{folder}": "."}
        return build.build_wheel(wheel_directory, settings | _PURE | included, metadata_directory)


def _why_no_core(settings: Settings) -> str | None:
    """Why the core cannot be built and how to fix that, or None to build it. May set `CXX`."""
    if _requires_core(settings):
        return None
    if settings.get("wheel.cmake") == "false":
        return "it was built with wheel.cmake=false. Leave that setting out"
    try:
        compiler = toolchain.check_tools()
    except toolchain.MissingTool as error:
        return str(error)
    if compiler:
        os.environ["CXX"] = compiler
    return None


def _requires_core(settings: Settings) -> bool:
    """A user who passes CMake settings wants the core, and may name tools that we cannot find."""
    return (
        os.environ.get("PIECEMILL_REQUIRE_CORE", "") not in ("", "0")
        or any(name.startswith("cmake.") for name in settings)
        or "CMAKE_TOOLCHAIN_FILE" in os.environ
        or bool(re.search("CXX_COMPILER|TOOLCHAIN|PIECEMILL_", os.environ.get("CMAKE_ARGS", "")))
    )
