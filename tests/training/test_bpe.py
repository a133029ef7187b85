"""BPE's merges against the textbook's and those of `tokenizers`, and extending a vocabulary."""

import json
import random
import warnings
from itertools import product

import pytest
import tokenizers
from samples.files import train_sentencepiece
from support import OWN_TEXTS, awkward_texts, load, prose, splices

import piecemill
from piecemill.spec.component import BYTE_ALPHABET

NEW_TEXTS = ["Βρέχει στο λιμάνι, οι βάρκες μένουν δεμένες.", "港の鸕鶿が潮を待つ 鸕鶿 港の潮"] * 9


def merges(tok):
    rows = memoryview(tok.runtime.spec.model.merges).cast("i")
    return [
        (tok.id_to_token(a), tok.id_to_token(b)) for a, b in zip(rows[::3], rows[1::3], strict=True)
    ]


def outcome(texts, **options):
    try:
        return piecemill.train(texts, **options).runtime.spec
    except ValueError as error:
        return str(error)


def test_the_worked_example(backend):
    tok = piecemill.train(["aaabdaaabac"], vocab_size=259, backend=backend)
    assert merges(tok) == [("a", "a"), ("a", "b"), ("aa", "ab")]
    assert tok.encode("aaabdaaabac") == [258, 100, 258, 97, 99]


@pytest.mark.parametrize(
    "options",
    [
        {"vocab_size": 420},
        {"vocab_size": 400, "pattern": "gpt2", "special_tokens": ["he"], "max_piece_length": 3},
        {"vocab_size": 560, "model": "sentencepiece-bpe", "split_digits": True},
        {"vocab_size": 460, "model": "sentencepiece-bpe", "character_coverage": 0.97},
        {"vocab_size": 560, "model": "sentencepiece-bpe", "split_by_script": False},
    ],
)
def test_the_textbook_trainer_gives_the_same_merges(options):
    texts = [prose()[:5000], *splices(100, 2, OWN_TEXTS)]
    ours = piecemill.train(texts, **options)
    assert ours.runtime.spec == piecemill.train(texts, backend="python", **options).runtime.spec
    assert len(merges(ours)) > 50


@pytest.mark.parametrize("seed", range(60))
def test_runs_and_ties_go_as_in_the_textbook(seed):
    rng = random.Random(seed)
    alphabet = rng.choice(["a", "ab", "aab ", "abc\n ", "aé1\u0301я ", "<s>a"])
    texts = ["".join(rng.choices(alphabet, k=rng.randrange(40))) for _ in range(rng.randrange(9))]
    options = {
        "model": rng.choice(["bpe", "sentencepiece-bpe"]),
        "vocab_size": rng.randrange(266, 300),
        "special_tokens": rng.choice([[], ["aa"], ["ab", "aaaa"]]),
        "max_piece_length": rng.choice([3, 100]),
    }
    assert outcome(texts, **options) == outcome(texts, backend="python", **options)


def test_tokenizers_learns_the_same_merges():
    texts = [*prose().split("\n\n"), *OWN_TEXTS]
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    # Ties are broken by id. Listing the bytes as special tokens gives them the same ids as ours.
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=3000, special_tokens=list(BYTE_ALPHABET), show_progress=False
    )
    theirs.train_from_iterator(texts, trainer)
    expected = [tuple(pair) for pair in json.loads(theirs.to_str())["model"]["merges"]]
    assert merges(piecemill.train(texts, vocab_size=3000, pattern="gpt2")) == expected


def test_counts_survive_many_distinct_words_and_long_texts():
    # More words than one thread keeps to itself. Each pair in them occurs 1,200 times.
    words = ["".join(letters) for letters in product("abcdefghijklmnopqrst", repeat=4)]
    text = "\n".join(["zy"] * 600 + words + ["zy"] * 601 + ["yz"] * 1199)
    tok = piecemill.train([text], vocab_size=258, threads=1)
    assert merges(tok) == [("z", "y"), ("a", "a")]


@pytest.mark.parametrize("model", ["bpe", "sentencepiece-bpe"])
def test_extending_on_the_same_text_is_training_on(model):
    texts = prose().split("\n")[:3000]
    small = piecemill.train(texts, model=model, vocab_size=600)
    extended = piecemill.train(texts, extend=small, vocab_size=900, split_digits=False)
    assert extended.runtime.spec == piecemill.train(texts, model=model, vocab_size=900).runtime.spec


@pytest.mark.parametrize("model", ["bpe", "sentencepiece-bpe"])
def test_the_textbook_trainer_extends_alike(model):
    old = piecemill.train([prose()[:9000]], model=model, vocab_size=400).with_tokens(["λιμ"])
    options = {"extend": old, "vocab_size": 450, "special_tokens": ["<new>"]}
    ours = piecemill.train(NEW_TEXTS, **options)
    assert ours.runtime.spec == piecemill.train(NEW_TEXTS, backend="python", **options).runtime.spec
    assert (ours.token_to_id("λιμ"), ours.token_to_id("<new>")) == (400, 401)


def check_extension(old, folder):
    new = piecemill.train(NEW_TEXTS, extend=old, vocab_size=old.vocab_size + 12)
    assert new.vocab_size == old.vocab_size + 12
    assert len(new.vocab) == len(old.vocab) + 12
    assert old.vocab.items() <= new.vocab.items()
    assert new.count_batch(NEW_TEXTS).sum() <= old.count_batch(NEW_TEXTS).sum() - 9 * 8
    assert new.encode(prose()[:3000]) == old.encode(prose()[:3000])
    texts = [*NEW_TEXTS[:2], *awkward_texts()]
    assert new.decode_batch(new.encode_batch(texts)) == old.decode_batch(old.encode_batch(texts))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", piecemill.ConversionWarning)
        new.save(folder)
    theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert theirs.get_vocab() == dict(new.vocab)
    return new, theirs


@pytest.mark.parametrize("name", ["gpt2", "modernbert", "llama3", "mistral"])
def test_extending_a_real_vocabulary_leaves_its_ids(name, tmp_path):
    new, theirs = check_extension(load(name), tmp_path)
    for text in [*NEW_TEXTS[:2], *awkward_texts()]:
        assert new.encode(text, parse_special=True) == theirs.encode(text).ids


def test_extending_a_vocabulary_that_merges_by_score(tmp_path):
    options = {"model_type": "bpe", "vocab_size": 600, "byte_fallback": True}
    (tmp_path / "m.model").write_bytes(train_sentencepiece(prose().split("\n")[:2000], **options))
    new, theirs = check_extension(piecemill.load(tmp_path / "m.model"), tmp_path)
    assert new.encode(NEW_TEXTS[0]) == theirs.encode(NEW_TEXTS[0]).ids


def test_what_cannot_be_extended():
    with pytest.raises(ValueError, match="only BPE can be extended, not WordPiece"):
        piecemill.train([], extend=load("minilm"), vocab_size=40_000)
    with pytest.raises(ValueError, match="need at least 50257"):
        piecemill.train([], extend=load("gpt2"), vocab_size=1000)
    with pytest.raises(ValueError, match="pattern does not apply to extending"):
        piecemill.train([], extend=load("gpt2"), vocab_size=60_000, pattern="gpt2")
