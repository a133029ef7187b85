"""`Chunk`, the result of `Tokenizer.chunk`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from piecemill.budgets.chunks.headings import Headings
from piecemill.pickles import restore


class _Fields(NamedTuple):
    text: str
    start: int
    end: int
    n_tokens: int


class Chunk(_Fields):
    """A slice of a text, as `Tokenizer.chunk` returns it.

    It is a named tuple of the first four attributes. `headings` is available only by name, and is
    left out when chunks are unpacked or compared.

    >>> import piecemill
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> tok.chunk("# Tides\\n\\nThe tide turns. We sail at six.", 10)[1]
    Chunk(text='We sail at six.', start=25, end=40, n_tokens=5, headings=('Tides',))

    Attributes:
        text: The chunk's text, which equals `original[start:end]`.
        start: The index of its first character in the original text.
        end: The index just after its last character.
        n_tokens: `tok.count(text)`, so special tokens such as `[CLS]` are not included.
    """

    # The titles, or the `Headings` of the original text, which finds them on demand.
    _headings: tuple[str, ...] | Headings = ()

    def __new__(
        cls, text: str, start: int, end: int, n_tokens: int, headings: Iterable[str] = ()
    ) -> Chunk:
        self = tuple.__new__(cls, (text, start, end, n_tokens))
        self._headings = tuple(headings)
        return self

    @property
    def headings(self) -> tuple[str, ...]:
        """The titles above the chunk's first line of text, outermost first and without markup.

        They are found when first read. Until then the chunk keeps the original text in memory.
        """
        if not isinstance(found := self._headings, tuple):
            found = self._headings = found.above(self.start, self.end)
        return found

    def _replace(self, **changes: Any) -> Chunk:
        headings = changes.pop("headings", self.headings)
        return Chunk(*_Fields(*self)._replace(**changes), headings)

    __replace__ = _replace

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ("Chunk", *self, self.headings)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, headings={self.headings!r})"


def new_chunks(rows: Iterable[tuple[str, int, int, int]], text: str) -> list[Chunk]:
    """Make the chunks of one text. This is faster than calling `Chunk` for each."""
    chunks, headings = [], Headings(text)
    for row in rows:
        chunk = tuple.__new__(Chunk, row)
        chunk._headings = headings
        chunks.append(chunk)
    return chunks
