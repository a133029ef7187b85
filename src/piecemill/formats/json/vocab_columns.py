"""Converts between columns and the large parts of a JSON vocabulary, the tokens and merges.

The core handles well-formed input without making a Python object for each token. If the core is
absent or declines the input, the code here parses it or reports the error.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import msgspec

from piecemill.base import limits
from piecemill.base.core import HAS_CORE, core
from piecemill.base.lazy import np
from piecemill.spec.models import Vocab

_NUMBER = re.compile(rb"(-?)(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d+))?")


def serde_float(text: bytes) -> float:
    """A JSON number as `tokenizers` reads it, which is often one ulp from the nearest float.

    It takes the digits that fit 64 bits, then multiplies or divides once by a power of ten.
    """
    match = _NUMBER.fullmatch(text)
    if not match or len(text) > 400:
        raise ValueError(f"the score {text[:40].decode(errors='replace')} is not a usable number")
    sign, whole, fraction, exponent = match.groups(b"")
    significand, power = 0, int(exponent or 0)
    for digits, each_kept, each_dropped in ((whole, 0, 1), (fraction, -1, 0)):
        for index, digit in enumerate(digits):
            if significand * 10 + digit - 48 >= 2**64:
                power += each_dropped * (len(digits) - index)
                break
            significand, power = significand * 10 + digit - 48, power + each_kept
    value = float(significand)
    while power < -308 and value:
        value, power = value / 1e308, power + 308
    if value:
        scale = float(f"1e{abs(power)}")
        value = value * scale if power >= 0 else value / scale
    if value == float("inf"):
        raise ValueError(f"the score {text.decode()} is out of range")
    return -value if sign else value


def read_scored(raw: msgspec.Raw) -> tuple[Vocab, bytes, bytes]:
    """A Unigram vocabulary: its tokens, its scores, and the scores as they were written."""
    if HAS_CORE and (columns := core.scan_scored(raw)):
        scores = columns["scores"]
        vocab = Vocab(columns["blob"], columns["bounds"], bytes(len(scores) // 8))
        return vocab, scores, columns["score_text"]
    rows = msgspec.json.decode(raw, type=list[tuple[str, msgspec.Raw]])
    written = [bytes(score) for _, score in rows]
    scores = np.array([serde_float(score) for score in written], "<f8").tobytes()
    return Vocab.from_tokens(token for token, _ in rows), scores, b",".join(written)


def write_scored(vocab: Vocab, score_text: bytes) -> object:
    """The reverse of `read_scored`, as a value for msgspec to encode."""
    if HAS_CORE and (written := core.write_scored(vocab, score_text)):
        return msgspec.Raw(written)
    return list(zip(vocab.tokens(), map(msgspec.Raw, score_text.split(b",")), strict=False))


def read_vocab(raw: msgspec.Raw | bytes) -> Vocab:
    """A JSON object of tokens and ids."""
    if HAS_CORE and (columns := core.scan_vocab(raw, limits.VOCABULARY_IDS)):
        return Vocab(**columns)
    return vocab_from_ids(msgspec.json.decode(raw, type=dict[str, int]).items())


def vocab_from_ids(pairs: Iterable[tuple[str, int]]) -> Vocab:
    """A vocabulary from (token, id) pairs in any order."""
    by_id: dict[int, str] = {}
    for token, id in pairs:
        if id < 0:
            raise ValueError(f"the token {token!r} has the negative id {id}")
        if by_id.setdefault(id, token) != token:
            raise ValueError(f"duplicate id {id}: both {by_id[id]!r} and {token!r} have it")
    size = max(by_id, default=-1) + 1
    limits.check("the number of ids", size, limits.VOCABULARY_IDS)
    return Vocab.from_tokens(map(by_id.get, range(size)))


def read_merges(raw: msgspec.Raw | bytes, vocab: Vocab, prefix: str) -> bytes:
    """A JSON list of merges, each "left right" or a pair, as `BPE.merges`."""
    if HAS_CORE and (rows := core.scan_merges(raw, vocab, prefix)) is not None:
        return bytes(rows)
    return _resolve(msgspec.json.decode(raw, type=list[str | tuple[str, str]]), vocab, prefix)


def _resolve(merges: Sequence[str | tuple[str, str]], vocab: Vocab, prefix: str) -> bytes:
    ids = {token: id for id, token in enumerate(vocab.tokens())}
    rows = []
    for number, merge in enumerate(merges, 1):
        if isinstance(merge, str) and merge.startswith("#version"):
            continue
        parts = merge.split(" ") if isinstance(merge, str) else merge
        if len(parts) != 2:
            raise ValueError(f"merge {number}, {merge!r}, is not two tokens")
        left, right = parts
        joined = left + right.encode()[len(prefix.encode()) :].decode()
        for token in (left, right, joined):
            if token not in ids:
                raise ValueError(f"merge {number}, {merge!r}, needs the unknown token {token!r}")
            rows.append(ids[token])
    return np.array(rows, "<i4").tobytes()
