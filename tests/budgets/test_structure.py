"""Chunks respect Markdown, as a CommonMark parser reads it, and the text of PDFs."""

import random
from itertools import accumulate

import numpy as np
import pytest
from chunks import check
from markdown_it import MarkdownIt
from support import OWN_TEXTS, ROOT, load, prose

from piecemill.budgets import chunks as chunking

WORDS = "tide harbour gull rope anchor mast keel sail north cargo pilot ferry".split()  # noqa: SIM905
WHOLE = ("list_item_open", "tr_open", "fence", "code_block")


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(3, 9))).capitalize() + "."


def sentences(rng, most, gap=" "):
    return gap.join(sentence(rng) for _ in range(rng.randint(1, most)))


def document(seed):
    rng = random.Random(seed)

    def rows(make):
        return "\n".join(make(number) for number in range(1, rng.randint(3, 9)))

    blocks = [
        lambda: sentences(rng, 12),
        lambda: f"{'#' * rng.randint(1, 4)} {sentence(rng)}\n\n{sentences(rng, 9)}",
        lambda: f"{sentence(rng)[:-1]}\n=====\n{sentences(rng, 9)}",
        lambda: rows(lambda n: f"{n}. " + sentences(rng, 3, rng.choice((" ", "\n", "\n   ")))),
        lambda: rows(lambda _: f"- {sentence(rng)}\n\n  {sentence(rng)}\n  * {sentence(rng)}"),
        lambda: f"- {sentence(rng)}\n\n  ```\n  a = 1\n\n  b = 2\n  ```\n- {sentence(rng)}",
        lambda: "| A | B |\n|---|:-:|\n" + rows(lambda n: f"| {n} | {sentences(rng, 3)} |"),
        lambda: "A | B\n--- | ---\n" + rows(lambda _: f"{sentence(rng)} | {sentence(rng)}"),
        lambda: "```python\n" + rows(lambda n: f"# {sentence(rng)}\nx = {n}\n") + "```",
        lambda: "Run:\n\n" + rows(lambda n: f"    x = {n}. y\n") + f"\n{sentence(rng)}",
        lambda: "~~~\n```\n" + rows(lambda _: f"- {sentence(rng)}\n") + "~~~",
    ]
    return "\n\n".join(rng.choice(blocks)() for _ in range(60))


def faults(tok, text, chunks, budget):
    """Headings that end a chunk, and parts that fit, with any heading, but that no chunk holds."""
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    heading = (0, 0)
    for token in MarkdownIt().enable("table").parse(text):
        if token.type in ("heading_open", *WHOLE):
            part = text[starts[token.map[0]] : starts[token.map[1]]]
            start = starts[token.map[0]] + len(part) - len(part.lstrip())
            end = start + len(part.strip())
            # A chunk that starts with the part also holds its indentation.
            first = starts[token.map[0]] if text[heading[1] : start].strip() else heading[0]
            if token.type == "heading_open":
                heading = (first, end)
                if any(start < chunk.end <= end for chunk in chunks[:-1]):
                    yield part
            elif tok.count(text[first:end]) <= budget and not any(
                chunk.start <= start and end <= chunk.end for chunk in chunks
            ):
                yield part


@pytest.mark.parametrize("name", ["minilm", "gpt2", "xlmr"])
@pytest.mark.parametrize(("budget", "overlap"), [(48, 0), (64, 16), (128, 0), (256, 32)])
def test_generated_markdown(name, budget, overlap):
    for seed in range(4):
        text = document(seed).replace("\n", "\r\n" if seed % 2 else "\n")
        chunks = check(load(name), text, budget, overlap)
        assert list(faults(load(name), text, chunks, budget)) == []


@pytest.mark.parametrize("budget", range(32, 43))
def test_code_is_not_cut_in_its_blank_lines(budget):
    tok, code = load("gpt2"), "x = 1. y\r\n\r\n    x = 2. y\r\n\r\n    x = 3. y"
    text = f"Run this, and then go on:\r\n\r\n    {code}\r\n\r\nThe end."
    assert any(f"    {code}" in chunk.text for chunk in check(tok, text, budget))


@pytest.mark.parametrize("budget", [128, 256, 512])
def test_our_own_docs(budget):
    tok, counts = load("minilm"), []
    for page in (ROOT / "docs").glob("*.md"):
        chunks = check(tok, text := page.read_text("utf-8"), budget)
        assert list(faults(tok, text, chunks, budget)) == []
        counts += [chunk.n_tokens for chunk in chunks]
    assert np.mean(counts) >= 0.7 * budget


@pytest.mark.parametrize(
    "middle",
    [
        *("e.g.", "(i.e.", "et al.", "Dr.", "Fig.", "J.", "U.S.", "z.B.", "vs.", "etc.", "p."),
        *(": 2.", "z. B.", "т. е.", "Abb.", "проф."),
    ],
)
def test_an_abbreviation_ends_no_sentence(middle):
    tok, first = load("minilm"), "The tide turns at six and the ferry leaves the harbour."
    text = f"{first} See {middle} 4 more words follow here, and then some more, and more again."
    assert tok.chunk(text, 22)[0].text == first


@pytest.mark.parametrize(
    "heading",
    [
        "3.2 Tides and currents\n",
        "\nTides and Currents\n\n",
        "1 Introduction\n",
        "IV. Results\n",
        "RELATED WORK\n",
        "\fReferences\n",
    ],
)
def test_text_from_a_pdf(heading):
    rng, tok = random.Random(0), load("minilm")
    items = [f"{n}. {sentences(rng, 3)[:-1]} to\nsettle" for n in range(1, 40)]
    text = "".join(f"{sentences(rng, 9)}\n{heading}{sentence(rng)}\n" for _ in range(30))
    text += "\n".join(items)
    for budget in (40, 64, 100):
        chunks = [chunk.text for chunk in check(tok, text, budget)]
        assert not any(chunk.endswith(heading.strip()) for chunk in chunks)
        assert all(any(item in chunk for chunk in chunks) for item in items)


@pytest.mark.parametrize("mark", ["[{}]", "({})", "\uf0b7", "IV."])
def test_other_marks_of_items(mark):
    rng = random.Random(1)
    items = [f"{mark.format(n)} {sentence(rng)} Then\nit {sentence(rng)}" for n in range(40)]
    chunks = check(load("minilm"), "\n".join(items), 48)
    assert all(any(item in chunk.text for chunk in chunks) for item in items)


@pytest.mark.parametrize("step", [3, 9])
def test_a_misleading_estimate_spoils_no_chunk(monkeypatch, step):
    def estimate(encoder, texts):
        return [range(step, len(text), step) for text in texts]

    monkeypatch.setattr(chunking, "estimate_ends", estimate)
    tok, texts = load("minilm"), [prose()[:9000], document(2)]
    assert tok.chunk_batch(texts, 100) == [check(tok, text, 100) for text in texts]


def test_a_later_workers_error_names_its_row(monkeypatch):
    monkeypatch.setattr(chunking, "_GROUP", 20)
    with pytest.raises(ValueError, match="row 50: the character"):
        load("gpt2").chunk_batch(["a b c"] * 50 + ["🙂"], 1)


@pytest.mark.parametrize(
    "unit", ["# a\n", "- ", "- a\n", "|", "|-", "|-|\n", "```\n", "A. ", "1.\n", "===\n", "\n    a"]
)
def test_structure_without_end(unit):
    for budget, overlap in ((3, 0), (32, 20)):
        check(load("gpt2"), unit * 1000, budget + 3, overlap)


def test_random_structure():
    rng = random.Random(0)
    atoms = ["\n", "\n\n", "\r\n", " ", "    ", "\t", "# ", "- ", "1. ", "|", "---", "```", "~~~"]
    atoms += ["Tide", "e.g.", "a b c", ".", "潮。", "===", "3.2 A"]
    for _ in range(300):
        text, budget = "".join(rng.choices(atoms, k=rng.choice((9, 300)))), rng.randint(16, 40)
        check(load(rng.choice(("gpt2", "minilm"))), text, budget, rng.choice((0, budget // 3)))


@pytest.mark.parametrize("name", ["minilm", "gpt2"])
def test_a_batch_has_each_texts_chunks(monkeypatch, name):
    monkeypatch.setattr(chunking, "_GROUP", 5000)
    tok = load(name)
    texts = [*OWN_TEXTS, "\0", document(0), prose()[:40_000], prose()[:350], " a \n", document(1)]
    assert tok.chunk_batch(iter(texts), 64, 8) == [tok.chunk(text, 64, 8) for text in texts]
    assert tok.chunk_batch([], 64) == []
    assert load(name, "python").chunk_batch(OWN_TEXTS, 16) == tok.chunk_batch(OWN_TEXTS, 16)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([], 4, 4), ValueError, "overlap is 4"),
        ((["a", None], 4), TypeError, "row 1 of texts must be a str"),
        ((["a", "b\udc00"], 4), ValueError, "row 1 of texts has a lone surrogate"),
        ((["a", "🙂"], 1), ValueError, "row 1: the character '🙂'"),
    ],
)
def test_a_batchs_errors_name_the_row(arguments, error, message):
    with pytest.raises(error, match=message):
        load("gpt2").chunk_batch(*arguments)
