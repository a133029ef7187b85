"""A template stays in the sandbox, and within its time and size."""

from itertools import chain, repeat

import pytest
from chats import PLAIN, say
from support import load

from piecemill.chat import budget, guards

LONG = "{% for i in range(100000) %}"


def repeated(first, step):
    return (
        f"{{% set n = namespace(x={first}) %}}"
        f"{{% for i in range(99) %}}{{% set n.x = {step} %}}{{% endfor %}}{{{{ n.x }}}}"
    )


def fails(template, message):
    for method in (load("gpt2").render_chat, load("gpt2").encode_chat):
        with pytest.raises(ValueError, match=message):
            method(PLAIN, chat_template=template)


@pytest.mark.parametrize(
    "expression",
    [
        "''.__class__.__mro__",
        "messages[0].__class__.__name__",
        "messages[0]['__class__']['__name__']",
        "messages.append(1)",
        "messages[0].pop('role')",
        "'{0.__class__.__name__}'.format(messages)",
        "namespace(a=1)._values.keys()",
        "namespace(_a=1)",
        "raise_exception.__globals__.keys()",
        "strftime_now._time.year",
        "(messages | attr('__class__')).mro",
    ],
)
def test_python_is_out_of_reach(expression):
    fails(f"{{{{ {expression} }}}}", "unsafe|underscore")


def test_no_file_is_read():
    fails("{% include 'pyproject.toml' %}", "no loader")


@pytest.mark.parametrize(
    "template",
    [
        f"{LONG}{LONG}{{% endfor %}}{{% endfor %}}",
        f"{LONG}{{% if true %}}{LONG[:-2]} if false %}}{{% endfor %}}{{% endif %}}{{% endfor %}}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{% set x = range(100000) | list %}" + "{% set x = x | sort %}" * 100,
        "{% set a = 'a' * 10**6 %}" + "{{ 'ab' in a }}" * 300,
    ],
    ids=["loops", "a loop's test", "calls", "filters", "searches"],
)
def test_time_runs_out(template, monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 0.01)
    fails(template, r"limit of 0.01\d* s")


@pytest.mark.parametrize(
    "template",
    [
        f"{LONG}{'a' * 1000}{{% endfor %}}",
        f"{{% set x %}}{LONG}{'a' * 1000}{{% endfor %}}{{% endset %}}",
        repeated("'a'", "n.x + n.x"),
        repeated("'a'", "n.x ~ n.x"),
        repeated("[1]", "n.x + n.x"),
        repeated("[1]", "[n.x, n.x]"),
        repeated("1", "dict(a=n.x, b=n.x)"),
        repeated("3", "n.x * n.x"),
        repeated("'aa'", "n.x | replace('a', n.x)"),
        repeated("'aa'", "n.x.replace('a', n.x)"),
        repeated("'aaa'", "n.x | join(n.x)"),
        repeated("'aaa'", "n.x.join(n.x)"),
        repeated("'\"'", "n.x | tojson"),
        "{{ 'a' * 10 ** 12 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(10 ** 12) }}",
        "{{ 'a'.ljust(10 ** 12) }}",
        "{{ 'a' | indent(10 ** 12) }}",
        "{{ '%999999999999d' % 1 }}",
        "{{ '%*d' % (10 ** 11, 1) }}",
        "{{ '{:999999999999}'.format(1) }}",
        "{{ [1] | tojson(indent=10 ** 12) }}",
        "{{ [1] | batch(10 ** 12, 0) | list }}",
        "{{ [1] | batch(1000, 'a' * 1000) | first | sort | length }}",
        "{{ range(1000) | map('center', 1000) | list | length }}",
        "{{ ('ab ' * 30000).split() | length }}",
        "{{ ('a<' * 30000).split('<') | length }}",
        "{{ strftime_now('%999Y' * 1000) }}",
        repeated("['a' * 9000]", "n.x + (n.x if i < 5 else [])").replace("{{ n.x }}", ""),
    ],
    ids=lambda template: template[-60:],
)
def test_size_runs_out(template, monkeypatch):
    monkeypatch.setattr(guards, "CHARACTERS", 100_000)
    fails(template, "and the limit is")


@pytest.mark.parametrize(
    "template",
    [
        repeated("none", "namespace(last=n.x, text=a ~ i)"),
        repeated("none", "cycler(namespace(last=n.x, text=a.upper()))"),
        "".join(f"{{% set x{n} = a + '{n}' %}}" for n in range(99)),
        "{{ [" + "a[1:], " * 99 + "] | length }}",
        "{% macro f(n) %}{{ a.upper() == f(n - 1) if n }}{% endmacro %}{{ f(99) }}",
        "{% macro f(n) %}{% for x in [a | upper] if n %}{{ f(n - 1) }}{% endfor %}{% endmacro %}"
        "{{ f(99) }}",
        "{% macro keep(last, text) %}{% macro f() %}{{ last }}{{ text }}{% endmacro %}"
        "{% set n.x = f %}{% endmacro %}" + repeated("none", "keep(n.x, a * 2) or n.x"),
    ],
    ids=["namespaces", "objects", "variables", "operands", "recursion", "loops", "closures"],
)
def test_memory_runs_out(template, monkeypatch):
    monkeypatch.setattr(budget, "BYTES", 500_000)
    monkeypatch.setattr(budget, "_INTERVAL", 0)
    monkeypatch.setattr(budget, "_LONGEST_GAP", 0)
    fails("{% set a = 'a' * 20000 %}{% set n = none %}" + template, "the memory that it holds")


def test_the_chat_itself_and_values_that_are_dropped_take_no_memory(monkeypatch):
    monkeypatch.setattr(budget, "BYTES", 500_000)
    monkeypatch.setattr(budget, "_INTERVAL", 0)
    template = repeated("''", "messages[0].content ~ i")
    text = load("gpt2").render_chat([say("user", "a" * 10**6)], chat_template=template)
    assert len(text) == 10**6 + 2


def test_a_pause_is_not_held_against_a_template(monkeypatch):
    times = chain([0] * 10, repeat(3600))
    monkeypatch.setattr(budget, "thread_time", lambda: next(times))
    monkeypatch.setattr(budget, "_INTERVAL", -1)
    assert load("gpt2").render_chat(PLAIN, chat_template=repeated("0", "i")) == "98"


@pytest.mark.parametrize(
    ("messages", "items"),
    [
        ([say("user", "a" * 10**6)], ("range(200)", "messages[0].content[:1000]")),
        ([say("user", "")] * 500, ("messages",) * 2),
        ([say("assistant", "", tool_calls=[1] * 500)], ("messages[0].tool_calls",) * 2),
    ],
    ids=["text", "messages", "calls"],
)
def test_a_longer_chat_has_more_time(messages, items, monkeypatch):
    loops = "".join(f"{{% for x in {each} %}}" for each in items)
    monkeypatch.setattr(budget, "SECONDS", 0)
    monkeypatch.setattr(budget, "_INTERVAL", 0.001)
    assert load("gpt2").render_chat(messages, chat_template=f"{loops}{'{% endfor %}' * 2}.") == "."


def test_recursion_and_ranges_end():
    fails("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError")
    fails("{{ range(10 ** 9) }}", "Range too big")
