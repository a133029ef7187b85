"""Ends a stream's text before its first stop string.

>>> matcher = StopMatcher(stop_strings(["</answer>", "\\n\\n"]))
>>> [matcher.cut(text) for text in ("4 <", " 5", ".</ans", "wer> More")], matcher.stopped
(['4 ', '< 5', '.', ''], '</answer>')

The first stop string is the one that starts earliest, and the shortest if several start there. So
the result does not depend on how the text is divided among tokens or steps.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from functools import lru_cache

from piecemill.rows.engine import Stream

Stop = str | Iterable[str] | None
# A server's requests mostly repeat a few short stop strings, so their automata are cached. Stop
# strings with more characters than this in total are not cached.
_CACHED_CHARACTERS = 256


def stop_strings(stop: Stop) -> tuple[str, ...]:
    """Validate the option `stop`."""
    if stop is None:
        return ()
    if isinstance(stop, bytes) or not isinstance(stop, Iterable):
        raise TypeError(f"stop must be a str or a list of them, not {type(stop).__name__}")
    strings = (stop,) if isinstance(stop, str) else tuple(stop)
    for string in strings:
        if not isinstance(string, str):
            raise TypeError(f"each stop string must be a str, not {type(string).__name__}")
        if not string:
            raise ValueError("a stop string must not be empty")
    return strings


class _Automaton:
    """An Aho-Corasick automaton for the stop strings.

    A state stands for the longest suffix of the text so far that is a prefix of a stop string.

    Attributes:
        depths: How many characters each state stands for.
        matches: The longest stop string that ends in each state, or "".
    """

    def __init__(self, strings: tuple[str, ...]) -> None:
        self.first_characters = frozenset(string[0] for string in strings)
        self._edges: list[dict[str, int]] = [{}]
        self.depths, self.matches = [0], [""]
        for string in strings:
            self._add(string)
        self._fallbacks = [0] * len(self._edges)
        waiting = deque(self._edges[0].values())
        while waiting:
            state = waiting.popleft()
            for character, child in self._edges[state].items():
                self._fallbacks[child] = shorter = self.after(self._fallbacks[state], character)
                self.matches[child] = self.matches[child] or self.matches[shorter]
                waiting.append(child)

    def _add(self, string: str) -> None:
        state = 0
        for depth, character in enumerate(string, 1):
            state = self._edges[state].setdefault(character, len(self._edges))
            if state == len(self._edges):
                self._edges.append({})
                self.depths.append(depth)
                self.matches.append("")
        self.matches[state] = string

    def after(self, state: int, character: str) -> int:
        while state and character not in self._edges[state]:
            state = self._fallbacks[state]
        return self._edges[state].get(character, 0)


_cached_automaton = lru_cache(64)(_Automaton)


class StopMatcher:
    """Passes text through, holding back any suffix that could still become a stop string."""

    def __init__(self, strings: tuple[str, ...]) -> None:
        is_short = sum(map(len, strings)) <= _CACHED_CHARACTERS
        self._automaton = _cached_automaton(strings) if is_short else _Automaton(strings)
        self._state, self._held = 0, ""
        # A complete stop string in `_held`, with its start. It is not final yet, because a longer
        # stop string that starts earlier may still be completed.
        self._found: tuple[int, str] | None = None
        self.stopped: str | None = None

    def cut(self, text: str, is_last: bool = False) -> str:
        """Take more text, and return what is now certain to come before any stop string."""
        if self.stopped is not None:
            return ""
        automaton, state, found = self._automaton, self._state, self._found
        if not state and automaton.first_characters.isdisjoint(text):
            return text
        held = self._held + text
        for end, character in enumerate(text, len(self._held) + 1):
            state = automaton.after(state, character)
            if (match := automaton.matches[state]) and (not found or end - len(match) < found[0]):
                found = end - len(match), match
        self._state = 0 if is_last else state
        certain = len(held) - automaton.depths[self._state]
        if found and found[0] <= certain:
            self.stopped = found[1]
            return held[: found[0]]
        self._held, self._found = held[certain:], found and (found[0] - certain, found[1])
        return held[:certain]


class StoppingStream(StopMatcher):
    """Wraps a `Stream`, and returns no text from the first stop string on."""

    def __init__(self, stream: Stream, strings: tuple[str, ...]) -> None:
        super().__init__(strings)
        self._stream = stream

    def step(self, id: int, /) -> str:
        return self.cut(self._stream.step(id))

    def flush(self) -> str:
        return self.cut(self._stream.flush(), is_last=True)
