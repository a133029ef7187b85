"""The Unicode tables that both engines use. They match those of `tokenizers` 0.23.3.

`tools/unicode_tables.py` writes `tables.json`. A table is decoded on first use. The arrays are
shared, so nobody may change them, and none holds a surrogate.
"""

from __future__ import annotations

import os
from array import array
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from piecemill.base.lazy import np

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    Points = NDArray[numpy.uint32]


@cache
def _tables() -> dict[str, msgspec.Raw]:
    with open(os.path.join(os.path.dirname(__file__), "tables.json"), "rb") as file:
        return msgspec.json.decode(file.read(), type=dict[str, msgspec.Raw])


def _table(name: str) -> Any:
    table = msgspec.json.decode(_tables()[name])
    # An entry that is a string is an alias: it names another table with the same content.
    return _table(table) if isinstance(table, str) else table


def _frozen(values: Any) -> Points:
    frozen = np.array(values, np.uint32)
    frozen.flags.writeable = False
    return frozen


def flat(name: str) -> array[int]:
    """The numbers of `ranges`, `classes` or `compositions`, row after row, without NumPy.

    Importing NumPy takes longer than loading a small model.
    """
    return array("I", _table(name))


@cache
def ranges(name: str, version: str = "16.0") -> Points:
    """A set of characters, as sorted, inclusive (first, last) ranges of code points.

    `name` is a general category ("L", "Lu"...), another regex property ("p:han"...), or a class
    that a component uses: "whitespace", "numeric", "word", "punctuation", "combining_mark",
    "bert_control", "bert_chinese", "bert_mark", "nmt_deleted" or "nmt_space". An unknown name
    raises KeyError. With version "15.1", the characters that Unicode 16 added count as unassigned.
    """
    if version == "16.0":
        return _frozen(_table(name)).reshape(-1, 2)
    if version != "15.1":
        raise ValueError(f"there are no tables for Unicode {version}")
    from piecemill.base.unicode.sets import CharacterSet

    members, new = CharacterSet.of(ranges(name)), CharacterSet.of(ranges("new_in_16"))
    # U+0378 is unassigned, so it shows whether this set includes the unassigned code points.
    has_unassigned = 0x378 in members
    return _frozen((members | new if has_unassigned else members - new).ranges())


@cache
def classes(name: str) -> Points:
    """Sorted rows of (first, last, value) for "combining_class", "script" or "grapheme".

    A code point in no row has the value 0.
    """
    return _frozen(_table(name)).reshape(-1, 3)


@cache
def mapping(name: str) -> tuple[array[int], array[int], array[int]]:
    """Sorted keys, bounds and values: key i maps to `values[bounds[i]:bounds[i + 1]]`.

    `name` is "lowercase", "canonical", "compatibility", "case_partners" or "long_folds".
    "canonical" and "compatibility" are full decompositions, without Hangul syllables. The last two
    serve case-insensitive regexes: the characters that match a given one, and the case foldings
    that have several characters, such as "ss" for "ß".
    """
    keys, bounds, values = (array("I", column) for column in _table(name))
    return keys, bounds, values


@cache
def strings(name: str) -> dict[str, str]:
    """`mapping(name)` as a dict from a character to a string."""
    keys, bounds, values = mapping(name)
    text = "".join(map(chr, values))
    return {chr(key): text[bounds[i] : bounds[i + 1]] for i, key in enumerate(keys)}


@cache
def compositions() -> Points:
    """The canonical compositions other than Hangul, as sorted (first, second, composite) rows."""
    return _frozen(_table("compositions")).reshape(-1, 3)
