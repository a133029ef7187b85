"""Converts a spec's decoders to the core's passes: see `cpp/stages/decode/decoder.hpp`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from piecemill.base.core import core
from piecemill.base.errors import unsupported
from piecemill.native.normalize import finder
from piecemill.spec import Spec
from piecemill.spec import decoders as d
from piecemill.spec.added_texts import plain_text_ids
from piecemill.spec.component import ByteLevel, Metaspace, Pattern, Replace

_Edit, _Do = core.TokenEdit, core.Action
# Without decoders, tokens are joined with spaces.
_SPACE = [_Edit(_Do.PREPEND, " ")]
_SPACED = core.DecodePass(_SPACE, first=[], last=_SPACE, only=[], drops_repeats=False, fuses=True)


def decoder(spec: Spec, added_texts: list[str]) -> core.Decoder:
    """Build the tables for decoding."""
    texts = {token.id: text for token, text in zip(spec.added_tokens, added_texts, strict=True)}
    chain, unk = spec.decoders, spec.roles.unk
    sentencepiece = next((step for step in chain or () if isinstance(step, d.SentencePiece)), None)
    verbatim = {}
    if sentencepiece is not None and sentencepiece.unk_surface is not None and unk is not None:
        verbatim[unk] = sentencepiece.unk_surface
    return core.Decoder(
        vocab=spec.model.vocab,
        texts=texts | verbatim,
        skipped=[token.id for token in spec.added_tokens if token.skipped],
        plain_text=plain_text_ids(spec),
        verbatim=list(verbatim),
        passes=[_SPACED] if chain is None else [_pass(steps, spec) for steps in _grouped(chain)],
        first_until_text=sentencepiece is not None and sentencepiece.strip_leading == "every",
        skips_end_runs=sentencepiece is not None,
        spoils_byte_runs=spec.spoils_byte_runs,
        denormalization=d.denormalization(chain),
    )


def _grouped(chain: Sequence[d.Decoder]) -> Iterator[list[d.Decoder]]:
    """Group the decoders into passes.

    A pass ends after a decoder that joins or drops tokens, or after a Fuse that follows such a
    decoder. CTC always starts a new pass.
    """
    steps: list[d.Decoder] = []
    for step in chain:
        closed = any(isinstance(s, ByteLevel | d.ByteFallback | d.Fuse | d.CTC) for s in steps)
        if steps and (isinstance(step, d.CTC) or (closed and step != d.Fuse())):
            yield steps
            steps = []
        steps.append(step)
    yield steps


def _pass(steps: list[d.Decoder], spec: Spec) -> core.DecodePass:
    def edits(first: bool, last: bool) -> list[core.TokenEdit]:
        return [edit for step in steps for edit in _edits(step, first, last, spec)]

    return core.DecodePass(
        middle=edits(False, False),
        first=edits(True, False),
        last=edits(False, True),
        only=edits(True, True),
        drops_repeats=any(isinstance(step, d.CTC) for step in steps),
        fuses=any(isinstance(step, ByteLevel | d.Fuse) for step in steps),
    )


def _edits(step: d.Decoder, first: bool, last: bool, spec: Spec) -> list[core.TokenEdit]:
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
        case Replace(Pattern(str(string)), content) if string:
            return [_Edit(_Do.REPLACE, string, content)]
        case Replace(pattern, content):
            return [_Edit(_Do.REPLACE_MATCHES, other=content, finder=finder(pattern))]
        case Metaspace(marker, scheme):
            drop = _Do.REPLACE if spec.unmarks_first_token else _Do.DROP_PREFIX
            dropped = [_Edit(drop, marker)] * (first and scheme != "never")
            return [*dropped, _Edit(_Do.REPLACE, marker, " ")]
        case d.SentencePiece(strip_leading):
            spaces = Metaspace("▁", "never" if strip_leading == "none" else "always")
            return [_Edit(_Do.BYTE), *_edits(spaces, first, last, spec)]
        case ByteLevel():
            return [_Edit(_Do.DECODE_BYTE_LEVEL)]
        case d.ByteFallback():
            return [_Edit(_Do.BYTE)]
        case d.Fuse():
            return []
        case _:
            raise unsupported(step)
