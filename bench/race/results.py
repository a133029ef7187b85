"""A cell's figures and lead, and the JSON Lines file that keeps them."""

import os
import platform
import re
import statistics
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from cells import PUBLISHED, WORKLOADS, Cell
from errors import RaceError
from peers import OTHER_BUILD, OURS, PEERS

PEER_LEAST_EXACT = 0.95


class Figure(msgspec.Struct):
    figure: Annotated[float, msgspec.Meta(gt=0)]  # MB/s, or for `load` milliseconds.
    exact: float  # The share of sample texts with the right ids.
    memory_mb: float


class Result(msgspec.Struct):
    cell: Cell
    figures: dict[str, Figure]  # Each entrant's best run.
    failures: dict[str, str]
    required: list[str]
    runs: int
    finalists: int | None
    machine: str

    def __post_init__(self) -> None:
        if self.cell.workload not in WORKLOADS:
            raise ValueError(f"unknown workload {self.cell.workload!r}")
        if unknown := self.figures.keys() - {OURS, OTHER_BUILD, *PEERS}:
            raise ValueError(f"unknown entrant {min(unknown)!r}")

    @property
    def unit(self) -> str:
        return "ms" if self.cell.workload == "load" else "MB/s"

    def record(self, name: str, new: Figure) -> None:
        """Keep the best run, since a busy machine only ever slows one."""
        self.figures[name] = max(self.figures.get(name, new), new, key=self._speed)

    def ranking(self) -> list[str]:
        return sorted(self.figures, key=lambda name: -self._speed(self.figures[name]))

    def rivals(self) -> list[str]:
        """The other libraries, fastest first. Those with wrong ids are included."""
        return [name for name in self.ranking() if name != OURS]

    def ratio(self, name: str, other: str) -> float:
        return self._speed(self.figures[name]) / self._speed(self.figures[other])

    def mark(self, name: str) -> str:
        """A ~ for wrong ids."""
        least = PEER_LEAST_EXACT if name in PEERS else 1
        return "~" if self.figures[name].exact < least else ""

    def fault(self) -> str | None:
        """Why the cell is void, if it is."""
        for name in (OURS, *self.required):
            if name not in self.figures:
                return f"{name} failed: {self.failures.get(name, 'no figure')}"
        if self.mark(OURS):
            return f"piecemill's ids are wrong for {1 - self.figures[OURS].exact:.1%} of the sample"
        return None if self.rivals() else f"no peer could run it: {self.failures}"

    def lead(self) -> float:
        """How many times faster piecemill is than its fastest rival, or 0 in a void cell."""
        return 0 if self.fault() else self.ratio(OURS, self.rivals()[0])

    def _speed(self, figure: Figure) -> float:
        return 1 / figure.figure if self.unit == "ms" else figure.figure


def mean_lead(results: Iterable[Result]) -> float:
    leads = [result.lead() for result in results]
    return statistics.geometric_mean(leads) if all(leads) else 0


def is_between_builds(results: Iterable[Result]) -> bool:
    return any(OTHER_BUILD in result.required for result in results)


def in_order(results: Iterable[Result]) -> list[Result]:
    """The last result of each cell, with the published cells first and in their own order."""
    latest = {result.cell: result for result in results}
    return [latest.pop(cell) for cell in PUBLISHED if cell in latest] + list(latest.values())


def read(path: Path) -> list[Result]:
    try:
        return msgspec.json.Decoder(Result).decode_lines(path.read_bytes())
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RaceError(f"{path} does not hold a race's results: {error}") from None


def encode(results: list[Result]) -> bytes:
    return msgspec.json.Encoder().encode_lines(results)


@cache
def this_machine() -> str:
    info = Path("/proc/cpuinfo")
    named = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    cpu = named[1] if named else platform.processor() or platform.machine()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    python = ".".join(platform.python_version_tuple()[:2])
    machine = f"{cores} core{'s' * (cores != 1)} of {cpu}, {platform.system()}, Python {python}"
    simd = os.environ.get("PIECEMILL_SIMD")
    return f"{machine}, PIECEMILL_SIMD={simd}" if simd else machine
