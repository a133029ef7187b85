"""Removes the inline markup from the title of a heading, for `headings.py`."""

from __future__ import annotations

import html
import re

from piecemill.budgets.chunks.source_code import TAG

_HAS_MARKUP = re.compile(r"[\\`*_~\[<&{]").search
# Code spans, escaped characters and autolinks, whose content is literal. The lengths in these
# patterns are bounded so that a long line of unmatched marks takes linear time.
_LITERAL = re.compile(
    r"(?<!`)(`{1,8})(?!`)(.{1,300}?)(?<!`)\1(?!`)|\\([!-/:-@\[-`{-~])|<(\w+:[^\s<>]*)>"
).sub
_LINK = re.compile(
    r"!?\[([^\[\]]{0,300})\](?:\((?:[^()]|\([^()]{0,300}\)){0,600}\)|\[[^\[\]]{0,300}\])"
).sub
_EMPHASIS = re.compile(
    r"(\*\*|\*|~~)(?=[^\s*])(.{1,300}?)(?<=[^\s*])\1|(?<![^\W_])(__?)(?=[^\s_])(.{1,300}?)(?<=[^\s_])\3(?![^\W_])"
).subn
_ANCHOR = re.compile(r"\{ ?#[\w:.-]+ ?\}\s*\Z").sub
_TAGS = re.compile(TAG).sub
_ENTITY = re.compile(r"&#?\w{1,32};").sub
# While the other markup is removed, literal punctuation is hidden as lone surrogates, which
# cannot occur in a text that was chunked.
_HIDE = {code: 0xD800 + code for code in range(0x21, 0x7F) if not chr(code).isalnum()}
_SHOW = {hidden: code for code, hidden in _HIDE.items()}


def markdown_title(title: str) -> str:
    """A title without its emphasis, code marks, link targets, tags and `{#anchor}`."""
    if _HAS_MARKUP(title):
        title = _LITERAL(lambda match: match[match.lastindex or 0].translate(_HIDE), title)
        # Twice, because a badge is an image inside a link.
        title = _TAGS("", _LINK(r"\1", _LINK(r"\1", _ANCHOR("", title))))
        for _ in range(3):
            title, removed = _EMPHASIS(r"\2\4", title)
            if not removed:
                break
        title = _ENTITY(lambda match: html.unescape(match[0]), title).translate(_SHOW)
    return " ".join(title.split())


def html_title(content: str) -> str:
    """The text of an `<h1>` to `<h6>` element, without the "¶" of a permanent link."""
    return " ".join(html.unescape(_TAGS("", content)).split()).rstrip("¶ ")
