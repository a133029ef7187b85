"""Finds the tokens of a character or a word, without searching the row each time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping

from piecemill.compat.tokenizers.tokens import Span


class Lookups:
    """One row's alignment tables. Each is built in linear time when it is first needed.

    Attributes:
        chars: The results of `index_chars` so far, by sequence.
        words: The results of `index_words` so far, by sequence.
    """

    __slots__ = ("chars", "offsets", "ranges", "spans", "word_ids", "words")

    def __init__(
        self, offsets: list[Span], word_ids: list[int | None], ranges: Mapping[int, Span]
    ) -> None:
        self.offsets, self.word_ids, self.ranges = offsets, word_ids, ranges
        # The tokens that belong to some text.
        self.spans = tuple(ranges.values()) or ((0, len(offsets)),)
        self.chars: dict[int, Callable[[int], int | None]] = {}
        self.words: dict[int, dict[int, Span]] = {}

    def index_chars(self, sequence: int) -> Callable[[int], int | None]:
        """Build a function that finds the first token to cover a character of one sequence."""
        first, last = self.ranges.get(sequence, (0, len(self.offsets)))
        offsets = self.offsets[first:last]
        starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
        count = len(offsets)

        def bisect(position: int) -> int | None:
            index = bisect_right(ends, position)
            return first + index if index < count and starts[index] <= position else None

        find: Callable[[int], int | None] = bisect
        # Offsets start afresh at each word of a pre-tokenized text, and in merged encodings.
        if starts != sorted(starts) or ends != sorted(ends):
            firsts = dict(zip(offsets[::-1], range(first + count - 1, -1, -1), strict=False))
            latest_first = sorted(firsts, key=firsts.__getitem__, reverse=True)
            find = {at: firsts[span] for span in latest_first for at in range(*span)}.get
        self.chars[sequence] = find
        return find

    def index_words(self, sequence: int) -> dict[int, Span]:
        """Each word's token range. As in `tokenizers`, tokens after a later word do not count."""
        first, last = self.ranges.get(sequence, (0, len(self.word_ids)))
        spans, latest, start = {}, -1, 0
        for index, word in enumerate(self.word_ids[first:last], first):
            if word is not None and word >= latest:
                if word > latest:
                    latest, start = word, index
                spans[word] = start, index + 1
        self.words[sequence] = spans
        return spans
