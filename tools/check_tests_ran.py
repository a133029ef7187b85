"""Fails if a test function has passed in no step of CI, because all skipped or deselected it.

    python tools/check_tests_ran.py RECORD EXCEPTIONS

Each pytest run appends to the file that PIECEMILL_TEST_RECORD names, which is RECORD here.
EXCEPTIONS has a glob on each line for the tests that are left out on purpose. Run this from the
project's root, with the Python of .venv.
"""

import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path


def all_tests() -> set[str]:
    """The ids of all test functions, without their parameters."""
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "--exhaustive", "-rN"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(f"pytest could not collect the tests:\n{done.stdout[-2000:]}{done.stderr}")
    return {line.partition("[")[0] for line in done.stdout.splitlines() if ".py::" in line}


def main(record: Path, exceptions: Path) -> None:
    lines = exceptions.read_text("utf-8").splitlines()
    globs = [line for line in lines if line and not line.startswith("#")]
    tests = all_tests()
    not_run = tests - set(record.read_text("utf-8").splitlines())
    unexpected = [test for test in not_run if not any(fnmatchcase(test, glob) for glob in globs)]
    if unexpected:
        heading = f"No step ran these tests. Run them in one, or list them in {exceptions}:"
        sys.exit("\n  ".join([heading, *sorted(unexpected)]))
    print(
        f"{len(tests - not_run)} test functions ran; {exceptions} lists the other {len(not_run)}."
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
