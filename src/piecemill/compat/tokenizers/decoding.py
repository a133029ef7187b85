"""Decoding exactly as `tokenizers` does, including its `decoders.DecodeStream`.

The streams of `calls/stream.py` return the text before an incomplete character at once, and an
invalid character as soon as it is certain. `tokenizers` holds both back, and vLLM's stop strings
and streamed chunks depend on the text of each step. So `TextStream` follows that library's rule.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from piecemill.calls.stream import CACHED_TOKENS, StreamRules
from piecemill.spec import Spec
from piecemill.spec.vocabulary import Vocabulary

# The signature of `Decoder.decode`: the ids, and whether to skip special tokens and unknown ids.
Decode = Callable[[Any, bool, bool], str]
_BROKEN = "\ufffd"
_FIRST_TAIL = 8


def decoding_as_tokenizers(spec: Spec) -> Spec:
    """Switch on the quirks of `tokenizers`' decoders, which piecemill otherwise corrects."""
    return replace(spec, spoils_byte_runs=True, unmarks_first_token=True, unspells_added=True)


class TextStreams:
    """The state that all streams of one decoder share."""

    def __init__(self, spec: Spec, decode: Decode) -> None:
        self.decode = decode
        # For each id, the text that it adds after a complete character and its text alone. There is
        # one cache with special tokens kept and one with them skipped. Both stay empty for a
        # decoder whose output depends on the neighbouring ids.
        self.texts: tuple[dict[int, tuple[str, str]], ...] = {}, {}
        self.capacity = CACHED_TOKENS if StreamRules(Vocabulary(spec)).looks_only_back else 0


class TextStream:
    """Decodes each id after the ids of the previous step, and returns the added text."""

    def __init__(self, shared: TextStreams, prompt: Sequence[int], skip_special: bool) -> None:
        self._decode, self._skip = shared.decode, skip_special
        self._texts, self._capacity = shared.texts[skip_special], shared.capacity
        # The text of the first `_known_count` ids, which has been returned already.
        self._known, self._known_count = "", 0
        # Only the prompt's end matters, unless it decodes to nothing or to an incomplete character.
        size = _FIRST_TAIL
        while True:
            self._ids = list(prompt[-size:])
            self._decode_context()
            if self._known or size >= len(prompt):
                break
            self._known_count, size = 0, 3 * size + 1

    def step(self, _tokenizer: object, id: int) -> str | None:
        """The new text, or None if there is none or it ends in an incomplete character."""
        ids = self._ids
        is_behind_whole_text = self._known and self._known_count == len(ids)
        if is_behind_whole_text and (texts := self._texts.get(id)):
            self._ids, self._known, self._known_count = [id], texts[1], 1
            return texts[0]
        text = self._decode_next(id)
        if is_behind_whole_text and text and len(self._texts) < self._capacity:
            self._texts[id] = text, self._known
        return text

    def _decode_next(self, id: int) -> str | None:
        if not self._known and self._ids:
            self._decode_context()
        ids, known = self._ids, self._known
        text = self._decode([*ids, id], self._skip, True)
        ids.append(id)
        if text == known or text.endswith(_BROKEN):
            return None
        if not text.startswith(known):
            if len(text.encode()) <= len(known.encode()):
                return None
            # vLLM recognizes this error by its first words, and starts a new stream.
            raise ValueError(f"Invalid prefix encountered: the id {id} changed {known!r}")
        del ids[: self._known_count]
        self._known, self._known_count = self._decode(ids, self._skip, True), len(ids)
        return text[len(known) :]

    def _decode_context(self) -> None:
        text = self._decode(self._ids, self._skip, True)
        if not text.endswith(_BROKEN):
            self._known, self._known_count = text, len(self._ids)
