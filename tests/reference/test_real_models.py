"""Both back ends against `tokenizers`, on real models."""

import itertools
import random
import re

import numpy as np
import pytest
from samples import corpus
from support import (
    CORPORA,
    FAMILIES,
    MODELS,
    awkward_texts,
    corpus_sample,
    load,
    model_path,
    oracle,
    prose,
    splices,
)

import piecemill

# Where a character map deletes a segment's first character, `tokenizers` misplaces offsets.
LEADING_DELETION = re.compile(r"(^|>)[\x01-\x08\x0b\x0e-\x1f\x7f\x8f\x9f]")
CHARACTER_MAPS = ("xlmr", "paraphrase", "t5", "flan")


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


def assert_same_ids(tok, name, texts):
    expected = oracle(name).encode_batch_fast(texts)
    rows = tok.encode_batch(texts, parse_special=True).tolist()
    for text, ids, encoding in zip(texts, rows, expected, strict=True):
        assert ids == encoding.ids, ascii(text[:200])


def assert_same_encoding(ours, theirs, name, *texts):
    assert ours.ids.tolist() == theirs.ids, ascii(texts)
    assert ours.word_ids == theirs.word_ids, ascii(texts)
    assert ours.type_ids.tolist() == theirs.type_ids
    assert ours.special_tokens_mask.tolist() == theirs.special_tokens_mask
    if not (name in CHARACTER_MAPS and any(map(LEADING_DELETION.search, texts))):
        assert list(map(tuple, ours.offsets.tolist())) == theirs.offsets, ascii(texts)


def test_ids_offsets_and_decoding(name, backend):
    if backend == "python" and name in ("paraphrase", "bert", "marco", "llama4"):
        pytest.skip("the reference is slow to load, and runs a model of the same build")
    tok, theirs = load(name, backend), oracle(name)
    for text in awkward_texts() + splices(1500 if backend == "native" else 150):
        expected = theirs.encode(text)
        assert tok.encode(text, parse_special=True) == expected.ids, ascii(text)
        assert_same_encoding(
            tok.encode_with_offsets(text, parse_special=True), expected, name, text
        )
        for skip in (True, False):
            decoded = theirs.decode(expected.ids, skip_special_tokens=skip)
            assert tok.decode(expected.ids, skip_special_tokens=skip) == decoded, ascii(text)


def test_every_instruction_set(name, instruction_set):
    texts = splices(300, seed=1)
    assert_same_ids(piecemill.load(model_path(name)), name, [*texts, " ".join(texts)])


def test_decoding_random_ids(name):
    tok, rng = load(name), random.Random(2)
    for _ in range(300):
        top = rng.choice((400, tok.vocab_size))
        ids = [rng.randrange(top) for _ in range(rng.randrange(12))]
        expected = oracle(name).decode(ids)
        # `tokenizers` loses the valid characters of a broken run of byte tokens.
        if name != "mistral" or "\ufffd" not in expected:
            assert tok.decode(ids) == expected, ids


def test_special_text_stays_text(name):
    tok = load(name)
    added = oracle(name).get_added_tokens_decoder()
    specials = {id: token.content for id, token in added.items() if token.special}
    wide = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    texts = [f"a {text} b{text}{text.translate(wide)}" for text in specials.values()]
    texts += splices(300, seed=3)
    tok.encode_batch(texts, parse_special=True)  # Must leave nothing harmful in the caches.
    ids = set(tok.encode_batch(texts, add_special_tokens=False).ids.tolist())
    assert ids & specials.keys() <= {tok.runtime.spec.model.unk_id}


@pytest.mark.parametrize("corpus_name", CORPORA)
def test_corpus_samples(name, corpus_name):
    texts = corpus_sample(corpus_name, 40, 1500)
    for _cold_then_warm in range(2):
        assert_same_ids(load(name), name, texts)


def test_chunking_a_long_text_changes_nothing(name):
    text = prose()[:70_000] + "".join(splices(1500, seed=4))
    expected = oracle(name).encode(text)
    tok = load(name)
    assert tok.encode(text, parse_special=True) == expected.ids
    assert_same_encoding(tok.encode_with_offsets(text, parse_special=True), expected, name, text)


def test_stopping_early(name):
    tok, rng = load(name), random.Random(5)
    for text in ("".join(splices(20, seed)) for seed in range(100)):
        options = {"add_special_tokens": False, "parse_special": True}
        ids, limit = tok.encode(text, **options), rng.randrange(1, 120)
        options["max_length"] = limit
        assert tok.encode(text, truncation_side="right", **options) == ids[:limit], ascii(text)
        assert tok.encode(text, truncation_side="left", **options) == ids[-limit:], ascii(text)


@pytest.mark.parametrize("family", [*FAMILIES, "roberta"])
def test_default_options_agree_between_back_ends(family):
    texts = awkward_texts() + splices(200, seed=6)
    native, reference = (load(family, b)(texts, return_offsets=True) for b in ("native", "python"))
    np.testing.assert_equal(native, reference)


@pytest.mark.parametrize("family", [*FAMILIES, "roberta"])
def test_pairs_and_truncation(family, backend):
    tok, theirs, rng = load(family, backend), oracle(family), random.Random(7)
    strategies = ("longest_first", "only_first", "only_second")
    try:
        for strategy, side in itertools.product(strategies, ("right", "left")):
            for _ in range(25):
                text, pair = ("".join(splices(rng.randrange(5), rng.random())) for _ in range(2))
                limit, add = rng.randrange(5, 60), rng.random() < 0.8
                theirs.enable_truncation(limit, strategy=strategy, direction=side)
                options = {"max_length": limit, "truncation": strategy, "truncation_side": side}
                options |= {"add_special_tokens": add, "parse_special": True}
                try:
                    expected = theirs.encode(text, pair, add_special_tokens=add)
                except Exception:
                    with pytest.raises(ValueError, match="too short"):
                        tok.encode(text, pair, **options)
                    continue
                assert tok.encode(text, pair, **options) == expected.ids
                ours = tok.encode_with_offsets(text, pair, **options)
                assert_same_encoding(ours, expected, family, text, pair)
    finally:
        theirs.no_truncation()


@pytest.mark.exhaustive
@pytest.mark.parametrize("corpus_name", CORPORA)
def test_whole_corpora(name, corpus_name):
    assert_same_ids(load(name), name, corpus(corpus_name))


@pytest.mark.exhaustive
def test_every_code_point(name):
    for plane in range(17):
        codes = range(plane << 16, (plane + 1) << 16)
        characters = [chr(code) for code in codes if not 0xD800 <= code < 0xE000]
        assert_same_ids(load(name), name, characters + [f"a{c}b" for c in characters])
