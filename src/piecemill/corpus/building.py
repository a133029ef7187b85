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
from typing import Any, Literal, NoReturn, TypeVar, get_args

from piecemill.base.arguments import choice, flag, integer
from piecemill.corpus.batches import Batch, Skipped
from piecemill.corpus.chats import ChatBatchEncoder, Turns
from piecemill.corpus.folders import list_files
from piecemill.corpus.reading import InputFormat, Unit, format_of, read_documents
from piecemill.corpus.samples import Fitter, Overlong, Samples
from piecemill.corpus.sources import Source, as_source, file_status
from piecemill.corpus.summary import CorpusSummary, percentiles
from piecemill.corpus.transcoding import other_encoding
from piecemill.corpus.writing import FORMATS, OutputFormat, name_output
from piecemill.tokenizer import Tokenizer

_Item = TypeVar("_Item")
_Path = str | os.PathLike[str]


def write_corpus(
    tok: Tokenizer,
    paths: _Path | Iterable[_Path],
    prefix: _Path,
    *,
    format: OutputFormat | None = None,
    field: str = "text",
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    unit: Unit | None = None,
    skip_bad: bool = False,
    add_special_tokens: bool = True,
    bos: bool | None = None,
    eos: bool = True,
    parse_special: bool | Collection[str] = False,
    max_length: int | None = None,
    overlong: Overlong | None = None,
    dtype: Literal["auto", "uint16", "int32"] = "auto",
    chat_template: str | None = None,
    turns: Turns | None = None,
    adapt: bool = True,
    ray: bool = False,
    progress: Callable[[int], object] | None = None,
) -> CorpusSummary:
    r"""Tokenize text, JSON, CSV and Parquet files into training data, in order.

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
        field: The JSON field or the column that has the text, or a list of messages. "a.b" is
            b within a, unless a key is itself named "a.b", and "a.0" is the first item of a list.
            Nested fields are slower to read. By default, a row with no "text" is a chat if it has
            "messages", "conversations", "instruction" and "output", or "prompt" and "completion".
        input_format: "text", "jsonl", "json" (one array, or JSON Lines), "csv", "tsv",
            "unquoted-tsv" or "parquet". By default, each file's suffix decides.
        encoding: The name of the Python codec for every file but Parquet. By default, UTF-8.
        unit: What one document of a text file is: a "line", a "paragraph" or the "file".
            Text files need it. Blank lines end paragraphs and are never documents.
        skip_bad: Leave out and count malformed documents. A damaged file still stops the run.
            The 4 MB block around a bad line is parsed in Python, which is slower.
        add_special_tokens: As in `Tokenizer.encode`, like `bos` and `parse_special`.
        eos: End each document in exactly one EOS token.
        max_length: The most ids in a sequence.
        overlong: What happens to a longer sample. "split" makes several sequences of it and adds no
            id, "cut" removes its end but keeps a text's EOS token, and "drop" leaves it out. Texts
            are split by default. For chats there is no default.
        dtype: "auto" is uint16 if every id of the vocabulary fits, and otherwise int32.
        chat_template: A Jinja template to use for chats in place of the model's. A chat gets no
            special tokens beyond its template's, and in Parquet it gets labels.
        turns: Label "all" of the assistant's turns, which is the default, or the "last". "each"
            writes a sample for each turn: the chat up to it, with only that turn labelled. If this
            is given, a row with both a chat and a "text" is a chat. A sample with no label is left
            out and counted.
        adapt: As in `Tokenizer.render_chat`.
        ray: Read and encode on the Ray cluster that `ray.init` has joined.
        progress: Called after each batch with the number of input bytes in that batch.
    """
    format, outputs = name_output(os.fspath(prefix), format)
    stored_type = _stored_type(tok, dtype)
    if max_length is not None:
        max_length = min(integer("max_length", max_length, 1), 2**31)
    _check_choices(format, max_length, overlong, turns)
    other_encoding(encoding)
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
    inputs, left_out = list_files(map(as_source, given), outputs)
    _check_paths(inputs, outputs)
    _check_unit(inputs, input_format, unit)
    outputs[0].parent.mkdir(parents=True, exist_ok=True)
    read = partial(
        read_documents,
        field=field,
        input_format=input_format,
        encoding=encoding,
        unit=unit,
        skip_bad=skip_bad,
        prefer_chats=turns is not None,
    )
    if flag("ray", ray):
        from piecemill.corpus.distributed import encode_files

        texts = partial(read, encode_chat=_refuse_chat)
        batches = encode_files(tok, inputs, texts, options)
    else:
        chat_options = {
            "parse_special": parse_special,
            "chat_template": chat_template,
            "adapt": flag("adapt", adapt),
        }
        chats = ChatBatchEncoder(tok, format == "parquet", turns or "all", chat_options)
        batches = _encode_files(tok, read(inputs, encode_chat=chats.encode), chats, options)

    fitter = Fitter(max_length, overlong, eos is True, _unknown_id(tok), stored_type)
    skipped = Skipped()

    def store(samples: Samples) -> None:
        if turns in ("last", "each") and samples.chats is None and len(samples.bounds) > 1:
            raise ValueError("the documents are texts, so leave out --turns (in Python, turns=)")
        write(fitter.fit(samples))

    with (
        FORMATS[format].writer(outputs[0], stored_type) as write,
        closing(batches),
        ThreadPoolExecutor(1) as writer,
    ):
        writing: Future[None] = writer.submit(lambda: None)
        for samples, stored_bytes, batch_skipped in batches:
            skipped = skipped.plus(batch_skipped)
            writing.result()
            writing = writer.submit(store, samples)
            if progress:
                progress(stored_bytes)
        writing.result()
        _check_not_empty(inputs, fitter, skipped)
    done = CorpusSummary(
        outputs, stored_type, fitter.documents, fitter.sequences, fitter.tokens, *skipped
    )
    done.labelled_tokens, done.unknown_tokens = fitter.labelled_tokens, fitter.unknown_tokens
    done.has_chats, done.length_percentiles = fitter.has_chats, percentiles(fitter.lengths)
    done.overlong, done.removed_tokens = fitter.overlong, fitter.removed_tokens
    done.unlabelled, done.left_out = fitter.unlabelled, tuple(left_out)
    return done


def _check_choices(
    format: OutputFormat, max_length: int | None, overlong: Overlong | None, turns: Turns | None
) -> None:
    if overlong is not None:
        choice("overlong", overlong, get_args(Overlong))
        if max_length is None:
            raise ValueError("--overlong needs --max-length (in Python, overlong= and max_length=)")
    if turns is not None:
        choice("turns", turns, get_args(Turns))
    if turns == "last" and format != "parquet":
        raise ValueError("labelling only the last turn needs Parquet output, which holds labels")


def _unknown_id(tok: Tokenizer) -> int | None:
    """The id that the model gives to unknown text, unless it is also BOS or EOS, as in CLIP."""
    unknown = tok.runtime.spec.model.unk_id
    return None if unknown in (tok.bos_id, tok.eos_id) else unknown


def _check_not_empty(inputs: list[Source], fitter: Fitter, skipped: Skipped) -> None:
    """Raise an error that gives the cause if there is nothing to train on."""
    if fitter.documents and fitter.labelled_tokens != 0:
        return
    where = inputs[0] if len(inputs) == 1 else f"the {len(inputs)} files"
    if fitter.overlong and fitter.policy == "drop" and not fitter.documents:
        raise ValueError(
            f"nothing is left of {where}: the shortest sample has {min(fitter.lengths):,} tokens, "
            f"and the most allowed is {fitter.max_length:,}"
        )
    if fitter.unlabelled or fitter.documents:
        too_late = (
            f"starts after the first {fitter.max_length:,} tokens, " if fitter.overlong else ""
        )
        raise ValueError(
            f"no token of {where} has a label: there is no assistant's turn, or each {too_late}"
            "has a weight of 0 or has reasoning that the chat template removes"
        )
    why = f" but bad ones; the first is {skipped.first}" if skipped.documents else ""
    raise ValueError(f"there are no documents in {where}{why}")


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
    tok: Tokenizer, read: Generator[Batch], chats: ChatBatchEncoder, options: dict[str, Any]
) -> Generator[tuple[Samples, int, Skipped]]:
    with closing(_prefetch(read)) as batches:
        for texts, stored_bytes, skipped in batches:
            if isinstance(texts, list) and texts and not isinstance(texts[0], str):
                yield chats.join(texts), stored_bytes, skipped
                continue
            # An empty batch gets no options, because a chat model may refuse eos=True.
            rows = tok.encode_batch(texts, **options) if len(texts) else tok.encode_batch([])
            yield Samples(rows.ids, rows.bounds), stored_bytes, skipped


def _refuse_chat(messages: Any, options: dict[str, Any]) -> NoReturn:
    raise ValueError("a chat, and Ray takes only texts; leave out --ray (in Python, ray=)")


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
