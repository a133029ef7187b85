"""Jinja's sandbox, with transformers' settings and with limits on time and size.

Jinja's own generator writes all of a template's code. The limits, and the fast paths for plain
data, use only its public hooks: `getattr`, `getitem`, `call`, intercepted operators, `finalize`,
filters, tests and changes to the syntax tree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

from jinja2 import Template, nodes, pass_context
from jinja2.ext import loopcontrols
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment

from piecemill.chat.rendering import additions, instrumentation
from piecemill.chat.rendering.additions import Namespace
from piecemill.chat.rendering.size_limit import (
    SHORT,
    built,
    check_operation,
    checked,
    joined,
    limited,
    size_of,
    written,
)
from piecemill.chat.rendering.time_limit import TIMER, Timer, interruptibly, tick

SECONDS_PER_CHARACTER = 2e-6
# Some stock templates look through the whole chat at every message.
SECONDS_PER_PAIR_OF_MESSAGES = 2e-5
# Others match each of a message's tool calls with each result.
SECONDS_PER_PAIR_OF_CALLS = 5e-4

# These take the same time for any value, or only pass items on to other filters and tests.
_UNLIMITED_FILTERS = """
    count d default first items last length map reject rejectattr select selectattr
"""
_UNLIMITED_TESTS = """
    boolean callable defined false float integer iterable mapping none number sequence string true
    undefined
"""
# These run almost wholly in C. Other filters are slow, so a large input runs them `interruptibly`.
_QUICK_FILTERS = "capitalize dictsort e escape join lower replace safe string tojson trim upper"
_LARGE = 10_000
# These consume an iterator, whose length is not known in advance.
_CONSUMING_FILTERS = "batch groupby join max min slice sort sum unique"
# Methods that change nothing and take no longer than reading their object once.
_DIRECT_METHODS: dict[type, set[str]] = {
    dict: {"get", "items", "keys", "values"},
    str: {"startswith", "endswith", "lower", "upper", "split"},
}
_LOOP_FIELDS = frozenset(("index", "index0", "first", "last", "length", "revindex", "revindex0"))
_DICT_ATTRIBUTES, _STR_ATTRIBUTES = frozenset(dir(dict)), frozenset(dir(str))


def _listed(value: Any) -> Any:
    return list(limited(value)) if isinstance(value, Iterator) else value


def _limited(name: str, function: Any) -> Callable[..., Any]:
    """A filter or a test, with the limits applied."""
    is_quick, consumes = name in _QUICK_FILTERS.split(), name in _CONSUMING_FILTERS.split()

    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        # Jinja passes some filters its environment or a context before their subject.
        first = int(isinstance(arguments[0], _PASSED_BY_JINJA))
        subject, rest = arguments[first], arguments[first + 1 :]
        if is_quick and type(subject) is str and not (rest or options):
            tick()
            return built(function(*arguments))
        if consumes:
            subject = _listed(subject)
        size = check_operation(name, subject, [*rest, *options.values()])
        if name in ("sum", "unique"):
            # Their loops can take quadratic time, and run in C or after the filter has returned.
            subject = limited(subject)
        run = function if is_quick or size < _LARGE else partial(interruptibly, function)
        return built(run(*arguments[:first], subject, *rest, **options))

    return wrapper


def _shallow(function: Callable[..., Any]) -> Callable[..., Any]:
    """Apply the limits to a filter that copies a list without reading its items."""
    return wraps(function)(lambda *given: built(function(*given[:-1], built(given[-1]))))


@pass_context
def _tick_filter(_: Context, characters: int) -> None:
    # Jinja never evaluates a filter that takes the context while it compiles.
    tick(abs(characters))


class Sandbox(ImmutableSandboxedEnvironment):
    """Compiles templates for `run`."""

    intercepted_binops = frozenset(("+", "-", "*", "//", "**", "%"))

    def __init__(self) -> None:
        extensions = [additions.Generation, loopcontrols]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, finalize=written
        )
        self.filters["tojson"] = additions.tojson
        for name in self.filters.keys() - _UNLIMITED_FILTERS.split():
            function = self.filters[name]
            is_shallow = name in ("list", "reverse")
            self.filters[name] = _shallow(function) if is_shallow else _limited(name, function)
        for name in self.tests.keys() - _UNLIMITED_TESTS.split():
            self.tests[name] = _limited(name, self.tests[name])
        self.filters |= {
            instrumentation.TICK: _tick_filter,
            instrumentation.CHECKED: checked,
            instrumentation.BUILT: built,
            instrumentation.WRITTEN: written,
            instrumentation.CALL_METHOD: self.call_method,
        }
        self.globals |= {
            "raise_exception": additions.raise_exception,
            "namespace": Namespace,
            "dict": additions.Dict(),
        }
        # `lipsum` generates random text of any length.
        del self.globals["lipsum"]

    def build(self, tree: nodes.Template) -> Template:
        """Add the limits to a syntax tree, in place, and compile it."""
        tree = instrumentation.Instrumenter().visit(tree)
        return self.from_string(tree.set_environment(self))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja's safety checks take most of a rendering's time, and these cases always pass them.
        kind = type(obj)
        if kind is Namespace:
            if attribute in obj._values:
                return obj._values[attribute]
        elif kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        elif kind is LoopContext and attribute in _LOOP_FIELDS:
            return getattr(obj, attribute)
        elif kind is str and attribute not in _STR_ATTRIBUTES:
            return self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(argument) is tuple:
            checked(argument)
        elif type(obj) is str and type(argument) is str and argument not in _STR_ATTRIBUTES:
            # Templates for images look for parts in each character of a plain message.
            return self.undefined(obj=obj, name=argument)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.missing_item(obj, argument)

    def missing_item(self, obj: Any, key: Any) -> Any:
        """The template's `obj[key]`, for a key that Python's own lookup did not find."""
        if type(obj) is dict and type(key) is str and key not in _DICT_ATTRIBUTES:
            return self.undefined(obj=obj, name=key)
        return super().getitem(obj, checked(key))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+":
            result = left + right
            return result if type(result) is str and len(result) < SHORT else built(result)
        if not (operator == "-" and type(left) is int):
            spread = operator == "%" and type(right) is tuple
            check_operation(operator, left, list(right) if spread else [right])
        return built(self.binop_table[operator](left, right))

    @pass_context
    def call_method(self, context: Context, owner: Any, name: str, /, *arguments: Any) -> Any:
        """`owner.name(*arguments)`."""
        if name in _DIRECT_METHODS.get(type(owner), ()):
            if arguments:
                checked(arguments[0])
            return built(getattr(owner, name)(*arguments))
        if type(owner) is str and name in ("strip", "lstrip", "rstrip"):
            if arguments:
                check_operation(name, owner, list(arguments))
            return built(getattr(owner, name)(*arguments))
        return self.call(context, self.getattr(owner, name), *arguments)

    def call(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        if type(callee) in (Macro, LoopContext) or (callee is Namespace and not arguments):
            # The template's own code is already limited.
            tick()
            return built(context.call(callee, *arguments, **options))
        return self.call_python(context, callee, *arguments, **options)

    def call_python(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        """Call something other than the template's own macros."""
        # The sandbox wraps `str.format`, so unwrap it to see which method is called.
        method = getattr(callee, "__wrapped__", callee)
        owner, name = getattr(method, "__self__", None), getattr(method, "__name__", "")
        if isinstance(owner, str | bytes):
            arguments = tuple(map(_listed, arguments))
        size = check_operation(name, owner, [*arguments, *keywords(options)])
        call = super().call if size < _LARGE else partial(interruptibly, super().call)
        return built(call(context, callee, *arguments, **options))


_PASSED_BY_JINJA = (Sandbox, Context, nodes.EvalContext)


def keywords(options: Mapping[str, Any]) -> list[Any]:
    """The values of a call's keywords, without those that Jinja adds for its own use."""
    return [value for name, value in options.items() if not name.endswith("_vars")]


def _extra_seconds(variables: Mapping[str, Any]) -> float:
    messages = variables["messages"]
    calls = [len(c) for m in messages if isinstance(c := m.get("tool_calls"), list | tuple)]
    return (
        SECONDS_PER_CHARACTER * size_of(variables)
        + SECONDS_PER_PAIR_OF_MESSAGES * len(messages) ** 2
        + SECONDS_PER_PAIR_OF_CALLS * sum(count**2 for count in calls)
    )


def run(template: Template, variables: Mapping[str, Any]) -> str:
    """Render a template under the limits. The template's errors pass through unchanged."""
    token = TIMER.set(Timer(partial(_extra_seconds, variables)))
    try:
        return joined(template.generate(variables))
    finally:
        TIMER.reset(token)
