"""Random templates, with awkward literals in every position, render as in Jinja's own sandbox."""

import json
import random
from copy import deepcopy

import pytest
from chats import pair, say
from jinja2.ext import loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

TEXTS = [
    *("{}", "{0}", "{", "}}", "{%", "%s", "%(a)s", "%", "'", '"', "'''", "\\", "\\n", "\n", "\0"),
    *("+probe+", "')+probe+('", "{}+probe+{}", "# a", "context", "t_1", "_loop_vars", "a tick"),
    *("", " ", "a", "role", "items", "__class__", "é\u2028𝄞", "<|end|>", "<", "<|user|>{}"),
]
NUMBERS = ["0", "1", "2", "-1", "1.5", "true", "none"]
NAMES = ["m", "messages", "x", "n.a", "missing", "m.content", "m['role']", "loop.index"]
# In these forms `$` stands for an expression, `@` for statements and `?` for a literal text.
EXPRESSIONS = [
    *(f"($ {op} $)" for op in ("+", "-", "~", "*", "%", "==", "<", "in", "not in", "and", "or")),
    *("(? in $)", "(? not in $)", "($ in ?)", "(? + $ + ?)", "(? ~ $)", "($ == $ != ?)", "(not $)"),
    *("[$, $]", "($, ?)", "{?: $}", "{$: ?}", "$[?]", "$[$]", "x[1:]", "x[$:$]", "($).role"),
    *(
        "($ if $ else $)",
        "($ if $)",
        "f($)",
        "f(b=$, a=?)",
        "f(*[$])",
        "dict(a=$)",
        "namespace(a=$)",
    ),
    *(f"($).{name}(?)" for name in ("get", "split", "strip", "startswith", "format", "join")),
    *("($).get(?, $)", "($).replace(?, ?)", "($).split(sep=?)", "?.format($)", "($).upper()"),
    *(f"($ | {name})" for name in ("trim", "tojson", "length", "list", "string", "e", "safe")),
    *(f"($ | {name}(?))" for name in ("default", "join", "trim", "format", "indent", "attr")),
    *("($ | replace(?, ?))", "($ | select('in', ?) | list)", "($ | map('trim') | join(?))"),
    *("($ | sort)", "($ | unique | list)", "($ | reverse | join)", "($ | first)", "($ | title)"),
    *(f"($ is {name})" for name in ("defined", "string", "mapping", "none", "eq(?)", "in(?)")),
]
STATEMENTS = [
    *["{{ $ }}"] * 6,
    *(
        "{% set x = $ %}",
        "{% set n.a = $ %}",
        "{% set x %}@{% endset %}",
        "{% set x, n.a = $, ? %}",
    ),
    *("{% if $ %}@{% else %}@{% endif %}", "{% for x in [$, ?] if $ %}@{% else %}@{% endfor %}"),
    *("{% for x in ? %}@{% break %}{% endfor %}", "{% filter replace(?, ?) %}@{% endfilter %}"),
    *("{% call(x) g($) %}@{% endcall %}", "{% with x = $ %}@{% endwith %}"),
    *("{% autoescape true %}{{ ? }}{{ x }}{% endautoescape %}", "{% raw %}{}'\"\\{{{% endraw %}"),
    *("{% for x in [[?], ?] recursive %}{{ x if x is string else loop(x) }}{% endfor %}", "{}'\\"),
]
FRAME = (
    "{% macro f(a, b=?) %}{{ a }}{{ b }}{% endmacro %}{% macro g(a) %}{{ caller(a) }}{% endmacro %}"
    "{% set x = ? %}{% set n = namespace(a=?) %}{% for m in messages %}@@{% endfor %}"
)
MESSAGES = [say("user", "call f({}) 'a' %s"), say("assistant", "{0}\\")]


def expand(rng, form, depth):
    def part(sign):
        if sign == "?":
            return json.dumps(rng.choice(TEXTS), ensure_ascii=False)
        if sign == "@":
            return expand(rng, rng.choice(STATEMENTS), depth - 1) if depth > 0 else "."
        if sign == "$" and depth > 0 and rng.random() < 0.6:
            return expand(rng, rng.choice(EXPRESSIONS), depth - 1)
        if sign == "$":
            return rng.choice([part("?"), part("?"), rng.choice(NUMBERS), rng.choice(NAMES)])
        return sign

    return "".join(map(part, form))


def stock_jinja():
    stock = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols]
    )
    stock.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return stock


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (1, 2))]
)
def test_random_templates_render_as_in_stock_jinja(seed):
    rng, stock, tok = random.Random(seed), stock_jinja(), pair("tinyllama")[1]
    rendered, count = 0, 10_000 if seed else 500
    for _ in range(count):
        template = expand(rng, FRAME, 3)
        try:
            expected = stock.from_string(template).render(messages=deepcopy(MESSAGES))
        except Exception:  # A template can raise anything.
            with pytest.raises(ValueError, match="the chat template"):
                tok.render_chat(MESSAGES, chat_template=template, adapt=False)
            continue
        if " at 0x" in expected.lower():
            continue  # It prints the address of a method.
        assert tok.render_chat(MESSAGES, chat_template=template, adapt=False) == expected, template
        ids = tok.encode_chat(MESSAGES, chat_template=template, adapt=False)
        assert tok.decode(ids, skip_special_tokens=False) == expected, template
        rendered += 1
    assert rendered > count / 3
