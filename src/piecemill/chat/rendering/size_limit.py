"""The limit on the size of a template's output, and of what it passes to one operation.

The time limit cannot interrupt an operation that Python runs in C, such as `'a' * 10**12` or the
comparison of two lists. So such operations are refused beforehand if they would be too large.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from piecemill.base import limits
from piecemill.chat.rendering.time_limit import tick

CHARACTERS = 32_000_000
NUMBER_BITS = 2**16
# Each item of a list or dict counts as this many characters.
ITEM = 8
# An operation on a text this short is too quick to be worth checking the time.
SHORT = 1000
_COLLECTIONS = {list, tuple, set, type({}.keys()), type({}.values()), type({}.items())}
# These may compare each character of their subject with each of their argument.
_QUADRATIC = {"strip", "lstrip", "rstrip", "trim", "rfind", "rindex", "rsplit", "rpartition"}
_FORMAT_FIELDS = re.compile(r"%(?:\([^%)]*\))?[^a-zA-Z%]*|\{[^{}]*\{?")


def check_size(size: int) -> None:
    """Raise if a value of this many characters would be too large."""
    if size > CHARACTERS:
        limits.check("the size of what it makes", size, CHARACTERS)


def size_of(value: Any) -> int:
    """Estimate the length of a value as text. Counting stops soon after the limit.

    An object that occurs twice counts twice. `[x, x]`, nested forty times, takes little memory but
    would take for ever to print or compare.
    """
    size, found = 0, [value]
    for item in found:
        kind = type(item)
        if isinstance(item, str | bytes):
            size += len(item)
        elif kind is int:
            size += item.bit_length() // 3
        elif kind is dict or kind in _COLLECTIONS or kind is range:
            size += ITEM * len(item)
            if size > CHARACTERS:
                break
            found += (*item, *item.values()) if kind is dict else item
    return size


def checked(value: Any) -> Any:
    """Return the value, after checking that it is small enough to print, compare or hash."""
    size = len(value) if type(value) is str else size_of(value)
    if size > SHORT:
        check_size(size)
        tick()
    return value


def built(value: Any) -> Any:
    """Return a value that the template has just built, counting its length against the limits."""
    if isinstance(value, (str, bytes, list, tuple)) and len(value) > SHORT:
        size = len(value) * (ITEM if isinstance(value, list | tuple) else 1)
        check_size(size)
        tick(size)
    return value


def written(value: Any) -> Any:
    """Return a value that is about to become text, counting that text against the limits."""
    size = len(value) if type(value) is str else size_of(value)
    if size > SHORT:
        check_size(size)
        tick(size)
    return value


def limited(items: Iterable[Any]) -> Iterator[Any]:
    """Yield the items, and raise if time runs out or their total size is too large."""
    size = 0
    for item in items:
        check_size(size := size + ITEM + size_of(item))
        tick()
        yield item


def joined(parts: Iterable[str]) -> str:
    """Like `"".join`, but raises once the text is too large, so that an endless stream stops."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part)) > CHARACTERS:
            check_size(size)
    return "".join(kept)


def check_operation(name: str, subject: Any, arguments: list[Any]) -> int:
    """Refuse an operator, filter or method that could cost far more than its input's size.

    Returns the size of that input.
    """
    size, others = size_of(subject), size_of(arguments)
    check_size(max(size, others))
    tick()
    number = max((abs(each) for each in arguments if isinstance(each, int)), default=0)
    match name, subject, arguments:
        case "*", int(), [int(factor)]:
            _check_bits(subject.bit_length() + factor.bit_length())
        case "**", int(), [int(exponent)] if abs(subject) > 1:
            _check_bits(subject.bit_length() * exponent)
        case "//" | "%" | "divisibleby", int(), _:
            _check_bits(subject.bit_length())
        case "round", _, _:
            _check_bits(number)
        case "*", int(), [repeated]:
            check_size(subject * size_of(repeated))
        case "*", _, _:
            check_size(size * number)
        case "center" | "ljust" | "rjust" | "zfill" | "to_bytes", _, _:
            check_size(number)
        case "batch" | "slice", _, _:
            check_size(number * others)
        case "indent", _, _:
            check_size((str(subject).count("\n") + 1) * (number + others))
        case "expandtabs" | "translate" | "wordwrap", _, _:
            check_size(size * (number + others) // ITEM)
        case "replace", _, [old, new, *_]:
            found = subject.count(old) if type(subject) is bytes else str(subject).count(str(old))
            check_size(found * size_of(new))
        case "join", _, [other, *_] if hasattr(subject, "__len__") and hasattr(other, "__len__"):
            check_size(len(subject) * len(other))
        case _, _, _ if name in _QUADRATIC:
            _check_steps(name, size * others // SHORT)
        case "urlize", _, _:
            # Its regexes rescan a word from each of the word's characters.
            _check_steps(name, sum(len(word) ** 2 + others for word in str(subject).split()))
        case "%" | "format" | "format_map", _, _:
            _check_format(str(subject), arguments)
        case _:
            pass
    return size + others


def _check_bits(bits: int) -> None:
    limits.check("the length of a number, in bits,", bits, NUMBER_BITS)


def _check_steps(name: str, steps: int) -> None:
    limits.check(f"the number of steps that {name!r} could take", steps, CHARACTERS)


def _check_format(form: str, arguments: list[Any]) -> None:
    fields = _FORMAT_FIELDS.findall(form)
    # In `%*d` and `{:{}}` an argument gives the width.
    takes_widths = any("*" in field or field.endswith("{") for field in fields)
    numbers = re.findall(r"\d+", f"{fields} {arguments if takes_widths else ''}")
    widest = max((int(digits[:12]) for digits in numbers), default=0)
    check_size(len(fields) * (widest + max(map(size_of, arguments), default=0)))
