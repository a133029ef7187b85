"""How many threads a container's CPU quota leaves room for."""

from __future__ import annotations

import math
import os
from pathlib import Path


def default_threads(proc: Path = Path("/proc/self"), groups: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs of the machine, or fewer under a quota. The core minds affinity at each call."""
    threads = os.cpu_count() or 1
    for line in _words(proc / "cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A quota may be set on any group above this one; in a container only the top is visible.
        group = Path(path.lstrip("/"))
        for folder in (groups / controllers / part for part in (group, *group.parents)):
            limit = _words(folder / "cpu.max") or (
                _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
            )
            if len(limit) == 2 and all(word.isdigit() and int(word) for word in limit):
                threads = min(threads, math.ceil(int(limit[0]) / int(limit[1])))
    return threads


def _words(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").split()
    except OSError:
        return []
