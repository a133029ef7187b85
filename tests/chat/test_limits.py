"""A template stays in the sandbox, and within its time and size."""

import sys
from itertools import chain, repeat

import pytest
from chats import PLAIN, say
from support import load

from piecemill.chat.rendering import size_limit, time_limit

LONG = "{% for i in range(100000) %}"


def repeated(first, step):
    return (
        f"{{% set n = namespace(x={first}) %}}"
        f"{{% for i in range(99) %}}{{% set n.x = {step} %}}{{% endfor %}}{{{{ n.x }}}}"
    )


def fails(template, message):
    for method in (load("gpt2").render_chat, load("gpt2").encode_chat):
        with pytest.raises(ValueError, match=message):
            method(PLAIN, chat_template=template, adapt=False)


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
    monkeypatch.setattr(time_limit, "SECONDS", 0.01)
    fails(template, r"limit of 0.01\d* s")


@pytest.mark.parametrize(
    "step",
    [
        "all | select('in', all) | list",
        "all | reject('in', all) | first",
        "-1 in (all | select('in', all))",
        "all | batch(1) | list | selectattr('0', 'in', all) | list",
        "([all] * 999) | map('max') | list",
        "all | batch(1) | sum(start=[])",
        "range(0, 10**5 * (2**61 - 1), 2**61 - 1) | unique | list",
        "('a' * 10**7) | wordwrap(1)",
        "('a ' * 10**7) | title",
        "('<a>' * 10**6) | striptags",
        "([[[0]]] * 400000) | pprint",
        "('a' * 10**7) | sort",
        "(('%c' * 20000) % tuple).encode('punycode')",
    ],
)
def test_time_runs_out_within_one_filter(step, monkeypatch):
    monkeypatch.setattr(time_limit, "SECONDS", 0.05)
    monkeypatch.setattr(time_limit, "CHARACTERS_PER_SECOND", 10**12)
    monkeypatch.setattr(size_limit, "CHARACTERS", 10**10)
    setup = "{% macro keep() %}{% set n.x = varargs %}{% endmacro %}{% set n = namespace() %}"
    setup += "{{ keep(*range(19000, 39000)) }}{% set tuple = n.x %}"
    setup += "{% set all = range(100000) | list %}"
    fails(f"{setup}{{% set x = {step} %}}", r"past its limit of 0.05\d* s")


@pytest.mark.parametrize(
    "template",
    [
        f"{LONG}{'a' * 1000}{{% endfor %}}",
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
        "{{ range(1000) | map('center', 1000) | join | length }}",
        "{{ '%(a)999999999999d' % {'a': 1} }}",
        "{{ ('{0}' * 999).format('a' * 999, *range(999)) | length }}",
        "{{ ('a' * 999).translate({97: 'b' * 999}) | length }}",
        "{{ ('\\t' * 999).expandtabs(999) | length }}",
        "{{ ('a' * 9999).strip('b' * 50000 + 'a') }}",
        "{{ ('a' * 9999) | trim('b' * 50000 + 'a') }}",
        "{{ (')' * 999 + 'a)') | urlize }}",
        repeated("[1]", "[n.x, n.x]").replace("n.x }}", "n.x == [n.x] }}"),
        repeated("1", "(n.x, n.x)").replace("n.x }}", "{n.x: 1} | length }}"),
        repeated("1", "(n.x, n.x)").replace("n.x }}", "{}[n.x] }}"),
        repeated("1", "(n.x, n.x)").replace("n.x }}", "{}.get(n.x) }}"),
        repeated("1", "namespace(a=n.x, b=n.x)"),
        "{{ ('ab ' * 30000).split() | length }}",
        "{{ ('a<' * 30000).split('<') | length }}",
        "{{ strftime_now('%999Y' * 1000) }}",
    ],
    ids=lambda template: template[-60:],
)
def test_size_runs_out(template, monkeypatch):
    monkeypatch.setattr(size_limit, "CHARACTERS", 100_000)
    fails(template, "and the limit is")


@pytest.mark.parametrize(
    "template",
    [
        f"{{% set x %}}{LONG}{'a' * 100_000}{{% endfor %}}{{% endset %}}",
        "{% macro f(a) %}" + LONG + "{{ a }}{% endfor %}{% endmacro %}{{ f('a' * 10**7) }}",
        "{% set a = 'a' * 10**7 %}{% set b = " + " ~ ".join("a" * 5000) + " %}",
    ],
    ids=["a set block", "a macro", "one concatenation"],
)
def test_text_that_is_never_output_is_limited_too(template):
    fails(template, "builds more text than its limit|past its limit")


def test_a_tracer_survives_a_watched_filter():
    def tracer(*_):
        return None

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        text = load("gpt2").render_chat(
            PLAIN, chat_template="{{ ('a ' * 9000) | title }}", adapt=False
        )
        assert (text, sys.gettrace()) == ("A " * 9000, tracer)
    finally:
        sys.settrace(previous)


def test_a_pause_is_not_held_against_a_template(monkeypatch):
    times = chain([0] * 10, repeat(3600))
    monkeypatch.setattr(time_limit, "thread_time", lambda: next(times))
    monkeypatch.setattr(time_limit, "_INTERVAL", -1)
    assert load("gpt2").render_chat(PLAIN, chat_template=repeated("0", "i"), adapt=False) == "98"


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
    monkeypatch.setattr(time_limit, "SECONDS", 1e-6)
    monkeypatch.setattr(time_limit, "_INTERVAL", 0.001)
    assert (
        load("gpt2").render_chat(
            messages, chat_template=f"{loops}{'{% endfor %}' * 2}.", adapt=False
        )
        == "."
    )


def test_recursion_and_ranges_end():
    fails("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError")
    fails("{{ range(10 ** 9) }}", "Range too big")
