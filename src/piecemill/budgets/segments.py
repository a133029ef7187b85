"""Builds a training sample from segments of text that have different weights in the loss."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from piecemill.budgets.samples import IGNORED, Sample
from piecemill.calls.options import Options
from piecemill.calls.texts import check_text
from piecemill.pickles import restore
from piecemill.rows.plan import Plan, SpecialSpan
from piecemill.spec import FIRST
from piecemill.spec.controls import control_ids

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime
    from piecemill.rows.engine import Aligned, Int64s


@dataclass(frozen=True)
class Segment:
    """A part of a training text with its own loss weight, for `Tokenizer.encode_segments`.

    >>> import piecemill
    >>> tok = piecemill.load("openai-community/gpt2")
    >>> tok.encode_segments([Segment("Hello", weight=0), Segment(" world", weight=2)]).loss_scale
    [0.0, 2.0]

    Attributes:
        text: The segment's text.
        weight: The `loss_scale` of its tokens. With 0, their labels are -100.
        parse_special: True recognises all special tokens in this text, and a set of strings
            recognises only those. By default they are encoded as plain text.
    """

    text: str
    weight: float = 1.0
    parse_special: bool | Collection[str] = False

    def __post_init__(self) -> None:
        check_text("a segment's text", self.text)
        weight: object = self.weight
        if not isinstance(weight, Real):
            raise TypeError(f"weight must be a number, not {type(weight).__name__}")
        if not 0 <= self.weight < math.inf:
            raise ValueError(f"weight must be finite and at least 0, not {weight}")

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not Segment:
            return super().__reduce_ex__(protocol)
        return restore, ("Segment", ""), vars(self)


def encode_segments(runtime: Runtime, segments: Iterable[Segment], options: Options) -> Sample:
    """`Tokenizer.encode_segments`."""
    listed = _checked(segments)
    plan = runtime.bind(False, options).plan._replace(trim_offsets=False)
    text = "".join(segment.text for segment in listed)
    ends = np.cumsum([len(segment.text) for segment in listed], dtype=np.int64)
    ids, offsets, _, length = _encode(runtime, plan, text, _special_spans(runtime, listed, ends))

    weights = np.array([segment.weight for segment in listed] or [0], np.float64)
    front = [slot.id for slot in plan.slots].index(FIRST)
    starts, stops = offsets[front : front + length].T
    # A token belongs to the segment that has its last character.
    owners = np.searchsorted(ends[:-1], np.maximum(stops - 1, starts), side="right")
    scale = np.full(len(ids), weights[-1])
    scale[:front] = 0
    scale[front : front + length] = weights[owners]
    return Sample(ids, np.where(scale == 0, IGNORED, ids), scale)


def _checked(segments: Iterable[Segment]) -> list[Segment]:
    if isinstance(segments, str) or not isinstance(segments, Iterable):
        raise TypeError(f"segments must be an iterable of Segment, not {type(segments).__name__}")
    listed = list(segments)
    for row, segment in enumerate(listed):
        if not isinstance(segment, Segment):
            kind = type(segment).__name__
            raise TypeError(f"row {row} of segments must be a Segment, not {kind}")
    return listed


def _special_spans(runtime: Runtime, segments: list[Segment], ends: Int64s) -> list[SpecialSpan]:
    """The spans where special tokens are allowed. Adjacent spans with the same set are merged."""
    spans: list[SpecialSpan] = []
    for segment, end in zip(segments, ends.tolist(), strict=True):
        start = end - len(segment.text)
        ids = runtime.bind(False, Options(parse_special=segment.parse_special)).plan.specials
        if spans and (spans[-1].end, spans[-1].ids) == (start, ids):
            spans[-1] = spans[-1]._replace(end=end)
        elif start < end and ids != frozenset():
            spans.append(SpecialSpan(start, end, ids))
    return spans


def _encode(runtime: Runtime, plan: Plan, text: str, spans: list[SpecialSpan]) -> Aligned:
    if len({ids for _, _, ids in spans}) == 1:
        # First encode as inference would, with these special tokens allowed in the whole text. That
        # result is right unless a special token matched outside the spans.
        encoder = runtime.engine.encoder(plan._replace(specials=spans[0].ids))
        aligned = encoder.encode_aligned(text, None)
        ids, offsets, words, _ = aligned
        specials = control_ids(runtime.spec)
        starts, ends = offsets[np.isin(ids, specials) & (words >= 0)].T
        bounds = np.array([span[:2] for span in spans])
        nearest = bounds[np.searchsorted(bounds[:-1, 1], ends)]
        if ((nearest[:, 0] <= starts) & (ends <= nearest[:, 1])).all():
            return aligned
    # After normalization, a special token's match may include the space before it.
    widened = tuple(
        SpecialSpan(start - (text[start - 1 : start] == " "), end, ids) for start, end, ids in spans
    )
    return runtime.engine.encoder(plan._replace(special_spans=widened)).encode_aligned(text, None)
