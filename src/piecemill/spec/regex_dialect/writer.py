"""Writes a parsed regex in the syntax of PCRE2 or of Python's `regex` module."""

from __future__ import annotations

from math import inf
from typing import Literal

from piecemill.base import unicode
from piecemill.base.unicode.sets import CharacterSet
from piecemill.spec.regex_dialect.tree import Choice, Edge, Group, Node, Repeat, Sequence

Target = Literal["pcre2", "python"]

CATEGORIES = {
    "L": ("Lu", "Ll", "Lt", "Lm", "Lo"),
    "M": ("Mn", "Mc", "Me"),
    "N": ("Nd", "Nl", "No"),
    "P": ("Pc", "Pd", "Ps", "Pe", "Pi", "Pf", "Po"),
    "S": ("Sm", "Sc", "Sk", "So"),
    "Z": ("Zs", "Zl", "Zp"),
    "C": ("Cc", "Cf", "Co", "Cn"),
}
# A class with at most this many ranges matches as fast as a Unicode category, so it is written out.
_FEW_RANGES = 16


def write(node: Node, target: Target) -> str:
    """The regex as a string. The parser has already put a Group wherever parentheses are needed."""
    match node:
        case int():
            return _character(node, target)
        case CharacterSet():
            return _set(node, target)
        case Sequence(parts):
            return "".join(write(part, target) for part in parts)
        case Choice(options):
            return "|".join(write(option, target) for option in options)
        case Repeat(body, least, most, manner):
            count = f"{{{least},{'' if most == inf else most}}}"
            count = {"{0,1}": "?", "{0,}": "*", "{1,}": "+"}.get(count, count)
            return write(body, target) + count + manner
        case Group(kind, body):
            return f"(?{kind}{write(body, target)})"
        case Edge(side):
            return r"\A" if side == "start" else r"\z" if target == "pcre2" else r"\Z"


def _character(point: int, target: Target) -> str:
    """One character, in a form that is literal both inside and outside brackets."""
    if point < 128 and chr(point).isalnum():
        return chr(point)
    if point < 256:
        return f"\\x{point:02x}"
    return f"\\x{{{point:x}}}" if target == "pcre2" else f"\\U{point:08x}"


def _set(members: CharacterSet, target: Target) -> str:
    """Write a bracketed class, either directly or as a negated class, whichever is shorter."""
    inside, outside = _items(members, target), _items(~members, target)
    if inside and (not outside or len(inside) <= len(outside)):
        return f"[{inside}]"
    return f"[^{outside}]"


def _items(members: CharacterSet, target: Target) -> str:
    items = []
    # PCRE2 limits a compiled pattern to 64 kB, so large sets use `\p{...}` where they can. That is
    # exact, because its Unicode categories are the same as ours.
    if target == "pcre2" and len(members.ranges()) > _FEW_RANGES:
        for major, minors in CATEGORIES.items():
            for name in (major,) if members.covers(unicode.ranges(major)) else minors:
                if members.covers(unicode.ranges(name)):
                    items.append(f"\\p{{{name}}}")
                    members -= CharacterSet.of(unicode.ranges(name))
    for first, last in members.ranges().tolist():
        items.append(_character(first, target))
        if last > first:
            items.append("-" + _character(last, target))
    return "".join(items)
