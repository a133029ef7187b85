"""Parses Oniguruma's regexes, which `tokenizers` uses, and rewrites them for PCRE2 and `regex`.

The dialects disagree on `\\s`, `\\w`, `\\b`, `^`, `{1,3}+`, case folding and the Unicode version,
so no construct is copied as it is. Every character class is computed from our own Unicode tables,
and every anchor is rewritten with lookarounds.

To find the same matches as `tokenizers`, start each search at the end of the last match. If that
finds an empty match at the same position, skip it and resume one character later.
"""

from __future__ import annotations

from functools import lru_cache

from piecemill.spec.component import Pattern
from piecemill.spec.regex_dialect.parser import Parser
from piecemill.spec.regex_dialect.tree import Node, sequence
from piecemill.spec.regex_dialect.writer import Target, write

__all__ = ["parse", "translate"]


@lru_cache(maxsize=64)
def parse(pattern: Pattern) -> Node:
    """The pattern's tree.

    Raises ValueError, naming the construct, if it is invalid or has no exact translation.
    """
    if pattern.regex is None:
        return sequence(*map(ord, pattern.string or ""))
    return Parser(pattern.regex, pattern.unicode).parse()


@lru_cache(maxsize=64)
def translate(pattern: Pattern, target: Target) -> str:
    """A pattern that matches the same text, for PCRE2 (with UTF and UCP) or the `regex` module."""
    return write(parse(pattern), target)
