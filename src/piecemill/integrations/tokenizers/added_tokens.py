"""The added tokens that a live `tokenizers.Tokenizer` really matches.

Its listing does not show them all: what a token matches also depends on how it was added, and on
the normalizer of that time.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from piecemill.compat.tokenizers.added_token import described
from piecemill.integrations.tokenizers.observer import Observer, is_skipped, shows_normalized_tokens
from piecemill.spec import AddedToken


class _Entry(NamedTuple):
    id: int
    special: bool
    # Whether it is looked for in the original text, and as what in the normalized text.
    raw: bool
    normalized: str | None


class HeldTokens:
    """Follows the added tokens of one `tokenizers.Tokenizer`, which each method is given."""

    def __init__(self, backend: Any) -> None:
        self._history: dict[str, _Entry] = {}
        self.note_addition(backend)

    def note_addition(self, backend: Any) -> None:
        """To be called after each addition, as `tokenizers` before 0.23 shows too little later.

        There a token that is added again also goes on matching as it did, and a special one only
        so. Every addition normalizes all tokens afresh, and a new normalizer does not.
        """
        if shows_normalized_tokens():
            return
        normalizer = backend.normalizer
        normalize = str if normalizer is None else normalizer.normalize_str
        for id, token in backend.get_added_tokens_decoder().items():
            earlier = self._history.get(token.content)
            if earlier and earlier.special:
                continue
            special = token.special or (not earlier and is_skipped(backend, id))
            # One that is special against its listing was first added as such, so by default raw.
            normalized = token.normalized and special == token.special
            entry = earlier or _Entry(id, special, False, None)
            entry = entry._replace(normalized="") if normalized else entry._replace(raw=True)
            self._history[token.content] = entry._replace(special=special)
        for content, entry in self._history.items():
            if entry.normalized is not None:
                self._history[content] = entry._replace(normalized=normalize(content))

    def read(self, observer: Observer) -> tuple[AddedToken, ...]:
        """A token for each text that is matched. Raises ValueError if that cannot be told."""
        listing = observer.backend.get_added_tokens_decoder()
        if shows_normalized_tokens():
            self._history = self._shown(observer.backend, listing)
        raw_texts = {content for content, entry in self._history.items() if entry.raw}
        rivals = defaultdict(list)
        for content, (id, special, raw, normalized) in self._history.items():
            if normalized == "":
                raise ValueError(f"the added token {content!r} normalizes to nothing")
            token = replace(described(listing[id], id), special=special, verbatim=True)
            if raw:
                rivals[content, False].append((content, token))
            if normalized:
                rivals[normalized, True].append((content, token))
        held = [
            replace(_winner(observer, text, tokens, raw_texts), content=text, normalized=late)
            for (text, late), tokens in rivals.items()
        ]
        return tuple(sorted(held, key=lambda token: (token.id, token.content, token.normalized)))

    def _shown(self, backend: Any, listing: dict[int, Any]) -> dict[str, _Entry]:
        entries = {}
        for id, token in listing.items():
            content, name = token.content, backend.id_to_token(id)
            # A token stays special when it is added again as an ordinary one. `decode` shows that
            # only of one that goes by its own name.
            earlier = self._history.get(content)
            special = token.special or (
                is_skipped(backend, id) if name == content else bool(earlier and earlier.special)
            )
            normalized = name if token.normalized else None
            entries[content] = _Entry(id, special, not token.normalized, normalized)
        return entries


def shows_which_are_special(backend: Any) -> bool:
    """Whether `HeldTokens.read` is sure of that. If not, only splitting special tokens tells."""
    listing = backend.get_added_tokens_decoder()
    return all(
        token.special or backend.id_to_token(id) == token.content for id, token in listing.items()
    )


def _winner(
    observer: Observer, text: str, rivals: list[tuple[str, AddedToken]], raw: set[str]
) -> AddedToken:
    """The one that takes a text which several tokens match. From 0.23 that is by hash order."""
    tokens = {token.id: token for _, token in rivals}
    # Until the tokenizer can be observed, the self-check lets no call use this answer.
    if len(tokens) == 1 or not observer.modes:
        return rivals[0][1]
    contents, split = [content for content, _ in rivals], observer.modes[0]
    # A spelling that is itself a raw token would show that token, and not the winner.
    for spelling in (*contents, text):
        if spelling not in raw:
            with suppress(Exception):  # `tokenizers` raises no narrower class for an unknown word.
                if len(found := tokens.keys() & observer.ids(spelling, split)) == 1:
                    return tokens[found.pop()]
    # Special tokens do not match while they are split, so the winner is one of those.
    specials = [token for token in tokens.values() if token.special]
    if split and len(specials) == 1:
        return specials[0]
    raise ValueError(f"the added tokens {contents} normalize to the same text")
