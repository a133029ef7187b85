"""The batches that every reader yields: documents, and a count of the bad ones that it skipped."""

from __future__ import annotations

from typing import Any, NamedTuple


class Skipped(NamedTuple):
    """How many bad documents were left out, and what was wrong with the first."""

    documents: int = 0
    first: str | None = None

    def plus(self, later: Skipped) -> Skipped:
        """Add the counts, and keep the earlier message."""
        return Skipped(self.documents + later.documents, self.first or later.first)


class Batch(NamedTuple):
    """Consecutive documents of one file."""

    # For `encode_batch` or `texts.as_rows`: a list of `str`, or a column. It may be empty.
    texts: Any
    # The batch's size in the file, before decompression. It drives the progress bar.
    stored_bytes: int
    skipped: Skipped = Skipped()


class BadDocuments:
    """Raises an error at a bad document or, with `skip`, counts it in the next batch."""

    def __init__(self, skip: bool) -> None:
        self.skip, self._skipped = skip, Skipped()

    def report(self, message: str) -> None:
        """Handle one bad document. The message says where it is and what is wrong with it."""
        if not self.skip:
            raise ValueError(message) from None
        self._skipped = self._skipped.plus(Skipped(1, message))

    def batch(self, texts: Any, stored_bytes: int) -> Batch:
        """Make a batch, with the count of documents skipped since the previous batch."""
        skipped, self._skipped = self._skipped, Skipped()
        return Batch(texts, stored_bytes, skipped)
