"""A template stays in the sandbox, and within its time and size."""

import pytest
from chats import PLAIN
from support import load

from piecemill.chat import guards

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
    ],
    ids=["loops", "a loop's test", "calls", "filters"],
)
def test_time_runs_out(template, monkeypatch):
    monkeypatch.setattr(guards, "SECONDS", 0.01)
    fails(template, "limit of 0.03 s")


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
    ],
    ids=lambda template: template[-60:],
)
def test_size_runs_out(template, monkeypatch):
    monkeypatch.setattr(guards, "CHARACTERS", 100_000)
    fails(template, "and the limit is")


def test_recursion_and_ranges_end():
    fails("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError")
    fails("{{ range(10 ** 9) }}", "Range too big")
