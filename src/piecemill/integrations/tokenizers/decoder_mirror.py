"""Keeps piecemill's decoder equal to that of a live `tokenizers.Tokenizer`."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from piecemill.calls.runtime import decoder_of
from piecemill.compat.tokenizers.decoding import Decode, TextStreams, decoding_as_tokenizers
from piecemill.formats.json.tokenizer_json import read_decoders
from piecemill.integrations.tokenizers.observer import is_skipped
from piecemill.integrations.tokenizers.protocols import Backend
from piecemill.integrations.tokenizers.rebuilding import Rebuildable, Value
from piecemill.integrations.tokenizers.watching import state_of
from piecemill.spec import AddedToken, Spec
from piecemill.spec.models import Model

# Takes the decoder's spec and its `decode`, runs the self-check, and returns the mirror's value.
# It raises a ValueError with the reason if the decoder must not be used.
PrepareDecoder = Callable[[Spec, Decode], Value]
# Building new tables takes about as long as `tokenizers` needs to decode this many rows. After a
# change, `tokenizers` decodes that many first. So a loop that alternates changing and decoding
# never waits for tables that it will not use, and any other program loses at most that time.
_ROWS_BEFORE_REBUILDING = 1000


class DecoderMirror(Rebuildable[Value]):
    """The part of a `Mirror` that decodes. The caller holds the tokenizer's lock.

    Attributes:
        streams: The streams' shared state. It is valid only while `current` is true.
    """

    def __init__(self) -> None:
        super().__init__()
        self.streams: TextStreams | None = None
        self._wanted: Spec | None = None
        self._built: tuple[Spec, Value] | None = None
        self._rows = 0

    def follow(
        self,
        backend: Backend,
        model: Model,
        rows: int,
        prepare: PrepareDecoder[Value],
        changed: set[str],
    ) -> Value | None:
        """The value for the tokenizer's present state, or None if it is not yet worth building."""
        if changed or self._wanted is None:
            self._wanted, self._rows = _describe(backend, model), 0
        self._rows += rows
        if self._built is None or self._built[0] != self._wanted:
            if self._built is not None and self._rows < _ROWS_BEFORE_REBUILDING:
                return None
            decode = decoder_of(self._wanted).decode
            self._built = self._wanted, prepare(self._wanted, decode)
            self.streams = TextStreams(self._wanted, decode)
        return self._built[1]


def _describe(backend: Backend, model: Model) -> Spec:
    """The decoder's spec. `tokenizers` skips an id if its text was ever a special token."""
    added = {}
    for id, token in backend.get_added_tokens_decoder().items():
        name = backend.id_to_token(id)
        special = (token.special and name == token.content) or is_skipped(backend, id)
        added[id] = AddedToken(id, name, special=special)
    # A model that was swapped in may have the same text under another id.
    for name, id in model.vocab.find(t.content for t in added.values() if t.special).items():
        added.setdefault(id, AddedToken(id, name, special=True))
    tokens = tuple(added[id] for id in sorted(added))
    state = state_of(backend.decoder)
    decoders = read_decoders(state and msgspec.json.decode(state))
    return decoding_as_tokenizers(Spec(model=model, added_tokens=tokens, decoders=decoders))
