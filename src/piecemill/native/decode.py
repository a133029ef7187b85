"""Decoder chains as the core's edits on single tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from piecemill import _core
from piecemill.engine import Decodes
from piecemill.errors import unsupported
from piecemill.reference.added_tokens import matched_texts
from piecemill.spec import Spec
from piecemill.spec import decoders as d
from piecemill.spec.added import id_count
from piecemill.spec.component import ByteLevel, Metaspace, Pattern, Replace
from piecemill.spec.models import Kind

_KNOWN, _SPECIAL, _ADDED, _VERBATIM = 1, 2, 4, 8


class _Do(IntEnum):
    REPLACE = 0
    DROP_PREFIX = 1
    PREPEND = 2
    STRIP = 3
    UNSPELL = 4
    BYTE = 5


class _Edit(NamedTuple):
    kind: _Do
    text: str = ""
    other: str = ""
    start: int = 0
    stop: int = 0


@dataclass
class Rules:
    """As the core's `Decoder::Rules`."""

    edits: list[list[_Edit]]
    last_edits: list[_Edit] = field(default_factory=list)
    drop_repeats: bool = False
    first_until_text: bool = False
    skips_end_runs: bool = False
    spoils_byte_runs: bool = False


class _Finishing:
    """The core's decoder, and then the reference's steps on the text that it has joined."""

    def __init__(self, joining: Decodes, rest: Sequence[d.JsonDecoder], spec: Spec) -> None:
        from piecemill.reference.decode import on_joined_text

        self._joining, self._finish = joining, on_joined_text(rest, spec.spoils_byte_runs)

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        return self._finish(self._joining.decode(ids, skip_special, skip_unknown), False)

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        data = self._joining.decode_bytes(ids, skip_special, skip_unknown)
        text = self._finish(data.decode(errors="surrogateescape"), True)
        return text.encode(errors="surrogateescape")


def decoder(spec: Spec) -> Decodes:
    """The core's decoder, as far as the chain edits single tokens, and the reference's beyond."""
    rules = _rules(spec.decoders)
    if rules is None:
        chain = spec.decoders or ()
        end = next((i + 1 for i, step in enumerate(chain) if isinstance(step, d.Fuse)), 0)
        if end and _rules(chain[:end]):
            rest = [step for step in chain[end:] if not isinstance(step, d.SentencePiece)]
            return _Finishing(decoder(replace(spec, decoders=chain[:end])), rest, spec)
        from piecemill.reference.decode import Decoder

        return Decoder(spec)
    rules.spoils_byte_runs = spec.spoils_byte_runs
    vocab = spec.model.vocab
    known = bytes(_KNOWN * (kind != Kind.ABSENT) for kind in range(256))
    flags = bytearray(vocab.kinds.translate(known).ljust(id_count(spec), b"\0"))
    respelled = any(isinstance(step, ByteLevel) for step in spec.normalizers)
    texts = {}
    for token, text in zip(spec.added_tokens, matched_texts(spec), strict=True):
        spelled = vocab.token(token.id) == token.content or (respelled and token.normalized)
        flags[token.id] = _KNOWN | _SPECIAL * token.skipped | _ADDED * (not spelled)
        texts[token.id] = text
    match spec.decoders:
        case [d.SentencePiece(_, str(surface))] if spec.roles.unk is not None:
            flags[spec.roles.unk], texts[spec.roles.unk] = _KNOWN | _VERBATIM, surface
        case _:
            pass
    return _core.Decoder(vocab, texts, bytes(flags), rules)


def _rules(chain: tuple[d.Decoder, ...] | None) -> Rules | None:
    places = [(first, last) for last in (False, True) for first in (False, True)]
    if chain is None:
        return Rules([[] if first else [_Edit(_Do.PREPEND, " ")] for first, _ in places])
    joining = (ByteLevel, d.ByteFallback, d.Fuse, d.CTC, d.SentencePiece)
    end = next((i + 1 for i, step in enumerate(chain) if isinstance(step, joining)), len(chain))
    head, tail = chain[:end], chain[end:]
    rules = Rules([[e for step in head for e in _edits(step, *place)] for place in places])
    if any(edit.kind == _Do.REPLACE and not edit.text for edit in rules.edits[0]):
        return None
    match head:
        case [d.SentencePiece(strip_leading)]:
            rules.first_until_text, rules.skips_end_runs = strip_leading == "every", True
        case [d.CTC()]:
            rules.drop_repeats = True
        case [*_, d.CTC() | d.SentencePiece()]:
            return None
        case _:
            pass
    fused = bool(head) and isinstance(head[-1], d.Fuse | ByteLevel)
    for step in tail:
        fused |= isinstance(step, d.Fuse)
        # Bad bytes are still to be replaced, so stripping must not reach inside a character.
        if fused and isinstance(step, d.Strip) and step.content.isascii():
            rules.last_edits += _edits(step, True, True)
        elif not isinstance(step, d.Fuse):
            return None
    return rules


def _edits(step: d.Decoder, first: bool, last: bool) -> list[_Edit]:
    """A pattern that is no plain string gives a replacement of "", which the caller refuses."""
    cleanups = [_Edit(_Do.REPLACE, *pair) for pair in d.CLEANUPS]
    match step:
        case d.WordPiece(prefix, cleanup):
            return [_Edit(_Do.DROP_PREFIX, prefix, " ")] * (not first) + cleanups * cleanup
        case d.BPEDecoder(suffix):
            return [_Edit(_Do.REPLACE, suffix, "" if last else " ")]
        case d.CTC(pad, delimiter, cleanup):
            spaced = [*cleanups, _Edit(_Do.REPLACE, delimiter, " ")]
            return [_Edit(_Do.REPLACE, pad), *spaced * cleanup]
        case d.Strip(content, start, stop):
            return [_Edit(_Do.STRIP, content, start=start, stop=stop)]
        case Replace(Pattern(string), content):
            return [_Edit(_Do.REPLACE, string or "", content)]
        case Metaspace(marker, scheme):
            dropped = [_Edit(_Do.DROP_PREFIX, marker)] * (first and scheme != "never")
            return [*dropped, _Edit(_Do.REPLACE, marker, " ")]
        case d.SentencePiece(strip_leading):
            spaces = Metaspace("▁", "never" if strip_leading == "none" else "always")
            return [_Edit(_Do.BYTE), *_edits(spaces, first, last)]
        case ByteLevel():
            return [_Edit(_Do.UNSPELL)]
        case d.ByteFallback():
            return [_Edit(_Do.BYTE)]
        case d.Fuse():
            return []
        case _:
            raise unsupported(step)
