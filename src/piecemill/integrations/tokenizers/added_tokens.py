"""Works out which added tokens a live `tokenizers.Tokenizer` really matches.

Its listing, `get_added_tokens_decoder`, is not enough. The text that a token matches also depends
on how the token was added, and on the normalizer at that time.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from piecemill.compat.tokenizers.added_token import AddedTokenLike, described
from piecemill.integrations.tokenizers.observer import Observer, is_skipped, shows_normalized_tokens
from piecemill.integrations.tokenizers.protocols import Backend
from piecemill.spec import AddedToken


class _Entry(NamedTuple):
    id: int
    special: bool
    # Whether the token is matched in the original text, and what it matches in normalized text.
    raw: bool
    normalized: str | None


class AddedTokenTracker:
    """Tracks the added tokens of one `tokenizers.Tokenizer`, without keeping it alive."""

    def __init__(self, backend: Backend) -> None:
        self._history: dict[str, _Entry] = {}
        self.note_addition(backend)

    def note_addition(self, backend: Backend) -> None:
        """Call this after each addition, because `tokenizers` before 0.23 hides the history later.

        In those releases a token that is added again with other flags also keeps matching in the
        old way, and a special token matches only in the old way. Every addition normalizes all
        tokens again, but setting a new normalizer does not.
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
            # A token that is special although it is not listed so was first added as a special
            # token, and those match the original text by default.
            normalized = token.normalized and special == token.special
            entry = earlier or _Entry(id, special, False, None)
            entry = entry._replace(normalized="") if normalized else entry._replace(raw=True)
            self._history[token.content] = entry._replace(special=special)
        for content, entry in self._history.items():
            if entry.normalized is not None:
                self._history[content] = entry._replace(normalized=normalize(content))

    def read(self, observer: Observer) -> tuple[AddedToken, ...]:
        """One token for each text that is matched. Raises ValueError if that cannot be told."""
        listing = observer.backend.get_added_tokens_decoder()
        if shows_normalized_tokens():
            self._history = self._shown(observer.backend, listing)
        raw_texts = {content for content, entry in self._history.items() if entry.raw}
        candidates = defaultdict(list)
        for content, (id, special, raw, normalized) in self._history.items():
            if normalized == "":
                raise ValueError(f"the added token {content!r} normalizes to nothing")
            token = replace(described(listing[id], id), special=special, verbatim=True)
            if raw:
                candidates[content, False].append((content, token))
            if normalized:
                candidates[normalized, True].append((content, token))
        held = [
            replace(_winner(observer, text, tokens, raw_texts), content=text, normalized=late)
            for (text, late), tokens in candidates.items()
        ]
        return tuple(sorted(held, key=lambda token: (token.id, token.content, token.normalized)))

    def _shown(self, backend: Backend, listing: dict[int, AddedTokenLike]) -> dict[str, _Entry]:
        entries = {}
        for id, token in listing.items():
            content, name = token.content, backend.id_to_token(id)
            # A special token stays special when it is added again as an ordinary one. `decode`
            # reveals that only if normalizing leaves the token's text unchanged.
            earlier = self._history.get(content)
            special = token.special or (
                is_skipped(backend, id) if name == content else bool(earlier and earlier.special)
            )
            normalized = name if token.normalized else None
            entries[content] = _Entry(id, special, not token.normalized, normalized)
        return entries


def shows_which_are_special(backend: Backend) -> bool:
    """Whether the tracker can tell which tokens are special without encoding any text."""
    listing = backend.get_added_tokens_decoder()
    return all(
        token.special or backend.id_to_token(id) == token.content for id, token in listing.items()
    )


def _winner(
    observer: Observer, text: str, candidates: list[tuple[str, AddedToken]], raw: set[str]
) -> AddedToken:
    """The token that wins when several match one text. From 0.23, hash order decides that."""
    tokens = {token.id: token for _, token in candidates}
    # Until the tokenizer can be observed, the self-check lets no call use this answer.
    if len(tokens) == 1 or not observer.modes:
        return candidates[0][1]
    contents, split = [content for content, _ in candidates], observer.modes[0]
    # A spelling that is itself a raw token would encode as that token, and hide the winner.
    for spelling in (*contents, text):
        if spelling not in raw:
            with suppress(Exception):  # `tokenizers` raises no narrower class for an unknown word.
                if len(found := tokens.keys() & observer.ids(spelling, split)) == 1:
                    return tokens[found.pop()]
    # No candidate matched while special tokens were being split, so the winner is special.
    specials = [token for token in tokens.values() if token.special]
    if split and len(specials) == 1:
        return specials[0]
    raise ValueError(f"the added tokens {contents} normalize to the same text")
