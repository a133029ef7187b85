"""What every reader hands on: documents, and a count of the bad ones that it left out."""

from __future__ import annotations

from typing import Any, NamedTuple


class Skipped(NamedTuple):
    """How many bad documents were left out, and what was wrong with the first."""

    documents: int = 0
    first: str | None = None

    def plus(self, later: Skipped) -> Skipped:
        """These and some later ones."""
        return Skipped(self.documents + later.documents, self.first or later.first)


class Batch(NamedTuple):
    """Consecutive documents of one file."""

    # For `encode_batch` or `texts.as_rows`: a list of `str`, or a column. It may be empty.
    texts: Any
    # How many bytes of the file, as stored, they took.
    stored_bytes: int
    skipped: Skipped = Skipped()


class BadDocuments:
    """Stops at a bad document or, if told to skip, counts it towards the next batch."""

    def __init__(self, skip: bool) -> None:
        self.skip, self._skipped = skip, Skipped()

    def report(self, message: str) -> None:
        """Take note of one. The message says where it is and what is wrong."""
        if not self.skip:
            raise ValueError(message) from None
        self._skipped = self._skipped.plus(Skipped(1, message))

    def batch(self, texts: Any, stored_bytes: int) -> Batch:
        """A batch with those that were skipped since the last."""
        skipped, self._skipped = self._skipped, Skipped()
        return Batch(texts, stored_bytes, skipped)
