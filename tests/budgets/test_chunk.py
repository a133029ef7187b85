import base64
import random
from itertools import pairwise

import pytest
from chunks import check
from support import CORPORA, FAMILIES, OWN_TEXTS, corpus_sample, load, oracle, prose, splices


def recount(name, chunks):
    specials = [token.content for token in oracle(name).get_added_tokens_decoder().values()]
    chunks = [chunk for chunk in chunks if not any(token in chunk.text for token in specials)]
    theirs = oracle(name).encode_batch([chunk.text for chunk in chunks], add_special_tokens=False)
    assert [len(row) for row in theirs] == [chunk.n_tokens for chunk in chunks] != []


@pytest.mark.parametrize("name", FAMILIES)
def test_prose(name):
    text = prose()[:60_000]
    for budget, overlap in ((16, 0), (64, 8), (100, 70), (511, 0)):
        recount(name, check(load(name), text, budget, overlap))


@pytest.mark.parametrize("kind", CORPORA)
@pytest.mark.parametrize("name", FAMILIES)
def test_corpora(name, kind):
    text = "\n".join(corpus_sample(kind, 20, 1500))
    for budget, overlap in ((24, 0), (200, 30)):
        recount(name, check(load(name), text, budget, overlap))


@pytest.mark.parametrize("name", FAMILIES)
def test_awkward_text(name):
    rng, texts = random.Random(2), splices(3000)
    for _ in range(60):
        text, budget = "".join(rng.sample(texts, rng.choice((1, 5, 50)))), rng.randint(16, 60)
        check(load(name), text, budget, rng.choice((0, rng.randrange(budget))))


@pytest.mark.parametrize("name", FAMILIES)
def test_text_with_no_boundaries(name):
    rng = random.Random(3)
    runs = ["a" * 40_000, " " * 40_000, "\n" * 40_000, "\u0301" * 20_000, "\0" * 20_000, "ﷺ" * 999]
    runs.append(base64.b64encode(rng.randbytes(20_000)).decode())
    runs.append("".join(chr(rng.randrange(0x4E00, 0x6000)) for _ in range(20_000)))
    for run in runs:
        check(load(name), f"Before {run} after.", 128)
        check(load(name), run, 128, 16)


@pytest.mark.parametrize("name", ["xlmr", "gpt2", "minilm"])
def test_both_back_ends_agree(name):
    text = " ".join(OWN_TEXTS) + prose()[:2000]
    assert check(load(name, "python"), text, 30, 5) == load(name).chunk(text, 30, 5)


@pytest.mark.parametrize("tail", [" end" * 20, " end" * 2000])
@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("a b c d e f\n\ng. h\ni j k l", "a b c d e f"),
        ("a b c d e f \r\n \r\ng. h i j k l", "a b c d e f"),
        ("a b c d e f. g h i\n\nj k l", "a b c d e f. g h i"),
        ("a b\n\nc d e f. g\nh i j k l", "a b\n\nc d e f."),
        ('a b c d "e!" f g h i j k', 'a b c d "e!"'),
        ("a. b c d e\nf g h i j k l", "a. b c d e"),
        ("a b c d e f 3.5 tokenizers", "a b c d e f 3.5"),
        ("一二三四五。」六七，八九十一二", "一二三四五。」"),
        ("一。二三四五六，七八九十一二", "一。二三四五六，"),
        ("一二三四五六七八九十一二", "一二三四五六七八九十"),
    ],
)
def test_the_best_boundary_in_the_second_half_is_taken(text, first, tail):
    assert load("minilm").chunk(text + tail, 10)[0].text == first


@pytest.mark.parametrize("name", FAMILIES)
def test_paragraphs_that_just_fit_stay_whole(name):
    tok, paragraph = load(name), "Unbelievably, it rains. Then the sun is out again. We go home."
    chunks = tok.chunk("\n\n".join([paragraph] * 40), tok.count(paragraph))
    assert [chunk.text for chunk in chunks] == [paragraph] * 40


@pytest.mark.parametrize("name", FAMILIES)
def test_a_text_that_fits_is_one_chunk(name):
    tok, text = load(name), prose()[:90_000].strip()
    assert tok.chunk(text, tok.count(text)) == [(text, 0, len(text), tok.count(text))]
    assert tok.chunk("", 5) == tok.chunk(" \n\u3000", 5) == []


def test_overlap_is_in_tokens_and_starts_at_a_word():
    chunks = load("minilm").chunk("a b c d e f g h i j k l m", 6, overlap=2)
    assert [chunk.text for chunk in chunks] == ["a b c d e f", "e f g h i j", "i j k l m"]
    tok, text = load("gpt2"), " ".join(prose()[:30_000].split())
    for chunk, following in pairwise(tok.chunk(text, 120, 40)):
        assert 20 <= tok.count(text[following.start : chunk.end]) <= 40
        assert text[following.start - 1] == " "


def test_a_letter_keeps_its_accent():
    assert {chunk.text[0] for chunk in load("gpt2").chunk("e\u0301" * 200, 10)} == {"e"}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("a", 0), ValueError, "max_tokens must be at least 1, not 0"),
        (("a", 4, 4), ValueError, "overlap is 4, and must be less than max_tokens, 4"),
        (("a", 4, -1), ValueError, "overlap must be at least 0"),
        ((b"a", 4), TypeError, "text must be a str"),
        (("a b 🙂", 1), ValueError, r"'🙂' \(U\+1F642\) at position 4 alone has 2 tokens"),
        (("a " * 20_000 + "\udc00", 5), ValueError, "surrogate.* position 40000"),
    ],
)
def test_errors_name_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        load("gpt2").chunk(*arguments)
