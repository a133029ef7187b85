"""`sample` and `nbest` against exact probabilities, the reference and the original libraries."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace
from samples import original_file
from sentencepiece import SentencePieceProcessor
from support import OWN_TEXTS, awkward_texts, from_json, load, prose, splices
from tokenizers import Tokenizer, models

import piecemill
from piecemill.spec.models import Vocab

SCORES = {"a": -2.0, "b": -2.5, "c": -3.1, "ab": -3.0, "bc": -4.2, "abc": -6.3, "ca": -3.7}
MERGES = [("a", "b"), ("b", "c"), ("c", "a"), ("ab", "c"), ("a", "bc")]
DRAWS = {"native": 30_000, "python": 4000}


@pytest.fixture
def unigram(tmp_path, backend):
    model = {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], *SCORES.items()]}
    document = {"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    return from_json(tmp_path, document, backend=backend)


@pytest.fixture
def bpe(tmp_path, backend):
    model = {"type": "BPE", "vocab": {t: id for id, t in enumerate(SCORES)}, "merges": MERGES}
    return from_json(tmp_path, {"model": model}, backend=backend)


def segmentations(text):
    """Every segmentation of a text, with its score. No piece spans a space."""
    if not (text := text.lstrip()):
        return {(): 0.0}
    return {
        (piece, *rest): score + more
        for piece, score in SCORES.items()
        if text.startswith(piece)
        for rest, more in segmentations(text[len(piece) :]).items()
    }


def names(tok, ids):
    return tuple(map(tok.id_to_token, ids))


def check_frequencies(tok, text, chances, **options):
    draws = DRAWS[tok.backend]
    ids = Counter(tuple(tok.sample(text, seed=seed, **options)) for seed in range(draws))
    seen = Counter({names(tok, row): count for row, count in ids.items()})
    assert seen.keys() <= chances.keys()
    for path, chance in chances.items():
        assert abs(seen[path] - draws * chance) <= 4 * math.sqrt(draws * chance) + 1, path


@pytest.mark.parametrize("alpha", [0, 0.1, 1])
def test_unigram_frequencies_are_the_lattice_probabilities(unigram, alpha):
    weights = {path: math.exp(alpha * s) for path, s in segmentations("abcabc ca").items()}
    chances = {path: weight / sum(weights.values()) for path, weight in weights.items()}
    assert len(chances) == 40
    check_frequencies(unigram, "abcabc ca", chances, alpha=alpha)


def check_like_home(tok, text, dropout, draw_at_home):
    draws = DRAWS[tok.backend]
    ours = Counter(tuple(tok.sample(text, seed=seed, dropout=dropout)) for seed in range(draws))
    theirs = Counter(tuple(draw_at_home()) for _ in range(draws))
    assert len(theirs) > 3
    for ids in ours | theirs:
        assert abs(ours[ids] - theirs[ids]) <= 5.5 * math.sqrt(ours[ids] + theirs[ids]) + 1, ids


@pytest.mark.parametrize("dropout", [0.1, 0.6])
def test_dropout_by_a_list_of_merges_is_that_of_tokenizers(bpe, dropout):
    vocab = {token: id for id, token in enumerate(SCORES)}
    home = Tokenizer(models.BPE(vocab, MERGES, dropout=dropout))
    check_like_home(bpe, "abcabca", dropout, lambda: home.encode("abcabca").ids)


@pytest.mark.parametrize("dropout", [0.1, 0.6])
def test_dropout_by_scores_is_sentencepieces(backend, dropout):
    path = original_file("mistral")
    tok, home = piecemill.load(path, backend=backend), SentencePieceProcessor(model_file=str(path))
    draw = partial(home.encode, enable_sampling=True, alpha=dropout)
    check_like_home(tok, "the tide", dropout, lambda: draw("the tide"))
    if backend == "native":
        text = prose()[:100_000]
        assert len(tok.sample(text, dropout=dropout)) == pytest.approx(len(draw(text)), rel=0.03)


def test_the_ends_of_the_ranges(unigram, bpe):
    assert unigram.sample("abcabc ca", alpha=1000) == unigram.encode("abcabc ca")
    assert bpe.sample("abcabca", dropout=0) == bpe.encode("abcabca")
    assert names(bpe, bpe.sample("abcabca", dropout=1)) == tuple("abcabca")
    assert unigram.sample("") == bpe.sample("") == []
    assert unigram.nbest("", 3) == [[]]


def test_a_seed_fixes_the_draw_and_none_does_not(unigram):
    text = "abcabc " * 50
    assert unigram.sample(text, seed=5) == unigram.sample(text, seed=5)
    assert unigram.sample(text, seed=5) != unigram.sample(text, seed=6)
    assert unigram.sample(text) != unigram.sample(text)


@pytest.mark.parametrize("n", [1, 7, 10**6])
def test_nbest_lists_the_best_in_order(unigram, n):
    scores = segmentations("abcabc ca abc")
    rows = [names(unigram, row) for row in unigram.nbest("abcabc ca abc", n)]
    assert len(set(rows)) == len(rows)
    assert [scores[row] for row in rows] == pytest.approx(sorted(scores.values())[::-1][:n])


def test_nbest_past_its_limit_is_refused_before_it_starts(unigram):
    with pytest.raises(ValueError, match="length is 30,000,000, and the limit is 20,000,000"):
        unigram.nbest("abc" * 100, 100_000)
    with pytest.raises(ValueError, match="n times the text's length"):
        load("xlmr").nbest("<s>" * 20_000, 1000, parse_special=True)
    with pytest.raises(ValueError, match="n times the normalized text's length"):
        load("xlmr").nbest("\ufdfa" * 10_000, 1000)


@pytest.mark.parametrize("name", ["t5", "gpt2", "mistral"])
def test_both_engines_draw_the_same_and_lose_no_text(name):
    native, reference = load(name), load(name, "python")
    varied = 0
    for seed, text in enumerate([*OWN_TEXTS, *splices(150, 3), prose()[:1500]]):
        options = {"seed": seed, "dropout": 0.3, "parse_special": seed % 2 == 0}
        ids = native.sample(text, **options)
        assert ids == reference.sample(text, **options), text
        best = native.encode(text, parse_special=options["parse_special"])
        assert native.decode(ids) == native.decode(best)
        varied += ids != best
        if name == "t5":
            assert native.nbest(text, 5) == reference.nbest(text, 5), text
    assert varied > 50


@pytest.mark.parametrize("model", ["bpe", "unigram", "sentencepiece-bpe"])
def test_unknown_characters_and_special_text_survive_sampling(model):
    tok = piecemill.train([prose()[:30_000]], model=model, vocab_size=700, special_tokens=["in"])
    specials = {tok.token_to_id(name) for name in ("in", "<s>", "</s>", "<unk>")}
    for seed, text in enumerate(awkward_texts()):
        assert specials.isdisjoint(ids := tok.sample(text, seed=seed))
        assert tok.decode(ids) == tok.decode(tok.encode(text))


def test_special_text_stays_text():
    tok = load("xlmr")
    text = "a </s> b ＜/s＞ <s>"
    rows = [*tok.nbest(text, 200), *(tok.sample(text, alpha=0, seed=s) for s in range(200))]
    assert all({0, 2}.isdisjoint(row[1:-1]) for row in rows)
    assert 2 in tok.sample(text, parse_special=True)[1:-1]


def test_a_merge_into_a_special_token_is_never_made(tmp_path, backend):
    model = {"type": "BPE", "vocab": {t: id for id, t in enumerate(SCORES)}, "merges": MERGES}
    added = [{"id": 5, "content": "abc", "special": True}]
    tok = from_json(tmp_path, {"model": model, "added_tokens": added}, backend=backend)
    seen = {names(tok, tok.sample("abc", dropout=0.5, seed=seed)) for seed in range(99)}
    assert seen == {("a", "b", "c"), ("ab", "c"), ("a", "bc")}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_special_tokens": False},
        {"max_length": 5},
        {"max_length": 2},
        {"max_length": 5, "truncation_side": "left", "bos": False},
        {"bos": True, "eos": True, "parse_special": True},
    ],
)
def test_options_work_as_in_encode(options):
    tok, text = load("xlmr"), "<s>The harbour freezes over in January.</s>"
    expected = tok.encode(text, **options)
    assert tok.sample(text, alpha=1e5, seed=0, **options) == expected
    assert tok.nbest(text, 3, **options)[0] == expected


def test_the_first_of_nbest_equals_encode_even_on_ties():
    tok = load("xlmr")
    for text in [*OWN_TEXTS, *(f"a {sign * size} b" for sign in "-0." for size in range(40))]:
        assert tok.nbest(text, 1) == tok.nbest(text, 4)[:1] == [tok.encode(text)]


def test_nbest_is_sentencepieces():
    path = str(original_file("t5"))
    theirs, ours = SentencePieceProcessor(path), piecemill.load(path)
    for text in ("The tide turns before dark.", "Übermäßig große Äpfel 港の boats"):
        expected = theirs.nbest_encode_as_ids(text, 20)
        assert ours.nbest(text, 20, add_special_tokens=False) == expected


def test_both_engines_draw_the_same_where_tokens_merge_by_score():
    spec = piecemill.train(
        [prose()[:30_000]], model="sentencepiece-bpe", vocab_size=900
    ).runtime.spec
    # Scores that tie in threes, and an "e" that has no id of its own.
    scores = np.repeat(-np.arange(300.0), 3).tobytes()
    vocab = Vocab.from_tokens(None if t == "e" else t for t in spec.model.vocab.tokens())
    spec = replace(spec, model=replace(spec.model, vocab=vocab, merges=None, scores=scores))
    native, reference = (piecemill.Tokenizer(spec, backend=b) for b in ("native", "python"))
    for seed, text in enumerate([*OWN_TEXTS, prose()[:3000]]):
        assert native.sample(text, seed=seed) == reference.sample(text, seed=seed)
        assert native.sample(text, seed=seed, dropout=1e-12) == native.encode(text)


def test_one_long_word():
    text = "ab" * 50_000
    for tok in (load("t5"), load("gpt2")):
        assert tok.decode(tok.sample(text, seed=0)) == text
    assert [load("t5").decode(row) for row in load("t5").nbest(text, 3)] == [text] * 3


def test_bad_arguments(unigram, bpe):
    for call, error, message in [
        (lambda: unigram.sample(None), TypeError, "text must be a str"),
        (lambda: unigram.nbest("\ud800", 2), ValueError, "lone surrogate"),
        (lambda: unigram.sample("a", alpha=-1), ValueError, "alpha must be between"),
        (lambda: unigram.sample("a", alpha=math.nan), ValueError, "alpha must be between"),
        (lambda: unigram.sample("a", seed=1.5), TypeError, "seed must be an int"),
        (lambda: unigram.sample("a", padding=True), TypeError, "unknown option"),
        (lambda: unigram.nbest("a", 0), ValueError, "n must be at least 1"),
        (lambda: bpe.sample("a", dropout=1.5), ValueError, "dropout must be between 0 and 1"),
        (lambda: bpe.nbest("a", 2), ValueError, "needs a Unigram model, not BPE"),
        (lambda: load("minilm").sample("a"), ValueError, "not WordPiece"),
    ]:
        with pytest.raises(error, match=message):
            call()
