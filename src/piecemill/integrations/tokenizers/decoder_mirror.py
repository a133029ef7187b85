"""Keeps a decoder in step with a live `tokenizers.Tokenizer`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from piecemill.calls.runtime import decoder_of
from piecemill.compat.tokenizers.decoding import TextStreams, decoding_as_tokenizers
from piecemill.formats.tokenizer_json import read_decoders
from piecemill.integrations.tokenizers.following import Follower
from piecemill.integrations.tokenizers.observer import is_skipped
from piecemill.integrations.tokenizers.watching import state_of
from piecemill.spec import AddedToken, Spec
from piecemill.spec.models import Model

# `Decoder.decode`.
Decode = Callable[[Any, bool, bool], str]
# Makes what `DecoderMirror.current` holds, or raises a ValueError that says why it must not.
PrepareDecoder = Callable[[Spec, Decode], Any]
# New tables take about as long as `tokenizers` needs for this many rows. It gets that many after a
# change, so a loop that changes the tokenizer and decodes never waits for tables that it will not
# use, and any other loses no more than their cost again.
_ROWS_BEFORE_REBUILDING = 1000


class DecoderMirror(Follower):
    """Part of a `Mirror`, whose lock the caller holds.

    Attributes:
        streams: For the same decoder, to be used only while `current` is true.
    """

    def __init__(self) -> None:
        super().__init__()
        self.streams: TextStreams | None = None
        self._wanted: Spec | None = None
        self._built: tuple[Spec, Any] | None = None
        self._rows = 0

    def follow(
        self, backend: Any, model: Model, rows: int, prepare: PrepareDecoder, touched: set[str]
    ) -> Any:
        """What `prepare` makes of the tokenizer as it now is. None if that is not yet worth it."""
        if touched or self._wanted is None:
            self._wanted, self._rows = _describe(backend, model), 0
        self._rows += rows
        if self._built is None or self._built[0] != self._wanted:
            if self._built is not None and self._rows < _ROWS_BEFORE_REBUILDING:
                return None
            decode = decoder_of(self._wanted).decode
            self._built = self._wanted, prepare(self._wanted, decode)
            self.streams = TextStreams(self._wanted, decode)
        return self._built[1]


def _describe(backend: Any, model: Model) -> Spec:
    """`tokenizers` looks each id's text up, and skips it if that text was ever made special."""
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
