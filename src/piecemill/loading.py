"""`piecemill.load`, which locates a source, reads it into a spec and builds a `Tokenizer`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from piecemill.calls.runtime import Backend, check_engine_options
from piecemill.formats import compiled
from piecemill.formats.files import blaming
from piecemill.tokenizer import Tokenizer, build


def load(
    source: object,
    *,
    backend: Backend = "auto",
    threads: int | None = None,
    revision: str | None = None,
    subfolder: str | os.PathLike[str] | None = None,
    token: str | bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
) -> Tokenizer:
    """Load a tokenizer and build all of its tables, or memory-map them from a compiled file.

    >>> import piecemill
    >>> piecemill.load("FacebookAI/xlm-roberta-base").encode("Hello world")
    [0, 35378, 8999, 2]

    Args:
        source: A Hub id, a model folder, a file, the name of a tiktoken encoding, or a tokenizer
            of `tokenizers`, `transformers`, `tiktoken` or `sentencepiece`.
        backend: "native" for the C++ core, "python" for the reference, or "auto", which falls
            back to the reference with a warning if the core cannot be imported.
        threads: The most threads that one call uses. By default, the CPUs this process may use.
        revision: A Hub branch, tag or commit.
        subfolder: The folder within a Hub model or a local folder that holds the tokenizer.
        token: A Hub access token. By default the one you are logged in with; False sends none.
        cache_dir: Where Hub files are kept. By default, huggingface_hub's cache.
        pattern: The pre-tokenizer regex of a tiktoken rank file, or the name of a common one.
        special_tokens: The special tokens of a tiktoken rank file, as a map from text to id.

    Raises:
        LoadError: The file is bad or holds something unsupported.
        FileNotFoundError: There is no such file.
    """
    check_engine_options(backend, threads)
    if path := compiled.find(source):
        if subfolder or any(given is not None for given in (revision, pattern, special_tokens)):
            raise ValueError(
                f"{path} is a compiled file, which takes no revision, subfolder, pattern or "
                "special_tokens"
            )
        with blaming(path):
            stored = compiled.read(path, wants_tables=backend != "python")
            return build(stored.spec, backend, threads, stored)
    from piecemill.formats import sources
    from piecemill.hub import download, locating

    place = download.Place(revision, subfolder, token, cache_dir)
    locating.check_place(place)
    sources.check_rank_options(pattern, special_tokens)
    for_ranks = pattern is not None or special_tokens is not None
    if isinstance(source, str | os.PathLike) and not _names_an_encoding(source):
        path, origin = locating.locate(source, place)
        if for_ranks:
            spec = sources.read_ranks(path, pattern, special_tokens)
        else:
            spec = sources.read_path(path, origin)
    elif for_ranks:
        raise ValueError(sources.RANKS_ONLY)
    elif revision is not None:
        raise ValueError("revision is only for Hub ids")
    elif subfolder:
        raise ValueError("subfolder is only for Hub ids and folders")
    else:
        from piecemill.formats.objects import read_encoding, read_object

        spec = read_encoding(source) if isinstance(source, str) else read_object(source)
    named = isinstance(source, str) or hasattr(source, "__fspath__")
    with blaming(source if named else type(source).__name__):
        return Tokenizer(spec, backend=backend, threads=threads)


def _names_an_encoding(source: object) -> bool:
    """Whether the source looks like "cl100k_base". "gpt2" does not, so it means the Hub's model."""
    if not isinstance(source, str) or not re.fullmatch(r"[a-z]+[0-9]+k_[a-z]+", source):
        return False
    return not os.path.lexists(source)
