"""Added tokens are cut out of the text first, so that no later step can break them up.

Matching runs twice. Tokens with `normalized=False` are found in the original text. The text between
those matches is then normalized and searched for the tokens with `normalized=True`.

The leftmost match wins, and the longest if several start at one position. A token's flags may then
widen the match (`lstrip`, `rstrip`) or reject it (`single_word`):

>>> from piecemill.spec.models import Vocab, WordLevel
>>> spec = Spec(model=WordLevel(vocab=Vocab.from_tokens([]), unk_id=None))
>>> tokens = [
...     AddedToken(1, "<a>"),
...     AddedToken(2, "<a><b>", lstrip=True),
...     AddedToken(3, "cat", single_word=True),
... ]
>>> matcher = Matcher(spec, [(t.content, t) for t in tokens], False, lambda id, start, end: True)
>>> [(part.string, id) for part, id in matcher.split(Text.original("cats <a><b>cat<a>"))]
[('cats', None), (' <a><b>', 2), ('cat', 3), ('<a>', 1)]

Quirk: in llama.cpp the longest token wins even if it is not the leftmost. See `_longest_first`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from piecemill.reference.matching import Prefixes, member_of, whitespace
from piecemill.reference.text import Text
from piecemill.spec import AddedToken, Spec


class Match(NamedTuple):
    """The span of one occurrence of an added token."""

    start: int
    end: int
    token: AddedToken


class Matcher:
    """Finds a set of added tokens in a text.

    Args:
        tokens: Pairs of the text to match and its token.
        ignore_specials: Whether to leave the matches of special tokens as ordinary text.
        is_allowed: Takes an id and a span of the original text, and says whether that token may
            match there.
    """

    def __init__(
        self,
        spec: Spec,
        tokens: Iterable[tuple[str, AddedToken]],
        ignore_specials: bool,
        is_allowed: Callable[[int, int, int], bool],
    ):
        # If several tokens have the same text, the lowest id sorts last and so wins in the dict.
        ordered = sorted(tokens, key=lambda row: -row[1].id)
        self._tokens = {token.id: token for _, token in ordered}
        self._prefixes = Prefixes({text: token.id for text, token in ordered})
        self._find = self._longest_first if spec.longest_added_first else self._leftmost_first
        self._spaces = " \t\n\v\f\r" if spec.ascii_strip else whitespace()
        self._ignore_specials, self._is_allowed = ignore_specials, is_allowed

    def split(self, text: Text) -> list[tuple[Text, int | None]]:
        """Split into non-empty parts. An added token comes with its id, other text with None."""
        parts: list[tuple[Text, int | None]] = []
        done = 0
        for start, end, token in self._find(text) if self._tokens else ():
            parts += [(text.slice(done, start), None), (text.slice(start, end), token.id)]
            done = end
        parts.append((text.slice(done, len(text.string)), None))
        return [(part, id) for part, id in parts if part.string]

    def _at(self, source: Text, start: int) -> list[tuple[int, int]]:
        """The end and id of each allowed token that begins at `start`, shortest first."""
        found = self._prefixes.at(source.string, start)
        return [(end, id) for end, id in found if self._is_allowed(id, *source.span(start, end))]

    def _leftmost_first(self, source: Text) -> Iterator[Match]:
        """Find matches from left to right, as `tokenizers` does.

        The search resumes at the end of the token's own text. It does so even if the match is
        rejected, and even if `rstrip` extends the match further.
        """
        text = source.string
        position = done = 0
        while position < len(text):
            found = self._at(source, position)
            if not found:
                position += 1
                continue
            start, (position, id) = position, found[-1]
            token, end = self._tokens[id], position
            if not self._accepts(text, Match(start, end, token)):
                continue
            if token.lstrip:
                start = max(start, done)
                while start > done and text[start - 1] in self._spaces:
                    start -= 1
            if token.rstrip:
                end = max(end, done)
                while end < len(text) and text[end] in self._spaces:
                    end += 1
            if start < end:
                yield Match(start, end, token)
                done = end

    def _longest_first(self, source: Text) -> Iterator[Match]:
        """Match the longest token (in bytes) everywhere, then shorter ones in the text left."""
        text = source.string
        candidates = sorted(
            (-len(text[start:end].encode()), id, start, end)
            for start in range(len(text))
            for end, id in self._at(source, start)
        )
        taken = bytearray(len(text))
        matches = []

        def is_free_space(index: int) -> bool:
            return 0 <= index < len(text) and not taken[index] and text[index] in self._spaces

        for _, id, start, end in candidates:
            token = self._tokens[id]
            if any(taken[start:end]) or not self._accepts(text, Match(start, end, token)):
                continue
            while token.lstrip and is_free_space(start - 1):
                start -= 1
            while token.rstrip and is_free_space(end):
                end += 1
            taken[start:end] = b"\1" * (end - start)
            matches.append(Match(start, end, token))
        return iter(sorted(matches, key=lambda match: match.start))

    def _accepts(self, text: str, match: Match) -> bool:
        start, end, token = match
        if token.special and self._ignore_specials:
            return False
        neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
        return not (token.single_word and any(map(member_of("word"), neighbours)))
