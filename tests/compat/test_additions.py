"""Adding tokens builds only what they change, and gives what a fresh build gives."""

import json
import pickle
import random

import pytest

pytest.importorskip("transformers")

import random_tokenizers
from accelerated import both
from adapters import outcome
from support import model_path

import piecemill
from piecemill import compat
from piecemill.base.core import core
from piecemill.formats.json import tokenizer_json
from piecemill.integrations.tokenizers import decoder_mirror, mirror

COSTLY = ["unigram", "bpe", "word_piece", "char_map", "pattern_scanner", "Decoder"]


@pytest.fixture
def built(monkeypatch):
    """A list that gains the name of each costly part that the core builds."""
    names = []

    def watch(name, build):
        return lambda *arguments, **options: names.append(name) or build(*arguments, **options)

    for name in COSTLY:
        monkeypatch.setattr(core, name, watch(name, getattr(core, name)))
    return names


@pytest.mark.parametrize("name", ["t5", "minilm", "roberta"])
def test_no_table_is_built_again(name, built):
    tok, adapter = piecemill.load(model_path(name)), compat.Tokenizer.from_file(model_path(name))
    fast, original = both(name)
    fast.decode([5])
    assert built
    built.clear()
    for word, special in (("Zorb", False), ("<zorb>", True), ("zorbs", False)):
        tok = tok.with_tokens([word], special)
        assert tok.encode(word, parse_special=True)[-2] == tok.token_to_id(word)
        (adapter.add_special_tokens if special else adapter.add_tokens)([word])
        assert adapter.token_to_id(word) in adapter.encode(word).ids
        for each in (fast, original):
            each.add_tokens([word], special)
        ids = original.encode(word)
        assert isinstance(fast(word)[0], compat.Encoding)
        assert (fast.encode(word), fast.decode(ids)) == (ids, original.decode(ids))
    assert not built
    fast.batch_decode([ids] * decoder_mirror._ROWS_BEFORE_REBUILDING)
    assert built == ["Decoder"]


def test_shared_tables_give_what_new_ones_do():
    for seed in range(150):
        rng = random.Random(seed)
        tok = piecemill.Tokenizer(
            tokenizer_json.read(json.dumps(random_tokenizers.document(rng)).encode())
        )
        for _ in range(3):
            word = rng.choice([*random_tokenizers.ATOMS, "a b", "▁a", "cd", "中 文"])
            tok = tok.with_tokens([word], special=rng.random() < 0.4)
            fresh = pickle.loads(pickle.dumps(tok))
            assert tok.token_to_id(word) == fresh.vocab[word]
            for _ in range(10):
                text = word.join(random_tokenizers.text(rng) for _ in range(2))
                assert outcome(tok.encode, text) == outcome(fresh.encode, text), seed


def test_a_loop_over_many_tokens_does_not_rebuild_at_each_turn(monkeypatch):
    monkeypatch.setattr(mirror, "_SECONDS_A_TOKEN", 3600)
    fast, original = both("minilm")
    sped_up = []
    for words in ([f"zorb{number}" for number in range(400)], ["quib"], ["quob"]):
        for tok in (fast, original):
            tok.add_tokens(words)
        assert fast(words[0]).data == original(words[0]).data
        sped_up.append(isinstance(fast(words[0])[0], compat.Encoding))
    assert sped_up == [True, False, False]
    assert fast(["quib quob"] * 64).data == original(["quib quob"] * 64).data
    assert isinstance(fast("quob")[0], compat.Encoding)
