"""SentencePiece's denormalization rules, which rewrite a text once all of it is decoded.

Few models have any, so both back ends apply them here, in Python.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from piecemill.rows.engine import Decoder
from piecemill.spec import Spec
from piecemill.spec.charsmap import Charsmap
from piecemill.spec.decoders import denormalization


def with_rules(decoder: Decoder, spec: Spec) -> Decoder:
    """The engine's decoder, followed by the spec's rules if it has any."""
    rules = denormalization(spec.decoders)
    return _Denormalizing(decoder, Charsmap(rules)) if rules else decoder


class _Denormalizing:
    def __init__(self, decoder: Decoder, rules: Charsmap) -> None:
        self._decoder, self._rules = decoder, rules
        # Only where a character starts: 0xFF, which opens none, keeps the class from being empty.
        firsts = (bytes([byte]) for byte in (*range(0x80), *range(0xC0, 0xFF)))
        initials = b"".join(first for first in firsts if rules.opens_a_key(first))
        self._candidates = re.compile(b"[%b\xff]" % re.escape(initials)).finditer

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        text = self._decoder.decode(ids, skip_special, skip_unknown)
        return self._rewritten(text.encode()).decode(errors="replace")

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        return self._rewritten(self._decoder.decode_bytes(ids, skip_special, skip_unknown))

    def _rewritten(self, data: bytes) -> bytes:
        """From the left, the longest key at each place gives way to its replacement."""
        parts, done = [], 0
        for candidate in self._candidates(data):
            start = candidate.start()
            if start >= done and (found := list(self._rules.matches(data, start))):
                end, replacement = found[-1]
                parts += [data[done:start], replacement.encode()]
                done = end
        return b"".join([*parts, data[done:]])
