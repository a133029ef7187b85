"""Giving ids to added tokens."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from piecemill import limits
from piecemill.spec import AddedToken, Spec

_CUSTOMARY = {
    "bos": ("<s>", "<bos>", "<|bos|>", "<|begin_of_text|>", "<|startoftext|>"),
    "eos": ("</s>", "<eos>", "<|eos|>", "<|end_of_text|>", "<|endoftext|>"),
    "pad": ("<pad>", "<|pad|>", "[PAD]"),
}


def customary_roles(specials: Mapping[str, int]) -> dict[str, int]:
    """The roles that the names of some special tokens show."""
    return {
        role: specials[name]
        for role, names in _CUSTOMARY.items()
        for name in reversed(names)
        if name in specials
    }


def with_added(spec: Spec, tokens: Sequence[AddedToken], first_free: int | None = None) -> Spec:
    """Add tokens as `tokenizers` does, whatever ids they come with.

    Text that already has an id keeps it and takes the new flags. Other text gets the next id
    after the added tokens, and at least `first_free`, by default the end of the vocabulary.
    """
    added = {token.content: token for token in spec.added_tokens}
    known = spec.model.vocab.find(token.content for token in tokens)
    first_free = len(spec.model.vocab) if first_free is None else first_free
    next_id = max([first_free, *(token.id + 1 for token in spec.added_tokens)])
    for token in tokens:
        limits.check("an added token's length", len(token.content.encode()), limits.TOKEN_BYTES)
        if earlier := added.get(token.content):
            special = token.special or earlier.special
            added[token.content] = replace(token, id=earlier.id, special=special)
        elif token.content in known:
            added[token.content] = replace(token, id=known[token.content])
        elif token.content:
            added[token.content] = replace(token, id=next_id)
            next_id += 1
    limits.check("the number of ids", next_id, limits.VOCABULARY_IDS)
    by_id = {token.id: token for token in added.values()}
    return replace(spec, added_tokens=tuple(by_id[id] for id in sorted(by_id)))


def find_ids(spec: Spec, tokens: Sequence[str]) -> dict[str, int]:
    """The ids of those of `tokens` that the spec has, added or not."""
    added = {token.content: token.id for token in spec.added_tokens}
    missing = [token for token in tokens if token not in added]
    found = spec.model.vocab.find(missing) if missing else {}
    return found | {token: added[token] for token in tokens if token in added}


def id_count(spec: Spec) -> int:
    """One more than the highest id."""
    return max([len(spec.model.vocab), *(token.id + 1 for token in spec.added_tokens)])
