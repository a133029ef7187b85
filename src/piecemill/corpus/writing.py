"""The output formats of `write_corpus`.

Each writer is a context manager that yields a function to append sequences. Its files appear
atomically when the block ends.
"""

from __future__ import annotations

import os
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, NamedTuple

import numpy as np

from piecemill.base.arguments import choice
from piecemill.base.atomic import atomic_write, check_replaceable, remove
from piecemill.base.extras import require
from piecemill.corpus.compression import DECOMPRESSORS

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.rows.engine import Int64s

OutputFormat = Literal["megatron", "bin", "parquet"]

_MAGIC = b"MMIDIDX\0\0"
# Megatron's index header: the magic bytes, a version, the type of the ids, the number of sequences
# and the number of document bounds.
_HEADER = struct.Struct("<9sQBQQ")
_TYPE_CODES = {"uint16": 8, "int32": 4}
_ROW_GROUP_IDS = 1 << 20


class Sequences(NamedTuple):
    """Whole documents, each in one or more sequences."""

    ids: NDArray[Any]
    # Sequence i is ids[bounds[i]:bounds[i + 1]].
    bounds: Int64s
    # Document i is the sequences from documents[i] to documents[i + 1].
    documents: Int64s
    # For chats, a label for each id.
    labels: NDArray[Any] | None = None


Write = Callable[[Sequences], None]


def _flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _append(file: BinaryIO, ids: NDArray[Any]) -> None:
    file.write(ids.data)
    if hasattr(os, "posix_fadvise"):
        # This starts writing the data to disk now, so that the final fsync has little to wait for.
        os.posix_fadvise(
            file.fileno(), file.tell() - ids.nbytes, ids.nbytes, os.POSIX_FADV_DONTNEED
        )


def _remove_old_index(path: Path) -> None:
    """Delete an earlier run's index, which would not match the new ids."""
    if path.is_file():
        with path.open("rb") as file:
            is_index = file.read(len(_MAGIC)) == _MAGIC
        if is_index:
            remove(path)


@contextmanager
def _bin(path: Path, dtype: str) -> Iterator[Write]:
    with atomic_write(path) as file:
        yield lambda sequences: _append(file, sequences.ids)
        _flush_to_disk(file)
        check_replaceable(path)  # If the old ids cannot be replaced, their index must stay too.
        _remove_old_index(path.with_suffix(".idx"))


@contextmanager
def _megatron(path: Path, dtype: str) -> Iterator[Write]:
    # The index holds three arrays, one after another: lengths, byte offsets and document bounds.
    # The last two are collected in temporary files, and appended at the end.
    with (
        atomic_write(path.with_suffix(".idx")) as index,
        _bin(path, dtype) as write_ids,
        tempfile.TemporaryFile(dir=path.parent) as pointers,
        tempfile.TemporaryFile(dir=path.parent) as documents,
    ):
        id_count = sequence_count = document_count = 0

        def write(sequences: Sequences) -> None:
            nonlocal id_count, sequence_count, document_count
            write_ids(sequences)
            index.write(np.diff(sequences.bounds).astype(np.int32).data)
            pointers.write(((sequences.bounds[:-1] + id_count) * sequences.ids.itemsize).data)
            documents.write((sequences.documents[1:] + sequence_count).data)
            id_count += len(sequences.ids)
            sequence_count += len(sequences.bounds) - 1
            document_count += len(sequences.documents) - 1

        index.write(bytes(_HEADER.size))
        documents.write(bytes(8))
        yield write
        for column in (pointers, documents):
            column.seek(0)
            shutil.copyfileobj(column, index)
        index.seek(0)
        index.write(_HEADER.pack(_MAGIC, 1, _TYPE_CODES[dtype], sequence_count, document_count + 1))
        _flush_to_disk(index)


@contextmanager
def _parquet(path: Path, dtype: str) -> Iterator[Write]:
    parquet = require("pyarrow.parquet", "parquet", "writing Parquet")
    arrow = require("pyarrow", "parquet", "writing Parquet")
    writer: Any = None
    waiting: list[Any] = []
    waiting_ids = document_count = 0

    def flush() -> None:
        nonlocal waiting_ids, writer
        if waiting:
            # The writer is created late, because the first rows decide whether there are labels.
            writer = writer or stack.enter_context(
                parquet.ParquetWriter(file, waiting[0].schema, write_statistics=["document"])
            )
            writer.write_table(arrow.Table.from_batches(waiting))
        waiting.clear()
        waiting_ids = 0

    def write(sequences: Sequences) -> None:
        nonlocal waiting_ids, document_count
        counts = np.diff(sequences.documents)
        numbers = np.repeat(np.arange(len(counts), dtype=np.int64) + document_count, counts)
        lists = {"input_ids": sequences.ids, "labels": sequences.labels}
        columns = {
            name: arrow.ListArray.from_arrays(sequences.bounds, values)
            for name, values in lists.items()
            if values is not None
        }
        if len(counts):
            waiting.append(arrow.record_batch(columns | {"document": numbers}))
        waiting_ids += len(sequences.ids) + len(numbers)
        document_count += len(counts)
        if waiting_ids >= _ROW_GROUP_IDS:
            flush()

    with atomic_write(path) as file, ExitStack() as stack:
        yield write
        flush()


class Format(NamedTuple):
    """An output format."""

    # The writer is given the path with the first suffix.
    suffixes: tuple[str, ...]
    writer: Callable[[Path, str], AbstractContextManager[Write]]


FORMATS = {
    "megatron": Format((".bin", ".idx"), _megatron),
    "bin": Format((".bin",), _bin),
    "parquet": Format((".parquet",), _parquet),
}
# The formats that an output's suffix can mean, the default first.
_FORMATS_BY_SUFFIX: dict[str, tuple[OutputFormat, ...]] = {
    ".bin": ("megatron", "bin"),
    ".idx": ("megatron",),
    ".parquet": ("parquet",),
    ".pq": ("parquet",),
}
_UNSUPPORTED_SUFFIXES = {
    *(".arrow", ".csv", ".json", ".jsonl", ".ndjson", ".npy", ".npz", ".pt", ".tsv", ".txt"),
    *DECOMPRESSORS,
}


def name_output(prefix: str, format: OutputFormat | None) -> tuple[OutputFormat, tuple[Path, ...]]:
    """Choose the format and its file names. A suffix that contradicts `format` is an error."""
    if format is not None:
        choice("format", format, tuple(FORMATS))
    stem, suffix = os.path.splitext(prefix)
    formats = _FORMATS_BY_SUFFIX.get(suffix.lower())
    if os.path.basename(prefix) in ("", ".", "..", *_FORMATS_BY_SUFFIX):
        raise ValueError(f"the output {prefix!r} needs a file name, such as out/train")
    if formats is None:
        if format is None and suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise ValueError(
                f"the output {prefix} asks for {suffix}, which is not supported; "
                "end it in .bin or .parquet, or give the format to take it as a prefix"
            )
        stem, format = prefix, format or "megatron"
    elif (format := format or formats[0]) not in formats:
        raise ValueError(f"the output {prefix} ends in {suffix}, but the format is {format!r}")
    elif format == "parquet":
        return format, (Path(prefix),)
    return format, tuple(Path(stem + ending) for ending in FORMATS[format].suffixes)
