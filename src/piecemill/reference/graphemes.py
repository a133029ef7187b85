r"""Extended grapheme clusters (Unicode Standard Annex 29): what a reader sees as one character.

The annex defines a cluster by a regular expression over character classes. So we replace each
character with one letter that stands for its class, and run the expression on those letters.

A letter with its accent becomes "oe", CR LF becomes "rn", and two flags become "ffff":

>>> [len(cluster) for cluster in graphemes("e\u0301" + "\r\n" + "🇫🇷🇩🇪" + "!")]
[2, 2, 2, 2, 1]
"""

from __future__ import annotations

import re

from piecemill.reference.matching import value_in

# The letter for each value in the "grapheme" table, in order: other; CR, LF, control; three kinds
# of extender (plain, allowed in a conjunct, linker); zero-width joiner, regional indicator,
# prepend, spacing mark; Hangul L, V, T, LV and LVT; pictograph; Indic consonant.
_LETTERS = "o" "rnc" "xek" "jfps" "LVTOC" "gq"  # fmt: skip
_CLUSTER = re.compile(
    """
    rn | [rnc]
    | p* (?: L* (?: V+ | OV* | C ) T* | L+ | T+   # a Hangul syllable
           | ff                                   # a flag
           | g (?: [xek]* j g )*                  # joined emoji
           | q (?: [ej]* k [ejk]* q )*            # an Indic conjunct
           | [^rnc] )
      [xekjs]*
    """,
    re.VERBOSE,
)


def graphemes(text: str) -> list[str]:
    """The text cut into clusters."""
    kind = value_in("grapheme")
    letters = "".join([_LETTERS[kind(character)] for character in text])
    return [text[match.start() : match.end()] for match in _CLUSTER.finditer(letters)]
