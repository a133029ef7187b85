"""Translates regexes from Rust's `fancy-regex`, which `tiktoken` and `tokenizers` 1.0 use.

A spec holds regexes in Oniguruma's syntax. Constructs that differ are rewritten or refused.
"""

from __future__ import annotations

import re

from piecemill.spec import patterns

# Regexes that split text exactly like a pattern for which the core has a fast scanner.
_KNOWN = {
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": (
        patterns.GPT2
    ),
    r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+": patterns.GPT2,
    patterns.GPT2.replace(r"?\p{L}", r"?[\p{L}]").replace(r"?\p{N}", r"?[\p{N}]"): patterns.GPT2,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s": patterns.CL100K,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+": patterns.LLAMA3,
}
_WORD = r"[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200C}\x{200D}]"
_ESCAPES = {r"\w": _WORD, r"\W": f"[^{_WORD[1:]}"}
_ANCHORS = {
    "^": r"\A",
    "$": r"\z",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
_POSIX = r"\[:(\^?)([a-z]+):\]"
_TOKEN = re.compile(
    rf"\\[pPxu]\{{[^}}]*\}}|\\[pP]\w|\\x\w\w|\\u\w{{4}}|\\.|{_POSIX}|\[\^?\]?|\(\?[a-zA-Z-]+[:)]"
    r"|\{\d*,?\d*\}[+?]?|--|~~|.",
    re.DOTALL,
)


def to_oniguruma(pattern: str) -> str:
    """A regex that matches the same text. Raises ValueError for what has no equivalent."""
    if pattern in _KNOWN:
        return _KNOWN[pattern]
    parts: list[str] = []
    # `opened` has the index in `parts` of each open group or class, and `item` has that of the last
    # complete item, to which a quantifier would apply.
    opened: list[int] = []
    item = classes = 0
    for match in _TOKEN.finditer(pattern):
        token = match[0]
        if token in (r"\<", r"\>", r"\Z") or (classes and token in ("--", "~~")):
            raise ValueError(f"cannot use the regex {pattern!r}: `{token}` is not supported")
        if match[2] and classes:
            parts.append(rf"[{match[1]}[:{match[2]}:]&&[:ascii:]]")
        elif token[0] == "[" and not match[2]:
            opened.append(len(parts))
            parts.append(token)
            classes += 1
        elif opened and token == ("]" if classes else ")"):
            item, classes = opened.pop(), max(classes - 1, 0)
            parts.append(token)
        elif classes:
            parts.append(_character(token))
        elif token[0] == "(":
            opened += [] if token.endswith(")") else [len(parts)]
            parts.append(_group(token, pattern, at_start=not parts))
        elif token[0] == "{" and token[-1] == "+":
            parts[item:] = ["(?>" + "".join(parts[item:]) + token[:-1] + ")"]
        elif token[0] == "{" and token[-1] == "?" and "," not in token:
            parts.append(token[:-1])
        else:
            item = len(parts)
            parts.append(_ANCHORS.get(token) or _character(token))
    return "".join(parts)


def _character(token: str) -> str:
    if short := re.fullmatch(r"\\([pP])(\w)", token):
        return rf"\{short[1]}{{{short[2]}}}"
    if point := re.fullmatch(r"\\[xu]\{?(\w+)\}?", token):
        return rf"\x{{{point[1]}}}"
    return _ESCAPES.get(token, token)


def _group(token: str, pattern: str, at_start: bool) -> str:
    """Translate the start of a group.

    Rust's flag `s` is `m` in Oniguruma. A bare flag such as `(?i)` is allowed only at the start,
    because in Oniguruma it groups all the alternatives after it.
    """
    if set(token[2:-1]) - set("is-") or (token.endswith(")") and not at_start):
        raise ValueError(f"cannot use the regex {pattern!r}: `{token}` is not supported here")
    return token.replace("s", "m")
