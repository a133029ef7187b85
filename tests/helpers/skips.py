"""The pytest plugin for --expected-skips, which fails a run if an unlisted test is skipped."""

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
