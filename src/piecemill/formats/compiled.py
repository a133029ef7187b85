"""Opens a compiled `.mill` file. The core writes it, and `docs/compiled.md` has the format."""

from __future__ import annotations

import os
import struct
from pathlib import Path

from piecemill.base.core import HAS_CORE, core
from piecemill.base.lazy import np
from piecemill.formats import pickled
from piecemill.rows.engine import Compiled
from piecemill.spec.check import check_columns, check_outline

# The full magic number continues with CR, LF and Ctrl-Z, to detect converted line endings.
MAGIC = b"\x89MILL"
_HEADER = struct.Struct("<8s5Q16x")
_SUMMED_FROM = 32


def find(source: object) -> Path | None:
    """The path of `source` if it is a compiled file, or else None."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser() if str(source).startswith("~/") else Path(source)
    if not os.path.isfile(path):
        return None
    with path.open("rb") as file:
        return path if file.read(len(MAGIC)) == MAGIC else None


def read(path: Path, wants_tables: bool) -> Compiled:
    """Read the spec, and map the tables too if they are wanted and this release can use them."""
    file = core.CompiledFile(path) if HAS_CORE else None
    data = _spec_without_core(path) if file is None else memoryview(file)
    spec = pickled.view(data)
    check_outline(spec)
    if file is not None and wants_tables and (tables := file.tables(spec.model)):
        core.check_tokens(spec.model.vocab)
        return Compiled(spec, tables, file.check_unchanged)
    # No tables are mapped, so copy the spec. That is cheap, and the tokenizer then no longer
    # depends on the file.
    spec = pickled.view(memoryview(bytes(data)))
    check_columns(spec.model)
    return Compiled(spec, None)


def _spec_without_core(path: Path) -> memoryview:
    data = path.read_bytes()
    if len(data) < _HEADER.size:
        raise ValueError("the file is cut short, inside its header")
    mark, version, *sums, size, spec_size = _HEADER.unpack_from(data)
    if (mark, version) != (MAGIC + b"\r\n\x1a", 1):
        raise ValueError("it is damaged, or was written by a newer piecemill")
    if size != len(data) or size % 4:
        raise ValueError(f"the file has {len(data)} bytes, and its header says {size}")
    totals = np.frombuffer(data, "<u4", offset=_SUMMED_FROM).cumsum(dtype=np.uint64)
    if [int(totals[-1]), int(totals.sum())] != sums:
        raise ValueError("the file is damaged: its checksum is wrong")
    return memoryview(data)[_HEADER.size : _HEADER.size + spec_size]
