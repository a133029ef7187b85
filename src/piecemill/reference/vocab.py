"""Vocabulary lookups that all the models share, including byte fallback and the unknown token."""

from __future__ import annotations

from typing import NamedTuple

from piecemill.spec.models import Kind, Model


class Piece(NamedTuple):
    """An id, and the characters of the word that it covers."""

    id: int
    start: int
    end: int


class Lookup:
    """Maps token strings to a model's ids.

    The methods take `forbidden`: the special ids that the current call does not let text produce.
    """

    def __init__(self, model: Model, kinds: tuple[Kind, ...] = (Kind.NORMAL,)) -> None:
        self.tokens = model.vocab.tokens()
        rows = [(token, id) for id, token in enumerate(self.tokens) if token is not None]
        self._kinds, self._unk_id = model.vocab.kinds, model.unk_id
        self.ids = {token: id for token, id in rows if self._kinds[id] in kinds}
        named = {token: id for token, id in rows if token.startswith("<0x")}
        self._byte_ids = [named.get(f"<0x{byte:02X}>") for byte in range(256)]

    def allows(self, id: int, forbidden: frozenset[int]) -> bool:
        """Whether text may produce this id."""
        return self._kinds[id] == Kind.NORMAL and id not in forbidden

    def get(self, text: str, forbidden: frozenset[int]) -> int | None:
        """The id of a token string, or None if it is missing or text may not produce it."""
        id = self.ids.get(text)
        return id if id is not None and self.allows(id, forbidden) else None

    def as_bytes(self, text: str, forbidden: frozenset[int]) -> list[int] | None:
        """The byte fallback tokens (such as `<0x41>`) for a text, or None if one is missing."""
        found = [self._byte_ids[byte] for byte in text.encode()]
        ids = [id for id in found if id is not None and id not in forbidden]
        return ids if len(ids) == len(found) else None

    def unknown(self, text: str) -> int:
        """The unknown token's id. If the model has none, raises a ValueError that quotes `text`."""
        if self._unk_id is None:
            raise ValueError(f"the vocabulary cannot spell {text[:40]!r} and has no unknown token")
        return self._unk_id
