"""`decode` and `batch_decode` after `accelerate`, beside those of an untouched tokenizer."""

import json
import random

import numpy as np
import pytest

pytest.importorskip("transformers")

import random_tokenizers
import tokenizers
import transformers
from accelerated import HAS_EARLY_TOKENIZERS, IS_VERSION_4, QUIET, both, plain
from adapters import FAILS, outcome, sample_texts
from support import model_path
from tokenizers import AddedToken, decoders, models

import piecemill
from piecemill import compat
from piecemill.integrations.tokenizers import decoder_mirror

pytestmark = QUIET
UNTIDY = "it 's late , is n't it ? do not ' ask ' ! we 've . I 'm  . they 're"


@pytest.fixture
def original_calls(monkeypatch):
    """A list that gains an item for each row that `tokenizers` decodes."""
    calls, decode = [], tokenizers.Tokenizer.decode

    def counted(*arguments, **options):
        calls.append(None)
        return decode(*arguments, **options)

    monkeypatch.setattr(tokenizers.Tokenizer, "decode", counted)
    monkeypatch.setattr(decoder_mirror, "_ROWS_BEFORE_REBUILDING", 0)
    return calls


def assert_fast_and_right(calls, fast, original, method, ids, **options):
    expected = getattr(original, method)(ids, **options)
    # The first call may build and check the tables.
    assert getattr(fast, method)(ids, **options) == expected
    calls.clear()
    assert getattr(fast, method)(ids, **options) == expected
    assert not calls


def random_ids(rng, tok, size, seed):
    ids = tok.encode(rng.choice([UNTIDY, *sample_texts(2, seed)]))
    for _ in range(rng.randrange(1, 8)):
        odd = rng.choice((rng.randrange(size), rng.randrange(300), size - rng.randint(1, 4)))
        ids.insert(rng.choice((0, rng.randint(0, len(ids)))), odd)
    return ids


@pytest.mark.parametrize("name", ["xlmr", "t5", "minilm", "roberta", "smollm2", "mistral"])
def test_random_ids_and_options(name, original_calls):
    if name == "mistral":
        if HAS_EARLY_TOKENIZERS:
            pytest.skip("this `tokenizers` cannot read the file")
        path = str(model_path(name))
        fast, original = (
            transformers.PreTrainedTokenizerFast(tokenizer_file=path) for _ in range(2)
        )
        piecemill.accelerate(fast)
    else:
        fast, original = both(name)
    for tok in (fast, original):
        tok.add_tokens(["Fähre", "▁on▁deck"])
        tok.add_special_tokens({"mask_token": "<é>"})
        tok.backend_tokenizer.add_special_tokens([AddedToken("Ｘ y", normalized=True)])
    size = len(original)
    for seed in range(150):
        rng = random.Random(seed)
        choices = {"skip_special_tokens": (True, False)}
        choices["clean_up_tokenization_spaces"] = (True, False, None)
        options = {key: rng.choice(some) for key, some in choices.items() if rng.random() < 0.7}
        settings = rng.choices((False, True), k=2)
        for tok in (fast, original):
            tok.clean_up_tokenization_spaces = settings[0]
            tok.clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output = settings[
                1
            ]
        rows = [random_ids(rng, original, size, seed) for _ in range(3)]
        array = np.array(
            [row[: min(map(len, rows))] for row in rows], rng.choice(["i4", "i8", "u4"])
        )
        one = rng.choice(
            (rows[0], tuple(rows[0]), array[0], array[:, 0], list(array[0]), rows[0][0])
        )
        many = rng.choice((rows, [*rows, []], array, array.T, list(map(np.array, rows))))
        calls = [("decode", one), ("batch_decode", many)]
        for method, ids in calls if IS_VERSION_4 else [*calls, ("decode", many)]:
            assert_fast_and_right(original_calls, fast, original, method, ids, **options)


@pytest.mark.skipif(HAS_EARLY_TOKENIZERS, reason="this `tokenizers` cannot read them all")
@pytest.mark.filterwarnings("ignore:piecemill cannot speed this tokenizer up")
def test_random_pipelines(original_calls):
    sped_up = 0
    for seed in range(120):
        rng = random.Random(seed)
        text = json.dumps(random_tokenizers.document(rng))
        theirs, ours = tokenizers.Tokenizer.from_str(text), compat.Tokenizer.from_str(text)
        backend = tokenizers.Tokenizer.from_str(text)
        fast = piecemill.accelerate(transformers.PreTrainedTokenizerFast(tokenizer_object=backend))
        known = sorted(theirs.get_vocab().values())
        rows = [rng.choices(known[:3] * 20 + known, k=rng.randrange(1, 9)) for _ in range(30)]
        for skip in (False, True):
            expected = theirs.decode_batch(rows, skip)
            original_calls.clear()
            assert fast.batch_decode(rows, skip) == expected, seed
        sped_up += not original_calls
        assert ours.decode_batch(rows, False) == theirs.decode_batch(rows, False), seed
    assert sped_up > 80


@pytest.mark.clients
def test_tensors(original_calls):
    torch = pytest.importorskip("torch")
    fast, original = both("minilm")
    ids = original([UNTIDY, "tide"], padding=True, return_tensors="pt")["input_ids"]
    words = {"is_split_into_words": True, "padding": True, "return_offsets_mapping": True}
    got, expected = (
        tok([["a", "b"], ["c"]], return_tensors="pt", **words) for tok in (fast, original)
    )
    torch.testing.assert_close(got.data, expected.data)
    for given in (ids, ids.int(), ids[:, 2:], [ids[0, 3:], ids[1]], [ids[0, :1], ids[1, :1]]):
        assert_fast_and_right(original_calls, fast, original, "batch_decode", given)
    for given in (ids[0], ids[0, 1], ids):
        assert_fast_and_right(original_calls, fast, original, "decode", given)
    assert fast.decode(list(ids[0])) == original.decode(list(ids[0]))
    assert outcome(fast.decode, ids.to(torch.float32)) is FAILS


def test_unusual_ids_and_options_get_the_originals_answer():
    fast, original = both("minilm")
    rows = [[], [[]], [10**6, 2000], [-100], [2**70], [1.0], "ab", None, [[2000], 5], [[[2000]]]]
    arrays = [np.zeros(shape, int) for shape in ((), 0, (0, 3), (2, 0), (1, 1, 1))]
    for ids in (*rows, *arrays, np.ones(2), np.ones(2, bool), {"input_ids": [2000]}, 2000, [2000]):
        for method in ("decode", "batch_decode"):
            got, expected = (outcome(getattr(tok, method), ids) for tok in (fast, original))
            assert got == expected, (method, ids)
    for options in ({"skip_special_tokens": None}, {"other": 1}, {"token_ids": [5]}):
        assert outcome(fast.decode, [101], **options) == outcome(original.decode, [101], **options)
    assert fast.batch_decode(sequences=[[2000]]) == [fast.decode(token_ids=[2000])] == ["to"]


@pytest.mark.parametrize("on_class", [False, True])
@pytest.mark.parametrize("name", ["decode", "_decode", "clean_up_tokenization"])
def test_a_tokenizers_own_methods_run(name, on_class):
    fast, original = both("minilm")
    for tok in (fast, original):
        tok.batch_decode([[2000]])
        if on_class:
            tok.__class__ = type("Own", (type(tok),), {name: lambda *_, **__: "own"})
        else:
            setattr(tok, name, lambda *_, **__: "own")
    options = {"clean_up_tokenization_spaces": True}
    assert fast.batch_decode([[2000]], **options) == original.batch_decode([[2000]], **options)
    assert fast.decode([2000], **options) == "own"


def test_later_changes_are_followed(original_calls):
    fast, original = both("bert")
    ids = [0, 1, 2, 3]
    swapped = {"[UNK]": 0, "##a": 1, "[SEP]": 2, "b": 3}
    for change in [
        lambda backend: setattr(backend, "model", models.WordLevel(swapped, "[UNK]")),
        lambda backend: setattr(backend.decoder, "prefix", "#"),
        lambda backend: backend.add_special_tokens(["b"]),
        lambda backend: backend.add_tokens(["b"]),
        lambda backend: setattr(backend, "decoder", decoders.Fuse()),
        lambda backend: setattr(
            backend, "decoder", decoders.Sequence([]) if HAS_EARLY_TOKENIZERS else None
        ),
    ]:
        fast.decode(ids)
        for tok in (fast, original):
            change(tok.backend_tokenizer)
        for skip in (False, True):
            options = {"skip_special_tokens": skip}
            assert_fast_and_right(original_calls, fast, original, "decode", ids, **options)


class Shouting:
    def decode_chain(self, tokens):
        return [token.upper() for token in tokens]


def test_a_decoder_written_in_python_runs():
    fast = piecemill.accelerate(plain("bert"))
    fast.backend_tokenizer.decoder = decoders.Decoder.custom(Shouting())
    with pytest.warns(RuntimeWarning, match="decoding.*written in Python"):
        assert fast.decode([2000]) == "TO"
    assert isinstance(fast("to")[0], compat.Encoding)


def test_the_self_check_covers_decoding(monkeypatch):
    fast = piecemill.accelerate(plain("bert"))
    released = transformers.PreTrainedTokenizerFast._decode

    def later_release(*arguments, **options):
        return released(*arguments, **options) + "!"

    monkeypatch.setattr(transformers.PreTrainedTokenizerFast, "_decode", later_release)
    with pytest.warns(RuntimeWarning, match="self-check"):
        assert fast.decode([2000]) == "to!"
