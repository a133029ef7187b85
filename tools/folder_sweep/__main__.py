"""Compares piecemill with `AutoTokenizer` 4.57 and 5.27 on every tokenizer class and model type.

`table` measures what each class does in each version, and writes the table that piecemill reads.
`check` builds small folders with varied settings, and fails unless each is equal or refused.
The installed transformers is the newer side.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

from samples.cache import installed

from folder_sweep import check, table
from folder_sweep.versions import OLD, Versions

parser = argparse.ArgumentParser(prog="python tools/folder_sweep", description=__doc__)
parser.add_argument("command", choices=["table", "check"])
parser.add_argument("--old", type=Path, help=f"a folder with {OLD}; by default it is installed")
parser.add_argument("--quick", action="store_true", help="check a seeded sample of the folders")
parser.add_argument("--only", default="", help="check the folders whose label matches this regex")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    versions = Versions(arguments.old or installed(OLD), Path(scratch))
    if arguments.command == "table":
        table.write(versions)
    else:
        sys.exit(check.run(versions, arguments.quick, arguments.only))
