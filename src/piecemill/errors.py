"""The exceptions that piecemill adds to Python's own."""


class LoadError(ValueError):
    """A vocabulary cannot be used. The message names the file and the cause."""


class ConversionWarning(UserWarning):
    """A saved file cannot hold all of its source's rules. The message names the inputs affected."""
