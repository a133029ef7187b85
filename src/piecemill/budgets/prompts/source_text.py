"""The corpus that prompts are taken from, and how a passage is cut to an exact count."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from piecemill.base import limits
from piecemill.budgets.measure import bare_encoder
from piecemill.calls.options import Options
from piecemill.calls.sampling import nbest
from piecemill.calls.texts import check_text
from piecemill.spec.controls import control_ids
from piecemill.spec.models import Unigram

if TYPE_CHECKING:
    from piecemill.calls.runtime import Runtime
    from piecemill.rows.engine import Int32s

# Matches a word. In text without spaces, each kana or ideograph starts a new word, and no word is
# longer than 32 characters.
_WORDS = re.compile(r"\S[^\s\u3041-\u30ff\u3400-\u9fff]{0,31}").finditer
_RULE = re.compile(r"[-=*+~]{4,}")
_LETTER = re.compile(r"[^\W\d_]").search
# How much extra text is read past a cut, so that other endings can be tried.
_SPARE_CHARACTERS = 256
_SPARE_TOKENS = 16
# Two segmentations whose scores differ by less than this are a near-tie. It is a few times the
# rounding error of a float32 near 100,000.
_NEAR_TIE = 0.03


class Cut(NamedTuple):
    """A text and its ids, of which none is special."""

    text: str
    ids: Int32s


def default_corpus() -> str:
    """Python's language reference, without line wrapping, underlines or repeated paragraphs."""
    from pydoc_data.topics import topics

    paragraphs = _RULE.sub(" ", "\n\n".join(topics.values())).split("\n\n")
    unwrapped = (" ".join(paragraph.split()) for paragraph in paragraphs)
    return "\n\n".join(filter(None, dict.fromkeys(unwrapped)))


class SourceText:
    """A corpus that wraps around at its end, without the words that give special or unknown ids.

    Attributes:
        starts: The offset at which each word starts.
        gap: The separator between two passages. It is a space if the model can encode one, or else
            a line break, or else empty.
    """

    def __init__(self, runtime: Runtime, corpus: str) -> None:
        self._runtime = runtime
        check_text("corpus_text", corpus)
        if not corpus.strip():
            raise ValueError("the corpus is empty")
        # Servers recognise special tokens in a prompt, so we must recognise them too to remove
        # them.
        self._encoder = bare_encoder(runtime, parse_special=True)
        self._banned = np.zeros(runtime.vocabulary.size, bool)
        self._banned[control_ids(runtime.spec)] = True
        self._banned[
            [id for id in (runtime.spec.roles.unk, runtime.spec.model.unk_id) if id is not None]
        ] = True
        text, count = self._clean(corpus)
        if not count or (_LETTER(corpus) and not _LETTER(text)):
            raise ValueError("this model cannot encode the corpus: it has tokens for none of it")
        head, tail = text[:_SPARE_CHARACTERS], text[-_SPARE_CHARACTERS:]
        self.gap = next((gap for gap in " \n" if self._is_clean(tail + gap + head)), "")
        self._ring = text + self.gap
        self._characters_per_token = len(self._ring) / count
        self.starts = np.fromiter((word.start() for word in _WORDS(text)), np.int32)

    def _clean(self, text: str) -> tuple[str, int]:
        """Remove the words that give banned ids. Returns the remaining text and its token count.

        This repeats, because removing a word can create a new banned token from its neighbours.
        """
        while True:
            text = text.strip()
            ids = self.encode(text)
            banned = self._banned[ids]
            if not banned.any():
                return text, len(ids)
            kept, done = [], 0
            for start, end in self._encoder.encode_aligned(text, None)[1][banned].tolist():
                if end < done:
                    continue
                # Also remove the rest of an ASCII word, and one of the two spaces around it.
                start += len(text[start:end]) - len(text[start:end].lstrip() or text[start:end])
                end = max(end, start + 1)
                while start > done and "!" <= text[start - 1] <= "~":
                    start -= 1
                while "!" <= text[end : end + 1] <= "~":
                    end += 1
                kept.append(text[done:start])
                done = end + (text[start - 1 : start] == text[end : end + 1] == " ")
            text = "".join(kept) + text[done:]

    def _is_clean(self, text: str) -> bool:
        return not self._banned[self.encode(text)].any()

    def encode(self, text: str) -> Int32s:
        """The ids that a server would give a text, without the post-processor's special tokens."""
        return self._encoder.encode_array(text, None)

    def phrase(self, word: int, length: int) -> str:
        """Up to `length` words from word number `word` on, including the whitespace after them."""
        after = word + length
        return self._ring[
            self.starts[word] : self.starts[after] if after < len(self.starts) else None
        ]

    def has_near_tie(self, text: str) -> bool:
        """Whether rounding could make the text's ids depend on the text that comes before it.

        SentencePiece adds up the scores of a whole text in float32. Far into a prompt the sum is
        large, so its rounding can change which of two nearly equal segmentations wins.
        """
        model = self._runtime.spec.model
        if not isinstance(model, Unigram) or not model.float32_sums:
            return False
        scores = np.frombuffer(model.scores, "<f8")
        paths = nbest(self._runtime, text, 2, Options(add_special_tokens=False))
        totals = [scores[ids].sum() for ids in paths]
        return len(totals) == 2 and bool(totals[0] - totals[1] < _NEAR_TIE)

    def read(self, word: int, n_tokens: int) -> str:
        """Read a little more than `n_tokens` tokens from word number `word`, wrapping around."""
        start = int(self.starts[word])
        size = int(n_tokens * self._characters_per_token * 1.1) + _SPARE_CHARACTERS
        # Some models fuse any amount of text into a few unknown tokens, so the size needs a cap.
        max_size = 4 * size + len(self._ring)
        while True:
            limits.check("the prompt's length in characters", size, limits.TEXT_CHARACTERS)
            text = self._ring[start : start + size]
            rounds, rest = divmod(size - len(text), len(self._ring))
            text += self._ring * rounds + self._ring[:rest]
            if size > max_size or self._encoder.count(text) >= n_tokens + _SPARE_TOKENS:
                return text
            size += size // 2

    def cut(self, text: str, n_tokens: int, blank_end: bool = False) -> Cut | None:
        """The prefix of a text that has exactly `n_tokens` tokens, or None.

        It may end in whitespace only with `blank_end`.
        """
        end = self._end(text, n_tokens)
        opening = text[:end] if blank_end else text[:end].rstrip()
        ids = self.encode(opening)
        exact = len(ids) == n_tokens and not self._banned[ids].any()
        return Cut(opening, ids) if exact else None

    def splice(self, text: str, n_tokens: int, keep: int = 0) -> Cut | None:
        """Like `cut`, but may skip a few words near the end. The word at offset `keep` stays."""
        cuts = (self.cut(shorter, n_tokens) for shorter in self._spliced(text, n_tokens, keep))
        return next(filter(None, cuts), None)

    def _spliced(self, text: str, n_tokens: int, keep: int) -> Iterator[str]:
        yield text
        end = self._end(text, n_tokens)
        words = _WORDS(text, max(keep, end - _SPARE_CHARACTERS), end + _SPARE_CHARACTERS)
        starts = [word.start() for word in islice(words, 1, None)]
        before = [start for start in starts if start < end]
        for resume, stop in product(starts[len(before) :][:12], before[:-5:-1]):
            yield text[:stop] + text[resume:]

    def _end(self, text: str, n_tokens: int) -> int:
        offsets = self._encoder.encode_aligned(text, None)[1]
        return int(offsets[n_tokens - 1, 1]) if len(offsets) >= n_tokens else 0
