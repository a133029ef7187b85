"""Pre-tokenizers as the core's splitters and rewrites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import get_args

from piecemill import _core, unicode
from piecemill.errors import unsupported
from piecemill.native.normalize import When, finder
from piecemill.native.scanners import scanner
from piecemill.native.tables import characters, table
from piecemill.spec import pre_tokenizers as p
from piecemill.spec.component import ByteLevel, Metaspace

Step = _core.Rewrite | _core.Splitter

# As the core's `word_class`.
_DROPPED, _ALONE, _SECOND_KIND = 1, 2, 4


def lower(steps: Sequence[p.PreTokenizer]) -> list[Step]:
    """The core's steps for a list of pre-tokenizers. A ByteLevel's regex is a Split by now."""
    lowered: list[Step] = []
    while steps:
        if scanned := scanner(steps):
            lowered.append(scanned[0])
        else:
            lowered += _lower_one(steps[0])
        steps = steps[scanned[1] if scanned else 1 :]
    return lowered


def marker_prefix(step: Metaspace, marker: str) -> list[Step]:
    """What puts a Metaspace's marker, spelled as given, before a piece."""
    if step.prepend_scheme == "never":
        return []
    when = When.ABSENT if step.prepend_scheme == "always" else When.ABSENT_AND_FIRST
    return [_core.affix(marker, True, when)]


def bert_splitter(isolate_chinese: bool) -> Step:
    """BERT's pre-tokenizer, which can also do what its normalizer does to Chinese characters."""
    chinese = ("bert_chinese", _ALONE * isolate_chinese)
    return _core.class_splitter(table(("whitespace", _DROPPED), ("punctuation", _ALONE), chinese))


def _at_matches(found: _core.Finder, behavior: p.Behavior, invert: bool = False) -> Step:
    return _core.match_splitter(found, get_args(p.Behavior).index(behavior), invert)


def _lower_one(step: p.PreTokenizer) -> Iterator[Step]:
    match step:
        case p.Split(pattern, behavior, invert):
            yield _at_matches(finder(pattern), behavior, invert)
        case p.BertPreTokenizer():
            yield bert_splitter(isolate_chinese=False)
        case p.Whitespace():
            yield _core.class_splitter(table(("whitespace", _DROPPED), ("word", _SECOND_KIND)))
        case p.WhitespaceSplit():
            yield _core.class_splitter(table(("whitespace", _DROPPED)))
        case p.CharDelimiterSplit(delimiter):
            yield _core.class_splitter(table((characters(delimiter), _DROPPED)))
        case p.Punctuation("Isolated"):
            yield _core.class_splitter(table(("punctuation", _ALONE)))
        case p.Punctuation(behavior):
            yield _at_matches(_core.character_finder(table(("punctuation", 1))), behavior)
        case p.Digits(individual):
            yield _core.class_splitter(table(("numeric", _ALONE if individual else _SECOND_KIND)))
        case p.FixedLength(length):
            yield _core.length_splitter(length)
        case p.UnicodeScripts():
            yield _core.script_splitter(_core.CharTable(unicode.classes("script")))
        case Metaspace(marker, _, split):
            yield _core.replace(_core.literal_finder(" "), marker)
            yield from marker_prefix(step, marker)
            if split:
                yield _at_matches(_core.literal_finder(marker), "MergedWithNext")
        case ByteLevel(add_prefix_space):
            yield _core.affix(" ", True, When.ABSENT) if add_prefix_space else _core.spell_bytes()
        case _:
            raise unsupported(step)
