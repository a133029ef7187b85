"""Showing tokens to people: in a terminal, on a page and in a notebook."""

from __future__ import annotations

from collections.abc import Sequence

from piecemill.spec.vocabulary import Vocabulary


class ShownVocabulary(Vocabulary):
    """Supplies the HTML view for `Encoding`, which cannot import this higher layer itself."""

    def html(self, ids: Sequence[int]) -> str:
        from piecemill.display.page import notebook_cell

        return notebook_cell(ids, self)
