"""Extending adds no kind of token that the old vocabulary avoids, such as runs of digits."""

import json
import re

import pytest
import regex
from samples import original_file
from support import OWN_TEXTS, from_json, load, prose, splices

import piecemill

# Model-written texts, whose commonest pairs include kinds that a vocabulary may avoid.
TEXTS = [
    "Βρέχει στο λιμάνι το 2012.\n\tΟι    βάρκες μένουν δεμένες;\n",
    "Гавань закрыта с 1999 года:\n\n  паромPDFждёт у причала",
    "港のPDFは2012年に鸕鶿が潮を待つ\n",
] * 20
OLD_TEXT = "In 2012.\n\tOK:\n\n    1999 boats;\n"


def new_tokens(old, texts=TEXTS, count=45, **options):
    new = piecemill.train(texts, extend=old, vocab_size=old.vocab_size + count, **options)
    return new, [new.decode([id]) for id in range(old.vocab_size, new.vocab_size)]


def mixes(tokens, first, second):
    pair = rf"\p{{{first}}}\p{{{second}}}|\p{{{second}}}\p{{{first}}}"
    return any(regex.search(pair, token) for token in tokens)


@pytest.mark.parametrize("name", ["mistral", "mistral.model", "llama3", "gpt2", "smollm2"])
def test_old_text_keeps_its_ids(name):
    old = piecemill.load(original_file("mistral")) if name == "mistral.model" else load(name)
    new, tokens = new_tokens(old, count=30)
    # GPT-2's pattern allows runs of spaces, so it may learn those that it lacks.
    text = OLD_TEXT.replace("    ", "") if name == "gpt2" else OLD_TEXT
    assert new.encode(text) == old.encode(text)
    assert not mixes(tokens, "Latin", "Han")
    assert not mixes(tokens, "Latin", "Hiragana")


def test_a_marker_is_only_ever_first_in_a_new_token():
    old = load("mistral")
    new, _ = new_tokens(old, ["α  βάρκες     βάρκες"] * 9, 4)
    assert not any("▁" in token[1:] for token in new.vocab.keys() - old.vocab.keys())


def test_kinds_of_token_that_the_old_vocabulary_has_are_still_learned():
    assert " 987654" in new_tokens(load("gpt2"), ["a 987654"], 2)[1]
    # Llama 3 has a few tokens with both Latin and Cyrillic letters.
    assert mixes(new_tokens(load("llama3"), ["паромPDF"], 2)[1], "Latin", "Cyrillic")


def test_the_caller_can_overrule_what_is_inferred():
    assert new_tokens(load("mistral"), ["7777"], 1, split_digits=False)[1] == ["77"]
    assert new_tokens(load("gpt2"), ["ののPDF"], 2, split_by_script=False)[1][-1] == "ののPDF"
    with pytest.raises(ValueError, match="can reach at most 50257"):
        new_tokens(load("gpt2"), ["987654"], 1, split_digits=True)
    with pytest.raises(ValueError, match="character_coverage does not apply"):
        new_tokens(load("gpt2"), character_coverage=0.9)


@pytest.mark.parametrize("model", ["bpe", "sentencepiece-bpe"])
def test_a_trained_vocabulary_without_numbers_gains_none(model):
    old = piecemill.train([re.sub(r"\d", " 7 ", prose()[:60_000])], model=model, vocab_size=800)
    new, _ = new_tokens(old, ["77777 77 αβγδ"] * 9, 6)
    assert new.encode("77777 77") == old.encode("77777 77")


def test_a_newline_that_was_never_merged_stays_alone():
    options = {"model": "sentencepiece-bpe", "remove_extra_whitespace": False}
    old = piecemill.train([prose()[:9000].replace("\n", " ") + "a\nb"], vocab_size=500, **options)
    new, _ = new_tokens(old, [".\n\n"] * 99 + ["αβγ"], 5)
    assert "\n" in old.vocab
    assert new.encode("a.\n\n") == old.encode("a.\n\n")


def test_ascii_is_learned_where_it_would_be_unknown():
    old = piecemill.train(["ab"], model="sentencepiece-bpe", vocab_size=7, byte_fallback=False)
    assert new_tokens(old, ["z"], 1)[1] == ["z"]


@pytest.mark.parametrize("kind", ["characters", "bytes", "split inside characters", "spelled"])
def test_the_textbook_trainer_avoids_the_same(kind, tmp_path):
    model = "sentencepiece-bpe" if kind == "characters" else "bpe"
    piecemill.train([prose()[:20_000]], model=model, vocab_size=600).save(tmp_path / "t.json")
    document = json.loads((tmp_path / "t.json").read_bytes())
    if kind == "split inside characters":
        # As in Falcon: "²" is a digit, and also stands for a byte of many characters.
        document["pre_tokenizer"]["pretokenizers"] += [
            {"type": "Digits", "individual_digits": True}
        ]
    elif kind == "spelled":
        # With this, the core gives the model words in the byte-level alphabet, not raw bytes.
        document["model"]["byte_fallback"] = True
    old, texts = from_json(tmp_path, document), [*TEXTS, *splices(40, 3, OWN_TEXTS)]
    ours, tokens = new_tokens(old, texts, 300)
    assert ours.runtime.spec == new_tokens(old, texts, 300, backend="python")[0].runtime.spec
    assert not mixes(tokens, "Latin", "Cyrillic")
    assert mixes(tokens, "Cyrillic", "Cyrillic")
