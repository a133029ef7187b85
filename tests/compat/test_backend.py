"""The wrapper that `accelerate` puts around a bare `tokenizers.Tokenizer`, beside the original."""

import copy
import pickle
import random

import pytest
from adapters import FAILS, outcome, sample_texts, shown
from support import model_path
from tokenizers import Tokenizer, normalizers

from piecemill import compat
from piecemill.integrations.embeddings.backend import BatchWrapper


def both(name):
    fast, original = (Tokenizer.from_file(str(model_path(name))) for _ in range(2))
    return BatchWrapper(fast), original


@pytest.mark.parametrize("name", ["minilm", "t5"])
def test_batches_follow_settings_and_changes(name):
    fast, original = both(name)
    changes = [
        lambda tok: tok.enable_truncation(12, stride=2, direction="left"),
        lambda tok: tok.enable_padding(pad_id=3, pad_to_multiple_of=4),
        lambda tok: tok.no_truncation(),
        lambda tok: tok.no_padding(),
        lambda tok: tok.add_special_tokens(["<new>"]),
        lambda tok: setattr(tok, "encode_special_tokens", True),
        lambda tok: setattr(tok, "normalizer", normalizers.NFKC()),
    ]
    for seed, change in enumerate(changes):
        change(fast)
        change(original)
        rng, texts = random.Random(seed), [*sample_texts(11, seed), "A <new> </s> [SEP]"]
        for items in (texts, [(text[:4], text) for text in texts]):
            method = rng.choice(("encode_batch", "encode_batch_fast"))
            add = rng.random() < 0.7
            got, expected = (
                getattr(tok, method)(items, add_special_tokens=add) for tok in (fast, original)
            )
            assert isinstance(got[0], compat.Encoding)
            assert [shown(row, 1) for row in got] == [shown(row, 1) for row in expected]


def test_unusual_batches_get_the_originals_answer_and_copies_are_independent():
    fast, original = both("minilm")
    for items in ([], ["a", ("b", "c")], [("b", "c"), "a"], [None], ["\ud800"], "ab", None):
        got, expected = (outcome(tok.encode_batch, items) for tok in (fast, original))
        assert got is expected is FAILS or list(map(shown, got)) == list(map(shown, expected))
    for twin in (copy.copy(fast), pickle.loads(pickle.dumps(fast))):
        twin.enable_truncation(3)
        assert isinstance(twin.encode_batch(["a b"])[0], compat.Encoding)
    assert fast.truncation == original.truncation
