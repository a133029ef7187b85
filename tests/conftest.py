from importlib.util import find_spec

import pytest

from piecemill.base.core import core

# These have no release for the oldest or the newest Python that piecemill supports.
NEEDS = {
    "compat/test_accelerate.py": ["transformers"],
    "compat/test_server.py": ["transformers", "onnxruntime"],
}
MISSING = {file: name for file, names in NEEDS.items() for name in names if not find_spec(name)}
collect_ignore = list(MISSING)


def pytest_terminal_summary(terminalreporter):
    for file, name in MISSING.items():
        terminalreporter.write_line(f"SKIPPED {file}: needs {name}")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the long comparisons")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        left_out = [item for item in items if item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture(params=["native", "python"])
def backend(request):
    return request.param


@pytest.fixture(params=core.instruction_sets())
def instruction_set(request):
    before = core.instruction_set()
    core.use_instruction_set(request.param)
    yield request.param
    core.use_instruction_set(before)
