"""Recognises the most common pre-tokenizer regexes, such as GPT-2's and Llama 3's.

For these the core has a hand-written SIMD scanner, which is faster than an automaton.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from piecemill.base.core import core
from piecemill.native.tables import characters, table
from piecemill.spec import patterns
from piecemill.spec.pre_tokenizers import PreTokenizer, Split

_Class, _Family = core.PatternClass, core.PatternFamily
_ANY_CASE, _BOTH_CASES = patterns.CONTRACTIONS, patterns.ASCII_CONTRACTIONS


class _Rules(NamedTuple):
    family: core.PatternFamily
    digits: int = 3
    contractions: bool = True
    long_s: bool = False
    whole_last_space: bool = False
    marks_are_letters: bool = False
    # llama.cpp's variant of o200k, in which only ASCII letters have a case.
    ascii_case: bool = False


def _canonical(regex: str) -> str:
    """Rewrite equivalent forms of the known regexes to one form."""
    regex = regex.replace("\r", r"\r").replace("\n", r"\n").replace(r"\p{N}{1}", r"\p{N}")
    regex = regex.replace(r"|\s*[\r\n]|", r"|\s*[\r\n]+|")
    # GPT-2's regex splits the same without its last alternative, because the unmatched whitespace
    # then becomes a word anyway.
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


def scanner(step: PreTokenizer) -> core.Splitter | None:
    """Return a scanner that is equivalent to this step, or None if there is none."""
    if not isinstance(step, Split) or step.pattern.regex is None:
        return None
    rules = _KNOWN.get(_canonical(step.pattern.regex))
    # An inverted "Removed" drops the text between matches. If the pattern matches every character,
    # there is no such text, and it is the same as "Isolated".
    total = step.pattern.regex.endswith(r"|\s+")
    keeps = step.behavior == "Isolated" or (total and step.behavior == "Removed" and step.invert)
    if not rules or not keeps:
        return None
    return core.pattern_scanner(
        family=rules.family,
        digits=rules.digits,
        contractions=rules.contractions,
        long_s=rules.long_s,
        whole_last_space=rules.whole_last_space,
        classes=_classes(rules, step.pattern.unicode),
    )


def _classes(rules: _Rules, version: str) -> core.CharTable:
    layers: list[tuple[str, int]] = [("L", _Class.LETTER), ("N", _Class.DIGIT)]
    layers.append(("whitespace", _Class.SPACE))
    newlines = characters("" if rules.family == _Family.GPT2 else "\r\n")
    if rules.marks_are_letters:
        layers.append(("M", _Class.LETTER | _Class.MARK * (rules.family == _Family.O200K)))
    if rules.family == _Family.O200K and not rules.ascii_case:
        layers += [("Lu", _Class.CAPITAL), ("Lt", _Class.CAPITAL), ("Ll", _Class.LOWERCASE)]
    cases = (
        [([(65, 90)], _Class.CAPITAL), ([(97, 122)], _Class.LOWERCASE)] if rules.ascii_case else []
    )
    return table(*layers, *cases, (newlines, _Class.NEWLINE), version=version)
