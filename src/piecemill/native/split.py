"""Converts ("lowers") a spec's pre-tokenizers to the core's splitters and rewrites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from piecemill.base import unicode
from piecemill.base.core import core
from piecemill.base.errors import unsupported
from piecemill.native.normalize import finder
from piecemill.native.scanners import scanner
from piecemill.native.tables import characters, table
from piecemill.spec import patterns
from piecemill.spec import pre_tokenizers as p
from piecemill.spec.component import ByteLevel, Metaspace, Pattern

Step = core.Rewrite | core.Splitter
# A pre-tokenizer, or a splitter that replaces one or more of them.
Fused = p.PreTokenizer | core.Splitter

# A ByteLevel is expanded into up to three steps: adding a prefix space, a Split with GPT-2's regex,
# and mapping each byte to its printable character. These are the first and the last.
PREFIX_SPACE = ByteLevel(add_prefix_space=True, use_regex=False)
SPELL_BYTES = ByteLevel(add_prefix_space=False, use_regex=False)

# A longer sequence is divided among several automata, which bounds the work of building one.
_MOST_FUSED = 12

_Class = core.WordClass


def fuse(steps: Sequence[p.PreTokenizer]) -> list[Fused]:
    """Fuse each run of steps that only split the text into one splitter, which reads it once."""
    fused: list[Fused] = []
    rest = list(_expand_byte_levels(steps))
    while rest:
        made, count = _fuse_first(rest)
        fused += made
        del rest[:count]
    return fused


def lower(steps: Sequence[Fused]) -> list[Step]:
    """Return the core's steps for the result of `fuse`."""
    return [lowered for step in steps for lowered in _lower_one(step)]


def _fuse_first(steps: Sequence[p.PreTokenizer]) -> tuple[list[Fused], int]:
    """Return the replacement for the leading steps, and the number of steps that it replaces."""
    run, scanning = _cutting_run(steps), scanner(steps[0])
    # For a single step, a scanner or a splitter by character class is faster than an automaton.
    fewest = 2 if scanning or _cuts_by_class(steps[0]) else 1
    if len(run) >= fewest:
        from piecemill.native.automata import automaton

        if (built := automaton(run)) and built[1] >= fewest:
            splitter, count = built
            return [splitter, *(step for step in run[:count] if step == SPELL_BYTES)], count
    return [scanning or steps[0]], 1


def _expand_byte_levels(steps: Sequence[p.PreTokenizer]) -> Iterator[p.PreTokenizer]:
    for step in steps:
        if not isinstance(step, ByteLevel):
            yield step
            continue
        if step.add_prefix_space:
            yield PREFIX_SPACE
        if step.use_regex:
            yield p.Split(Pattern(regex=patterns.GPT2))
        yield SPELL_BYTES


def _cutting_run(steps: Sequence[p.PreTokenizer]) -> tuple[p.PreTokenizer, ...]:
    """Return the leading steps that only split. One SPELL_BYTES may be among them, but not last."""
    run: list[p.PreTokenizer] = []
    for step in steps[:_MOST_FUSED]:
        other = isinstance(step, Metaspace | ByteLevel | p.UnicodeScripts)
        if other and (step != SPELL_BYTES or step in run):
            break
        run.append(step)
    return tuple(run[:-1] if run[-1:] == [SPELL_BYTES] else run)


def _cuts_by_class(step: p.PreTokenizer) -> bool:
    at_spaces = p.BertPreTokenizer | p.Whitespace | p.WhitespaceSplit
    by_class = at_spaces | p.CharDelimiterSplit | p.Digits
    return isinstance(step, by_class) or step == p.Punctuation("Isolated")


def marker_prefix(step: Metaspace, marker: str) -> list[Step]:
    """Return the steps that prepend `marker` to a piece of text, following `prepend_scheme`."""
    if step.prepend_scheme == "never":
        return []
    when = core.When.ABSENT if step.prepend_scheme == "always" else core.When.ABSENT_AND_FIRST
    return [core.affix(marker, True, when)]


def bert_splitter(isolate_chinese: bool) -> Step:
    """Return BERT's pre-tokenizer.

    With `isolate_chinese`, each Chinese character is a word, as if the normalizer had padded it.
    """
    chinese = ("bert_chinese", _Class.ALONE * isolate_chinese)
    return core.class_splitter(
        table(("whitespace", _Class.DROPPED), ("punctuation", _Class.ALONE), chinese)
    )


def _at_matches(found: core.Finder, behavior: p.Behavior, invert: bool = False) -> Step:
    return core.match_splitter(found, core.Behavior[behavior], invert)


def _lower_one(step: Fused) -> Iterator[Step]:
    match step:
        case core.Splitter():
            yield step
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
        case p.Punctuation(behavior):
            assert behavior == "Isolated", "the others always fit an automaton"
            yield core.class_splitter(table(("punctuation", _Class.ALONE)))
        case p.Digits(individual):
            yield core.class_splitter(
                table(("numeric", _Class.ALONE if individual else _Class.SECOND_KIND))
            )
        case p.FixedLength(length):
            yield core.length_splitter(length)
        case p.UnicodeScripts():
            yield core.script_splitter(core.CharTable(unicode.flat("script")))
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
