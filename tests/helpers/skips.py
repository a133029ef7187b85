"""Two pytest plugins that keep tests from dropping out of CI unnoticed."""

from fnmatch import fnmatchcase

import pytest
from packaging.markers import Marker


class ExpectedSkips:
    """Checks every skip against a file of expected ones.

    Each line of the file is a glob for "TEST: REASON". It may end with " ; " and an environment
    marker that limits where it applies.
    """

    def __init__(self, path):
        lines = path.read_text("utf-8").splitlines()
        rows = [line.partition(" ; ") for line in lines if line and not line.startswith("#")]
        self.globs = [glob for glob, _, where in rows if not where or Marker(where).evaluate()]
        self.path, self.unexpected = path, set()

    def pytest_runtest_logreport(self, report):
        if report.skipped and not hasattr(report, "wasxfail"):
            skip = f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}"
            if not any(fnmatchcase(skip, glob) for glob in self.globs):
                self.unexpected.add(skip)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session):
        if self.unexpected and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for skip in sorted(self.unexpected):
            terminalreporter.write_line(f"SKIP NOT IN {self.path}: {skip}", red=True)


def function_of(test_id):
    """A test's id without its parameters."""
    return test_id.partition("[")[0]


class RunRecorder:
    """Appends the test functions that passed to a file, for tools/check_tests_ran.py."""

    def __init__(self, path):
        self.path, self.passed = path, set()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and (report.passed or hasattr(report, "wasxfail")):
            self.passed.add(function_of(report.nodeid))

    def pytest_sessionfinish(self):
        # One unbuffered write, because several steps of CI append at the same time.
        with open(self.path, "ab", buffering=0) as record:
            record.write("".join(f"{test}\n" for test in self.passed).encode())
