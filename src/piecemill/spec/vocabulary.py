"""Looking tokens and ids up, added tokens included."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial

from piecemill.spec import Spec
from piecemill.spec.added import id_count
from piecemill.spec.models import Vocab


class _Texts(dict[int, str | None]):
    """Remembers the text of each id that it has been asked for."""

    def __init__(self, added: dict[int, str], model: Vocab) -> None:
        self._added, self._model = added, model

    def __missing__(self, id: int) -> str | None:
        if (text := self._added.get(id) or self._model.token(id)) is not None:
            self[id] = text
        return text


class Vocabulary:
    """A spec's tokens by id and by text. Strings are made only when asked for."""

    def __init__(self, spec: Spec, earlier: Vocabulary | None = None) -> None:
        self.spec = spec
        self._model = spec.model.vocab
        self._added = {token.id: token.content for token in spec.added_tokens}
        self._texts = _Texts(self._added, self._model)
        # Making a string for every id takes longer than all else about adding a token.
        self._model_ids: Callable[[], dict[str, int]] = cache(partial(_ids_of, self._model))
        if earlier is not None and earlier._model is self._model:
            self._model_ids = earlier._model_ids

    def token(self, id: int) -> str | None:
        """The text of an id, or None."""
        return self._texts[id]

    def tokens(self, ids: Iterable[int]) -> list[str | None]:
        """`token` of each id."""
        return list(map(self._texts.__getitem__, ids))

    def id(self, token: str) -> int | None:
        """The id of a text, or None."""
        id = self._added_ids.get(token)
        return self._model_ids().get(token) if id is None else id

    @cached_property
    def ids(self) -> dict[str, int]:
        """Every token's id."""
        return self._model_ids() | self._added_ids

    @cached_property
    def _added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self.spec.added_tokens}

    @cached_property
    def size(self) -> int:
        """One more than the highest id."""
        return id_count(self.spec)

    def html(self, ids: Sequence[int]) -> str | None:
        """How a notebook shows these ids, where a subclass knows."""
        return None


def _ids_of(vocab: Vocab) -> dict[str, int]:
    return {token: id for id, token in enumerate(vocab.tokens()) if token is not None}
