r"""NFC, NFD, NFKC and NFKD (Unicode Standard Annex 15), with the same tables as `tokenizers`.

Every form decomposes characters and sorts each run of combining marks. NFC and NFKC then recompose
each sequence for which Unicode has a single character.

Here "ê" is decomposed, the dot below sorts before the circumflex, and NFC composes all three:

>>> def codes(string, compatibility=False, composed=False):
...     text = normal_form(Text.original(string), compatibility=compatibility, composed=composed)
...     return [f"{ord(character):04X}" for character in text.string]
>>> codes("ê\u0323")
['0065', '0323', '0302']
>>> codes("ê\u0323", composed=True)
['1EC7']

NFKC and NFKD also decompose compatibility characters, such as ligatures:

>>> codes("ﬁ"), codes("ﬁ", compatibility=True)
(['FB01'], ['0066', '0069'])
"""

from __future__ import annotations

from functools import cache
from itertools import groupby

from piecemill.base import unicode
from piecemill.reference.matching import value_in
from piecemill.reference.text import Edit, Text

# A Hangul syllable consists of a leading consonant, a vowel and an optional trailing consonant. Its
# code point is computed from theirs, so it is not in the tables.
_SYLLABLES = range(0xAC00, 0xD7A4)
_LEADS = range(0x1100, 0x1113)
_VOWELS = range(0x1161, 0x1176)
# The first value stands for a syllable without a trailing consonant.
_TAILS = range(0x11A7, 0x11C3)


def normal_form(text: Text, *, compatibility: bool, composed: bool) -> Text:
    """The text in one of the four forms."""
    if text.string.isascii():
        return text
    table = unicode.strings("compatibility" if compatibility else "canonical")
    edits = [
        (part, int(index > 0))
        for character in text.string
        for index, part in enumerate(table.get(character) or _split_syllable(character))
    ]
    edits = _sort_marks(edits)
    return text.edit(_compose(edits) if composed else edits)


def _split_syllable(character: str) -> str:
    if ord(character) not in _SYLLABLES:
        return character
    rest, tail = divmod(ord(character) - _SYLLABLES.start, len(_TAILS))
    lead, vowel = divmod(rest, len(_VOWELS))
    return chr(_LEADS[lead]) + chr(_VOWELS[vowel]) + (chr(_TAILS[tail]) if tail else "")


def _sort_marks(edits: list[Edit]) -> list[Edit]:
    rank = value_in("combining_class")
    runs = groupby(edits, lambda edit: rank(edit[0]) > 0)
    return [edit for _, run in runs for edit in sorted(run, key=lambda edit: rank(edit[0]))]


def _compose(edits: list[Edit]) -> list[Edit]:
    """Compose each character with the last starter (a character of combining class 0).

    A mark between the two blocks this if its combining class is at least the character's own.
    """
    rank = value_in("combining_class")
    result: list[Edit] = []
    starter = None
    for character, growth in edits:
        if starter is not None:
            reachable = starter == len(result) - 1 or rank(result[-1][0]) < rank(character)
            if reachable and (composite := _composite(result[starter][0], character)):
                result[starter] = (composite, result[starter][1] + growth - 1)
                continue
        if rank(character) == 0:
            starter = len(result)
        result.append((character, growth))
    return result


def _composite(first: str, second: str) -> str | None:
    left, right = ord(first), ord(second)
    if left in _LEADS and right in _VOWELS:
        pair = (left - _LEADS.start) * len(_VOWELS) + right - _VOWELS.start
        return chr(_SYLLABLES[pair * len(_TAILS)])
    if right in _TAILS[1:] and left in _SYLLABLES[:: len(_TAILS)]:
        return chr(left + right - _TAILS.start)
    return _composites().get((left, right))


@cache
def _composites() -> dict[tuple[int, int], str]:
    return {(first, second): chr(both) for first, second, both in unicode.compositions().tolist()}
