"""The exceptions that piecemill adds to Python's own."""

from typing import NoReturn


class LoadError(ValueError):
    """A tokenizer cannot be loaded, because its file is invalid, unsupported or inaccessible.

    The message names the file and the cause.

    >>> import piecemill, tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "tokenizer.json").write_text("{")
    ...     piecemill.load(folder)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    piecemill.base.errors.LoadError: ...tokenizer.json...
    """


class NoLabelsError(ValueError):
    """A chat has nothing to train on, so `chat_sample` gives no sample for it.

    >>> import piecemill
    >>> tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> tok.chat_sample([{"role": "user", "content": "Hi"}])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    piecemill.base.errors.NoLabelsError: ...
    """


class ConversionWarning(UserWarning):
    """`Tokenizer.save` wrote a file that cannot express every rule of the original tokenizer.

    The message says which inputs may be affected. To make it an error, call
    `warnings.simplefilter("error", piecemill.ConversionWarning)`.
    """


def unsupported(component: NoReturn) -> ValueError:
    """The error for the default case of a `match` over components.

    The parameter's type is `NoReturn`, so mypy reports any component that the `match` forgets.
    """
    return ValueError(f"the component {type(component).__name__} is not supported here")
