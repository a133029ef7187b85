"""The `show` command, its HTML page, and the display of an Encoding in a notebook."""

import os
import re
from html.parser import HTMLParser

import pytest
from commands import run
from support import FAMILIES, awkward_texts, load, model_path, oracle, splices

from piecemill.display.labels import label_ids

MARKUP = "<script>alert(1)</script><img src=x onerror='a'>&amp;\"</div></style>"
CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b31m\r\x08\x7f\u202eabc\u2028\u200b"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.ids, self.tokens = set(), set(), [], []
        self._in_token = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))
        if tag == "span":
            self._in_token = True
            self.ids.append(int(dict(attributes)["data-id"]))
            self.tokens.append("")

    def handle_endtag(self, tag):
        self._in_token &= tag != "span"

    def handle_data(self, data):
        if self._in_token:
            self.tokens[-1] += data


def show(name, *arguments, **options):
    result = run("show", "-m", model_path(name), *arguments, **options)
    assert (result.status, result.err) == (0, "")
    return result.out


def labels(tok, text):
    return [label.text for label in label_ids(tok.encode(text), tok.runtime.vocabulary)]


def test_ids_stand_under_their_tokens():
    assert show("gpt2", "Helloの  world\n\tif").splitlines() == [
        f"{model_path('gpt2')}: 7 tokens, 2.71 bytes a token",
        "Hello の   ·   ·world ↵",
        "15496 5641 220 995    198",
        "→   if",
        "197 361",
    ]


def test_lines_fit_the_terminal_and_lose_nothing(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    text = "The tide turns at 6:45, so they'll moor before it's dark. " * 3
    lines = show("gpt2", text).splitlines()[1:]
    assert max(map(len, lines)) <= 30
    assert "".join(lines[::2]).replace(" ", "") == text.replace(" ", "·")
    assert list(map(int, " ".join(lines[1::2]).split())) == oracle("gpt2").encode(text).ids


def test_labels_of_each_kind_of_vocabulary(backend):
    assert labels(load("gpt2", backend), "a 港") == ["a", "·⟨E6⟩", "⟨B8⟩", "⟨AF⟩"]
    assert labels(load("t5", backend), "the ship") == ["·the", "·ship", "</s>"]
    assert labels(load("minilm", backend), "Moors 🙂") == ["[CLS]", "moors", "[UNK]", "[SEP]"]


def test_byte_fallback_is_shown_as_bytes():
    assert labels(load("mistral"), "\U00013000\n")[-5:] == ["⟨F0⟩", "⟨93⟩", "⟨80⟩", "⟨80⟩", "↵"]


def test_added_tokens_are_not_read_as_bytes():
    assert labels(load("gpt2").with_tokens(["Fähre"]), "Fähre") == ["Fähre"]


def test_labels_of_a_byte_level_model_spell_the_text():
    for text in splices(200, texts=["aé港🙂𓀀ไทย Привет \n\t=12"]):
        spelled = "".join(labels(load("gpt2"), text)).replace("◌", "")
        parts = re.split("⟨(.*?)⟩", spelled.translate(str.maketrans("·→↵", " \t\n")))
        data = [bytes.fromhex(part) if n % 2 else part.encode() for n, part in enumerate(parts)]
        assert b"".join(data) == text.encode()


@pytest.mark.parametrize("name", FAMILIES)
def test_only_our_colours_reach_the_terminal(name):
    text = CONTROLS + "".join(awkward_texts())
    for options in ((), ("--no-ids",)):
        coloured = show(name, "--color", *options, text)
        assert "\x1b[48;5;" in coloured
        assert re.sub(r"\x1b\[(0|1|2|[34]8;5;\d+)m|\n", "", coloured).isprintable()
    assert show(name, text).replace("\n", "").isprintable()


def test_colour_follows_the_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b" in show("gpt2", "a", terminal=True)
    assert "\x1b" not in show("gpt2", "--no-color", "a", terminal=True)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in show("gpt2", "a", terminal=True)


def test_models_are_compared():
    text, names = "Привет, мир 1234567", ["gpt2", "minilm"]
    rows = show("gpt2", "-m", model_path("minilm"), stdin=text.encode()).splitlines()[-2:]
    for name, row in zip(names, rows, strict=True):
        count = len(oracle(name).encode(text, add_special_tokens=False))
        ratio = f"{len(text.encode()) / count:.2f}"
        assert row.split(maxsplit=2) == [str(count), ratio, str(model_path(name))]


def test_special_tokens_and_empty_text():
    assert show("t5", "--no-ids", "--special", "the").splitlines()[1] == "·the </s>"
    assert "</s>" not in show("t5", "</s>")
    assert "</s>" in show("t5", "--parse-special", "</s>")
    assert show("t5").endswith(": 0 tokens, - bytes a token\n")


def test_the_page_is_complete_and_escapes_markup(tmp_path):
    # Markup that is one token, in a model whose name is markup too.
    model = tmp_path / "&lt;b.json"
    load("gpt2").with_tokens([MARKUP]).save(model)
    path = tmp_path / "page.html"
    show("gpt2", "-m", model, "--html", path, MARKUP + CONTROLS)
    html = path.read_text("utf-8")
    page = Page(html)
    assert not page.tags & {"script", "img", "link", "a"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert "&amp;lt;b.json" in html
    assert html.replace("\n", "").isprintable()
    assert MARKUP.replace(" ", "·") in page.tokens
    ids = oracle("gpt2").encode(MARKUP + CONTROLS).ids
    assert page.ids[: len(ids)] == ids
    assert show("gpt2", "-m", model, "--html", "-", MARKUP + CONTROLS) == html


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_written_through(tmp_path):
    html = show("gpt2", "--html", "-", "a").encode()
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        show("gpt2", "--html", pipe, "a")
        assert reader.read() == html


def test_a_page_that_cannot_be_written(tmp_path):
    path = tmp_path / "absent" / "page.html"
    assert str(path) in run("show", "-m", model_path("gpt2"), "--html", path, "a").failure()


def test_an_encoding_in_a_notebook(backend):
    encoding = load("minilm", backend).encode_with_offsets("a <b>", "c")
    page = Page(encoding._repr_html_())
    assert page.ids == encoding.ids.tolist()
    assert page.tokens == ["[CLS]", "a", "<", "b", ">", "[SEP]", "c", "[SEP]"]


def test_a_long_encoding_says_what_it_leaves_out():
    html = load("gpt2").encode_with_offsets(" a" * 5000)._repr_html_()
    assert "5,000 tokens; the first 2,000 are shown" in html
    assert len(Page(html).ids) == 2000
