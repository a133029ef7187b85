"""From a character or a word to its tokens, without a search through the row each time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping

from piecemill.compat.tokenizers.tokens import Span


class Lookups:
    """One row's alignments. Each table is built in linear time, when it is first needed.

    Attributes:
        chars: `index_chars` of each text so far.
        words: `index_words` of each text so far.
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
        """What finds the first token that covers a character of a text."""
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
        """Each word's tokens. As in `tokenizers`, those behind a later word do not count."""
        first, last = self.ranges.get(sequence, (0, len(self.word_ids)))
        spans, latest, start = {}, -1, 0
        for index, word in enumerate(self.word_ids[first:last], first):
            if word is not None and word >= latest:
                if word > latest:
                    latest, start = word, index
                spans[word] = start, index + 1
        self.words[sequence] = spans
        return spans
