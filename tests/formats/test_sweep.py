"""The table of transformers' classes is complete, and a sample of the sweep agrees with it."""

import subprocess
import sys
from pathlib import Path

import pytest
from folder_sweep import registry

from piecemill.formats.folder import class_table

pytest.importorskip("transformers")


def test_the_table_has_every_class_and_model_type():
    """After a failure, run `python tools/folder_sweep table` and then `check`."""
    table = class_table.table()
    assert len(registry.class_names()) > 80
    assert registry.class_names() - table.classes.keys() == set()
    assert registry.model_types() - table.model_types.keys() == set()


def test_a_sample_of_folders_is_equal_or_refused():
    command = [sys.executable, Path(registry.__file__).parent, "check", "--quick"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
