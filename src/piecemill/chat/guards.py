"""The limit on the size of a value, and checks for the operations that could pass it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from piecemill.base import limits

CHARACTERS = 32_000_000
NUMBER_BITS = 2**16
# What an item of a list or dict counts for, in characters.
_ITEM = 8
# A list that gains less than this is not measured again.
_LITTLE = 16_384
_SEQUENCES = {list, tuple, set, range, type({}.keys()), type({}.values()), type({}.items())}
_TEXTS = (str, bytes)
_NUMBERS = re.compile(r"\d+")


class Namespace:
    """What `namespace()` makes. Jinja's own takes ten times as long to read."""

    __slots__ = ("_values",)

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __getattr__(self, name: str) -> Any:
        try:
            return self._values[name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return f"<Namespace {bounded(self._values)!r}>"


def check_size(size: int) -> None:
    """Raise if a value of this many characters would be too large."""
    if size > CHARACTERS:
        limits.check("the size of what it makes", size, CHARACTERS)


def contents(value: object) -> list[Any]:
    """A value and all that it holds, at any depth. What is held twice comes twice."""
    found: list[Any] = [value]
    for item in found:
        kind = type(item)
        if kind is dict:
            found += item
            found += item.values()
        elif kind in _SEQUENCES:
            found += item
        else:
            continue
        if len(found) * _ITEM > CHARACTERS:
            check_size(len(found) * _ITEM)
    return found


def size_of(value: object) -> int:
    """About how long a value is when written out. Raises if that is too long."""
    if type(value) is str:
        size = len(value)
    else:
        size = -_ITEM
        for item in contents(value):
            size += _ITEM + len(item) if isinstance(item, _TEXTS) else _ITEM
    if size > CHARACTERS:
        check_size(size)
    return size


def bounded(value: Any) -> Any:
    """The value, if it is small enough."""
    size_of(value)
    return value


def check_items(value: object) -> None:
    """Before a text is taken apart into a list of its characters."""
    if isinstance(value, str):
        check_size(len(value) * _ITEM * _ITEM)


def check_split(whole: Any, separator: Any = None, most: Any = -1, *_: Any) -> None:
    """Before a text is cut into pieces, each of which is an object."""
    if len(whole) > _LITTLE and not (isinstance(most, int) and 0 <= most < _LITTLE):
        pieces = whole.count(separator) if isinstance(separator, type(whole)) else len(whole) // 2
        check_size(pieces * _ITEM)


def counted(items: Iterable[Any]) -> Iterator[Any]:
    """The items, for as long as they are small enough together."""
    size = 0
    for item in items:
        check_size(size := size + _ITEM + size_of(item))
        yield item


def text(value: object) -> str:
    """`str`."""
    return value if type(value) is str else str(bounded(value))


def concat(parts: Iterable[str]) -> str:
    """`"".join`, of a list or tuple."""
    if (size := sum(map(len, parts))) > CHARACTERS:
        check_size(size)
    return "".join(parts)


def concat_all(terms: tuple[Any, ...]) -> str:
    """`~`."""
    return collect(map(text, terms))


def collect(parts: Iterator[str]) -> str:
    """`"".join`, which stops an endless stream."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part)) > CHARACTERS:
            check_size(size)
    return "".join(kept)


def add(left: Any, right: Any) -> Any:
    """`+`."""
    result = left + right
    if type(result) is str:
        if len(result) > CHARACTERS:
            check_size(len(result))
    elif isinstance(result, (list, tuple)):
        # It may hold one long text many times, which costs nothing until it is compared or sorted.
        if size_of(left if len(left) < len(right) else right) > _LITTLE:
            size_of(result)
        check_size(len(result) * _ITEM)
    elif isinstance(result, _TEXTS):
        check_size(len(result) * _ITEM)
    return result


def multiply(left: Any, right: Any) -> Any:
    """`*`."""
    if isinstance(left, int) and isinstance(right, int):
        _check_bits(left.bit_length() + right.bit_length())
    elif isinstance(left, int) or isinstance(right, int):
        times, repeated = (left, right) if isinstance(left, int) else (right, left)
        check_size(times * size_of(repeated))
    return left * right


def power(base: Any, exponent: Any) -> Any:
    """`**`."""
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        _check_bits(base.bit_length() * exponent)
    return base**exponent


def modulo(left: Any, right: Any) -> Any:
    """`%`, which also formats."""
    if isinstance(left, str | bytes):
        check_growth("format", left, right if isinstance(right, tuple) else (right,))
    return left % right


def _check_bits(bits: int) -> None:
    limits.check("the length of a number, in bits,", bits, NUMBER_BITS)


def check_growth(name: str, subject: Any, arguments: Iterable[Any]) -> None:
    """Before a filter or method runs, bound a result that may be far larger than what goes in."""
    arguments = list(arguments)
    size, others = size_of(subject), size_of(arguments)
    number = max((abs(each) for each in arguments if isinstance(each, int)), default=0)
    match name:
        case "center" | "ljust" | "rjust" | "zfill" | "to_bytes":
            check_size(number)
        case "batch" | "slice":
            check_size(number * max(_ITEM * _ITEM, others))
        case "split" | "rsplit" | "splitlines" if isinstance(subject, str | bytes):
            check_split(subject, *arguments)
        case "title" | "wordcount" | "striptags" | "urlencode":
            check_size(size * _ITEM)
        case "round":
            _check_bits(number)
        case "indent":
            check_size((text(subject).count("\n") + 1) * (number + others))
        case "expandtabs" | "wordwrap" | "urlize" | "translate":
            check_size(size * (number + others) // _ITEM)
        case "replace" if len(arguments) > 1:
            whole, old, new = subject, *arguments[:2]
            if not isinstance(whole, bytes):
                whole, old, new = map(text, (whole, old, new))
            check_size(whole.count(old) * len(new))
        case "join" if arguments and hasattr(subject, "__len__"):
            # The filter and the method have the items and the glue the other way round.
            check_size(len(subject) * len(arguments[0]) if hasattr(arguments[0], "__len__") else 0)
        case "sum":
            check_size(size * len(subject) if others > _ITEM * len(arguments) else 0)
        case "format" | "format_map":
            _check_format(text(subject), arguments)
        case _:
            pass


def _check_format(form: str, arguments: list[Any]) -> None:
    fields = re.findall(r"%[^a-zA-Z%]*[a-zA-Z]|%\(.*?\)[^a-zA-Z%]*|\{[^{}]*\{?", form)
    widths = [int(digits[:12]) for field in fields for digits in _NUMBERS.findall(field)]
    if any("*" in field or field.endswith("{") for field in fields):
        values = (each.values() if isinstance(each, Mapping) else [each] for each in arguments)
        widths += [int(d[:12]) for v in values for e in v for d in _NUMBERS.findall(text(e))]
    check_size(len(fields) * (max(widths, default=0) + max(map(size_of, arguments), default=0)))
