"""Decoding ids one at a time, as a model generates them."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Sequence

from piecemill.spec import decoders
from piecemill.spec.component import ByteLevel, Metaspace, Replace
from piecemill.spec.vocabulary import Vocabulary

_CACHED_TOKENS = 2**16


class StreamRules:
    """What a tokenizer's decoders let a stream say before it has seen the next id."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, spec = vocabulary, vocabulary.spec
        steps = spec.decoders or ()
        kinds = {type(step) for step in steps}
        self.byte_values: dict[int, int] = {}
        if kinds & {decoders.ByteFallback, decoders.SentencePiece}:
            names = {f"<0x{byte:02{case}}>": byte for byte in range(256) for case in "xX"}
            found = spec.model.vocab.find(names)
            self.byte_values = {id: names[name] for name, id in found.items()}
        self.specials = frozenset(token.id for token in spec.added_tokens if token.skipped)
        # SentencePiece's own decoder skips special tokens itself, as they end a run of bytes.
        self.decoder_skips = decoders.SentencePiece in kinds
        self.waits_for_end = not _keeps_what_it_said(steps)
        self.byte_level = ByteLevel in kinds and not self.waits_for_end
        self.suffix = next((s.suffix for s in steps if isinstance(s, decoders.BPEDecoder)), "")
        strips_end = any(isinstance(step, decoders.Strip) and step.stop for step in steps)
        self.context_free = not strips_end and not kinds & {decoders.CTC, decoders.BPEDecoder}
        # Each id's bytes in the middle of a text, with special tokens kept and skipped.
        self.middles: tuple[dict[int, bytes], dict[int, bytes]] = ({}, {})
        # The same for the ids that, at the start of a text, bring a stream to its middle.
        self.openings: tuple[dict[int, bytes], dict[int, bytes]] = ({}, {})

    def unsettled(self, ids: list[int]) -> int:
        """How many of the last of these ids have text that depends on what comes next."""
        if self.waits_for_end:
            return len(ids)
        if self.suffix:
            # The last token loses its suffixes, and any other has spaces for them.
            token = self.vocabulary.token(ids[-1]) or ""
            grows = token.replace(self.suffix, " ").startswith(token.replace(self.suffix, ""))
            return 0 if grows else len(ids)
        run = bytes(self.byte_values.get(id, 0) for id in ids[-3:])
        return len(run) - codecs.utf_8_decode(run, "replace", False)[1]


def _keeps_what_it_said(steps: Sequence[decoders.Decoder]) -> bool:
    """Whether more tokens only add text. If not, a stream says nothing until it is flushed."""
    joins = (ByteLevel, decoders.Fuse, decoders.ByteFallback)
    joined_at = next((i for i, step in enumerate(steps) if isinstance(step, joins)), len(steps))

    def swaps_marker(step: decoders.Decoder) -> bool:
        if isinstance(step, Replace):
            return step.pattern.string == "▁" and step.content == " "
        return isinstance(step, Metaspace) and step.replacement == "▁"

    def is_harmless(step: decoders.Decoder) -> bool:
        if isinstance(step, decoders.Strip):
            return step.content == " "
        return isinstance(step, decoders.Fuse) or (
            swaps_marker(step) and not isinstance(steps[joined_at], ByteLevel)
        )

    if len(steps) > 1 and any(isinstance(s, decoders.CTC | decoders.BPEDecoder) for s in steps):
        return False
    if decoders.ByteFallback() in steps:
        # Until tokens are fused, a step sees where each run of bytes starts and ends.
        fused_at = next((i for i, s in enumerate(steps) if s == decoders.Fuse()), len(steps))
        if not all(swaps_marker(s) or s == decoders.ByteFallback() for s in steps[:fused_at]):
            return False
    return all(map(is_harmless, steps[joined_at + 1 :]))


class DecodeStream:
    """Turns ids into text as they arrive. Made by `Tokenizer.decode_stream`.

    What `step` and `flush` return, joined, is what `decode` adds after the prompt.
    """

    def __init__(
        self,
        rules: StreamRules,
        decode: Callable[[list[int]], str],
        decode_bytes: Callable[[list[int]], bytes],
        skip_special_tokens: bool,
        prompt_ids: Iterable[int],
    ) -> None:
        self._rules = rules
        self._decode = decode_bytes if rules.byte_level else lambda ids: decode(ids).encode()
        self._dropped = rules.specials if skip_special_tokens else frozenset()
        self._middles = rules.middles[skip_special_tokens]
        self._openings = rules.openings[skip_special_tokens]
        # The bytes so far of a character that is not yet whole.
        self._partial = b""
        # Earlier ids that stand in for all before them, and how many bytes they decode to.
        self._context: list[int] = []
        self._context_size = 0
        self._in_middle = False
        # Ids whose text may still change.
        self._held: list[int] = []
        self._shown_by_prompt: tuple[str, ...] = ()
        for id in prompt_ids:
            self.step(id)
        if self._held or self._partial:
            self._shown_by_prompt = self._readings_of_held()

    def step(self, id: int) -> str:
        """Take the next id and return the text that is now certain, which may be empty."""
        known = None
        if type(id) is int and not self._held:
            if self._in_middle:
                known = self._middles
                if (data := known.get(id)) is not None:
                    plain = data.isascii() and not self._partial and not self._shown_by_prompt
                    return data.decode() if plain else self._emit(data)
            elif not self._context:
                known = self._openings
                if (data := known.get(id)) is not None:
                    self._context, self._context_size, self._in_middle = [id], len(data), True
                    return self._emit(data)
        if not self._decode([id]) and self._vanishes(id):
            return ""
        self._held.append(id := int(id))
        waiting = self._rules.unsettled(self._held)
        if waiting == len(self._held):
            return ""
        data = self._release(waiting)
        if known is not None and self._in_middle and len(known) < _CACHED_TOKENS:
            known[id] = data
        return self._emit(data)

    def flush(self) -> str:
        """Return the text that was held back. Call it once the last id is in."""
        return self._emit(self._release(), final=True)

    def _vanishes(self, id: int) -> bool:
        if self._rules.vocabulary.token(int(id)) is None:
            return True
        ends_byte_run = self._rules.decoder_skips and bool(self._held)
        return int(id) in self._dropped and not ends_byte_run

    def _release(self, waiting: int = 0) -> bytes:
        settled = len(self._held) - waiting
        held, self._held = self._held[:settled], self._held[settled:]
        data = self._decode(self._context + held)[self._context_size :]
        # SentencePiece drops any number of opening spaces, and one of them stands for all.
        repeated = self._rules.decoder_skips and not data and set(held) <= set(self._context)
        if not self._in_middle and not repeated:
            visible = bool(data.strip())
            self._context = held if visible and self._decode(held).strip() else self._context + held
            self._context_size = len(self._decode(self._context))
            # Ids that end in a broken character would join later bytes that never followed them.
            self._in_middle = bool(data) and self._rules.context_free and not waiting
        return data

    def _emit(self, data: bytes, final: bool = False) -> str:
        data = self._partial + data
        text, used = codecs.utf_8_decode(data, "replace", final)
        self._partial = data[used:]
        if self._shown_by_prompt and text:
            shown = next((old for old in self._shown_by_prompt if text.startswith(old)), "")
            text, self._shown_by_prompt = text[len(shown) :], ()
        return text

    def _readings_of_held(self) -> tuple[str, ...]:
        """The prompt's unsettled end as it reads alone, and as it reads once completed."""
        held, values = self._held, self._rules.byte_values
        readings = [held]
        if held and all(id in values for id in held):
            _, whole = codecs.utf_8_decode(bytes(values[id] for id in held), "replace", False)
            readings.append(held[:whole])
        partial = self._partial
        tails = (self._decode(self._context + ids)[self._context_size :] for ids in readings)
        return tuple(text for tail in tails if (text := (partial + tail).decode(errors="replace")))
