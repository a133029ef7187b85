"""Converts the containers that texts may come in, and reports what is wrong with a bad text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from piecemill.base.core import HAS_CORE, core
from piecemill.base.lazy import np
from piecemill.rows.engine import Texts


def check_text(name: str, text: object) -> None:
    """Raise an error that names the argument unless it is a well-formed `str`."""
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}") from None
    try:
        text.encode()
    except UnicodeEncodeError as error:
        code, position = ord(text[error.start]), error.start
        message = f"{name} has a lone surrogate, U+{code:04X}, at position {position}"
        raise ValueError(message) from None


def explain(**arguments: object) -> None:
    """Raise an error for the first invalid text in the arguments, or return if all are valid.

    An argument whose name ends in "s", such as `texts`, is a batch. Any other is one text.
    """
    for name, value in arguments.items():
        if name.endswith("s") and isinstance(value, list | tuple):
            for row, text in enumerate(value):
                check_text(f"row {row} of {name}", text)
        elif isinstance(value, str) or name == "text" or (name == "pair" and value is not None):
            check_text(name, value)


def as_batch(texts: object, pairs: object, native: bool) -> tuple[Texts, Texts | None]:
    """Convert a batch's texts and pairs with `as_rows`, and check that their lengths match."""
    if pairs is None:
        return as_rows("texts", texts, native), None
    first = texts if isinstance(texts, str) else as_rows("texts", texts, native)
    second = as_rows("pairs", pairs, native)
    if isinstance(pairs, str) and not isinstance(texts, str):
        raise TypeError("pairs must hold one text for each of texts, not be one str")
    if not isinstance(first, str) and len(first) != len(second):
        raise ValueError(f"there are {len(first)} texts but {len(second)} pairs")
    return first, second


def as_tokens(tokens: object) -> list[str]:
    """The tokens to add as a list, after checking that each is a non-empty string."""
    rows = list(as_rows("tokens", tokens, native=False))
    explain(tokens=rows)
    if "" in rows:
        raise ValueError(f"row {rows.index('')} of tokens is empty")
    return rows


def as_rows(name: str, texts: Any, native: bool) -> Texts:
    """Convert texts to a list or tuple, or with `native` to a column for the core to read."""
    if isinstance(texts, list | tuple):
        return texts
    if isinstance(texts, str):
        return [texts]
    if getattr(texts, "ndim", 1) != 1 or hasattr(texts, "columns"):
        raise TypeError(f"{name} must be one column of strings, not a {type(texts).__name__}")
    if isinstance(texts, np.ndarray):
        is_masked = np.any(getattr(texts, "mask", False))
        in_place = native and texts.dtype.kind in "UT" and texts.dtype.isnative and not is_masked
        return core.Column.from_numpy(texts, name) if in_place else texts.tolist()
    if HAS_CORE and isinstance(texts, core.Column):
        return texts if native else [texts[row] for row in range(len(texts))]
    if (arrow := _as_arrow(texts)) is not None:
        if native and (column := core.Column.from_arrow(arrow, name)) is not None:
            return column
        if hasattr(arrow, "to_pylist"):
            return _listed(name, arrow)
    if isinstance(texts, bytes | bytearray | Mapping) or not isinstance(texts, Iterable):
        raise TypeError(f"{name} must be an iterable of str, not {type(texts).__name__}")
    return texts.tolist() if hasattr(texts, "tolist") else list(texts)


def _as_arrow(texts: Any) -> Any:
    """An object that exports the column to Arrow without converting it, or None."""
    # pandas can export any column, but has to convert one that holds Python objects.
    if type(texts).__module__.startswith("pandas"):
        in_arrow = str(getattr(texts.dtype, "storage", "")).startswith("pyarrow")
        return getattr(texts, "array", texts).__arrow_array__() if in_arrow else None
    exports = hasattr(texts, "__arrow_c_stream__") or hasattr(texts, "__arrow_c_array__")
    return texts if exports else None


def _listed(name: str, column: Any) -> list[Any]:
    """A pyarrow column as a list. Unlike pyarrow's, the error for bad UTF-8 gives the row."""
    rows: list[Any] = []
    try:
        return column.to_pylist()  # type: ignore[no-any-return]
    except UnicodeDecodeError:
        with suppress(UnicodeDecodeError):
            for value in column:
                rows.append(value.as_py())
        raise ValueError(f"row {len(rows)} of {name} is not UTF-8") from None
