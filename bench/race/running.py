"""Racing one cell: the entrants take turns, each in a fresh process."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cells import CHARTED, Cell
from errors import RaceError
from peers import ORACLE, OTHER_BUILD, OURS, PEERS, installed, leaders
from results import Figure, Result, this_machine
from samples.cache import SampleError, cached

TIMEOUT_SECONDS = 120
# With --finalists, a peer this many times behind the fastest is not rerun. Noise is about 30%.
OUT_OF_REACH = 1.5


@dataclass
class Race:
    runs: int
    finalists: int | None  # The most peers that go on after the first round.
    peers: list[str] | None  # If given, these race instead of each cell's leaders.
    against: Path | None  # If given, this build of piecemill races instead of any peers.

    def check(self, name: str, model: Path) -> list[Path]:
        """The folders of piecemill's builds. Fails if one, or the oracle, cannot take part."""
        installed(ORACLE)
        folders = []
        for build in [OURS, OTHER_BUILD] if self.against else [OURS]:
            try:
                folders.append(Path(self._work(build, "locate", model)))
            except RaceError as error:
                raise RaceError(f"{build} cannot load {name}: {error}") from None
        if self.against and folders[1] != self.against:
            raise RaceError(
                f"piecemill is imported from {folders[1]} even with {self.against} on PYTHONPATH, "
                "as happens with an editable install"
            )
        return folders

    def run(self, cell: Cell, model: Path, corpus: Path) -> Result:
        rivals, required = self._rivals(cell)
        result = Result(cell, {}, {}, required, self.runs, self.finalists, this_machine())
        sample, racing = self._sample(cell, model, corpus), [OURS, *rivals]
        for turn in range(self.runs):
            for name in racing:
                job = (OURS if name == OTHER_BUILD else name, model, corpus, cell.workload, sample)
                try:
                    result.record(name, Figure(**self._work(name, "measure", *job)))
                except (RaceError, SampleError) as error:
                    result.figures.pop(name, None)
                    result.failures[name] = str(error)
            if turn == 0 and self.finalists:
                racing = [OURS, *self._finalists(result)]
            racing = [name for name in racing if name in result.figures]
        return result

    def _rivals(self, cell: Cell) -> tuple[list[str], list[str]]:
        """The rivals, and those that must finish: without them, our lead would look too large."""
        if self.against:
            return [OTHER_BUILD], [OTHER_BUILD]
        known = leaders(cell)
        # The oracle is the slowest to run. It can lead only in offsets, but the chart shows it.
        charted = cell.corpus == "english" and cell.workload in CHARTED
        oracle = [ORACLE] if not self.finalists or charted or cell.workload == "offsets" else []
        rivals = list(dict.fromkeys(self.peers or (known + oracle if known else PEERS)))
        return rivals, [name for name in known if name in rivals]

    def _finalists(self, result: Result) -> list[str]:
        fastest = result.rivals()[: self.finalists]
        return [name for name in fastest if result.ratio(fastest[0], name) <= OUT_OF_REACH]

    def _sample(self, cell: Cell, model: Path, corpus: Path) -> Path:
        def fill(folder: Path) -> None:
            try:
                cases = self._work(ORACLE, "sample", ORACLE, model, corpus)
            except RaceError as error:
                raise RaceError(f"{PEERS[ORACLE]} has no ids for {cell.model}: {error}") from None
            (folder / "ids.json").write_text(json.dumps(cases))

        # The folders of a model and a corpus are named for their content.
        name = f"{PEERS[ORACLE].replace('==', '-')}-{model.parent.name}-{corpus.parent.name}"
        return cached(f"race/ids/{name}", fill) / "ids.json"

    def _work(self, entrant: str, *job: str | Path) -> Any:
        """Run a job of worker.py, with the entrant's folder first on the path."""
        environment = dict(os.environ)
        if entrant != OURS:
            folder = self.against if entrant == OTHER_BUILD else installed(entrant)
            paths = [str(folder), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        try:
            done = subprocess.run(
                [sys.executable, Path(__file__).with_name("worker.py"), *job],
                env=environment,
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise RaceError(f"no answer in {TIMEOUT_SECONDS} seconds") from None
        if done.returncode:
            raise RaceError(done.stderr.strip().rpartition("\n")[2] or f"exit {done.returncode}")
        return json.loads(done.stdout.splitlines()[-1])
