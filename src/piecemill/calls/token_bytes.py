"""The bytes that each token adds in the middle of a text.

Each kind of decoder treats the ends of a text specially, in its own way. To avoid repeating those
rules, we decode each token between two sentinel tokens with the real decoder, and then remove the
sentinels' text.
"""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from piecemill.rows.engine import Decoder
from piecemill.spec import AddedToken, Spec
from piecemill.spec.vocabulary import Vocabulary

# No decoder rewrites letters and digits. The sentinels differ, because CTC collapses repeats.
_BEFORE, _AFTER = "Q7Z0J4X9", "K3V8W1Y6"


def token_bytes(vocabulary: Vocabulary, decoder_of: Callable[[Spec], Decoder]) -> tuple[bytes, ...]:
    """`Tokenizer.token_bytes`."""
    spec, size = vocabulary.spec, vocabulary.size
    before, after = size, size + 1
    added = (*spec.added_tokens, AddedToken(before, _BEFORE), AddedToken(after, _AFTER))
    read = decoder_of(replace(spec, added_tokens=added)).decode_bytes
    head = read((before,), False, True)
    tail = read((before, after), False, True)[len(head) :]
    start, least = len(head), len(head) + len(tail)

    def middle(id: int) -> bytes:
        data = read((before, id, after), False, True)
        if len(data) < least or not (head and data.startswith(head) and data.endswith(tail)):
            raise ValueError(
                f"the token {vocabulary.token(id)!r} has no bytes of its own, "
                "because this tokenizer's decoder rewrites it together with its neighbours"
            )
        return data[start : len(data) - len(tail)]

    return tuple(map(middle, range(size)))
