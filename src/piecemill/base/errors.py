"""The exceptions that piecemill adds to Python's own."""

from typing import NoReturn


class LoadError(ValueError):
    """A vocabulary cannot be used. The message names the file and the cause."""


class ConversionWarning(UserWarning):
    """A saved file cannot hold all of its source's rules. The message names the inputs affected."""


def unsupported(component: NoReturn) -> ValueError:
    """For the last case of a `match`. mypy reports a component that can reach it."""
    return ValueError(f"the component {type(component).__name__} is not supported here")
