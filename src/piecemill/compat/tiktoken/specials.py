"""What tiktoken's `allowed_special` and `disallowed_special` come to for one text."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import pairwise

# A value for `parse_special`.
Permit = bool | frozenset[str]
_SETS = (set, frozenset)


class Specials:
    """An encoding's special tokens.

    Attributes:
        marks: Two characters that each has, such as "|" and "<", or empty strings. To look for
            one character takes a fraction of the time of any other search.
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        columns = [{text[at : at + 1] for text in ids} for at in (1, 0)]
        self.marks = [column.pop() if len(column) == 1 else "" for column in columns]
        self._rule = lru_cache(32)(partial(_rule, dict(ids)))

    def permit(self, text: str, allowed: object, disallowed: object) -> Permit | None:
        """None for a call that is left to tiktoken, as it fails or is out of the ordinary."""
        strict = disallowed == "all"
        if (disallowed and not strict) or not (allowed == "all" or isinstance(allowed, _SETS)):
            return None
        if self.marks[0] not in text or self.marks[1] not in text:
            return False
        permit, doubted = self._rule(
            frozenset(allowed) if isinstance(allowed, _SETS) else None, strict
        )
        return None if doubted and doubted(text) else permit


def _rule(
    ids: dict[str, int], allowed: frozenset[str] | None, strict: bool
) -> tuple[Permit, Callable[[str], object] | None]:
    """The permit, and a search for the tokens with which it does not hold. None allows all."""
    named = frozenset(ids if allowed is None else ids.keys() & allowed)
    # The engine allows ids, so it cannot allow one spelling of an id without the other.
    allowed_ids = {ids[text] for text in named}
    doubtful = {text for text in ids.keys() - named if strict or ids[text] in allowed_ids}
    if named:
        # Where one token starts with another, the order of tiktoken's hash table decides.
        doubtful |= {one for one, other in pairwise(sorted(ids)) if other.startswith(one)}
    search = re.compile("|".join(map(re.escape, sorted(doubtful)))).search if doubtful else None
    return bool(named) and (len(named) == len(ids) or named), search
