"""`tokenizers.decoders.DecodeStream`, over one of piecemill's decoders.

`Tokenizer.decode_stream` says a broken character as soon as it is certain, and the text before an
unfinished one at once. A host's callers expect the host's text at every step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from piecemill.calls.stream import CACHED_TOKENS, StreamRules
from piecemill.spec import Spec
from piecemill.spec.vocabulary import Vocabulary

_BROKEN = "\ufffd"
_FIRST_TAIL = 8


def decoding_as_tokenizers(spec: Spec) -> Spec:
    """With the faults of `tokenizers`' decoders, which piecemill otherwise mends."""
    return replace(spec, spoils_byte_runs=True, unmarks_first_token=True, unspells_added=True)


class TextStreams:
    """What the streams of one decoder share."""

    def __init__(self, spec: Spec, decode: Callable[[Sequence[int], bool, bool], str]) -> None:
        self.decode = decode
        # What an id adds behind whole text and what it reads as alone, with special tokens kept
        # and skipped. They stay empty for a decoder with which that depends on the neighbours.
        self.texts: tuple[dict[int, tuple[str, str]], ...] = {}, {}
        self.capacity = CACHED_TOKENS if StreamRules(Vocabulary(spec)).looks_only_back else 0


class TextStream:
    """Decodes each id behind those that made the last text, and says what that adds."""

    def __init__(self, shared: TextStreams, prompt: Sequence[int], skip_special: bool) -> None:
        self._decode, self._skip = shared.decode, skip_special
        self._texts, self._capacity = shared.texts[skip_special], shared.capacity
        # The text of the first `_known_count` of `_ids`, which is not to be said again.
        self._known, self._known_count = "", 0
        # Only the prompt's end matters, unless that reads as nothing or as a broken character.
        size = _FIRST_TAIL
        while True:
            self._ids = list(prompt[-size:])
            self._catch_up()
            if self._known or size >= len(prompt):
                break
            self._known_count, size = 0, 3 * size + 1

    def step(self, _tokenizer: object, id: int) -> str | None:
        """The new text, or None if there is none or it ends in a broken character."""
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
            self._catch_up()
        ids, known = self._ids, self._known
        text = self._decode([*ids, id], self._skip, True)
        ids.append(id)
        if text == known or text.endswith(_BROKEN):
            return None
        if not text.startswith(known):
            if len(text.encode()) <= len(known.encode()):
                return None
            # vLLM knows this fault by these words, and starts a new stream.
            raise ValueError(f"Invalid prefix encountered: the id {id} changed {known!r}")
        del ids[: self._known_count]
        self._known, self._known_count = self._decode(ids, self._skip, True), len(ids)
        return text[len(known) :]

    def _catch_up(self) -> None:
        text = self._decode(self._ids, self._skip, True)
        if not text.endswith(_BROKEN):
            self._known, self._known_count = text, len(self._ids)
