"""Jinja's sandbox, with the settings, filters and globals that transformers gives a template."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial, reduce, wraps
from time import monotonic
from types import BuiltinMethodType, MappingProxyType
from typing import Any, NoReturn

import msgspec
from jinja2 import Template, TemplateError, Undefined, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.utils import missing

from piecemill.chat import guards
from piecemill.chat.budget import Budget
from piecemill.chat.compiler import BUDGET, Compiler, check_attribute_name
from piecemill.chat.guards import Namespace
from piecemill.chat.inputs import Now

# Methods that change nothing, and whose result is no larger than their object.
_HARMLESS: dict[type, set[str]] = {
    dict: {"get", "items", "keys", "values"},
    str: {"startswith", "endswith", "strip", "lstrip", "rstrip", "lower", "upper"},
}
_HARMLESS_FILTERS = "count d default first items last length reverse tojson"
# These go through a list, and make no larger one.
_LIST_FILTERS = "dictsort list map reject rejectattr select selectattr sort unique"
_DICT_ATTRIBUTES, _STR_ATTRIBUTES = frozenset(dir(dict)), frozenset(dir(str))


class _Macro(Macro):
    """Knows how many plain arguments, if any number, can go straight to its function."""

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        takes_more = self.catch_kwargs or self.catch_varargs or self.caller
        self.direct_count = None if takes_more else len(self.arguments)


class _Generation(Extension):
    """transformers' `{% generation %}`, which is a scope and no more."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


class _Dict:
    """`dict`, without the attributes of a class."""

    def __call__(self, /, *arguments: Any, **items: Any) -> dict[Any, Any]:
        return dict(*arguments, **items)

    def fromkeys(self, *arguments: Any) -> Any:
        return guards.bounded(dict.fromkeys(*arguments))


def _namespace(*arguments: Any, **items: Any) -> Namespace:
    values = dict(*arguments, **items)
    for name in values:
        if type(name) is not str or name[:1] == "_":
            check_attribute_name(name)
    return Namespace(values)


def _raise_exception(message: object) -> NoReturn:
    raise TemplateError(guards.text(message))


@lru_cache(32)
def _json_encoder(ensure_ascii: bool, indent: Any, separators: Any, sort_keys: bool) -> Any:
    options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    # A template's lists and dicts cannot hold themselves.
    return json.JSONEncoder(ensure_ascii=ensure_ascii, check_circular=False, **options)


def _tojson(
    x: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    if type(x) is str and not ensure_ascii and indent is separators is None:
        # The same text, several times as fast. It takes no marks.
        with suppress(UnicodeEncodeError):
            return guards.bounded(msgspec.json.encode(x).decode())  # type: ignore[no-any-return]
    separators = None if separators is None else tuple(separators)
    encoder = _json_encoder(bool(ensure_ascii), indent, separators, bool(sort_keys))
    if indent is not None or separators:
        spacing = indent if isinstance(indent, int) else guards.size_of(indent)
        guards.check_size(spacing)
        return guards.collect(encoder.iterencode(x))
    if type(x) in (list, tuple):
        guards.size_of(x)
    written: str = encoder.encode(x)
    if len(written) > guards.CHARACTERS:
        guards.check_size(len(written))
    return written


def _trim(value: Any, chars: str | None = None) -> str:
    return (value if isinstance(value, str) else guards.text(value)).strip(chars)


def _guarded_filter(name: str, function: Any) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))
    takes_list = name in _LIST_FILTERS.split()

    @wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        subject, rest = arguments[first], arguments[first + 1 :]
        if takes_list:
            guards.check_items(subject)
        elif type(subject) is not str or rest or options:
            if name in ("join", "sum") and isinstance(subject, Iterator):
                subject = list(subject)
            guards.check_growth(name, subject, (*rest, *options.values()))
        result = function(*arguments[:first], subject, *rest, **options)
        if isinstance(result, str) and len(result) > guards.CHARACTERS:
            guards.check_size(len(result))
        return guards.counted(result) if name == "map" else result

    return guarded


class Sandbox(ImmutableSandboxedEnvironment):
    """Compiles templates and runs them."""

    code_generator_class = Compiler
    concat = staticmethod(guards.concat)
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self) -> None:
        extensions = [_Generation, loopcontrols]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False
        )
        self.binop_table |= {"*": guards.multiply, "**": guards.power, "%": guards.modulo}
        for name in self.filters.keys() - _HARMLESS_FILTERS.split():
            self.filters[name] = _guarded_filter(name, self.filters[name])
        self.filters |= {"tojson": _tojson, "trim": _trim}
        self.globals |= {"raise_exception": _raise_exception, "namespace": _namespace}
        self.globals["dict"] = _Dict()
        # It makes random text, of any length.
        del self.globals["lipsum"]

    def helpers(self) -> dict[str, Any]:
        """What the compiler's code calls."""
        return {
            "MAPPINGS": (dict, MappingProxyType),
            "Macro": _Macro,
            "Namespace": Namespace,
            "UNDEFINED": Undefined(),
            "add": self.add,
            "add_all": self._add_all,
            "bounded": guards.bounded,
            "call": self.call,
            "call_method": self.call_method,
            "clock": monotonic,
            "concat_all": guards.concat_all,
            "partial": partial,
            "text": guards.text,
        }

    def _add_all(self, terms: tuple[Any, ...]) -> Any:
        if type(terms[0]) is list:
            return reduce(guards.add, terms)
        return guards.concat(terms) if set(map(type, terms)) == {str} else reduce(self.add, terms)

    def add(self, left: Any, right: Any) -> Any:
        """`+`."""
        return guards.add(left, right)

    def is_inert(self, argument: str) -> bool:
        """Whether a method with this argument may be called without `call_method`."""
        return True

    def build(self, tree: nodes.Template, **more_helpers: Any) -> Template:
        """A template for `run`."""
        template = self.from_string(tree.set_environment(self))  # type: ignore[arg-type]
        template.root_render_func.__globals__.update(self.helpers(), **more_helpers)
        return template

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is str and attribute not in _STR_ATTRIBUTES:
            return self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        # Templates for images look for parts in each character of a plain message.
        if type(obj) is str and type(argument) is str and argument not in _STR_ATTRIBUTES:
            return self.undefined(obj=obj, name=argument)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.missing_item(obj, argument)

    def missing_item(self, obj: Any, key: Any) -> Any:
        """`obj[key]`, where Python has none."""
        if type(obj) is dict and type(key) is str and key not in _DICT_ATTRIBUTES:
            return self.undefined(obj=obj, name=key)
        return super().getitem(obj, key)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (formatter := super().wrap_str_format(value)) is None:
            return None

        def guarded(*arguments: Any, **options: Any) -> str:
            guards.check_growth("format", value.__self__, (*arguments, *options.values()))
            return formatter(*arguments, **options)

        return guarded

    def call_method(self, context: Context, owner: Any, name: str, /, *arguments: Any) -> Any:
        """`owner.name(*arguments)`."""
        if name in _HARMLESS.get(type(owner), ()):
            return getattr(owner, name)(*arguments)
        if name == "split" and type(owner) is str:
            guards.check_split(owner, *arguments)
            return owner.split(*arguments)
        return self.call(context, self.getattr(owner, name), *arguments)

    def call(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        if type(callee) is _Macro:
            if callee.direct_count is None:
                guards.size_of((arguments, options))
            return callee(context.eval_ctx, *arguments, **options)
        if callee is _namespace or callee is safe_range or type(callee) is Now:
            return callee(*arguments, **options)
        return self.call_other(context, callee, *arguments, **options)

    def call_other(self, context: Context, callee: Any, /, *arguments: Any, **options: Any) -> Any:
        """A call that has no direct path."""
        if type(callee) is BuiltinMethodType or isinstance(getattr(callee, "__self__", 0), str):
            arguments = tuple(list(a) if isinstance(a, Iterator) else a for a in arguments)
            guards.check_growth(callee.__name__, callee.__self__, (*arguments, *options.values()))
        return guards.bounded(super().call(context, callee, *arguments, **options))


def run(template: Template, variables: Mapping[str, Any]) -> str:
    """What a template writes. Raises whatever the template does."""
    # The code reads this directly, at each round of a loop, and often for a name that is not there.
    scope: dict[str, Any] = defaultdict(lambda: missing, template.environment.globals)
    scope.update(variables)
    scope[BUDGET] = Budget(variables, template.root_render_func.__globals__)
    context = Context(template.environment, scope, None, template.blocks)
    # What the template sets goes to the same place, so that one look finds any name.
    context.vars = scope
    return guards.collect(template.root_render_func(context))
