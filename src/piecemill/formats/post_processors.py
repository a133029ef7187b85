"""Builders for the post-processors that several formats and model families share."""

from __future__ import annotations

from collections.abc import Mapping

from piecemill.spec import FIRST, SECOND, PostProcessor, Roles, Slot


def bert(cls: int, sep: int) -> PostProcessor:
    """`[CLS] A [SEP] B [SEP]`, where `B [SEP]` has the type id 1."""
    single = (Slot(cls), Slot(FIRST), Slot(sep))
    return PostProcessor(single, (*single, Slot(SECOND, 1), Slot(sep, 1)))


def roberta(cls: int, sep: int) -> PostProcessor:
    """`<s> A </s></s> B </s>`."""
    single = (Slot(cls), Slot(FIRST), Slot(sep))
    return PostProcessor(single, (*single, Slot(sep), Slot(SECOND), Slot(sep)))


def xlnet(cls: int, sep: int) -> PostProcessor:
    """`A <sep> B <sep> <cls>`, where `B <sep>` has the type id 1 and `<cls>` has 2."""
    first, last = (Slot(FIRST), Slot(sep)), Slot(cls, 2)
    return PostProcessor((*first, last), (*first, Slot(SECOND, 1), Slot(sep, 1), last))


def ends(roles: Roles, bos: bool, eos: bool, second_type: int = 1) -> PostProcessor:
    """Add BOS before each text if `bos` is set, and EOS after it if `eos` is set."""
    if (bos and roles.bos is None) or (eos and roles.eos is None):
        raise ValueError(
            "add_bos_token or add_eos_token is on, but there is no such BOS or EOS token"
        )

    def around(text: int, type_id: int) -> tuple[Slot, ...]:
        ids = (roles.bos if bos else None, text, roles.eos if eos else None)
        return tuple(Slot(id, type_id) for id in ids if id is not None)

    return PostProcessor(around(FIRST, 0), around(FIRST, 0) + around(SECOND, second_type))


def parse(patterns: tuple[str, str], ids: Mapping[str, int | None]) -> PostProcessor:
    """Build a post-processor from patterns for one text and a pair, such as "bos $A $B:1 eos:1"."""
    known = {"$A": FIRST, "$B": SECOND, **ids}

    def slot(word: str) -> Slot:
        name, _, type_id = word.partition(":")
        if (id := known.get(name)) is None:
            raise ValueError(f"its class needs a {name} token, which the vocabulary lacks")
        return Slot(id, int(type_id or 0))

    single, pair = (tuple(map(slot, pattern.split())) for pattern in patterns)
    return PostProcessor(single, pair)
