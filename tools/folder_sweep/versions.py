"""Running a function under each version of transformers, in processes of their own."""

import importlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from samples.cache import SampleError

OLD = "transformers==4.57.6"
_QUIET = {
    "HF_HUB_OFFLINE": "1",
    "TRANSFORMERS_VERBOSITY": "critical",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "PYTHONWARNINGS": "ignore",
}


class Versions(NamedTuple):
    """The folder that holds the older version, and one for temporary files."""

    old: Path
    scratch: Path

    def on_old(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result under 4.57."""
        return self._call("old", [self.old.absolute()], function, arguments)

    def on_new(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result under the installed version."""
        return self._call("new", [], function, arguments)

    def on_both(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
        """Its results under both, which run side by side."""
        with ThreadPoolExecutor() as pool:
            old = pool.submit(self.on_old, function, *arguments)
            new = self.on_new(function, *arguments)
            return old.result(), new

    def _call(self, side: str, paths: list[Path], function: Any, arguments: Any) -> Any:
        file = self.scratch / f"{side}.pickle"
        file.write_bytes(pickle.dumps((function.__module__, function.__name__, arguments)))
        search = os.pathsep.join(map(str, [*paths, Path(__file__).parents[1]]))
        command = [sys.executable, "-m", __name__, str(file)]
        env = os.environ | _QUIET | {"PYTHONPATH": search}
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise SampleError(f"the {side} version failed:\n{done.stderr[-3000:]}")
        return pickle.loads(file.read_bytes())


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    module, name, given = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(getattr(importlib.import_module(module), name)(*given)))
