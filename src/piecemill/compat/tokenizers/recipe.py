"""Encodes a batch as `tokenizers` does under given truncation, padding and other settings.

The drop-in `Tokenizer` and all integrations share this code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache, partial, reduce
from operator import iadd
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from piecemill.compat.tokenizers.processors import row_layout
from piecemill.compat.tokenizers.settings import Padding, Truncation
from piecemill.rows.engine import Encoder, Rows
from piecemill.rows.plan import Plan
from piecemill.rows.windows import Windows, fill_windows, find_windows, positions
from piecemill.spec import FIRST, SECOND, Slot

if TYPE_CHECKING:
    from piecemill.tokenizer import Tokenizer

# A text, or the words of a pre-tokenized one.
Input = str | Sequence[str]
# One side of a batch. The engine checks that each item is an `Input` of the right kind.
Inputs = tuple[Any, ...]
_Configured = TypeVar("_Configured")
_INT32_MAX = 2**31 - 1


class UncheckedError(ValueError):
    """The engine has not been compared with the original under a call's settings.

    Its argument is the call's value of `encode_special_tokens`.
    """


class TokenizerEngine:
    """piecemill's tables for one `tokenizers` tokenizer, with its post-processor's row layouts.

    The post-processor in the spec of `tok` is not used.

    Attributes:
        unchecked: The values of `encode_special_tokens` that the self-check has not covered.
    """

    def __init__(self, tok: Tokenizer, post_processor: object) -> None:
        spec = tok.runtime.spec
        self.unchecked: set[bool] = set()
        self.tok, self.layout = tok, cache(partial(row_layout, post_processor))
        self.name = cache(spec.model.vocab.token)
        # The ids whose token in an `Encoding` may be the matched text and not the vocabulary entry.
        self.surface_ids = {spec.model.unk_id, *(token.id for token in spec.added_tokens)}

    def cached(self, kind: Callable[..., _Configured]) -> Callable[..., _Configured]:
        """A new cache of `kind(self, *options)`, so that each set of options is validated once.

        The caller keeps the cache. Keeping it here would make a reference cycle.
        """
        return lru_cache(256)(partial(kind, self))

    def check_stride(self, truncation: Truncation) -> None:
        """Raise ValueError for a stride that `enable_truncation` refuses."""
        room = truncation.max_length - self.layout(False, True).added_count
        if 0 <= room < truncation.stride:
            raise ValueError(
                f"stride is {truncation.stride}, but max_length leaves room for only {room} tokens"
            )


class Recipe:
    """An engine bound to the settings of a call, either for single texts or for pairs.

    Attributes:
        encoder: An encoder that makes the finished rows, or None if they need `find_windows`.
        bare: An encoder for one whole text with no special tokens.
        opening: Like `bare`, but gives each token the offsets that it has at the start of a window.
            None unless the post-processor trims offsets.
    """

    def __init__(
        self,
        engine: TokenizerEngine,
        truncation: Truncation | None,
        padding: Padding | None,
        paired: bool,
        add_special_tokens: bool,
        encode_special_tokens: bool,
        pretokenized: bool,
        aligned: bool = True,
    ) -> None:
        if encode_special_tokens in engine.unchecked:
            raise UncheckedError(encode_special_tokens)
        self.engine, self.padding = engine, padding
        self.pretokenized, self.aligned = pretokenized, aligned
        self.layout = engine.layout(paired, add_special_tokens, aligned)
        self.sequence_ids = self.layout.sequence_ids()
        self.n_sequences = len({sequence.id for sequence in self.layout.sequences}) or 1
        bare = Plan((Slot(FIRST),), None, pass_over_specials=encode_special_tokens)
        self.plan, self.stride = bare._replace(slots=self.layout.slots), 0
        if truncation is not None:
            budget = min(truncation.max_length, _INT32_MAX) - self.layout.added_count
            # `tokenizers` truncates nothing if the special tokens alone are too long.
            if budget >= 0:
                self.stride = truncation.stride
                self.plan = self.plan._replace(
                    budget=budget, truncation=truncation.strategy, side=truncation.direction
                )
        runtime = engine.tok.runtime
        self.bare = runtime.engine.encoder(bare)
        self.opening: Encoder | None = None
        if any(runtime.spec.post_processor.trims):
            self.opening = runtime.engine.encoder(bare._replace(all_opening=True))
        texts = sorted(slot.id for slot in self.plan.slots if slot.id < 0)
        # The engine alone cannot check a stride, join words or fill a layout that repeats a text.
        is_plain = texts == [SECOND, FIRST][1 - paired :] and not (self.stride or pretokenized)
        self.encoder = runtime.engine.encoder(self.plan) if is_plain else None

    @cached_property
    def uniform(self) -> dict[str, int]:
        """The columns that have a single value in any unpadded first window, and that value."""
        has_types = any(slot.type_id for slot in self.layout.slots)
        return {"attention_mask": 1} | ({} if has_types else {"type_ids": 0})

    def encode(
        self, texts: Inputs, pairs: Inputs | None, overflow: bool, offsets: bool
    ) -> tuple[Rows, Windows | None]:
        """A row for each input, or for each window. `Windows` is None if `encoder` made them."""
        if self.encoder is not None and not overflow:
            return self.encoder.encode_rows(texts, pairs, offsets), None
        inputs = texts + (pairs or ())
        pieces: Sequence[str] = reduce(iadd, inputs, list[str]()) if self.pretokenized else inputs
        tokens = self.bare.encode_rows(pieces, None, offsets)
        bounds = tokens.bounds
        if self.pretokenized:
            counts = np.fromiter(map(len, inputs), np.int64, len(inputs))
            words = positions(counts).astype(np.int32).repeat(bounds[1:] - bounds[:-1])
            tokens, bounds = tokens._replace(words=words), bounds[np.append(0, counts.cumsum())]
        origins = bounds[:-1].reshape(-1, len(texts)).T
        lengths = bounds[1:].reshape(-1, len(texts)).T - origins
        windows = find_windows(lengths, self.plan, self.stride, overflow)
        openings = None
        if offsets and self.opening is not None and windows.starts.any():
            openings = self.opening.encode_rows(pieces, None, True).offsets
        return fill_windows(windows, self.plan, tokens, origins, openings), windows

    def matched_texts(self, text: Input) -> dict[int, str]:
        """`Encoder.matched_texts` for a text, or for a list of words."""
        if isinstance(text, str):
            return self.bare.matched_texts(text)
        starts = self.bare.encode_rows(text, None, False).bounds.tolist()
        return {
            start + index: matched
            for word, start in zip(text, starts, strict=False)
            for index, matched in self.bare.matched_texts(word).items()
        }


# Makes a `Recipe` from every argument but the engine.
Recipes = Callable[..., Recipe]
