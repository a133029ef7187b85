"""Reads Mistral's `tekken.json`: tiktoken ranks whose ids start after the special tokens."""

from __future__ import annotations

from typing import Annotated

import msgspec
from msgspec.structs import replace

from piecemill.base import limits
from piecemill.formats import tiktoken
from piecemill.spec import Roles, Spec
from piecemill.spec.component import Count

# Files up to version 7 may leave their special tokens out, and then have these.
_LAST_WITHOUT_LIST = 7
_UNLISTED = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]
    [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]
    [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]
"""
_ROLES = {"bos": "<s>", "eos": "</s>", "pad": "<pad>", "unk": "<unk>"}


class _Config(msgspec.Struct):
    pattern: str
    default_vocab_size: Count
    default_num_special_tokens: Count
    version: Annotated[str, msgspec.Meta(pattern=r"^v[0-9]{1,9}$")]


class _Token(msgspec.Struct, gc=False):
    rank: int
    token_bytes: bytes


class _Special(msgspec.Struct):
    rank: int
    token_str: Annotated[str, msgspec.Meta(min_length=1)]


class _File(msgspec.Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Special] | None = None


def read(data: bytes) -> Spec:
    """The spec that gives mistral-common's ids. Raises ValueError or a msgspec error."""
    try:
        file = msgspec.json.decode(data, type=_File)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not a valid tekken file of Mistral's: {error}") from None
    size, first = file.config.default_vocab_size, file.config.default_num_special_tokens
    limits.check("the number of ids", size, limits.VOCABULARY_IDS)
    if not 0 < size - first <= len(file.vocab):
        raise ValueError(
            f"its config asks for {size:,} ids, {first:,} of them special, "
            f"and it has {len(file.vocab):,} tokens"
        )
    used = file.vocab[: size - first]
    _check_order("vocab", [token.rank for token in used])
    specials = _specials(file)
    tokens = [token.token_bytes for token in used]
    split = tiktoken.keeping_matches(file.config.pattern)
    spec = tiktoken.to_spec(tokens, range(first, size), split, specials)
    return replace(spec, roles=Roles(**{role: specials.get(text) for role, text in _ROLES.items()}))


def _check_order(key: str, ranks: list[int]) -> None:
    if ranks != list(range(len(ranks))):
        place = next(place for place, rank in enumerate(ranks) if place != rank)
        raise ValueError(f"entry {place} of {key} has the rank {ranks[place]}")


def _specials(file: _File) -> dict[str, int]:
    count, version = file.config.default_num_special_tokens, file.config.version
    if file.special_tokens is not None:
        _check_order("special_tokens", [token.rank for token in file.special_tokens])
        names = [token.token_str for token in file.special_tokens]
    elif int(version[1:]) <= _LAST_WITHOUT_LIST:
        names = _UNLISTED.split()
    else:
        raise ValueError(f"special_tokens is missing, which a file of version {version} must have")
    if len(names) > count:
        raise ValueError(f"it has {len(names):,} special tokens, and ids for only {count:,}")
    specials: dict[str, int] = {}
    for id, name in enumerate([*names, *(f"<SPECIAL_{id}>" for id in range(len(names), count))]):
        if specials.setdefault(name, id) != id:
            raise ValueError(f"duplicate token {name!r}: it has the ids {specials[name]} and {id}")
    return specials
