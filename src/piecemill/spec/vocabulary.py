"""Looking tokens and ids up, added tokens included."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from piecemill.spec import Spec
from piecemill.spec.added import id_count


class Vocabulary:
    """A spec's tokens by id and by text. Strings are made only when asked for."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._model = spec.model.vocab
        self._added = {token.id: token.content for token in spec.added_tokens}

    def token(self, id: int) -> str | None:
        """The text of an id, or None."""
        return self._added.get(id) or self._model.token(id)

    @cached_property
    def ids(self) -> dict[str, int]:
        """Every token's id."""
        ids = {token: id for id, token in enumerate(self._model.tokens()) if token is not None}
        ids.update((token, id) for id, token in self._added.items())
        return ids

    @cached_property
    def size(self) -> int:
        """One more than the highest id."""
        return id_count(self.spec)

    def html(self, ids: Sequence[int]) -> str | None:
        """How a notebook shows these ids, where a subclass knows."""
        return None
