"""`piecemill.write_corpus`: one thread reads, the caller's encodes, and a third one writes."""

from __future__ import annotations

import errno
import os
import queue
import threading
from collections.abc import Callable, Collection, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np

from piecemill.base.arguments import choice, flag, integer
from piecemill.corpus.batches import Batch, Skipped
from piecemill.corpus.folders import list_files
from piecemill.corpus.reading import InputFormat, Unit, format_of, read_documents
from piecemill.corpus.sources import Source, as_source, file_status
from piecemill.corpus.writing import FORMATS, OutputFormat, cut, name_output, with_labels
from piecemill.results import Ragged
from piecemill.tokenizer import Tokenizer

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Item = TypeVar("_Item")
_Path = str | os.PathLike[str]


class CorpusSummary(NamedTuple):
    """The result of `write_corpus`.

    Attributes:
        files: The paths that were written.
        dtype: The type of the ids in them, "uint16" or "int32".
        documents: The number of documents written.
        sequences: The number of sequences, which is larger if `max_length` split a document.
        tokens: The number of ids written.
        skipped: The number of bad documents that `skip_bad` left out.
        first_skipped: Where the first bad document was, and what was wrong with it.
    """

    files: tuple[Path, ...]
    dtype: str
    documents: int
    sequences: int
    tokens: int
    skipped: int
    first_skipped: str | None


def write_corpus(
    tok: Tokenizer,
    paths: _Path | Iterable[_Path],
    prefix: _Path,
    *,
    format: OutputFormat | None = None,
    field: str = "text",
    input_format: InputFormat | None = None,
    unit: Unit | None = None,
    skip_bad: bool = False,
    add_special_tokens: bool = True,
    bos: bool | None = None,
    eos: bool = True,
    parse_special: bool | Collection[str] = False,
    max_length: int | None = None,
    dtype: Literal["auto", "uint16", "int32"] = "auto",
    chat_template: str | None = None,
    ray: bool = False,
    progress: Callable[[int], object] | None = None,
) -> CorpusSummary:
    r"""Tokenize text, JSON Lines and Parquet files into training data, in order.

    The write is atomic: the output appears only when it is complete.

    >>> import pathlib, tempfile, numpy, piecemill
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     docs = pathlib.Path(folder, "docs.jsonl")
    ...     _ = docs.write_text('{"text": "Hello world"}\n{"text": "Hello"}\n')
    ...     done = piecemill.write_corpus(tok, docs, f"{folder}/train")
    ...     numpy.fromfile(done.files[0], done.dtype).tolist()
    [15496, 995, 50256, 15496, 50256]
    >>> [path.name for path in done.files], done.documents, done.tokens
    (['train.bin', 'train.idx'], 2, 5)

    Args:
        paths: Files or folders. A folder is read recursively in order of name, without the output
            and without names that start with ".", "_", "README", "LICENSE", "desktop.ini" or
            "Thumbs.db".
        prefix: The output's path, to which `.bin` and `.idx`, `.bin`, or `.parquet` is added
            unless it has that suffix. A suffix that contradicts `format` is refused. So is one of
            an unsupported format, such as `.npy`, unless `format` is given.
        format: "megatron", "bin" or "parquet". By default "megatron", or "parquet" if the prefix
            ends in `.parquet`.
        field: The JSON field or Parquet column that has the text, or a list of messages. "a.b" is
            b within a, unless a key is itself named "a.b", and "a.0" is the first item of a list.
            Nested fields are slower to read. By default, a row with "messages" and no "text" is a
            chat.
        input_format: "text", "jsonl" or "parquet". By default, each file's suffix decides.
        unit: What one document of a text file is: a "line", a "paragraph" or the "file".
            Text files need it. Blank lines end paragraphs and are never documents.
        skip_bad: Leave out and count malformed documents. A damaged file still stops the run.
            The 4 MB block around a bad line is parsed in Python, which is slower.
        add_special_tokens: As in `Tokenizer.encode`, like `bos` and `parse_special`.
        eos: End each document in exactly one EOS token.
        max_length: Split longer documents into sequences of this many ids and a remainder. No id
            is dropped or added, so only a document's last sequence has the EOS token.
        dtype: "auto" is uint16 if every id of the vocabulary fits, and otherwise int32.
        chat_template: A Jinja template to use for chats in place of the model's. A chat gets no
            special tokens beyond its template's, and in Parquet it gets labels.
        ray: Read and encode on the Ray cluster that `ray.init` has joined.
        progress: Called after each batch with the number of input bytes in that batch.
    """
    format, outputs = name_output(os.fspath(prefix), format)
    stored_type = _stored_type(tok, dtype)
    if max_length is not None:
        max_length = min(integer("max_length", max_length, 1), 2**31)
    options: dict[str, Any] = {
        "add_special_tokens": add_special_tokens,
        "bos": bos,
        "eos": eos,
        "parse_special": parse_special,
    }
    # Check the options before any work. The input may be chats, which need no EOS token.
    may_chat = bool(chat_template or tok.chat_template)
    tok.encode("", **(options | {"eos": False} if may_chat and eos is True else options))
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    inputs = list_files(map(as_source, given), outputs)
    _check_paths(inputs, outputs)
    _check_unit(inputs, input_format, unit)
    outputs[0].parent.mkdir(parents=True, exist_ok=True)
    read = partial(
        read_documents, field=field, input_format=input_format, unit=unit, skip_bad=skip_bad
    )
    if flag("ray", ray):
        from piecemill.corpus.distributed import encode_files

        texts = partial(read, encode_chat=_refuse_chat)
        batches = encode_files(tok, inputs, texts, options)
    else:
        chat_options = {"parse_special": parse_special, "chat_template": chat_template}
        read = partial(
            read, encode_chat=partial(_encode_chat, tok, format == "parquet", chat_options)
        )
        batches = _encode_files(tok, inputs, read, options)

    documents = sequences = tokens = 0
    skipped = Skipped()

    def store(rows: Ragged) -> None:
        nonlocal documents, sequences, tokens
        pieces = cut(rows, max_length, stored_type)
        write(with_labels(pieces, rows.labels) if isinstance(rows, _Labelled) else pieces)
        documents += len(rows)
        sequences += len(pieces.bounds) - 1
        tokens += len(rows.ids)

    with (
        FORMATS[format].writer(outputs[0], stored_type) as write,
        closing(batches),
        ThreadPoolExecutor(1) as writer,
    ):
        writing: Future[None] = writer.submit(lambda: None)
        for rows, stored_bytes, batch_skipped in batches:
            skipped = skipped.plus(batch_skipped)
            writing.result()
            writing = writer.submit(store, rows)
            if progress:
                progress(stored_bytes)
        writing.result()
        if not documents:
            where = inputs[0] if len(inputs) == 1 else f"the {len(inputs)} files"
            why = f" but bad ones; the first is {skipped.first}" if skipped.documents else ""
            raise ValueError(f"there are no documents in {where}{why}")
    return CorpusSummary(outputs, stored_type, documents, sequences, tokens, *skipped)


def _stored_type(tok: Tokenizer, dtype: str) -> str:
    choice("dtype", dtype, ("auto", "uint16", "int32"))
    fits = tok.vocab_size <= 2**16
    if dtype == "uint16" and not fits:
        raise ValueError(f"uint16 cannot hold this vocabulary's {tok.vocab_size:,} ids")
    return "uint16" if fits and dtype != "int32" else "int32"


def _check_paths(inputs: list[Source], outputs: tuple[Path, ...]) -> None:
    """Check the paths now, so that a mistake does not stop the run hours later."""
    for path in outputs:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    replaced = [output.stat() for output in outputs if output.exists()]
    for source in inputs:
        status = file_status(source)
        if status and any(os.path.samestat(status, other) for other in replaced):
            raise ValueError(f"{source} is both an input and the output")


def _check_unit(inputs: list[Source], input_format: InputFormat | None, unit: Unit | None) -> None:
    """Require `unit` for plain text, where a line may be a document or only a part of one."""
    plain = [path for path in inputs if format_of(path, input_format) == "text"]
    if plain and unit is None:
        other = "" if input_format else "; if it is JSON Lines, give the input format 'jsonl'"
        raise ValueError(
            f"{plain[0]} is read as plain text, so say what one document is: "
            f"give --unit (in Python, unit=) as 'line', 'paragraph' or 'file'{other}"
        )


def _encode_files(
    tok: Tokenizer,
    paths: list[Source],
    read: Callable[..., Generator[Batch]],
    options: dict[str, Any],
) -> Generator[tuple[Ragged, int, Skipped]]:
    with closing(_prefetch(read(paths))) as batches:
        for texts, stored_bytes, skipped in batches:
            are_chats = isinstance(texts, list) and texts and not isinstance(texts[0], str)
            if len(texts):
                rows = _join_chats(texts) if are_chats else tok.encode_batch(texts, **options)
            else:
                rows = tok.encode_batch([])  # No options, as a chat model may refuse eos=True.
            yield rows, stored_bytes, skipped


def _encode_chat(
    tok: Tokenizer,
    labels: bool,
    chat_options: dict[str, Any],
    messages: Any,
    options: dict[str, Any],
) -> NDArray[np.int32]:
    """Return an array with a row of ids and, with `labels`, a second row of labels."""
    if not labels:
        return np.array([tok.encode_chat(messages, **options | chat_options)], np.int32)
    sample = tok.chat_sample(messages, **options | chat_options)
    return np.array([sample.input_ids, sample.labels], np.int32)


def _refuse_chat(messages: Any, options: dict[str, Any]) -> NoReturn:
    raise ValueError("a chat, and Ray takes only texts; leave out --ray (in Python, ray=)")


class _Labelled(Ragged):
    """Rows with a label for each id."""

    labels: NDArray[np.int32]


def _join_chats(chats: list[NDArray[np.int32]]) -> Ragged:
    ids, *labels = np.concatenate(chats, axis=1)
    bounds = np.cumsum([0, *(chat.shape[1] for chat in chats)], dtype=np.int64)
    if not labels:
        return Ragged(ids, bounds)
    rows = _Labelled(ids, bounds)
    rows.labels = labels[0]
    return rows


def _prefetch(items: Generator[_Item]) -> Generator[_Item]:
    """Yield the items while a background thread produces the next one."""
    ready: queue.Queue[tuple[_Item] | BaseException | None] = queue.Queue(1)
    stopped = threading.Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if stopped.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def take() -> tuple[_Item] | BaseException | None:
        # Poll, because a wait with no timeout misses a Ctrl-C that arrives just before it starts
        # or that is delivered to another thread.
        while True:
            with suppress(queue.Empty):
                return ready.get(timeout=0.1)

    # The thread is a daemon because it may be blocked on a pipe that is never closed.
    producer = threading.Thread(target=produce, name="piecemill-reader", daemon=True)
    producer.start()
    try:
        while (got := take()) is not None:
            if isinstance(got, BaseException):
                raise got
            yield got[0]
    finally:
        stopped.set()
        with suppress(queue.Empty):
            ready.get_nowait()
        producer.join(1)
