"""Pre-tokenizers as the core's splitters and rewrites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from piecemill.base import unicode
from piecemill.base.core import core
from piecemill.base.errors import unsupported
from piecemill.native.normalize import finder
from piecemill.native.scanners import scanner
from piecemill.native.tables import characters, table
from piecemill.spec import pre_tokenizers as p
from piecemill.spec.component import ByteLevel, Metaspace

Step = core.Rewrite | core.Splitter

_Class = core.WordClass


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
    when = core.When.ABSENT if step.prepend_scheme == "always" else core.When.ABSENT_AND_FIRST
    return [core.affix(marker, True, when)]


def bert_splitter(isolate_chinese: bool) -> Step:
    """BERT's pre-tokenizer, which can also do what its normalizer does to Chinese characters."""
    chinese = ("bert_chinese", _Class.ALONE * isolate_chinese)
    return core.class_splitter(
        table(("whitespace", _Class.DROPPED), ("punctuation", _Class.ALONE), chinese)
    )


def _at_matches(found: core.Finder, behavior: p.Behavior, invert: bool = False) -> Step:
    return core.match_splitter(found, core.Behavior[behavior], invert)


def _lower_one(step: p.PreTokenizer) -> Iterator[Step]:
    match step:
        case p.Split(pattern, behavior, invert):
            yield _at_matches(finder(pattern), behavior, invert)
        case p.BertPreTokenizer():
            yield bert_splitter(isolate_chinese=False)
        case p.Whitespace():
            yield core.class_splitter(
                table(("whitespace", _Class.DROPPED), ("word", _Class.SECOND_KIND))
            )
        case p.WhitespaceSplit():
            yield core.class_splitter(table(("whitespace", _Class.DROPPED)))
        case p.CharDelimiterSplit(delimiter):
            yield core.class_splitter(table((characters(delimiter), _Class.DROPPED)))
        case p.Punctuation("Isolated"):
            yield core.class_splitter(table(("punctuation", _Class.ALONE)))
        case p.Punctuation(behavior):
            yield _at_matches(core.character_finder(table(("punctuation", 1))), behavior)
        case p.Digits(individual):
            yield core.class_splitter(
                table(("numeric", _Class.ALONE if individual else _Class.SECOND_KIND))
            )
        case p.FixedLength(length):
            yield core.length_splitter(length)
        case p.UnicodeScripts():
            yield core.script_splitter(core.CharTable(unicode.classes("script")))
        case Metaspace(marker, _, split):
            yield core.replace(core.literal_finder(" "), marker)
            yield from marker_prefix(step, marker)
            if split:
                yield _at_matches(core.literal_finder(marker), "MergedWithNext")
        case ByteLevel(add_prefix_space):
            yield (
                core.affix(" ", True, core.When.ABSENT) if add_prefix_space else core.spell_bytes()
            )
        case _:
            raise unsupported(step)
