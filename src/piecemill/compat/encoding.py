"""`tokenizers.Encoding`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from functools import partial, reduce
from itertools import repeat
from typing import Any

from msgspec import Struct

from piecemill.base.arguments import integer
from piecemill.compat.batch import Batch
from piecemill.compat.settings import Padding, Truncation
from piecemill.compat.tokens import EMPTY, Span, Tokens, cut, merge, pad
from piecemill.rows.plan import Side


# A Struct because a batch makes one for each row, and this is the cheapest object to make.
class Encoding(Struct, eq=False, gc=False):
    """One row of output. Its offsets, tokens and overflow are worked out when first read."""

    _batch: Batch | None = None
    _row: int = 0
    # While there is a batch, this is only a cache and lacks the overflow.
    _tokens: Tokens | None = None

    def _main(self) -> Tokens:
        batch = self._batch
        if self._tokens is None:
            tokens = EMPTY if batch is None else batch.tokens(self._row, False)
            # Another thread may have stored the whole meanwhile.
            self._tokens = self._tokens or tokens
        return self._tokens

    def _whole(self) -> Tokens:
        if (batch := self._batch) is None:
            return self._main()
        self._tokens = tokens = batch.tokens(self._row, True)
        self._batch = None
        return tokens

    def __len__(self) -> int:
        batch = self._batch
        return batch.length(self._row) if batch else len(self._main().ids)

    def __repr__(self) -> str:
        return (
            f"Encoding(num_tokens={len(self)}, attributes=[ids, type_ids, tokens, offsets, "
            "attention_mask, special_tokens_mask, overflowing])"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoding, (None, 0, self._whole())

    @property
    def ids(self) -> list[int]:
        """Each token's id."""
        batch = self._batch
        return batch.ids(self._row) if batch else self._main().ids[:]

    @property
    def type_ids(self) -> list[int]:
        """Each token's type id."""
        batch = self._batch
        return batch.type_ids(self._row) if batch else self._main().type_ids[:]

    @property
    def attention_mask(self) -> list[int]:
        """0 for padding, else 1."""
        batch = self._batch
        return batch.attention_mask(self._row) if batch else self._main().attention_mask[:]

    @property
    def special_tokens_mask(self) -> list[int]:
        """1 for padding and for the template's tokens, else 0."""
        if batch := self._batch:
            return batch.special_tokens_mask(self._row)
        return self._main().special_tokens_mask[:]

    @property
    def tokens(self) -> list[str]:
        """Each token as text."""
        return self._main().tokens[:]

    @property
    def offsets(self) -> list[Span]:
        """Each token's start and end in its text, in characters."""
        return self._main().offsets[:]

    @property
    def word_ids(self) -> list[int | None]:
        """The index of each token's word in its text."""
        return self._main().word_ids[:]

    @property
    def words(self) -> list[int | None]:
        """The former name of `word_ids`."""
        warnings.warn("Encoding.words is deprecated; use word_ids", DeprecationWarning, 2)
        return self.word_ids

    @property
    def n_sequences(self) -> int:
        """How many texts it holds."""
        return len(self._main().ranges) or 1

    @property
    def sequence_ids(self) -> list[int | None]:
        """The index of each token's text."""
        numbers: list[int | None] = [None] * len(self)
        for number in range(self.n_sequences):
            start, end = self._range(number)
            numbers[start:end] = [number] * (end - start)
        return numbers

    @property
    def overflowing(self) -> list[Encoding]:
        """The windows on what truncation cut off."""
        return [Encoding(None, 0, window) for window in self._whole().overflowing]

    def _range(self, sequence_index: int) -> Span:
        tokens = self._main()
        return tokens.ranges.get(_index(sequence_index), (0, len(tokens.ids)))

    def token_to_sequence(self, token_index: int) -> int | None:
        """The index of a token's text."""
        tokens = self._main()
        if _index(token_index) > len(tokens.ids):
            return None
        if not tokens.ranges:
            return 0
        inside = (n for n, (start, end) in tokens.ranges.items() if start <= token_index < end)
        return next(inside, None)

    def _is_text(self, token_index: int) -> bool:
        return self.token_to_sequence(token_index) is not None and token_index < len(self)

    def token_to_chars(self, token_index: int) -> Span | None:
        """A token's start and end in its text."""
        return self._main().offsets[token_index] if self._is_text(token_index) else None

    def token_to_word(self, token_index: int) -> int | None:
        """The index of a token's word."""
        return self._main().word_ids[token_index] if self._is_text(token_index) else None

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> Span | None:
        """The first token of a word, and the one after its last."""
        words, wanted, found = self._main().word_ids, _index(word_index), []
        for index in range(*self._range(sequence_index)):
            if (word := words[index]) == wanted:
                found.append(index)
            elif word is not None and word > wanted:
                break
        return (found[0], found[-1] + 1) if found else None

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> Span | None:
        """A word's start and end in its text."""
        span, offsets = self.word_to_tokens(word_index, sequence_index), self._main().offsets
        return None if span is None else (offsets[span[0]][0], offsets[span[1] - 1][1])

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        """The first token that covers a character."""
        offsets, position = self._main().offsets, _index(char_pos)
        indices = range(*self._range(sequence_index))
        return next((i for i in indices if offsets[i][0] <= position < offsets[i][1]), None)

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        """The word that covers a character."""
        token = self.char_to_token(char_pos, sequence_index)
        return None if token is None else self.token_to_word(token)

    def set_sequence_id(self, sequence_id: int) -> None:
        """Mark the whole encoding as one text."""
        self._tokens = self._whole().as_sequence(_index(sequence_id))

    def pad(
        self,
        length: int,
        direction: Side = "right",
        pad_id: int = 0,
        pad_type_id: int = 0,
        pad_token: str = "[PAD]",
    ) -> None:
        """Pad it and its overflow, in place."""
        padding = Padding(direction, pad_id, pad_type_id, pad_token, length).checked()
        self._tokens = pad(self._whole(), length, padding)

    def truncate(self, max_length: int, stride: int = 0, direction: Side = "right") -> None:
        """Cut it in place. What is cut off becomes its overflow."""
        length, stride, _, side = Truncation(max_length, stride, direction=direction).checked()
        self._tokens = cut(self._whole(), length, stride, side)

    @staticmethod
    def merge(encodings: Iterable[Encoding], growing_offsets: bool = True) -> Encoding:
        """The encodings end to end. With `growing_offsets`, as if their texts were too."""
        join = partial(merge, growing_offsets=growing_offsets)
        return Encoding(None, 0, reduce(join, (part._whole() for part in encodings), EMPTY))


def _index(value: int) -> int:
    return integer("an index", value, 0)


def lazy_encodings(batch: Batch, count: int) -> list[Encoding]:
    """One for each row."""
    return list(map(Encoding, repeat(batch), range(count)))
