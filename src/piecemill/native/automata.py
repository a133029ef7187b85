"""Compiles consecutive pre-tokenizers that only split the text into one automaton.

Each pre-tokenizer is expressed as a regex split. `cpp/stages/split/bimachine.hpp` explains the
automaton.
"""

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
    """A Split pre-tokenizer whose pattern has been parsed."""

    tree: Node
    behavior: p.Behavior
    invert: bool = False


@lru_cache(maxsize=32)
def automaton(steps: tuple[p.PreTokenizer, ...]) -> tuple[core.Splitter, int] | None:
    """Combine as many of the leading steps as fit in one splitter. Return it and their number.

    One step may be a ByteLevel that only maps bytes to characters. The splitter then cuts the
    original bytes where the later steps would cut the mapped text, and the caller must apply the
    mapping afterwards.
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
    """Yield the core's rule for each step, with the number of steps covered so far.

    It stops at the first step that an automaton cannot express.
    """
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
