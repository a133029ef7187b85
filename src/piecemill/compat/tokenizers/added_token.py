"""A drop-in replacement for `tokenizers.AddedToken`."""

from __future__ import annotations

from typing import Protocol

from piecemill import spec
from piecemill.calls.texts import check_text
from piecemill.pickles import restore

FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class AddedTokenLike(Protocol):
    """Either our `AddedToken` or that of `tokenizers`."""

    @property
    def content(self) -> str: ...
    @property
    def special(self) -> bool: ...
    @property
    def normalized(self) -> bool: ...


class AddedToken:
    """A token to add, with the rules for matching it.

    >>> AddedToken("<mask>", lstrip=True, special=True).normalized
    False
    """

    def __init__(
        self,
        content: str = "",
        single_word: bool = False,
        lstrip: bool = False,
        rstrip: bool = False,
        normalized: bool | None = None,
        special: bool = False,
    ) -> None:
        self.content, self.single_word, self.special = content, single_word, special
        self.lstrip, self.rstrip, self._normalized = lstrip, rstrip, normalized

    @property
    def normalized(self) -> bool:
        """Whether it matches normalized text. By default, only ordinary tokens do."""
        return not self.special if self._normalized is None else self._normalized

    def __reduce__(self) -> tuple[object, ...]:
        flags = self.single_word, self.lstrip, self.rstrip, self._normalized, self.special
        return restore, ("compat.AddedToken", self.content, *flags)

    def __str__(self) -> str:
        return self.content

    def __repr__(self) -> str:
        flags = ", ".join(f"{name}={getattr(self, name)}" for name in FLAGS)
        return f"AddedToken({self.content!r}, {flags})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AddedToken) and described(self) == described(other)

    def __hash__(self) -> int:
        return hash(described(self))


def described(token: AddedTokenLike, id: int = 0) -> spec.AddedToken:
    """Convert an `AddedToken` to the spec's form."""
    check_text("a token's content", token.content)
    return spec.AddedToken(id, token.content, *(bool(getattr(token, name)) for name in FLAGS))
