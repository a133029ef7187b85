"""A drop-in replacement for `tokenizers.Encoding`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from itertools import repeat
from typing import Any

from msgspec import Struct

from piecemill.base.arguments import integer
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.lookups import Lookups
from piecemill.compat.tokenizers.settings import Padding, Truncation
from piecemill.compat.tokenizers.tokens import EMPTY, Span, Tokens, merge, pad, truncate
from piecemill.pickles import restore
from piecemill.rows.plan import Side


def _column(name: str, doc: str) -> Any:
    def read(self: Encoding) -> list[Any]:
        rows = self._rows
        return rows.read(name, self._row) if rows else getattr(self._main(), name)[:]

    return property(read, doc=doc)


# This is a Struct because a batch makes one for each row, and a Struct is the cheapest to make.
class Encoding(Struct, eq=False, gc=False):
    """One row of output. Its offsets, tokens and overflow are computed when first read.

    >>> from piecemill.compat import Tokenizer
    >>> encoding = Tokenizer.from_pretrained("google-bert/bert-base-uncased").encode("High tide")
    >>> encoding.tokens, encoding.word_to_chars(1)
    (['[CLS]', 'high', 'tide', '[SEP]'], (5, 9))
    """

    _rows: LazyRows | None = None
    _row: int = 0
    # While `_rows` is set, this is only a cache and lacks the overflow.
    _tokens: Tokens | None = None
    _lookups: Lookups | None = None

    def _main(self) -> Tokens:
        rows = self._rows
        if self._tokens is None:
            tokens = EMPTY if rows is None else rows.tokens(self._row)
            # Another thread may have stored the tokens with their overflow in the meantime.
            self._tokens = self._tokens or tokens
        return self._tokens

    def _whole(self) -> Tokens:
        if self._rows is not None:
            overflowing = [window._whole() for window in self.overflowing]
            self._tokens = self._main()._replace(overflowing=overflowing)
            self._rows = None
        return self._main()

    def __len__(self) -> int:
        rows = self._rows
        return rows.length(self._row) if rows else len(self._main().ids)

    def __repr__(self) -> str:
        return (
            f"Encoding(num_tokens={len(self)}, attributes=[ids, type_ids, tokens, offsets, "
            "attention_mask, special_tokens_mask, overflowing])"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return restore, ("compat.Encoding", self._whole())

    ids = _column("ids", "Each token's id.")
    type_ids = _column("type_ids", "Each token's type id.")
    attention_mask = _column("attention_mask", "0 for padding, else 1.")
    special_tokens_mask = _column("special_tokens_mask", "1 for padding and post-processor tokens.")
    offsets = _column("offsets", "Each token's start and end in its text, in characters.")
    word_ids = _column("word_ids", "The index of each token's word in its text.")

    @property
    def tokens(self) -> list[str]:
        """Each token as text."""
        rows = self._rows
        return rows.names(self._row) if rows else self._main().tokens[:]

    @property
    def words(self) -> list[int | None]:
        """The former name of `word_ids`."""
        warnings.warn("Encoding.words is deprecated; use word_ids", DeprecationWarning, 2)
        return list(self.word_ids)

    @property
    def n_sequences(self) -> int:
        """The number of texts in the encoding."""
        return len(self._ranges()) or 1

    @property
    def sequence_ids(self) -> list[int | None]:
        """The index of each token's text."""
        rows = self._rows
        if rows and rows.recipe.sequence_ids:
            return rows.read("sequence_ids", self._row)
        length, ranges = len(self), self._ranges()
        numbers: list[int | None] = [None] * length
        for number in range(len(ranges) or 1):
            start, end = ranges.get(number, (0, length))
            numbers[start:end] = [number] * (end - start)
        return numbers

    @property
    def overflowing(self) -> list[Encoding]:
        """The windows that hold the tokens which truncation removed."""
        if rows := self._rows:
            return lazy_encodings(*rows.overflow(self._row))
        return [Encoding(None, 0, window) for window in self._main().overflowing]

    def _ranges(self) -> Mapping[int, Span]:
        rows = self._rows
        return rows.ranges(self._row) if rows else self._main().ranges

    def _look_up(self) -> Lookups:
        self._lookups = lookups = Lookups(self.offsets, self.word_ids, self._ranges())
        return lookups

    # Callers run the next methods in loops, so a plain int skips the call to `_index`.

    def token_to_sequence(self, token_index: int) -> int | None:
        """The index of a token's text."""
        if type(token_index) is not int or token_index < 0:
            token_index = _index(token_index)
        lookups = self._lookups or self._look_up()
        if token_index > len(lookups.offsets):
            return None
        for number, (start, end) in lookups.ranges.items():
            if start <= token_index < end:
                return number
        return None if lookups.ranges else 0

    def token_to_chars(self, token_index: int) -> Span | None:
        """A token's start and end in its text."""
        if type(token_index) is not int or token_index < 0:
            token_index = _index(token_index)
        lookups = self._lookups or self._look_up()
        for start, end in lookups.spans:
            if start <= token_index < end:
                return lookups.offsets[token_index]
        return None

    def token_to_word(self, token_index: int) -> int | None:
        """The index of a token's word."""
        if type(token_index) is not int or token_index < 0:
            token_index = _index(token_index)
        lookups = self._lookups or self._look_up()
        for start, end in lookups.spans:
            if start <= token_index < end:
                return lookups.word_ids[token_index]
        return None

    def word_to_tokens(self, word_index: int, sequence_index: int = 0) -> Span | None:
        """The first token of a word, and the one after its last."""
        if type(word_index) is not int or word_index < 0:
            word_index = _index(word_index)
        lookups = self._lookups or self._look_up()
        if type(sequence_index) is not int or (spans := lookups.words.get(sequence_index)) is None:
            sequence = _index(sequence_index)
            spans = lookups.words.get(sequence) or lookups.index_words(sequence)
        return spans.get(word_index)

    def word_to_chars(self, word_index: int, sequence_index: int = 0) -> Span | None:
        """A word's start and end in its text."""
        span = self.word_to_tokens(word_index, sequence_index)
        offsets = (self._lookups or self._look_up()).offsets
        return None if span is None else (offsets[span[0]][0], offsets[span[1] - 1][1])

    def char_to_token(self, char_pos: int, sequence_index: int = 0) -> int | None:
        """The first token that covers a character."""
        if type(char_pos) is not int or char_pos < 0:
            char_pos = _index(char_pos)
        lookups = self._lookups or self._look_up()
        if type(sequence_index) is not int or (find := lookups.chars.get(sequence_index)) is None:
            sequence = _index(sequence_index)
            find = lookups.chars.get(sequence) or lookups.index_chars(sequence)
        return find(char_pos)

    def char_to_word(self, char_pos: int, sequence_index: int = 0) -> int | None:
        """The word that covers a character."""
        token = self.char_to_token(char_pos, sequence_index)
        if token is not None:
            lookups = self._lookups or self._look_up()
            for start, end in lookups.spans:
                if start <= token < end:
                    return lookups.word_ids[token]
        return None

    def set_sequence_id(self, sequence_id: int) -> None:
        """Mark the whole encoding as one text."""
        whole = self._whole()
        ranges = {**whole.ranges, _index(sequence_id): (0, len(whole.ids))}
        self._tokens, self._lookups = whole._replace(ranges=ranges), None

    def pad(
        self,
        length: int,
        direction: Side = "right",
        pad_id: int = 0,
        pad_type_id: int = 0,
        pad_token: str = "[PAD]",
    ) -> None:
        """Pad the encoding and its overflow in place."""
        padding = Padding(direction, pad_id, pad_type_id, pad_token, length).checked()
        self._tokens, self._lookups = pad(self._whole(), length, padding), None

    def truncate(self, max_length: int, stride: int = 0, direction: Side = "right") -> None:
        """Truncate the encoding in place. The removed tokens become its overflow."""
        cut = Truncation(max_length, stride, direction=direction).checked()
        self._tokens = truncate(self._whole(), cut.max_length, cut.stride, cut.direction)
        self._lookups = None

    @staticmethod
    def merge(encodings: Iterable[Encoding], growing_offsets: bool = True) -> Encoding:
        """Concatenate encodings. `growing_offsets` shifts offsets as if the texts were joined."""
        join = partial(merge, growing_offsets=growing_offsets)
        return Encoding(None, 0, reduce(join, (part._whole() for part in encodings), EMPTY))


def unpickle(tokens: Tokens) -> Encoding:
    """Rebuild a pickled `Encoding`."""
    return Encoding(None, 0, tokens)


def _index(value: int) -> int:
    return integer("an index", value, 0)


def lazy_encodings(rows: LazyRows, numbers: Iterable[int]) -> list[Encoding]:
    """An `Encoding` for each of these rows."""
    return list(map(Encoding, repeat(rows), numbers))
