"""Reads tiktoken rank files. Each line has a token in base64, a space and the token's rank."""

from __future__ import annotations

import binascii
import codecs
import re
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from piecemill.base import limits
from piecemill.formats import columns
from piecemill.formats.rust_regex import to_oniguruma
from piecemill.formats.tiktoken.named_encodings import Definition
from piecemill.spec import AddedToken, Roles, Spec, patterns
from piecemill.spec.added import customary_roles
from piecemill.spec.component import BYTE_ALPHABET, ByteLevel, Pattern
from piecemill.spec.models import BPE, Kind, Vocab
from piecemill.spec.pre_tokenizers import Split

_BAD_LINE = re.compile(rb"\n(?![A-Za-z0-9+/]*={0,2}[ \t]+\d{1,9}[ \t\r]*\n|[ \t\r]*(?:\n|\Z))")
_BYTE_LEVEL_SIZES = np.array([len(character.encode()) for character in BYTE_ALPHABET], np.uint8)
_EOT = "<|endoftext|>"
_NAMES = ", ".join(patterns.NAMED)


def read(data: bytes, pattern: str | None, special_tokens: Mapping[str, int] | None) -> Spec:
    """The spec that gives `tiktoken`'s ids. Raises ValueError for a bad file."""
    tokens, ranks = _parse(data)
    if pattern is None:
        raise ValueError(
            f"a tiktoken rank file has no split pattern: give `pattern`, a regex or one of {_NAMES}"
        )
    specials = {text: int(id) for text, id in (special_tokens or {}).items()}
    return to_spec(tokens, ranks, _split(pattern), specials)


def of_definition(definition: Definition) -> Spec:
    """Build the spec from the arguments of a `tiktoken.Encoding`."""
    ranks, split = definition["mergeable_ranks"], keeping_matches(definition["pat_str"])
    specials = definition["special_tokens"]
    spec = to_spec([*ranks], [*ranks.values()], split, specials)
    # EOS is tiktoken's `eot_token`, even if other tokens end the turns of a chat.
    return replace(spec, roles=replace(spec.roles, eos=specials.get(_EOT, spec.roles.eos)))


def to_spec(
    tokens: Sequence[bytes], ranks: Sequence[int], split: Split, specials: Mapping[str, int]
) -> Spec:
    """Build a spec. If special tokens share an id, all match, and the id decodes as the first."""
    if "" in specials:
        raise ValueError("a special token is empty")
    vocab = _vocab(tokens, ranks, {id: text for text, id in specials.items()})
    columns.check_tokens(vocab)
    if missing := set(BYTE_ALPHABET) - vocab.find(BYTE_ALPHABET).keys():
        byte = min(map(BYTE_ALPHABET.index, missing))
        raise ValueError(f"the file is incomplete: no token is the byte 0x{byte:02X}")
    # A spec decodes a shared id as its last token, so reverse the order of tokens that tie.
    texts = sorted(specials, key=specials.__getitem__, reverse=True)[::-1]
    added = tuple(AddedToken(specials[text], text, special=True) for text in texts)
    return Spec(
        model=BPE(
            vocab=vocab, scores=(-np.arange(len(vocab), dtype="<f8")).tobytes(), ignore_merges=True
        ),
        added_tokens=added,
        pre_tokenizers=(split, ByteLevel(use_regex=False)),
        decoders=(ByteLevel(),),
        roles=Roles(**customary_roles(added)),
    )


def _split(pattern: str) -> Split:
    name = pattern.removesuffix("_base")
    if name in patterns.NAMED:
        return Split(Pattern(regex=patterns.NAMED[name]))
    # As a regex, a mistyped name would match nothing and so drop all text.
    if re.fullmatch(r"[\w .-]*", pattern):
        raise ValueError(f"unknown pattern {pattern!r}: give a regex or one of {_NAMES}")
    return keeping_matches(pattern)


def keeping_matches(regex: str) -> Split:
    """The pre-tokenizer for a `tiktoken` regex. As in `tiktoken`, unmatched text is dropped."""
    if (translated := to_oniguruma(regex)) in (*patterns.NAMED.values(), patterns.TEKKEN):
        return Split(Pattern(regex=translated))  # These match all of any text.
    return Split(Pattern(regex=translated), "Removed", invert=True)


def _parse(data: bytes) -> tuple[list[bytes], list[int]]:
    framed = b"\n%b\n" % (data if b"\n" in data else data.replace(b"\r", b"\n"))
    if bad := _BAD_LINE.search(framed):
        number = framed.count(b"\n", 0, bad.end())
        line = framed[bad.end() : bad.end() + 60].partition(b"\n")[0].decode(errors="replace")
        raise ValueError(f"line {number}, {line!r}, is cut off or is not a base64 token and a rank")
    fields = data.split()
    if len(fields) % 2:
        raise ValueError("a line has a rank but no token")
    try:
        return list(map(binascii.a2b_base64, fields[::2])), list(map(int, fields[1::2]))
    except binascii.Error as error:
        raise ValueError(f"a token is not valid base64: {error}") from None


def _vocab(tokens: Sequence[bytes], ranks: Sequence[int], specials: Mapping[int, str]) -> Vocab:
    """The tokens by rank, in the byte-level alphabet, with gaps at the ids of special tokens."""
    ids = np.array([*ranks, *specials], np.int64)
    if ids.min(initial=0) < 0:
        raise ValueError(f"the id {ids.min()} is negative")
    limits.check("the number of ids", int(ids.max(initial=0)) + 1, limits.VOCABULARY_IDS)
    if (counts := np.bincount(ids, minlength=1)).max() > 1:
        id = counts.argmax()
        first, second, *_ = ([*tokens, *specials.values()][at] for at in np.flatnonzero(ids == id))
        raise ValueError(f"duplicate id {id}: both {first!r} and {second!r} have it")
    ids = ids[: len(ranks)]
    if (np.diff(ids) < 0).any():
        tokens, ids = [tokens[at] for at in ids.argsort().tolist()], np.sort(ids)
    raw, raw_bounds = columns.extended(*columns.NO_STRINGS, tokens)
    ends = np.zeros(len(raw) + 1, np.uint32)
    np.cumsum(_BYTE_LEVEL_SIZES[np.frombuffer(raw, np.uint8)], out=ends[1:])
    sizes = np.zeros(ids.max(initial=0) + 2, np.uint32)
    sizes[ids + 1] = np.diff(ends[np.frombuffer(raw_bounds, "<u4")])
    kinds = np.full(len(sizes) - 1, Kind.ABSENT, np.uint8)
    kinds[ids] = Kind.NORMAL
    text, _ = codecs.charmap_decode(raw, "strict", BYTE_ALPHABET)
    return Vocab(text.encode(), np.cumsum(sizes, dtype="<u4").tobytes(), kinds.tobytes())
