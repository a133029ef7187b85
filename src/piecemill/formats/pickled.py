"""Serializes a spec for pickles and compiled files: a version byte, then MessagePack.

Fields are stored by name, so a later release can add a field that has a default and still read old
data.
"""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from piecemill.formats.files import blaming
from piecemill.spec import Spec

_VERSION = b"\x01"
_EMPTY, _NONE = (msgspec.Raw(msgspec.msgpack.encode(value)) for value in (b"", None))
_FIELDS = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])


def dump(spec: Spec) -> bytes:
    """Serialize a spec. Equal specs give equal bytes."""
    return _VERSION + msgspec.msgpack.encode(spec)


def load(data: bytes) -> Spec:
    """Deserialize the output of `dump`."""
    with blaming("the pickled tokenizer"):
        return msgspec.msgpack.decode(_content(data), type=Spec)


def view(data: memoryview) -> Spec:
    """Like `load`, but the model's large fields are views of `data` instead of copies."""
    spec = _FIELDS.decode(_content(data))
    model = _FIELDS.decode(spec.get("model", _NONE))
    vocab = _FIELDS.decode(model.get("vocab", _NONE))
    vocab_columns = _take_columns(vocab, "blob", "bounds", "kinds")
    model_columns = _take_columns(model, "scores", "merges", "score_text")
    rest = msgspec.msgpack.encode(spec | {"model": model | {"vocab": vocab}})
    bare = msgspec.msgpack.decode(rest, type=Spec)
    # As in `load`, a field that this kind of model lacks is ignored.
    own = {name: column for name, column in model_columns.items() if hasattr(bare.model, name)}
    full = replace(bare.model, vocab=replace(bare.model.vocab, **vocab_columns), **own)
    return replace(bare, model=full)


def _content(data: bytes | memoryview) -> memoryview:
    if data[:1] != _VERSION:
        raise ValueError("it was written by a newer piecemill")
    return memoryview(data)[1:]


def _take_columns(fields: dict[str, msgspec.Raw], *names: str) -> dict[str, memoryview]:
    """Return views of the named fields, and replace them in `fields` with empty values."""
    present = [name for name in names if fields.get(name, _NONE) != _NONE]
    # Without the cast, a view from msgspec 0.19 reports a length that includes the field's header.
    views = {n: msgspec.msgpack.decode(fields[n], type=memoryview).cast("B") for n in present}
    fields.update(dict.fromkeys(present, _EMPTY))
    return views
