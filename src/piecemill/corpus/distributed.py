"""Tokenizing with Ray Data: `tokenize_dataset`, and the path behind `write_corpus(ray=True)`."""

from __future__ import annotations

import os
import site
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from piecemill.base.arguments import integer
from piecemill.base.extras import require
from piecemill.calls.options import Options, ParseSpecial, explaining_options
from piecemill.calls.runtime import Backend
from piecemill.corpus.batches import Batch, Skipped
from piecemill.corpus.samples import Samples
from piecemill.corpus.sources import Source
from piecemill.formats import pickled
from piecemill.native.cpus import default_threads
from piecemill.rows.plan import Side, Truncation
from piecemill.tokenizer import Tokenizer

_BLOCK_BYTES = 1 << 24


def _require(module: str) -> Any:
    return require(module, "ray", "tokenizing with Ray")


class _Stage:
    """Ray makes one of these in each worker, and calls it with Arrow tables."""

    def __init__(
        self,
        spec: bytes,
        backend: Backend,
        threads: int,
        columns: tuple[str, str],
        keep_text: bool,
        options: dict[str, Any],
    ) -> None:
        self._tok = Tokenizer(pickled.load(spec), backend=backend, threads=threads)
        self._columns, self._keep_text, self._options = columns, keep_text, options

    def __call__(self, table: Any) -> Any:
        column, output = self._columns
        if column not in table.column_names:
            raise ValueError(f"there is no column {column!r}; there are {table.column_names}")
        ids = _require("pyarrow").array(self._tok.encode_batch(table[column], **self._options))
        dropped = {output} if self._keep_text else {output, column}
        kept = [name for name in table.column_names if name not in dropped]
        return table.select(kept).append_column(output, ids)


@explaining_options
def tokenize_dataset(
    dataset: Any,
    tok: Tokenizer,
    *,
    column: str = "text",
    output: str = "input_ids",
    keep_text: bool = False,
    workers: int | None = None,
    threads: int = 1,
    add_special_tokens: bool = True,
    bos: bool | None = None,
    eos: bool | None = None,
    parse_special: ParseSpecial = False,
    max_length: int | None = None,
    truncation: Truncation = "longest_first",
    truncation_side: Side | None = None,
) -> Any:
    """Return a Ray dataset in which a column of ids replaces a column of texts.

    Each worker builds the tokenizer once and reads Arrow batches without copying them. The
    options from `add_special_tokens` on are those of `Tokenizer.encode`.

    >>> import ray, piecemill
    >>> dataset = ray.data.from_items([{"id": 7, "text": "Hello world"}])
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> piecemill.tokenize_dataset(dataset, tok, eos=True).take_all()
    [{'id': 7, 'input_ids': [15496, 995, 50256]}]

    Args:
        column: The column that has the texts.
        output: The name of the new column.
        keep_text: Keep the column of texts too.
        workers: How many workers to start. By default, Ray adds them as there is work.
        threads: How many CPUs each worker uses.
    """
    data = _require("ray.data")
    options = Options(
        add_special_tokens, bos, eos, parse_special, max_length, truncation, truncation_side
    )._asdict()
    tok.encode("", **options)  # Check the options here, rather than in every worker.
    threads = integer("threads", threads, 1)
    size = None if workers is None else integer("workers", workers, 1)
    spec = pickled.dump(tok.runtime.spec)
    arguments = (spec, tok.backend, threads, (column, output), keep_text, options)
    return dataset.map_batches(
        _Stage,
        fn_constructor_args=arguments,
        batch_format="pyarrow",
        batch_size=None,
        compute=data.ActorPoolStrategy(size=size),
        num_cpus=threads,
    )


def _read_files(files: Any, read: Callable[..., Iterator[Batch]]) -> Iterator[Any]:
    """Yield a table of texts for each batch, with an extra last row for the batch's statistics.

    An error is returned in that row rather than raised, so that the caller reports the first error
    in the order of the files.
    """
    arrow = _require("pyarrow")

    def table(texts: Any, stored: int, skipped: Skipped, failure: bytes | None = None) -> Any:
        none = [None] * len(texts)
        texts = texts if isinstance(texts, arrow.Array) else list(texts)
        kind, first = arrow.large_string(), skipped.first and os.fsencode(skipped.first)
        return arrow.table({
            "text": arrow.concat_arrays([arrow.array(texts, kind), arrow.array([""], kind)]),
            "stored": arrow.array([*none, stored], arrow.int64()),
            "skipped": arrow.array([*none, skipped.documents], arrow.int64()),
            "first_skipped": arrow.array([*none, first], arrow.binary()),
            "failure": arrow.array([*none, failure], arrow.binary()),
        })  # fmt: skip

    try:
        for batch in read(map(os.fsdecode, files["path"].to_pylist())):
            yield table(*batch)
    except (ValueError, OSError, ImportError) as error:
        yield table([], 0, Skipped(), os.fsencode(str(error)))


def encode_files(
    tok: Tokenizer,
    paths: list[Source],
    read: Callable[..., Iterator[Batch]],
    options: dict[str, Any],
) -> Generator[tuple[Samples, int, Skipped]]:
    """Yield each batch's ids, its size in the input and its skipped documents, in order."""
    ray, arrow = _require("ray"), _require("pyarrow")
    if not ray.is_initialized():
        raise ValueError("ray=True needs a cluster: call ray.init first")
    names = []
    for path in paths:
        if not isinstance(path, Path) or not path.is_file():
            raise ValueError(f"{path} is not a regular file, so Ray's workers cannot open it")
        names.append({"path": os.fsencode(path.resolve())})
    files = _require("ray.data").from_items(names, override_num_blocks=len(names))
    files.context.execution_options.preserve_order = True
    files.context.target_max_block_size = _BLOCK_BYTES
    files.context.enable_progress_bars = False
    texts = files.map_batches(_read_files, fn_args=(read,), batch_format="pyarrow", batch_size=None)
    tables = tokenize_dataset(texts, tok, **options).iter_batches(
        batch_size=None, batch_format="pyarrow"
    )
    try:
        for table in tables:
            if failures := table["failure"].drop_null().to_pylist():
                raise ValueError(os.fsdecode(failures[0]))
            rows = table["input_ids"].filter(table["stored"].is_null()).combine_chunks()
            bounds = rows.cast(arrow.large_list(arrow.int32())).offsets.to_numpy()
            stored, count = (
                int(np.sum(table[name].drop_null().to_numpy())) for name in ("stored", "skipped")
            )
            first = next(map(os.fsdecode, table["first_skipped"].drop_null().to_pylist()), None)
            ids = Samples(rows.flatten().to_numpy(), bounds - bounds[0])
            yield ids, stored, Skipped(count, first)
    except ray.exceptions.RayError as error:
        raise OSError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error


@contextmanager
def cluster() -> Iterator[None]:
    """Join the cluster at RAY_ADDRESS, or else run one on this machine for the block.

    Call it before Ray is imported. A cluster started here listens on loopback and sends nothing.
    """
    with ExitStack() as stack:
        if (address := os.environ.get("RAY_ADDRESS", "")) not in ("", "local"):
            ray = _require("ray")
            ray.init(address, logging_level="ERROR", log_to_driver=False)
        else:
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="piecemill-"))
            # Even with statistics off, Ray asks cloud metadata servers where it is running,
            # unless its home folder has this file.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            private = {
                "HOME": home,
                "PYTHONUSERBASE": site.getuserbase(),
                # At Ray's low default priority, workers on a busy machine time out as they start.
                "RAY_worker_niceness": "0",
                "RAY_USAGE_STATS_ENABLED": "0",
                # Despite its name, this keeps a cluster on loopback on every system.
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            }
            with _environment(private):
                ray = _require("ray")
                ray.init(
                    "local",
                    # Reading and encoding each need a CPU.
                    num_cpus=max(default_threads(), 2),
                    include_dashboard=False,
                    logging_level="ERROR",
                    log_to_driver=False,
                )
        stack.callback(ray.shutdown)
        yield


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
