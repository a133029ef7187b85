"""Giving ids to added tokens."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from piecemill.base import limits
from piecemill.spec import AddedToken, Spec

_CUSTOMARY = {
    "bos": ("<s>", "<bos>", "<|bos|>", "<|begin_of_text|>", "<|startoftext|>"),
    "eos": ("</s>", "<eos>", "<|eos|>", "<|end_of_text|>", "<|endoftext|>"),
    "pad": ("<pad>", "<|pad|>", "[PAD]"),
    "cls": ("[CLS]", "<cls>"),
    "sep": ("[SEP]", "<sep>"),
    "mask": ("[MASK]", "<mask>"),
}
# A chat model's EOS is often one of these, and its base model's is then in the vocabulary too.
_TURN_ENDS = """
    <|im_end|> <|eot_id|> <|eot|> <|end|> <|return|> <end_of_turn> <|end_of_turn|> <|endofturn|>
    <turn|> <|END_OF_TURN_TOKEN|> <end_of_utterance> <|EOT|> <｜end▁of▁sentence｜>
"""


def customary_roles(
    tokens: Sequence[AddedToken], roles: Sequence[str] = ("bos", "eos", "pad")
) -> dict[str, int]:
    """The roles that the names of special tokens show. One with two candidates stays open."""
    specials = {token.content: token.id for token in tokens if token.special}
    turn_ends = set(_TURN_ENDS.split())
    ends_turns = not turn_ends.isdisjoint(map(attrgetter("content"), tokens))
    found = {}
    for role in roles:
        ids = [specials[name] for name in _CUSTOMARY[role] if name in specials]
        if len(ids) == 1 and not (role == "eos" and ends_turns):
            found[role] = ids[0]
    return found


def with_added(spec: Spec, tokens: Sequence[AddedToken], first_free: int | None = None) -> Spec:
    """Add tokens as `tokenizers` does, whatever ids they come with.

    Text that already has an id keeps it and takes the new flags. Other text gets the next id
    after the added tokens, and at least `first_free`, by default the end of the vocabulary.
    """
    added = {token.content: token for token in spec.added_tokens}
    contents = [token.content for token in tokens]
    known = spec.model.vocab.find(contents)
    first_free = len(spec.model.vocab) if first_free is None else first_free
    next_id = max([first_free, *(token.id + 1 for token in spec.added_tokens)])
    longest = max(map(len, map(str.encode, contents)), default=0)
    limits.check("an added token's length", longest, limits.TOKEN_BYTES)
    for token in tokens:
        if earlier := added.get(token.content):
            special = token.special or earlier.special
            visible = earlier.visible and not token.special
            added[token.content] = replace(token, id=earlier.id, special=special, visible=visible)
        elif token.content in known:
            added[token.content] = replace(token, id=known[token.content])
        elif token.content:
            added[token.content] = token if token.id == next_id else replace(token, id=next_id)
            next_id += 1
    limits.check("the number of ids", next_id, limits.VOCABULARY_IDS)
    by_id = {token.id: token for token in added.values()}
    # Special tokens that came with one id, as two of o200k_harmony's do, all keep it.
    names = {token.id: token.content for token in spec.added_tokens}
    twins = [t for t in spec.added_tokens if t.special and t.content != names[t.id]]
    return replace(
        spec, added_tokens=tuple(sorted([*twins, *by_id.values()], key=attrgetter("id")))
    )


def find_ids(spec: Spec, tokens: Sequence[str]) -> dict[str, int]:
    """The ids of those of `tokens` that the spec has, added or not."""
    if not (wanted := set(tokens)):
        return {}
    added = {token.content: token.id for token in spec.added_tokens if token.content in wanted}
    missing = [token for token in tokens if token not in added]
    found = spec.model.vocab.find(missing) if missing else {}
    return found | {token: added[token] for token in tokens if token in added}


def id_count(spec: Spec) -> int:
    """One more than the highest id."""
    return max(len(spec.model.vocab), 1 + max(map(attrgetter("id"), spec.added_tokens), default=-1))
