"""What a pickle holds: a format version, then the spec as MessagePack.

Fields go by name, so a later release that adds one with a default reads it unchanged.
"""

from __future__ import annotations

import msgspec

from piecemill.formats.files import blaming
from piecemill.spec import Spec

_VERSION = b"\x01"


def dump(spec: Spec) -> bytes:
    """The same bytes for the same spec."""
    return _VERSION + msgspec.msgpack.encode(spec)


def load(data: bytes) -> Spec:
    """The spec that `dump` was given."""
    with blaming("the pickled tokenizer"):
        if data[:1] != _VERSION:
            raise ValueError("it was written by a newer piecemill")
        return msgspec.msgpack.decode(memoryview(data)[1:], type=Spec)
