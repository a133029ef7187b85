"""Translates tiktoken's `allowed_special` and `disallowed_special` into `parse_special`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import pairwise

# A value for `parse_special`.
ParseSpecial = bool | frozenset[str]
_SETS = (set, frozenset)


class Specials:
    """An encoding's special tokens.

    Attributes:
        marks: Two characters that every special token contains, such as "|" and "<", or empty
            strings. Searching a text for one character is much faster than any other search.
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        columns = [{text[at : at + 1] for text in ids} for at in (1, 0)]
        self.marks = [column.pop() if len(column) == 1 else "" for column in columns]
        self._rule = lru_cache(32)(partial(_rule, dict(ids)))

    def parse_special(self, text: str, allowed: object, disallowed: object) -> ParseSpecial | None:
        """The option's value for this text, or None if the call is unusual or must fail."""
        strict = disallowed == "all"
        if (disallowed and not strict) or not (allowed == "all" or isinstance(allowed, _SETS)):
            return None
        if self.marks[0] not in text or self.marks[1] not in text:
            return False
        allow, find_ambiguous = self._rule(
            frozenset(allowed) if isinstance(allowed, _SETS) else None, strict
        )
        return None if find_ambiguous and find_ambiguous(text) else allow


def _rule(
    ids: dict[str, int], allowed: frozenset[str] | None, strict: bool
) -> tuple[ParseSpecial, Callable[[str], object] | None]:
    """The value for `parse_special`, and a search for the tokens that tiktoken must handle.

    If `allowed` is None, every special token is allowed.
    """
    named = frozenset(ids if allowed is None else ids.keys() & allowed)
    # The engine allows ids, so it cannot allow one spelling of an id without the other.
    allowed_ids = {ids[text] for text in named}
    ambiguous = {text for text in ids.keys() - named if strict or ids[text] in allowed_ids}
    if named:
        # Where one token starts with another, the order of tiktoken's hash table decides.
        ambiguous |= {one for one, other in pairwise(sorted(ids)) if other.startswith(one)}
    search = re.compile("|".join(map(re.escape, sorted(ambiguous)))).search if ambiguous else None
    return bool(named) and (len(named) == len(ids) or named), search
