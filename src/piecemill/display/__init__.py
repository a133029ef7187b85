"""Showing tokens to people: in a terminal, on a page and in a notebook."""

from __future__ import annotations

from collections.abc import Sequence

from piecemill.spec.vocabulary import Vocabulary


class ShownVocabulary(Vocabulary):
    """Lets an `Encoding` show itself in a notebook, without knowing of this package."""

    def html(self, ids: Sequence[int]) -> str:
        from piecemill.display.page import notebook_cell

        return notebook_cell(ids, self)
