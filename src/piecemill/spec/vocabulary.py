"""Converts between token strings and ids, including added tokens."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial

from piecemill.spec import Spec
from piecemill.spec.added import id_count
from piecemill.spec.models import Vocab


class _Texts(dict[int, str | None]):
    """A cache from id to token string, filled on demand."""

    def __init__(self, added: dict[int, str], model: Callable[[], Vocab]) -> None:
        self._added, self._model = added, model

    def __missing__(self, id: int) -> str | None:
        if (text := self._added.get(id) or self._model().token(id)) is not None:
            self[id] = text
        return text


class Vocabulary:
    """A spec's tokens by id and by text. Strings are made only when asked for.

    Args:
        earlier: The vocabulary that this one was derived from, for example by adding tokens. The
            two share the model's lookup table.
        check_file: Called before the spec is read. If the spec is a view of a compiled file, it
            raises when that file has been overwritten.
    """

    def __init__(
        self,
        spec: Spec,
        earlier: Vocabulary | None = None,
        check_file: Callable[[], None] = lambda: None,
    ) -> None:
        self._spec = spec
        self.check_file: Callable[[], None] = earlier.check_file if earlier else check_file
        model = partial(_checked, spec.model.vocab, self.check_file)
        self._texts = _Texts({token.id: token.content for token in spec.added_tokens}, model)
        # Building the dict of all tokens would dominate the time of adding a token. So it is built
        # lazily, and shared with `earlier` if the model's vocabulary is the same.
        self._model_ids: Callable[[], dict[str, int]] = cache(partial(_ids_of, model))
        if earlier is not None and earlier._spec.model.vocab is spec.model.vocab:
            self._model_ids = earlier._model_ids

    @property
    def spec(self) -> Spec:
        """The spec, after checking that its compiled file (if any) has not changed."""
        self.check_file()
        return self._spec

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
        """HTML that shows these ids in a notebook. Only a subclass can provide it."""
        return None


def _checked(vocab: Vocab, check_file: Callable[[], None]) -> Vocab:
    check_file()
    return vocab


def _ids_of(model: Callable[[], Vocab]) -> dict[str, int]:
    return {token: id for id, token in enumerate(model().tokens()) if token is not None}
