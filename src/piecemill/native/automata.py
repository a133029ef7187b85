"""Builds one automaton for a run of pre-tokenizers that only cut (`stages/split/bimachine.hpp`)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from math import inf
from typing import NamedTuple

import numpy as np

from piecemill.base import unicode
from piecemill.base.core import core
from piecemill.base.errors import unsupported
from piecemill.base.unicode.sets import EVERYTHING, CharacterSet
from piecemill.native.alphabet import Sets
from piecemill.native.programs import Inexpressible, Program
from piecemill.spec import pre_tokenizers as p
from piecemill.spec.component import ByteLevel, Metaspace
from piecemill.spec.regex_dialect import parse
from piecemill.spec.regex_dialect.tree import Choice, Node, Repeat


class _Rule(NamedTuple):
    """A Split, by its parsed pattern."""

    tree: Node
    behavior: p.Behavior
    invert: bool = False


@lru_cache(maxsize=32)
def automaton(steps: tuple[p.PreTokenizer, ...]) -> tuple[core.Splitter, int] | None:
    """A splitter for as many of the first steps as fit in one, and how many that is.

    One of the steps may be a ByteLevel that only spells. The splitter then cuts the bytes as the
    later steps would cut their spelling, and leaves the spelling to be done after it.
    """
    sets, rules, counts = Sets(), [], []
    for count, rule in _lowered(steps, sets):
        rules.append(rule)
        counts.append(count)
    if not rules:
        return None
    if (alphabet := sets.alphabet(core.MOST_SYMBOLS)) is None:
        return automaton(steps[: counts[-1] - 1])
    built = core.automaton_splitter(
        rules, core.CharTable(alphabet.characters), alphabet.continuations, alphabet.members
    )
    return (built[0], counts[built[1] - 1]) if built else None


def _lowered(steps: tuple[p.PreTokenizer, ...], sets: Sets) -> Iterator[tuple[int, core.SplitRule]]:
    """The core's rules for the steps up to the first that has none, with the count of steps."""
    on_bytes = False
    for count, step in enumerate(steps, 1):
        if isinstance(step, ByteLevel):
            on_bytes = True
            continue
        try:
            tree, behavior, invert = _rule_of(step)
            program = Program(tree, partial(sets.number, on_bytes=on_bytes))
        except Inexpressible:
            return
        nodes = np.array(program.nodes, np.uint16)
        yield count, core.SplitRule(nodes, program.start, core.Behavior[behavior], invert, on_bytes)


def _rule_of(step: p.PreTokenizer) -> _Rule:
    match step:
        case p.Split(pattern, behavior, invert):
            return _Rule(parse(pattern), behavior, invert)
        case p.Punctuation(behavior):
            return _Rule(_members("punctuation"), behavior)
        case p.Digits(individual):
            return _Rule(_members("numeric"), "Isolated" if individual else "Contiguous")
        case p.WhitespaceSplit():
            return _Rule(_members("whitespace"), "Removed")
        case p.CharDelimiterSplit(delimiter):
            return _Rule(ord(delimiter), "Removed")
        case p.FixedLength(length):
            return _Rule(Repeat(EVERYTHING, 1, length), "Isolated")
        case p.Whitespace():
            word = _members("word")
            return _keeping(_run(word), _run(~word - _members("whitespace")))
        case p.BertPreTokenizer():
            signs = _members("punctuation")
            return _keeping(signs, _run(~signs - _members("whitespace")))
        case p.UnicodeScripts() | Metaspace() | ByteLevel():
            raise Inexpressible
        case _:
            raise unsupported(step)


def _members(name: str) -> CharacterSet:
    return CharacterSet.of(unicode.ranges(name))


def _run(members: CharacterSet) -> Node:
    return Repeat(members, 1, inf)


def _keeping(*words: Node) -> _Rule:
    return _Rule(Choice(words), "Removed", invert=True)
