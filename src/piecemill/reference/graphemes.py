r"""Extended grapheme clusters (Unicode Standard Annex 29): what a reader sees as one character.

The annex gives them as a regular expression over classes of characters, so each character is
spelled as one letter for its class, and the expression runs on that.

A letter with its accent is "oe", CR LF is "rn", and two flags are "ffff":

>>> [len(cluster) for cluster in graphemes("e\u0301" + "\r\n" + "🇫🇷🇩🇪" + "!")]
[2, 2, 2, 2, 1]
"""

from __future__ import annotations

import re

from piecemill.reference.matching import value_in

# By value in the "grapheme" table: other; CR, LF, control; three kinds of extender (plain, one
# that may stand in a conjunct, linker); joiner, flag letter, prepend, spacing mark; Hangul's
# lead, vowel, tail, open and closed syllable; pictograph; consonant.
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
    spelled = "".join([_LETTERS[kind(character)] for character in text])
    return [text[match.start() : match.end()] for match in _CLUSTER.finditer(spelled)]
