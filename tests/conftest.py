import pytest

from piecemill.native import find_core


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


@pytest.fixture(params=find_core().instruction_sets())
def instruction_set(request):
    before = find_core().instruction_set()
    find_core().use_instruction_set(request.param)
    yield request.param
    find_core().use_instruction_set(before)
