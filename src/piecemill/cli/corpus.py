"""The `corpus` command, which wraps `write_corpus` with a progress bar and signal handling."""

from __future__ import annotations

import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from piecemill.cli import chats, inputs, paths
from piecemill.cli.terminal import naming_flags, printable

if TYPE_CHECKING:
    from piecemill import CorpusSummary

_NAMES_SHOWN = 10


@click.command()
@inputs.model_option
@click.argument(
    "files", nargs=-1, required=True, type=paths.Inputs(allow_dash=True), callback=paths.joined
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=paths.Output(),
    metavar="PREFIX",
    help="The output; a suffix is optional.",
)
@click.option(
    "--format",
    type=click.Choice(["megatron", "bin", "parquet"]),
    help="PREFIX.bin and PREFIX.idx, PREFIX.bin alone, or PREFIX.parquet.  "
    "[default: megatron, or parquet for -o NAME.parquet]",
)
@inputs.document_options
@inputs.unit_option(help="What one document of a text file is. Text files need it.")
@click.option("--skip-bad", is_flag=True, help="Leave out and count malformed documents.")
@click.option("--max-length", type=click.IntRange(min=1), help="The most ids in a sequence.")
@click.option(
    "--overlong",
    type=click.Choice(["split", "cut", "drop"]),
    help="Split a longer document, cut off its end, or drop it.  "
    "[default: split for texts; none for chats]",
)
@inputs.post_processor_options
@click.option("--eos/--no-eos", default=True, help="End each document in one EOS (the default).")
@click.option("--eos-token", metavar="TOKEN", help="The EOS token to use instead of the model's.")
@inputs.parse_special_option
@click.option(
    "--dtype",
    type=click.Choice(["auto", "uint16", "int32"]),
    default="auto",
    help="By default, uint16 where the vocabulary fits.",
)
@chats.template_option
@click.option(
    "--turns",
    type=click.Choice(["all", "last", "each"]),
    help="Label all of the assistant's turns, only the last, or each in a sample of its own.  "
    "[default: all]",
)
@chats.adapt_option
@click.option("--ray", is_flag=True, help="Work on the Ray cluster at RAY_ADDRESS, or a local one.")
@click.option("-q", "--quiet", is_flag=True, help="Report only documents that lost data.")
def corpus(
    model: str,
    files: tuple[str, ...],
    output: str,
    eos_token: str | None,
    chat_template: str | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Tokenize files into training data.

    FILES are text, JSON Lines, JSON arrays, CSV or TSV (also .gz, .zst, .xz or .bz2), Parquet, or
    folders of them; - is standard input. A folder is read recursively in order of name, without
    hidden files, READMEs and licences. Rows of messages, ShareGPT, Alpaca, and prompt with
    completion are chats, which get labels in Parquet. The order is kept, and the output appears
    only when it is complete.

    \b
    Example:
      piecemill corpus -m openai-community/gpt2 shard-*.jsonl.gz -o data/train
    """
    from threading import RLock

    from tqdm import tqdm

    from piecemill.corpus.building import write_corpus
    from piecemill.corpus.folders import list_files
    from piecemill.corpus.sources import file_status

    tok = inputs.load_model(model)
    if eos_token is not None:
        tok = tok.with_eos(eos_token)
    if chat_template is not None:
        options["chat_template"] = inputs.read_template(chat_template)
    options["encoding"] = inputs.given_encoding()
    if options["eos"] and tok.eos_id is None and not (chat_template or tok.chat_template):
        raise ValueError(f"{model} names no EOS token; give --eos-token TOKEN, or --no-eos")
    sources = list(map(paths.source, files))
    statuses = list(map(file_status, list_files(sources)[0]))
    total = sum(status.st_size for status in statuses if status) if all(statuses) else None
    with ExitStack() as stack:
        if options["ray"]:
            from piecemill.corpus.distributed import cluster

            # Ray would log a traceback for each error, which `main` reports in one line.
            logging.disable(logging.ERROR)
            stack.callback(logging.disable, logging.NOTSET)
            stack.enter_context(cluster())
        # Turn a scheduler's SIGTERM into an exception, which removes the unfinished files as Ctrl-C
        # does. Windows sends no SIGTERM; its nearest equivalent is Ctrl-Break.
        stop = getattr(signal, "SIGBREAK", signal.SIGTERM)
        previous = signal.signal(stop, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, stop, previous)
        # When the output goes to a log, print progress only every 30 seconds.
        pace: Any = {"leave": False} if sys.stderr.isatty() else {"delay": 30, "mininterval": 30}
        # tqdm's default lock is a named semaphore, which a killed process would leave behind.
        tqdm.set_lock(RLock())
        bar = tqdm(total=total, unit="B", unit_scale=True, disable=quiet, **pace)
        start = time.perf_counter()
        with bar:
            done = write_corpus(tok, sources, output, progress=bar.update, **options)
        seconds = time.perf_counter() - start
    report = [*_losses(done, options["overlong"])]
    for line in report if quiet else [*report, *_figures(done, options["overlong"], seconds)]:
        click.echo(printable(line), err=True)


def _losses(done: CorpusSummary, overlong: str | None) -> Iterator[str]:
    """The lines about input that is missing from the output. Even `--quiet` prints them."""
    if done.skipped:
        first = naming_flags(str(done.first_skipped))
        yield f"bad documents skipped: {done.skipped:,}; the first is {first}"
    if done.removed_tokens:
        fate = "cut" if overlong == "cut" else "dropped"
        yield f"overlong samples {fate}: {done.overlong:,}; tokens removed: {done.removed_tokens:,}"
    if done.unlabelled:
        yield f"samples left out because they have no label: {done.unlabelled:,}"


def _figures(done: CorpusSummary, overlong: str | None, seconds: float) -> Iterator[str]:
    split = f" in {done.sequences:,} sequences" if done.sequences > done.documents else ""
    yield (
        f"{', '.join(map(str, done.files))}: {done.documents:,} documents{split}, "
        f"{done.tokens:,} tokens as {done.dtype}, {seconds:.1f} s"
    )
    if done.has_chats and done.labelled_tokens is None:
        yield "these chats have no labels, because only Parquet output holds them"
    for kind, count in (("labelled", done.labelled_tokens), ("unknown", done.unknown_tokens)):
        if count is not None:
            yield f"{kind} tokens: {count:,} ({count / max(done.tokens, 1):.1%})"
    lengths = done.length_percentiles
    yield (
        f"tokens in a sample: median {lengths[50]:,}, 90th percentile {lengths[90]:,}, "
        f"99th percentile {lengths[99]:,}, longest {lengths[100]:,}"
    )
    if done.overlong and overlong in (None, "split"):
        yield f"overlong samples split: {done.overlong:,}"
    if done.left_out:
        # Hidden files come last, because they are the least likely to be missed.
        names = sorted(done.left_out, key=lambda path: path.name.startswith("."))
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        yield f"left out for their names: {', '.join(map(str, names[:_NAMES_SHOWN]))}{more}"
