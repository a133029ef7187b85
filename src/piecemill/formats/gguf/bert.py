"""llama.cpp's own version of BERT's text cleaning, as one table."""

from __future__ import annotations

import numpy as np

from piecemill.base import unicode
from piecemill.base.unicode.sets import CharacterSet
from piecemill.spec.models import Vocab
from piecemill.spec.normalizers import MapCharacters
from piecemill.spec.pre_tokenizers import BertPreTokenizer, PreTokenizer, WhitespaceSplit

_FIRST_SYLLABLE, _SYLLABLES, _FIRST_JAMO, _PER_JAMO = 0xAC00, 11172, 0x1100, 588
_NONCHARACTER = 0xFFFF
_ASCII_SIGNS = ((0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E))


def _class(*names: str) -> CharacterSet:
    return CharacterSet.of(np.concatenate([unicode.ranges(name, "15.1") for name in names]))


def _firsts(name: str) -> dict[int, int]:
    """Map each character to the first character of its replacement, as of Unicode 15.1."""
    keys, bounds, values = map(np.asarray, unicode.mapping(name))
    firsts, unassigned = values[bounds[:-1]], _class("Cn")
    known = ~(unassigned.holds(keys) | unassigned.holds(firsts))
    return dict(zip(keys[known].tolist(), firsts[known].tolist(), strict=True))


def steps(vocab: Vocab) -> tuple[MapCharacters, PreTokenizer]:
    """The normalizer and pre-tokenizer.

    llama.cpp keeps only the first character of each decomposition, lowers its case, and makes each
    punctuation mark or Chinese character a word of its own.
    """
    bases = _firsts("canonical") | {0x11938: 0x11935}
    bases |= {_FIRST_SYLLABLE + n: _FIRST_JAMO + n // _PER_JAMO for n in range(_SYLLABLES)}
    lower = _firsts("lowercase")
    images = lower | {point: lower.get(base, base) for point, base in bases.items()}
    deleted = (_class("Cc", "Cf", "Co") - _class("whitespace")) | CharacterSet.of([(0xFFFD,) * 2])
    alone = _class("P") | CharacterSet.of(unicode.ranges("bert_chinese"))
    alone |= CharacterSet.of(_ASCII_SIGNS)
    # A character is a word of its own if the first character of its decomposition is.
    points = np.fromiter(bases, np.int64)
    joins = alone.holds(np.fromiter(bases.values(), np.int64))
    alone -= CharacterSet.of(np.repeat(points, 2).reshape(-1, 2))
    alone |= CharacterSet.of(np.repeat(points[joins], 2).reshape(-1, 2))
    # BertPreTokenizer is faster than padding punctuation with spaces, but it splits at a few more
    # characters. If no token contains those, they can be mapped to a noncharacter, which is equally
    # unknown and causes no split.
    cut = CharacterSet.of(unicode.ranges("punctuation"))
    strays = [p for first, last in (cut - alone).ranges().tolist() for p in range(first, last + 1)]
    pre_tokenizer: PreTokenizer = WhitespaceSplit()
    if not any(chr(point).encode() in vocab.blob for point in (*strays, _NONCHARACTER)):
        pre_tokenizer, alone = BertPreTokenizer(), alone - cut
        images |= dict.fromkeys(strays, _NONCHARACTER)
    cleaning = MapCharacters(
        deleted=tuple(map(tuple, deleted.ranges().tolist())),
        replaced=tuple(zip(images, map(chr, images.values()), strict=True)),
        padded=tuple(map(tuple, alone.ranges().tolist())),
    )
    return cleaning, pre_tokenizer
