"""Adds tokens to a spec, looks up their ids, and infers roles such as EOS from their names."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from piecemill.base import limits
from piecemill.spec import AddedToken, Spec

_CONVENTIONAL_NAMES = {
    "bos": ("<s>", "<bos>", "<|bos|>", "<|begin_of_text|>", "<|startoftext|>"),
    "eos": ("</s>", "<eos>", "<|eos|>", "<|end_of_text|>", "<|endoftext|>"),
    "pad": ("<pad>", "<|pad|>", "[PAD]"),
    "cls": ("[CLS]", "<cls>"),
    "sep": ("[SEP]", "<sep>"),
    "mask": ("[MASK]", "<mask>"),
}
# End-of-turn tokens. A chat model's EOS is often one of these, while its base model's EOS is still
# in the vocabulary. So if one of these is present, the EOS cannot be inferred from names.
_TURN_ENDS = """
    <|im_end|> <|eot_id|> <|eot|> <|end|> <|return|> <end_of_turn> <|end_of_turn|> <|endofturn|>
    <turn|> <|END_OF_TURN_TOKEN|> <end_of_utterance> <|EOT|> <｜end▁of▁sentence｜>
"""


def customary_roles(
    tokens: Sequence[AddedToken], roles: Sequence[str] = ("bos", "eos", "pad")
) -> dict[str, int]:
    """Infer roles from conventional names such as `<s>`. A role with two candidates is left out."""
    specials = {token.content: token.id for token in tokens if token.special}
    turn_ends = set(_TURN_ENDS.split())
    ends_turns = not turn_ends.isdisjoint(map(attrgetter("content"), tokens))
    found = {}
    for role in roles:
        ids = [specials[name] for name in _CONVENTIONAL_NAMES[role] if name in specials]
        if len(ids) == 1 and not (role == "eos" and ends_turns):
            found[role] = ids[0]
    return found


def with_added(spec: Spec, tokens: Sequence[AddedToken], first_free: int | None = None) -> Spec:
    """Return the spec with more added tokens, numbered as `tokenizers` does. `token.id` is ignored.

    A token whose text already has an id keeps that id and gets the new flags. Any other token gets
    the next id after the existing added tokens, but at least `first_free`, which defaults to the
    size of the model's vocabulary.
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
    # Special tokens that already share an id, as two in o200k_harmony do, must all be kept.
    names = {token.id: token.content for token in spec.added_tokens}
    aliases = [t for t in spec.added_tokens if t.special and t.content != names[t.id]]
    return replace(
        spec, added_tokens=tuple(sorted([*aliases, *by_id.values()], key=attrgetter("id")))
    )


def find_ids(spec: Spec, tokens: Sequence[str]) -> dict[str, int]:
    """Look up tokens among the added tokens and in the vocabulary. Omits missing ones."""
    if not (wanted := set(tokens)):
        return {}
    added = {token.content: token.id for token in spec.added_tokens if token.content in wanted}
    missing = [token for token in tokens if token not in added]
    found = spec.model.vocab.find(missing) if missing else {}
    return found | {token: added[token] for token in tokens if token in added}


def id_count(spec: Spec) -> int:
    """One more than the highest id."""
    return max(len(spec.model.vocab), 1 + max(map(attrgetter("id"), spec.added_tokens), default=-1))
