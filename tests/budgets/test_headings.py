"""`Chunk.headings`, compared with a CommonMark parser."""

import copy
import pickle
import random
from itertools import accumulate

import pytest
from markdown_it import MarkdownIt
from support import ROOT, load

from piecemill import Chunk

TITLES = [
    *("Tides", "**Spring** and *neap*", "`a_b*c*` flags", "[Ports](http://a.b/c_(d))", "C#"),
    *("snake_case_name", "2 * 3 * 4", "***Both*** ~~old~~", "R&amp;D & more", r"\*Stars\*", "潮汐"),
    *("![A map](a.png) <b>key</b>", "_One_ __two__", "``a ` b``", "<http://a.b/_c_>", "1.5 Knots"),
]
OTHERS = [
    "```sh\n# a comment\n\nTitle\n=====\n```",
    "~~~~\n# a comment\n~~~\n# another\n~~~~",
    "````\n```\n# a comment\n```\n````",
    "- An item\n\n  ```\n  # a comment\n  ```",
    "Run:\n\n    # a comment\n    ---",
    "<!--\n# hidden\n-->",
    "- An item\n---",
    "| A |\n|---|\n| 1 |",
    "A line.\n***",
    *("---", "#hashtag", "####### Seven", "> # Quoted", "A Short Line", "3.2 Results"),
]


def document(seed):
    rng = random.Random(seed)
    blocks = [
        lambda: "The tide turns at six. " * rng.randint(1, 12),
        lambda: rng.choice(OTHERS),
        lambda: f"{'#' * rng.randint(1, 6)} {rng.choice(TITLES)}{rng.choice(('', ' ##', '  '))}",
        lambda: "\n".join([*rng.sample(TITLES, rng.randint(1, 2)), rng.choice(("==", "-----"))]),
    ]
    text = "\n\n".join(rng.choices(blocks, (3, 3, 2, 1))[0]() for _ in range(80))
    return text.replace("\n", "\r\n" if seed % 2 else "\n")


def plain(token):
    if token.children:
        return "".join(map(plain, token.children))
    return {"text": token.content, "code_inline": token.content, "softbreak": " "}.get(
        token.type, ""
    )


def assert_agrees_with_commonmark(text, chunks):
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    headings = [
        (starts[token.map[0]], starts[token.map[1]], token.tag, plain(tokens[index + 1]))
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and not token.level
    ]
    for chunk in chunks:
        place, path = chunk.start, {}
        for start, end, level, title in headings:
            if start >= chunk.end or text[place:start].strip():
                break
            place = max(place, end)
            path = {key: value for key, value in path.items() if key < level} | {level: title}
        assert chunk.headings == tuple(path.values()), chunk


@pytest.mark.parametrize(("budget", "overlap"), [(8, 0), (40, 10), (128, 0), (10_000, 0)])
def test_generated_markdown(budget, overlap):
    texts = [document(seed) for seed in range(20)]
    for text, chunks in zip(texts, load("gpt2").chunk_batch(texts, budget, overlap), strict=True):
        assert_agrees_with_commonmark(text, chunks)


def test_our_own_docs():
    for page in (ROOT / "docs").glob("*.md"):
        text = page.read_text("utf-8")
        assert_agrees_with_commonmark(text, load("minilm").chunk(text, 64))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        ("", ()),
        ("# Tides\n## Neap\n## Spring {#spring}\n", ("Tides", "Spring")),
        ("\ufeff# Tides\n", ("Tides",)),
        ("---\ntitle: Ports\n# a comment\n---\n## Tides\n", ("Tides",)),
        ("# Tides\n```\n# never closed\n", ("Tides",)),
        ("# Tides\n##\n", ("Tides",)),
        ("Tides\n*****\n\nSpring\n======\n\nHigh\n~~~~\n", ("Tides", "Spring", "High")),
        ("=====\nTides\n=====\n\n1. Spring\n=========\n", ("Tides", "1. Spring")),
        ("3 Tides\nIt rises.\n3.1 Neap\nIt is low.\n3.2 Spring\n", ("3 Tides", "3.2 Spring")),
        ("It rises.\n\nTides and Currents\n\n", ("Tides and Currents",)),
        ("<div>\n    <h1>A</h1><!-- <h1>B</h1> -->\n<H2 id=a>R&amp;<i>D</i></H2>", ("A", "R&D")),
        ('<h1 align="center">Tides</h1>\n\n## Spring\n', ("Tides", "Spring")),
        ("Tides\n=====\n\nRun::\n\n  # echo 1\n\n", ("Tides",)),
        ("# a comment\nports = [1]\n", ()),
        ("#!/bin/sh\n# a comment\n", ()),
        ("# a comment\nimport os\n", ()),
        ("# a comment\nx = 1\n\nclass A:\n    pass\n", ()),
    ],
)  # fmt: skip
def test_other_forms(opening, expected, newline):
    text = opening.replace("\n", newline) + "The tide turns at six. " * 20
    assert load("gpt2").chunk(text, 30)[-1].headings == expected


@pytest.mark.parametrize(
    "unit", ["*a ", "_a ", "[", "[a](", "`", "<a b='", "<h1>", "a\n", "#", " "]
)
def test_markup_without_end(unit):
    chunks = load("gpt2").chunk(f"# a {unit * 5000}\n===\n\n# Tides\n\nText.", 100_000)
    assert chunks[0].headings


def test_a_short_last_line_is_no_heading():
    assert load("gpt2").chunk("High tide\n\n", 50)[0].headings == ()


def test_a_chunk_is_still_a_tuple_of_four():
    [chunk] = load("gpt2").chunk("# Tides\n\nHigh.", 50)
    text, start, end, n_tokens = chunk
    assert chunk == Chunk(text, start, end, n_tokens) == (text, 0, 14, 7)
    assert Chunk(*chunk).headings == Chunk._make(chunk).headings == ()
    for other in (pickle.loads(pickle.dumps(chunk)), copy.copy(chunk), chunk._replace(start=0)):
        assert (other, other.headings) == (chunk, ("Tides",))
    with pytest.raises(AttributeError):
        chunk.headings = ()


def test_a_pickle_holds_only_its_own_text():
    assert len(pickle.dumps(load("gpt2").chunk("# Tides\n\n" + "High. " * 9000, 9)[1])) < 200


def test_the_first_releases_pickle_opens():
    stored = b"\x80\x02cpiecemill.budgets.chunks\nChunk\n(X\x01\x00\x00\x00aK\x00K\x01K\x01t\x81."
    chunk = pickle.loads(stored)
    assert (chunk, chunk.headings) == (("a", 0, 1, 1), ())
