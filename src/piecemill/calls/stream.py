"""Decoding ids as a model generates them."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from piecemill.base.core import HAS_CORE, core
from piecemill.rows.engine import Decoder, Stream
from piecemill.spec import decoders
from piecemill.spec.component import ByteLevel, Metaspace, Replace
from piecemill.spec.vocabulary import Vocabulary

CACHED_TOKENS = 2**16


class DecodeStream:
    """Turns ids into text as a model generates them. Get one from `Tokenizer.decode_stream`.

    The strings from `step` and `flush` add up to the text that `decode` gives after the prompt, up
    to the first stop string. Text is held back while it may be an incomplete character or the start
    of a stop string. A stream has state, so each generated sequence needs its own.

    >>> import piecemill
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> stream = tok.decode_stream(stop="!!")
    >>> [stream.step(id) for id in tok.encode("Hi🙂!")]
    ['Hi', '', '🙂', '']
    >>> stream.flush(), stream.stopped
    ('!', None)
    """

    __slots__ = ("__weakref__", "_checked", "_state")

    def __init__(self, state: Stream, checked: Callable[[Any], Iterable[int]]) -> None:
        """`checked` returns the ids that it is given, or raises the error that `decode` would."""
        self._state, self._checked = state, checked

    def step(self, id: int | Iterable[int]) -> str:
        """Take the next id, or several, and return the text that is now certain, if any.

        A step that raises has taken none of its ids.
        """
        ids: Any = id
        if type(id) is not int and _are_several(id):
            return "".join(map(self._state.step, self._checked(ids)))
        try:
            return self._state.step(ids)
        except (KeyError, TypeError):
            pass  # The check below raises a clearer error.
        return "".join(map(self._state.step, self._checked([id])))

    @property
    def stopped(self) -> str | None:
        """The stop string that ended the text, or None."""
        return getattr(self._state, "stopped", None)

    def flush(self) -> str:
        """Return the text that was held back. Call it once the last id is in."""
        return self._state.flush()


if HAS_CORE:
    DecodeStream.step = core.fast_step(DecodeStream, DecodeStream.step)  # type: ignore[method-assign]


def _are_several(ids: object) -> bool:
    # An array or a tensor of no dimensions is one id.
    return isinstance(ids, (list, tuple, Iterable)) and getattr(ids, "ndim", 1) != 0


def start(
    rules: StreamRules,
    decoder: Decoder,
    prompt: Sequence[int],
    skip_special: bool,
    skip_unknown: bool,
) -> Stream:
    """The core's stream where it has one for these decoders, and else the general one."""
    stream = None
    if rules.looks_only_back and HAS_CORE and isinstance(decoder, core.Decoder):
        stream = decoder.stream(prompt, skip_special, skip_unknown)
    return stream or GeneralStream(rules, decoder, prompt, skip_special, skip_unknown)


class StreamRules:
    """Decides, from a tokenizer's decoders, which text is final before the next id arrives."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, spec = vocabulary, vocabulary.spec
        steps = spec.decoders or ()
        kinds = {type(step) for step in steps}
        self._has_bytes = bool(kinds & {decoders.ByteFallback, decoders.SentencePiece})
        self.specials = frozenset(token.id for token in spec.added_tokens if token.skipped)
        # SentencePiece's own decoder skips special tokens itself, as they end a run of bytes.
        self.decoder_skips = decoders.SentencePiece in kinds
        self.waits_for_end = not _keeps_what_it_said(steps) or bool(decoders.denormalization(steps))
        self.byte_level = ByteLevel in kinds and not self.waits_for_end
        self.suffix = next((s.suffix for s in steps if isinstance(s, decoders.BPEDecoder)), None)
        strips_end = any(isinstance(step, decoders.Strip) and step.stop for step in steps)
        self.context_free = not strips_end and not kinds & {decoders.CTC, decoders.BPEDecoder}
        # No later id changes what a token reads as, except to complete a character.
        self.looks_only_back = self.context_free and not self.waits_for_end
        # Each id's bytes in the middle of a text, with special tokens kept and skipped.
        self.middles: tuple[dict[int, bytes], dict[int, bytes]] = ({}, {})

    @cached_property
    def byte_values(self) -> dict[int, int]:
        """The byte of each byte token."""
        if not self._has_bytes:
            return {}
        names = {f"<0x{byte:02{case}}>": byte for byte in range(256) for case in "xX"}
        return {
            id: names[name] for name, id in self.vocabulary.spec.model.vocab.find(names).items()
        }

    def unsettled(self, ids: list[int]) -> int:
        """How many of the last of these ids have text that depends on what comes next."""
        if self.waits_for_end:
            return len(ids)
        if self.suffix is not None:
            # An end-of-word suffix is deleted in the last token, and becomes a space in any other.
            token = self.vocabulary.token(ids[-1]) or ""
            grows = token.replace(self.suffix, " ").startswith(token.replace(self.suffix, ""))
            return 0 if grows else len(ids)
        return _unfinished(bytes(self.byte_values.get(id, 0) for id in ids[-3:]))


def _unfinished(data: bytes) -> int:
    """How many of the last bytes are a character's start that more bytes could complete."""
    rest = data[-3:][codecs.utf_8_decode(data[-3:], "replace", False)[1] :]
    # Python also waits after the start of a surrogate, which can never be valid.
    return len(rest) if len(rest.decode(errors="replace")) == 1 else 0


def _keeps_what_it_said(steps: Sequence[decoders.Decoder]) -> bool:
    """Whether more tokens only append text. If not, a stream returns nothing until `flush`."""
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


class GeneralStream:
    """A stream for any decoders, which decodes each id behind a few earlier ones.

    It is also the reference for the core's two, `stages/decode/decode_stream.hpp` and
    `stages/decode/general_stream.hpp`.
    """

    def __init__(
        self,
        rules: StreamRules,
        decoder: Decoder,
        prompt: Sequence[int],
        skip_special: bool,
        skip_unknown: bool,
    ) -> None:
        self._rules, self._decoder, self._skips = rules, decoder, (skip_special, skip_unknown)
        self._dropped = rules.specials if skip_special else frozenset()
        self._middles = rules.middles[skip_special]
        # The bytes so far of a character that is not yet whole.
        self._partial = b""
        # Earlier ids that stand in for all before them, and how many bytes they decode to.
        self._context: list[int] = []
        self._context_size = 0
        self._in_middle = False
        # Ids whose text may still change.
        self._held: list[int] = []
        # The text of the prompt's last ids, which are still held. The stream must not repeat it.
        self._shown_by_prompt = ""
        for id in prompt:
            self.step(id)
        if self._held or self._partial:
            tail = self._decode(self._context + self._held)[self._context_size :]
            self._shown_by_prompt = (self._partial + tail).decode(errors="replace")

    def step(self, id: int) -> str:
        in_middle = self._in_middle and not self._held
        if in_middle and type(id) is int and (data := self._middles.get(id)) is not None:
            plain = data.isascii() and not self._partial and not self._shown_by_prompt
            return data.decode() if plain else self._emit(data)
        if not self._decode([id]) and self._vanishes(id):
            return ""
        self._held.append(id := int(id))
        waiting = self._rules.unsettled(self._held)
        if waiting == len(self._held):
            return ""
        data = self._release(waiting)
        if in_middle and len(self._middles) < CACHED_TOKENS:
            self._middles[id] = data
        return self._emit(data)

    def flush(self) -> str:
        return self._emit(self._release(), final=True)

    def _decode(self, ids: list[int]) -> bytes:
        if self._rules.byte_level:
            return self._decoder.decode_bytes(ids, *self._skips)
        return self._decoder.decode(ids, *self._skips).encode()

    def _vanishes(self, id: int) -> bool:
        if self._rules.vocabulary.token(int(id)) is None:
            return True
        ends_byte_run = self._rules.decoder_skips and bool(self._held)
        return int(id) in self._dropped and not ends_byte_run

    def _release(self, waiting: int = 0) -> bytes:
        ready = len(self._held) - waiting
        held, self._held = self._held[:ready], self._held[ready:]
        data = self._decode(self._context + held)[self._context_size :]
        # SentencePiece drops all leading spaces, so the context needs only one of them.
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
        used = len(data) - (0 if final else _unfinished(data))
        text, self._partial = data[:used].decode(errors="replace"), data[used:]
        if (shown := self._shown_by_prompt) and text:
            if not text.startswith(shown):
                # If the prompt ended inside a character, the completed character is new text.
                shown = os.path.commonprefix([text, shown.rstrip("\ufffd")])  # noqa: RUF071
            text, self._shown_by_prompt = text[len(shown) :], ""
        return text
