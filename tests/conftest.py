from pathlib import Path

import pytest
from skips import ExpectedSkips

from piecemill.base.core import core

pytest.register_assert_rewrite("accelerated", "chunks", "commands", "decoding")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the long comparisons")
    parser.addoption("--expected-skips", type=Path, help="fail on any skip that this file lacks")


def pytest_configure(config):
    if path := config.getoption("--expected-skips"):
        config.pluginmanager.register(ExpectedSkips(path))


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
