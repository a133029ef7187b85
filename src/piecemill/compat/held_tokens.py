"""The added tokens that a live `tokenizers.Tokenizer` really matches.

Its listing does not show them all: what a token matches also depends on how it was added, and on
the normalizer of that time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from msgspec.structs import replace

from piecemill.compat.added_token import described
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
        if _shows_normalized_tokens():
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

    def read(self, backend: Any) -> tuple[AddedToken, ...]:
        """A token for each text that is matched. Raises ValueError if that cannot be told."""
        listing = backend.get_added_tokens_decoder()
        rivals = defaultdict(list)
        with settings_aside(backend):
            entries = _shown(backend, listing) if _shows_normalized_tokens() else self._history
            raw_texts = {content for content, entry in entries.items() if entry.raw}
            for content, (id, special, raw, normalized) in entries.items():
                if normalized == "":
                    raise ValueError(f"the added token {content!r} normalizes to nothing")
                token = replace(described(listing[id], id), special=special, verbatim=True)
                if raw:
                    rivals[content, False].append((content, token))
                if normalized:
                    rivals[normalized, True].append((content, token))
            held = [
                replace(_winner(backend, text, tokens, raw_texts), content=text, normalized=late)
                for (text, late), tokens in rivals.items()
            ]
        return tuple(sorted(held, key=lambda token: (token.id, token.content, token.normalized)))


@contextmanager
def settings_aside(backend: Any) -> Iterator[None]:
    """Lets `backend` encode plainly for a while. The caller holds the mirrors' lock."""
    truncation, padding, split = backend.truncation, backend.padding, backend.encode_special_tokens
    _configure(backend, None, None, False)
    try:
        yield
    finally:
        _configure(backend, truncation, padding, split)
        # A model goes on using its cached words after it is changed, so ours must not stay.
        if hasattr(backend.model, "_clear_cache"):
            backend.model._clear_cache()


def _configure(backend: Any, truncation: Any, padding: Any, split: bool) -> None:
    if backend.truncation != truncation:
        backend.enable_truncation(**truncation) if truncation else backend.no_truncation()
    if backend.padding != padding:
        backend.enable_padding(**padding) if padding else backend.no_padding()
    if backend.encode_special_tokens != split:
        backend.encode_special_tokens = split


@cache
def _shows_normalized_tokens() -> bool:
    """Whether `id_to_token` gives the text that a normalized token matches, as from 0.23."""
    library = import_module("tokenizers")
    trial = library.Tokenizer(library.models.BPE())
    trial.normalizer = library.normalizers.Lowercase()
    trial.add_tokens(["A"])
    return bool(trial.id_to_token(0) == "a")


def _shown(backend: Any, listing: dict[int, Any]) -> dict[str, _Entry]:
    entries = {}
    for id, token in listing.items():
        content, name = token.content, backend.id_to_token(id)
        # A token stays special when it is added again as an ordinary one. `decode` shows that
        # only of one that goes by its own name.
        special = token.special or (
            is_skipped(backend, id) if name == content else _is_split(backend, id, content, name)
        )
        normalized = name if token.normalized else None
        entries[content] = _Entry(id, special, not token.normalized, normalized)
    return entries


def is_skipped(backend: Any, id: int) -> bool:
    """Whether `decode` leaves an id out when it skips special tokens."""
    # Twice, as a decoder may drop a lone space.
    return bool(backend.decode([id, id], True) != backend.decode([id, id], False))


def _is_split(backend: Any, id: int, *texts: str) -> bool:
    """Whether the token stops matching when special tokens are to be split."""
    for text in texts:
        if id in (whole := _ids(backend, text)):
            _configure(backend, None, None, True)
            split = _ids(backend, text)
            _configure(backend, None, None, False)
            return split != whole
    return False


def _winner(
    backend: Any, text: str, rivals: list[tuple[str, AddedToken]], raw: set[str]
) -> AddedToken:
    """The one that takes a text which several tokens match. From 0.23 that is by hash order."""
    tokens = {token.id: token for _, token in rivals}
    if len(tokens) == 1:
        return rivals[0][1]
    contents = [content for content, _ in rivals]
    # A spelling that is itself a raw token would show that token, and not the winner.
    for spelling in (*contents, text):
        if spelling not in raw and len(found := tokens.keys() & _ids(backend, spelling)) == 1:
            return tokens[found.pop()]
    raise ValueError(f"the added tokens {contents} normalize to the same text")


def _ids(backend: Any, text: str) -> list[int]:
    try:
        return list(backend.encode(text, add_special_tokens=False).ids)
    except Exception:  # `tokenizers` raises no narrower class for a word that it lacks.
        return []
