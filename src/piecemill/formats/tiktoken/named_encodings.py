"""Gets encodings by name from `tiktoken`, which downloads, verifies and caches them."""

from __future__ import annotations

import errno
from typing import Any, TypedDict

from piecemill.base.errors import LoadError
from piecemill.base.extras import require


class Definition(TypedDict):
    """The arguments of `tiktoken.Encoding` that decide its ids."""

    pat_str: str
    mergeable_ranks: dict[bytes, int]
    special_tokens: dict[str, int]


def definition_of(encoding: Any) -> Definition:
    """The arguments from which a `tiktoken.Encoding` was built."""
    return Definition(
        pat_str=encoding._pat_str,
        mergeable_ranks=encoding._mergeable_ranks,
        special_tokens=encoding._special_tokens,
    )


def arguments(name: str) -> dict[str, Any]:
    """The arguments of a named `tiktoken.Encoding`, if possible without building its tables."""
    registry = require("tiktoken.registry", "tiktoken", f"The encoding {name!r}")
    if name in registry.list_encoding_names() and name not in registry.ENCODINGS:
        return dict(registry.ENCODING_CONSTRUCTORS[name]())
    encoding = registry.get_encoding(name)
    return {"name": encoding.name, **definition_of(encoding)}


def fetch(name: str) -> Definition:
    """Like `arguments`, but raises the errors that `load` documents instead of tiktoken's."""
    names = require("tiktoken", "tiktoken", f"The encoding {name!r}").list_encoding_names()
    if name not in names:
        cause = f"No such file or folder, and tiktoken's encodings are {', '.join(names)}"
        raise FileNotFoundError(errno.ENOENT, cause, name)
    try:
        given = arguments(name)
    except OSError as error:
        raise LoadError(
            f"{name}: it is not in tiktoken's cache, which TIKTOKEN_CACHE_DIR names, and could "
            f"not be fetched ({type(error).__name__}: {error})"
        ) from error
    return Definition(
        pat_str=given["pat_str"],
        mergeable_ranks=given["mergeable_ranks"],
        special_tokens=given["special_tokens"],
    )
