"""Tells the template's control tokens from a user's text that spells the same tokens.

Before a chat is rendered, the first character of each control token in the template is replaced by
a mark, which is a lone surrogate: "<|im_end|>" becomes "\\ud900|im_end|>". Messages with a lone
surrogate are refused, so however a user's text is cut, joined or normalized, it never gains a mark.
A mark replaces one character, so it stays with its token through any joining, slicing and trimming.

Only operations that search or compare text must treat a mark as its character, and
`MarkAwareSandbox` does that. Where it cannot be sure, the caller also renders the chat with no
marks, and compares the two texts.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from itertools import groupby
from os.path import commonprefix
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from piecemill.base import limits
from piecemill.chat.rendering.instrumentation import FILTERS
from piecemill.chat.rendering.sandbox import Sandbox, keywords
from piecemill.chat.rendering.size_limit import built, check_operation, checked

# The name has a space, so no template can call this filter itself.
WITHOUT_MARKS = "without marks"
_FIRST_MARK, _MARKS = 0xD900, 0x100
# How the escape for a mark starts, in `repr` and in JSON.
_ESCAPED = "\\ud9"
# A mark cannot change the result of these filters and tests, other than by being copied.
_BLIND_FILTERS = """
    capitalize count d default first items last length list lower map reject rejectattr reverse safe
    select selectattr string tojson upper
"""
_BLIND_TESTS = {"defined", "undefined", "none", "string", "mapping", "iterable", "sequence"}
_ASKING = {"startswith", "endswith", "find", "rfind", "index", "rindex", "count"}
_CUTTING = {"split", "rsplit", "partition", "rpartition"}
_TRIMMING = {"strip", "lstrip", "rstrip", "removeprefix", "removesuffix"}
_LOOKING = _ASKING | _CUTTING | _TRIMMING | {"replace"}


def any_of(texts: Iterable[str]) -> str:
    """A regex for the longest of these texts. With none, it never matches."""
    # Common prefixes are factored out, because a vocabulary may reserve thousands of tokens.
    ways = []
    for _, group in groupby(sorted(set(texts), reverse=True), lambda text: text[:1]):
        start = commonprefix(rows := list(group))  # noqa: RUF071
        rests = any_of(row[len(start) :] for row in rows) if len(rows) > 1 else ""
        ways.append(f"{re.escape(start)}(?:{rests})")
    return "|".join(ways) if ways else "(?!)"


def by_opener(tokens: Collection[str], spelling: Mapping[str, str] = {}) -> list[re.Pattern[str]]:
    """One pattern for each first character of the tokens. `re` finds a fixed prefix fastest."""
    rests: dict[str, list[str]] = {}
    for token in tokens:
        rests.setdefault(spelling.get(token[0], token[0]), []).append(token[1:])
    return [re.compile(f"{re.escape(first)}(?:{any_of(rest)})") for first, rest in rests.items()]


def count(patterns: list[re.Pattern[str]], text: str, end: int) -> int:
    """How many tokens these patterns find before `end`."""
    found = 0
    for pattern in patterns:
        found += len(pattern.findall(text, 0, end))
    return found


def may_displace(tokens: Collection[str], others: Collection[str]) -> bool:
    """Whether text beside one of the tokens could make one of the others in its place."""
    whole = re.compile(any_of(tokens))
    starts = {token[:end] for token in tokens for end in range(1, len(token))}
    openers = {token[0] for token in tokens}
    return any(
        whole.search(other, 1)
        or whole.match(other[:-1])
        or any(other[n:] in starts for n in range(1, len(other)) if other[n] in openers)
        for other in others
    )


class Marks:
    """The marks for some control tokens."""

    def __init__(self, tokens: Collection[str]) -> None:
        openers = sorted({token[0] for token in tokens})
        limits.check("the number of characters that open control tokens", len(openers), _MARKS)
        self.of = {opener: chr(_FIRST_MARK + n) for n, opener in enumerate(openers)}
        # A mark shows only where a token starts. If one token is a prefix of another, a user's text
        # could extend the shorter into the longer, so the longer gets no mark.
        known = re.compile(any_of(tokens))
        self._markable = {token for token in tokens if not known.match(token[:-1])}
        self._tokens = re.compile(any_of(self._markable))
        self._marked = by_opener(self._markable, self.of)

    def put(self, text: str, tokens: re.Pattern[str] | None = None) -> str:
        """The text with its control tokens marked, or only those that a pattern finds."""
        return (tokens or self._tokens).sub(lambda found: self._marked_token(found[0]), text)

    def _marked_token(self, token: str) -> str:
        return self.of[token[0]] + token[1:]

    def has(self, marked: str, token: str | None) -> bool:
        """Whether a stretch of text has this token, with its mark."""
        return token is not None and token in self._markable and self._marked_token(token) in marked

    def remove(self, value: Any) -> Any:
        """Restore the marked characters in a text, or in the texts of a list or dict."""
        if isinstance(value, str):
            if not value.isascii():
                for opener, mark in self.of.items():
                    value = value.replace(mark, opener)
            return value
        if (kind := type(value)) is dict:
            return {key: self.remove(item) for key, item in value.items()}
        return kind(map(self.remove, value)) if kind is list or kind is tuple else value

    def count(self, marked: str, end: int) -> int:
        """How many marked tokens a text has before `end`."""
        return count(self._marked, marked, end)

    def spans(self, marked: str) -> list[tuple[int, int]]:
        """The spans of the marked tokens, in order."""
        return sorted(
            found.span() for pattern in self._marked for found in pattern.finditer(marked)
        )


def unescape_marks(text: str) -> str:
    """The text with the marks restored that `repr` or JSON wrote as escapes."""
    return re.sub(r"\\u(d9[0-9a-f]{2})", lambda found: chr(int(found[1], 16)), text)


def holds_escaped_mark(text: str) -> bool:
    """Whether a mark may have been written out, as by `repr`."""
    return "\\" in text and _ESCAPED in text


class MarkAwareSandbox(Sandbox):
    """A sandbox whose searches in text take a mark for the character that it stands for.

    Attributes:
        last_ambiguity: Replaced whenever a mark may have changed a result, on any thread.
    """

    def __init__(self, marks: Marks) -> None:
        super().__init__()
        self.last_ambiguity = object()
        self._marks, self._remove = marks, marks.remove
        plain = dict(self.filters)
        for name in plain.keys() - {*_BLIND_FILTERS.split(), *FILTERS}:
            self.filters[name] = self._watched(plain[name])
        self.binop_table["%"] = self._watched(self.binop_table["%"])
        for name, test in self.tests.items():
            self.tests[name] = self._on_plain_text(test) if name not in _BLIND_TESTS else test
        other_replace: Callable[..., Any] = self.filters["replace"]

        @wraps(other_replace)
        def replace(context: Any, s: Any, old: Any, new: Any, count: Any = None) -> Any:
            if type(s) is type(old) is type(new) is str and old:
                return self._search(s, "replace", old, new, -1 if count is None else count)
            return other_replace(context, s, old, new, count)

        def trim(value: Any, chars: Any = None) -> Any:
            if not chars:
                return plain["trim"](value, chars) if chars == "" else plain["trim"](value)
            text = value if isinstance(value, str) else str(checked(value))
            return self._search(text, "strip", chars)

        def tojson(x: Any, ensure_ascii: bool = False, *given: Any, **options: Any) -> Any:
            if ensure_ascii:
                self._note_marks(x)
            return plain["tojson"](x, ensure_ascii, *given, **options)

        self.filters |= {
            "tojson": tojson,
            "replace": replace,
            "trim": trim,
            WITHOUT_MARKS: lambda value: marks.remove(checked(value)),
        }
        for name in ("e", "escape", "forceescape"):
            self.filters[name] = lambda text, escape=plain[name]: escape(self._escapable(text))

    def _on_plain_text(self, test: Any) -> Any:
        return wraps(test)(lambda *given, **options: test(*self._remove(checked(given)), **options))

    def _watched(self, function: Any) -> Any:
        @wraps(function)
        def watched(*given: Any, **options: Any) -> Any:
            given = tuple(
                [list(each) if hasattr(type(each), "__next__") else each for each in given]
            )
            result = function(*given, **options)
            # Formatting a number with "%c" can make a mark.
            self._note_marks(*given, *options.values(), result if type(result) is str else None)
            return result

        return watched

    def _note_marks(self, *values: Any) -> None:
        found = list(checked(values))
        for item in found:
            if isinstance(item, str):
                if not item.isascii() and self._remove(item) != item:
                    self.last_ambiguity = object()
            elif isinstance(item, Collection) and not isinstance(item, bytes | range):
                found += (*item, *item.values()) if isinstance(item, dict) else item

    def _escapable(self, text: Any) -> Any:
        """The text without those marks whose characters HTML escapes."""
        if type(text) is str:
            for opener in self._marks.of.keys() & "<>&'\"":
                text = text.replace(self._marks.of[opener], opener)
        return text

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        # Plain text is escaped when it is added to markup.
        if (type(left) is Markup or type(right) is Markup) and operator == "+":
            left, right = self._escapable(left), self._escapable(right)
        return Sandbox.call_binop(self, context, operator, left, right)

    def missing_item(self, obj: Any, key: Any) -> Any:
        if type(key) is str and (plain := self._remove(key)) != key:
            return self.getitem(obj, plain)
        return super().missing_item(obj, key)

    @pass_context
    def call_method(self, context: Context, owner: Any, name: str, /, *arguments: Any) -> Any:
        if arguments:
            if type(owner) is str and name in _LOOKING and arguments[0]:
                return self._search(owner, name, *arguments)
            if type(owner) is dict and name == "get":
                return owner.get(self._remove(checked(arguments[0])), *arguments[1:])
        return Sandbox.call_method(self, context, owner, name, *arguments)

    def call_python(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        result = super().call_python(context, callee, *arguments, **options)
        owner = getattr(getattr(callee, "__wrapped__", callee), "__self__", None)
        self._note_marks(owner, arguments, keywords(options), result)
        return result

    def _search(self, marked: str, name: str, sought: Any, *rest: Any) -> Any:
        """Call a method on the plain text, and cut the marked text at the same places."""
        text, sought = self._remove(marked), self._remove(checked(sought))
        check_operation(name, text, [sought, *rest])
        if name == "replace":
            return rest[0].join(self._search(marked, "split", sought, *rest[1:]))
        result = built(getattr(text, name)(sought, *rest))
        if name in _ASKING or text is marked:
            return result
        if name in _TRIMMING:
            from_left = {"strip": "lstrip", "lstrip": name, "removeprefix": name}.get(name)
            start = len(text) - len(getattr(text, from_left)(sought)) if from_left else 0
            return marked[start : start + len(result)]
        pieces, start = [], 0
        for piece in result:
            pieces.append(marked[start : start + len(piece)])
            start += len(piece) + (len(sought) if name.endswith("split") else 0)
        return type(result)(pieces)
