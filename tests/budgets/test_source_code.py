"""Chunks of code keep their indentation, and leave functions and HTML tags whole."""

import ast
import inspect
import random
import re
from importlib import import_module
from itertools import accumulate

import pytest
from chunks import check
from support import load

NAMES = "tide harbour gull rope anchor mast keel sail".split()  # noqa: SIM905
BUDGETS = pytest.mark.parametrize(("budget", "overlap"), [(48, 0), (100, 20), (256, 0)])
MODELS = pytest.mark.parametrize("name", ["minilm", "gpt2", "smollm2"])
# Each "$" becomes a name, and each line with a "§" becomes several statements.
PYTHON = [
    "def $(self):\n    §",
    'async def $(\n    $: int,\n) -> str:\n    """Turn. Then go.\n\n    - A $.\n    """\n    §',
    "@$\n@$(1,\n   2)\ndef $():\n    §\n\n    # A $\n    §",
    "def $():\n    def $():\n        §\n\n    §",
    "def $():\n    §\n<# A comment at the margin\n\n    §",
    "def $():\n    $ = '''\n<Some $.\n<\n<More $.\n<'''\n    §",
    "def $($): return $. $",
]
BRACES = [
    "static int\n$(int $,\n  int $)\n{\n    §;\n\n<out:\n    §;\n}",
    "int $() {\n    if ($) {\n        §;\n    } else {\n\n<#ifdef $\n        §;\n<#endif\n    }\n}",
    "func (s *$) $() error {\n\t§\n\n\treturn nil\n}",
    "#[test]\npub fn $<T>($: T) -> T\nwhere\n    T: Copy,\n{\n    §;\n\n    §\n}",
    "export const $ = async ({\n  $,\n}: Props) => {\n  §;\n\n  §;\n};",
    "@Override\npublic String $() throws $ {\n    §;\n\n    §;\n}",
    "int $() { return $ + $; }",
]
RUBY = ["def $?\n  §\n\n  §\nrescue $\n  §\nend", "def self.$($)\n  §\n\n  §\nend"]


def program(rng, templates):
    """A text with functions at several depths, and the span of each."""

    def statements(match):
        rows = (f"{match[1]}$ = $({n}){match[2]}" for n in range(rng.randint(1, 4)))
        return rng.choice(("\n", "\n\n")).join(rows)

    text, spans, newline = "", [], rng.choice(("\n", "\r\n"))
    for _ in range(8):
        indent = rng.choice(("", "  ", "    ", "    ", "\t", " " * 8))
        text += f"class Tide:{newline}" * bool(indent)
        for _ in range(rng.randint(1, 9)):
            code = re.sub(r"(?m)^([ \t]*)§(;?)", statements, rng.choice(templates))
            code = re.sub(r"\$", lambda _: rng.choice(NAMES), code)
            # A line that starts with "<" stays at the margin.
            rows = (row[1:] if row[:1] in "<" else indent + row for row in code.split("\n"))
            code = newline.join(rows)
            text += f"{indent}# The {rng.choice(NAMES)}{newline}" * rng.choice((0, 0, 1, 3, 15))
            spans.append((len(text), len(text) + len(code)))
            text += code + newline * rng.randint(1, 3)
    return text, spans


def assert_whole(tok, text, spans, budget, overlap):
    """Assert that each span that fits is in one chunk, and that no indentation is lost."""
    chunks = check(tok, text, budget, overlap)
    fitting = [(start, end) for start, end in spans if tok.count(text[start:end]) <= budget]
    assert fitting
    for start, end in fitting:
        assert any(c.start <= start and end <= c.end for c in chunks), text[start:end]
    return chunks


def assert_indented(text, chunks):
    for chunk in chunks:
        assert not text[text.rfind("\n", 0, chunk.start) + 1 : chunk.start].isspace(), chunk


@MODELS
@BUDGETS
@pytest.mark.parametrize("templates", [PYTHON, BRACES, RUBY], ids=["python", "braces", "ruby"])
def test_generated_functions(name, budget, overlap, templates):
    for seed in range(6):
        text, spans = program(random.Random(seed), templates)
        chunks = assert_whole(load(name), text, spans, budget, overlap)
        assert_indented(text, chunks)


@BUDGETS
@pytest.mark.parametrize("module", ["argparse", "asyncio.base_events", "dataclasses"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_functions_that_python_finds(budget, overlap, module, newline):
    text = inspect.getsource(import_module(module)).replace("\n", newline)
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    spans = [
        (starts[node.lineno - 1], starts[node.end_lineno] - len(newline))
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    chunks = assert_whole(load("smollm2"), text, spans, budget, overlap)
    assert_indented(text, chunks)
    assert {chunk.headings for chunk in chunks} == {()}


@BUDGETS
def test_functions_in_a_fence_that_does_not_fit(budget, overlap):
    code, spans = program(random.Random(0), PYTHON)
    opening = "# Tides\n\n```python\n"
    spans = [(start + len(opening), end + len(opening)) for start, end in spans]
    chunks = assert_whole(load("gpt2"), f"{opening}{code}```\n", spans, budget, overlap)
    assert {chunk.headings for chunk in chunks} == {("Tides",)}


@MODELS
@BUDGETS
def test_generated_tags(name, budget, overlap):
    values = ['"a b. C d"', "'a > b'", '"<b>x</b> y"', "1", '"a\n\nb"', '"it\'s"', '"a, b"']
    for seed in range(6):
        rng, text, spans = random.Random(seed), "", []
        gaps = rng.choice(([""], ["", " ", "Go. On ", "\n", "\r\n    ", "a < b ", "\n\n"]))
        for _ in range(200):
            attributes = "".join(
                rng.choice((" ", " ", "\n  ", "\r\n\r\n")) + f"{key}={rng.choice(values)}"
                for key in rng.sample(NAMES, rng.randrange(5))
            )
            tag = rng.choice((f"<a{attributes}>", f"<br{attributes} />", "</div>", "<!-- A. B -->"))
            spans.append((len(text), len(text) + len(tag)))
            text += tag + rng.choice(gaps)
        assert_whole(load(name), text, spans, budget, overlap)


def test_a_short_text_keeps_its_indentation():
    tok, text = load("gpt2"), "\n\n    a = 1\n    b = 2\n"
    assert tok.chunk(text, 50) == [(text[2:-1], 2, 21, tok.count(text[2:-1]))]
    assert tok.chunk_batch([text], 50) == [tok.chunk(text, 50)]


@pytest.mark.parametrize("budget", [1, 2, 8, 17])
def test_indentation_that_leaves_no_room_is_dropped(budget):
    chunks = load("gpt2").chunk(f"{' ' * 40}a\n" * 5, budget)
    assert [chunk.text for chunk in chunks] == ["a"] * 5


def test_random_code():
    rng = random.Random(0)
    atoms = ["\n", "\n\n", "\r\n", " ", "    ", "\t", "def f():", "f() {", "}", "@a", "# b", "x y"]
    atoms += ['"""', "<a b='", "'", ">", "<p>", "- ", "```", "end", "\n    def g(", "out:"]
    for _ in range(400):
        text, budget = "".join(rng.choices(atoms, k=rng.choice((9, 300)))), rng.randint(16, 40)
        chunks = check(load(rng.choice(("gpt2", "minilm"))), text, budget, rng.choice((0, 6)))
        assert all(title for chunk in chunks for title in chunk.headings)
