"""Recognises the splits that the core can scan for without a regex."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from piecemill.base import unicode
from piecemill.base.core import core
from piecemill.native.tables import characters, table
from piecemill.spec import patterns
from piecemill.spec.pre_tokenizers import Digits, PreTokenizer, Split

_Class, _Family = core.PatternClass, core.PatternFamily
_ANY_CASE, _BOTH_CASES = patterns.CONTRACTIONS, patterns.ASCII_CONTRACTIONS
_CJK = ((0x3040, 0x30FF), (0x4E00, 0x9FA5))


class _Rules(NamedTuple):
    family: core.PatternFamily
    digits: int = 3
    contractions: bool = True
    long_s: bool = False
    whole_last_space: bool = False
    marks_are_letters: bool = False
    # o200k as llama.cpp has it: only ASCII letters have a case.
    ascii_case: bool = False


def _canonical(regex: str) -> str:
    """One spelling for several that mean the same."""
    regex = regex.replace("\r", r"\r").replace("\n", r"\n").replace(r"\p{N}{1}", r"\p{N}")
    regex = regex.replace(r"|\s*[\r\n]|", r"|\s*[\r\n]+|")
    # Whitespace that the last alternative would take is a word even if nothing matches it.
    return regex + r"|\s+" if regex == patterns.GPT2.removesuffix(r"|\s+") else regex


def _known() -> dict[str, _Rules]:
    with_marks = patterns.LLAMA3.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+")
    with_marks = with_marks.replace(r"[^\s\p{L}\p{N}]", r"[^\s\p{L}\p{M}\p{N}]")
    known = {
        patterns.LLAMA3: _Rules(_Family.CL100K),
        patterns.CL100K: _Rules(_Family.CL100K, whole_last_space=True),
        with_marks: _Rules(_Family.CL100K, marks_are_letters=True),
        patterns.O200K: _Rules(_Family.O200K, marks_are_letters=True),
        patterns.O200K_ASCII_CASE: _Rules(_Family.O200K, marks_are_letters=True, ascii_case=True),
        patterns.O200K_ASCII_CASE_NO_MARKS: _Rules(_Family.O200K, ascii_case=True),
    }
    for regex, rules in list(known.items()):
        known[regex.replace(r"\p{N}{1,3}", r"\p{N}")] = rules._replace(digits=1)
    for regex, rules in list(known.items()):
        known[regex] = rules._replace(long_s=True)
        known[regex.replace(_ANY_CASE, _BOTH_CASES)] = rules
        known[re.sub(re.escape(_ANY_CASE) + "[|?]", "", regex)] = rules._replace(contractions=False)
    return known | {patterns.GPT2: _Rules(_Family.GPT2, digits=0)}


_KNOWN = _known()


def _regex_of(step: PreTokenizer) -> str | None:
    """The regex of a split that keeps its matches as words."""
    if not isinstance(step, Split) or step.pattern.regex is None:
        return None
    regex = _canonical(step.pattern.regex)
    # Dropping what lies between matches is the same, for the patterns that match everything.
    total = regex in _KNOWN and step.pattern.regex.endswith(r"|\s+")
    keeps = step.behavior == "Isolated" or (total and step.behavior == "Removed" and step.invert)
    return regex if keeps else None


def scanner(steps: Sequence[PreTokenizer]) -> tuple[core.Splitter, int] | None:
    """A scanner for the first of these steps, and how many of them it stands for."""
    regexes = [_regex_of(step) for step in steps[:3]]
    versions = [step.pattern.unicode for step in steps[:3] if isinstance(step, Split)]
    for chain, no_symbols in ((patterns.DEEPSEEK3, ""), (patterns.DEEPSEEK3_NO_TILDE, "~")):
        if regexes == [*map(_canonical, chain)] and len(set(versions)) == 1:
            return _deepseek(versions[0], no_symbols), 3
    if regexes[0] in _KNOWN:
        return _scanner(_KNOWN[regexes[0] or ""], versions[0]), 1
    if regexes[1:2] == [patterns.GPT2]:
        rules = _KNOWN[patterns.GPT2]._replace(digits=1)
        if steps[0] == Digits(individual_digits=True):
            return _scanner(rules, versions[0], "numeric"), 2
        if regexes[0] == r"\p{N}" and versions[0] == versions[1]:
            return _scanner(rules, versions[0], "N"), 2
    return None


def _scanner(rules: _Rules, version: str, digits_apart: str | None = None) -> core.Splitter:
    layers: list[tuple[str, int]] = [("L", _Class.LETTER), ("whitespace", _Class.SPACE)]
    layers.append(
        (digits_apart, _Class.DIGIT | _Class.APART) if digits_apart else ("N", _Class.DIGIT)
    )
    newlines = characters("" if rules.family == _Family.GPT2 else "\r\n")
    if rules.marks_are_letters:
        layers.append(("M", _Class.LETTER | _Class.ODD * (rules.family == _Family.O200K)))
    if rules.family == _Family.O200K and not rules.ascii_case:
        layers += [("Lu", _Class.CAPITAL), ("Lt", _Class.CAPITAL), ("Ll", _Class.SMALL)]
    cases = [([(65, 90)], _Class.CAPITAL), ([(97, 122)], _Class.SMALL)] if rules.ascii_case else []
    return _with_classes(rules, table(*layers, *cases, (newlines, _Class.NEWLINE), version=version))


def _with_classes(rules: _Rules, classes: core.CharTable) -> core.Splitter:
    return core.pattern_scanner(
        family=rules.family,
        digits=rules.digits,
        contractions=rules.contractions,
        long_s=rules.long_s,
        whole_last_space=rules.whole_last_space,
        classes=classes,
    )


def _deepseek(version: str, no_symbols: str) -> core.Splitter:
    from piecemill.base.unicode.sets import CharacterSet

    unmatched = CharacterSet.of([(0, 0x10FFFF)])
    for name in ("L", "M", "N", "P", "S", "whitespace"):
        unmatched -= CharacterSet.of(unicode.ranges(name, version))
    classes = table(
        ("L", _Class.LETTER),
        ("M", _Class.LETTER),
        ("N", _Class.DIGIT | _Class.APART),
        ("whitespace", _Class.SPACE),
        (characters("\r\n"), _Class.NEWLINE),
        ([(65, 90), (97, 122)], _Class.SMALL),
        (unmatched.ranges(), _Class.ODD),
        (characters(no_symbols), _Class.ODD),
        (_CJK, _Class.APART),
        version=version,
    )
    return _with_classes(_Rules(_Family.DEEPSEEK, contractions=False), classes)
