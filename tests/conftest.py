import os
from pathlib import Path

import pytest
from skips import ExpectedSkips, RunRecorder

from piecemill.base.core import core

# The libraries that the tests compare with must not report usage to anyone.
os.environ.update(DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
os.environ.update(HF_UPDATE_DOWNLOAD_COUNTS="0")

pytest.register_assert_rewrite("accelerated", "chunks", "commands", "decoding")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the long comparisons")
    parser.addoption("--expected-skips", type=Path, help="fail on any skip that this file lacks")


def pytest_configure(config):
    if path := config.getoption("--expected-skips"):
        config.pluginmanager.register(ExpectedSkips(path))
    if (record := os.environ.get("PIECEMILL_TEST_RECORD")) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(RunRecorder(record))


def is_slow(item):
    return any(map(item.get_closest_marker, ("clients", "exhaustive")))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--exhaustive"):
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]


@pytest.fixture(params=["native", "python"])
def backend(request):
    return request.param


@pytest.fixture(params=core.instruction_sets())
def instruction_set(request):
    before = core.instruction_set()
    core.use_instruction_set(request.param)
    yield request.param
    core.use_instruction_set(before)
