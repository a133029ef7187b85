"""Makes a new process believe that it has many CPUs. It needs Linux and a C compiler."""

import os
import subprocess
from pathlib import Path

from samples.cache import cached

CPUS = 64
_SOURCE = f"""
#define _GNU_SOURCE
#include <sched.h>
int sched_getaffinity(pid_t process, size_t size, cpu_set_t *set) {{
  CPU_ZERO_S(size, set);
  for (int cpu = 0; cpu < {CPUS}; ++cpu) CPU_SET_S(cpu, size, set);
  return 0;
}}
"""


def environment() -> dict[str, str]:
    """The environment for such a process. It must also load its tokenizers with `threads=CPUS`."""

    def fill(folder: Path) -> None:
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", str(folder / "cpus.so")]
        subprocess.run(command, input=_SOURCE, text=True, check=True)

    library = cached(f"cpus-{CPUS}", fill) / "cpus.so"
    # A sanitizer's library has to stay first. NumPy would start a thread for each CPU.
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    return os.environ | {"LD_PRELOAD": preload, "OPENBLAS_NUM_THREADS": "1"}
