"""The limits on what a template may spend, and checks for the operations that could pass them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from time import monotonic, thread_time
from typing import Any

from piecemill.base import limits

CHARACTERS = 32_000_000
NUMBER_BITS = 2**16
SECONDS = 1.0
# Some stock templates look through the whole chat at every message.
SECONDS_PER_MESSAGE = 0.005
_UNTIMED_SECONDS = 0.01
# What an item of a list or dict counts for, in characters.
_ITEM = 8
_SEQUENCES = {list, tuple, set, range, type({}.keys()), type({}.values()), type({}.items())}
_NUMBERS = re.compile(r"\d+")


class Budget:
    """One rendering's CPU time. Loops watch the wall clock, which is far cheaper to read."""

    __slots__ = ("_end", "_seconds", "deadline")

    def __init__(self, messages: int) -> None:
        self._seconds = SECONDS + SECONDS_PER_MESSAGE * messages
        # The CPU's clock costs a system call, so it starts only if the template takes a while.
        self._end: float | None = None
        self.deadline = monotonic() + _UNTIMED_SECONDS

    def check(self) -> None:
        """Raise if the time is spent, and else move the deadline by what others have used."""
        now = thread_time()
        if self._end is None:
            self._end = now + self._seconds
        if now >= self._end:
            raise ValueError(f"it ran past its limit of {self._seconds:.3g} s of CPU time")
        self.deadline = monotonic() + self._end - now

    def checked(self, value: Any) -> Any:
        """The result of a step that may have been slow."""
        if monotonic() > self.deadline:
            self.check()
        return value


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
    found = contents(value)
    size = sum([len(item) for item in found if isinstance(item, (str, bytes))])
    check_size(size := size + _ITEM * (len(found) - 1))
    return size


def bounded(value: Any) -> Any:
    """The value, if it is small enough."""
    size_of(value)
    return value


def check_items(value: object) -> None:
    """Before a text is taken apart into a list of its characters."""
    if isinstance(value, str):
        check_size(len(value) * _ITEM * _ITEM)


def text(value: object) -> str:
    """`str`."""
    return value if type(value) is str else str(bounded(value))


def concat(parts: Iterable[str]) -> str:
    """`"".join`, of a list or tuple."""
    if (size := sum(map(len, parts))) > CHARACTERS:
        check_size(size)
    return "".join(parts)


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
    elif isinstance(result, str | bytes | list | tuple):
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
            check_size(number * _ITEM * _ITEM)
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
