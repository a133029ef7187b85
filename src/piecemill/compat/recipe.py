"""The one implementation behind both adapters: what `tokenizers` does under given settings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from piecemill.base import limits
from piecemill.compat.processors import PostProcessor
from piecemill.compat.settings import Padding, Truncation
from piecemill.compat.tokens import Span, Tokens, cut, fixed, pad
from piecemill.rows.engine import Encoder
from piecemill.rows.layout import kept_lengths
from piecemill.rows.plan import Plan
from piecemill.spec import FIRST, SECOND, Slot

if TYPE_CHECKING:
    from piecemill.tokenizer import Tokenizer

# A text, or the words of a pre-tokenized one.
Input = str | Sequence[str]
_INT32_MAX = 2**31 - 1


class Pipeline:
    """An engine and a post-processor. The template in the engine's spec is not used."""

    def __init__(self, tok: Tokenizer, post_processor: object) -> None:
        spec = tok.runtime.spec
        self.tok, self.process = tok, PostProcessor(post_processor)
        self.name = cache(spec.model.vocab.token)
        # Ids whose token may be the text that they matched.
        self.surface_ids = {spec.model.unk_id, *(token.id for token in spec.added_tokens)}

    def outline(self, paired: bool, add_special_tokens: bool, second_type: int = 1) -> Tokens:
        """A row with the one id FIRST in place of a text, and SECOND in place of its pair."""
        texts = [fixed([FIRST], [""], 0), fixed([SECOND], [""], second_type)]
        return self.process(texts[: 1 + paired], add_special_tokens)

    def added_count(self, paired: bool) -> int:
        """How many tokens the post-processor adds."""
        return sum(id >= 0 for id in self.outline(paired, True).ids)

    def check_stride(self, truncation: Truncation) -> None:
        """The check that `enable_truncation` makes."""
        room = truncation.max_length - self.added_count(False)
        if 0 <= room < truncation.stride:
            raise ValueError(
                f"stride is {truncation.stride}, but max_length leaves room for only {room} tokens"
            )


class Recipe:
    """A pipeline bound to the settings of a call, for texts or for pairs.

    `encoder` gives whole batches of plain ids. `row` gives all there is to know of one row.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        truncation: Truncation | None,
        padding: Padding | None,
        paired: bool,
        add_special_tokens: bool,
        encode_special_tokens: bool,
        aligned: bool = True,
    ) -> None:
        self._pipeline, self.padding = pipeline, padding
        self._add_special_tokens, self._aligned = add_special_tokens, aligned
        outline = pipeline.outline(paired, add_special_tokens, int(aligned))
        self.n_sequences = len(outline.ranges) or 1
        slots = tuple(map(Slot, outline.ids, outline.type_ids))
        bare = Plan((Slot(FIRST),), None, pass_over_specials=encode_special_tokens)
        self.plan, self._stride = bare._replace(slots=slots), 0
        if truncation is not None:
            budget = min(truncation.max_length, _INT32_MAX) - sum(id >= 0 for id in outline.ids)
            # `tokenizers` cuts nothing if the template alone is too long.
            if budget >= 0:
                _, self._stride, strategy, side = truncation
                self.plan = self.plan._replace(budget=budget, truncation=strategy, side=side)
        engine = pipeline.tok.runtime.engine
        self._bare = engine.encoder(bare)
        self._opening: Encoder | None = None
        if aligned and any(pipeline.tok.runtime.spec.template.trims):
            self._opening = engine.encoder(bare._replace(all_opening=True))
        each_once = sorted(id for id in outline.ids if id < 0) == [SECOND, FIRST][1 - paired :]
        # Only `row` can tell whether a stride fits, or fill a template that repeats a text.
        self.is_plain = each_once and not self._stride
        self.encoder = engine.encoder(self.plan) if each_once else self._bare

    def rows(self, inputs: Sequence[Sequence[Input]]) -> list[Tokens]:
        """`row` of each, with its overflow, and padded."""
        return self.padded([self.row(texts, True, n) for n, texts in enumerate(inputs)])

    def padded(self, rows: list[Tokens]) -> list[Tokens]:
        """Rows padded as one batch."""
        if self.padding is None:
            return rows
        longest = max((len(row.ids) for row in rows), default=0)
        width = self.padding.width(longest, sum(1 + len(row.overflowing) for row in rows))
        return [pad(row, width, self.padding) for row in rows]

    def row(self, texts: Sequence[Input], overflow: bool, number: int) -> Tokens:
        """One text or two, encoded, cut and joined. `number` is for messages."""
        parts = [self._text(text, type_id) for type_id, text in enumerate(texts)]
        first, second = len(parts[0].ids), len(parts[1].ids) if len(parts) > 1 else 0
        lengths = kept_lengths(first, second, self.plan, number)
        if lengths != (first, second):
            size = sum(lengths)
            for index, part in enumerate(parts):
                openings = _spans(self._opening, texts[index]) if self._opening else None
                parts[index] = cut(
                    part, lengths[index], self._stride, self.plan.side, overflow, openings
                )
                size *= 1 + len(parts[index].overflowing)
            limits.check("the windows' total size", size, limits.PADDED_CELLS)
        return self._pipeline.process(parts, self._add_special_tokens)

    def _text(self, text: Input, type_id: int) -> Tokens:
        is_whole = isinstance(text, str)
        pieces: Any = (text,) if is_whole else text
        flat, bounds, _, offsets, words = self._bare.encode_rows(pieces, None, self._aligned)
        ids = flat.tolist()
        n = len(ids)
        if offsets is None or words is None:
            return fixed(ids, [""] * n, 0)._replace(special_tokens_mask=[0] * n)
        if not is_whole:
            words = np.repeat(np.arange(len(pieces), dtype=np.int32), np.diff(bounds))
        tokens: list[Any] = list(map(self._pipeline.name, ids))
        surface_ids = self._pipeline.surface_ids
        if not surface_ids.isdisjoint(ids):
            for piece, (start, end) in zip(pieces, pairwise(bounds.tolist()), strict=True):
                if not surface_ids.isdisjoint(ids[start:end]):
                    for index, surface in self._bare.surfaces(piece).items():
                        tokens[start + index] = surface
        spans = as_spans(offsets)
        return Tokens(ids, [type_id] * n, tokens, words.tolist(), spans, [0] * n, [1] * n, {}, ())


def _spans(encoder: Encoder, text: Input) -> list[Span]:
    return as_spans(encoder.encode_rows((text,) if isinstance(text, str) else text, None, True)[3])


def as_spans(offsets: Any) -> list[Span]:
    """An n × 2 array as a list of tuples."""
    return list(zip(*offsets.T.tolist(), strict=True))
