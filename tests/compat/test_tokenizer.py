"""`piecemill.compat.Tokenizer` beside `tokenizers.Tokenizer`."""

import asyncio
import codecs
import copy
import json
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
from adapters import FAILS, alignments, outcome, sample_texts, shown
from support import HUB, model_path
from tokenizers import processors

import piecemill
from piecemill import compat


def both(name):
    path = str(model_path(name))
    return compat.Tokenizer.from_file(path), tokenizers.Tokenizer.from_file(path)


def configure(rng, *tokenizers):
    truncation = rng.random() < 0.7 and {
        "max_length": rng.choice((0, 1, 3, 4, 9, 12, 17, 30)),
        "stride": rng.choice((0, 0, 0, 1, 3)),
        "strategy": rng.choice(("longest_first", "longest_first", "only_first", "only_second")),
        "direction": rng.choice(("right", "left")),
    }
    padding = rng.random() < 0.6 and {
        "direction": rng.choice(("right", "left")),
        "pad_id": 7,
        "pad_type_id": rng.randrange(3),
        "pad_token": "<p>",
        "length": rng.choice((None, None, 0, 14)),
        "pad_to_multiple_of": rng.choice((None, 0, 8)),
    }
    as_text = rng.random() < 0.3
    for tok in tokenizers:
        tok.no_truncation()
        tok.no_padding()
        tok.encode_special_tokens = as_text
        if truncation:
            outcome(tok.enable_truncation, **truncation)
        if padding:
            tok.enable_padding(**padding)


def random_batch(rng, seed):
    texts, kind = iter(sample_texts(6, seed)), rng.choice(("single", "pair", "mixed"))
    pretokenized = rng.random() < 0.25

    def text():
        return next(texts).split(" ") if pretokenized else next(texts)

    def row():
        paired = kind == "pair" or (kind == "mixed" and rng.random() < 0.5)
        return rng.choice((tuple, list))((text(), text())) if paired else text()

    return [row() for _ in range(rng.randint(1, 3))], pretokenized


def compare(ours, theirs, rounds, aligned=True):
    compared = 0
    for seed in range(rounds):
        rng = random.Random(seed)
        configure(rng, ours, theirs)
        assert (ours.truncation, ours.padding) == (theirs.truncation, theirs.padding)
        batch, pretokenized = random_batch(rng, seed)
        options = {"is_pretokenized": pretokenized, "add_special_tokens": rng.random() < 0.7}
        method = rng.choice(("encode_batch", "encode_batch", "encode_batch_fast", "encode"))
        if method == "encode":
            is_pair = not isinstance(batch[0][0] if pretokenized else batch[0], str)
            arguments = batch[0] if is_pair else batch[:1]
        else:
            arguments = [batch]
        expected = outcome(getattr(theirs, method), *arguments, **options)
        if expected is FAILS:
            with pytest.raises(ValueError, match=r"stride|too short"):
                getattr(ours, method)(*arguments, **options)
            continue
        got = getattr(ours, method)(*arguments, **options)
        got, expected = ([got], [expected]) if method == "encode" else (got, expected)
        assert list(map(shown, got)) == list(map(shown, expected)), seed
        # Reading the overflow has moved the ids from the batch into the row.
        assert shown(got[0], 0) == shown(expected[0], 0), seed
        assert not aligned or alignments(got[0]) == alignments(expected[0]), seed
        compared += 1
    assert compared > rounds / 2


@pytest.mark.parametrize("name", ["xlmr", "t5", "minilm", "roberta", "smollm2", "modernbert"])
def test_random_settings_on_real_models(name):
    compare(*both(name), rounds=100)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", HUB)
def test_many_random_settings(name):
    compare(*both(name), rounds=600)


def _template(pair):
    ends = {"id": "<two>", "ids": [5, 6], "tokens": ["five", "six"]}
    return processors.TemplateProcessing("<two>:2 $A:1", pair, [ends])


PROCESSORS = {
    "none": None,
    "bert": processors.BertProcessing(("end", 2), ("start", 0)),
    "roberta": processors.RobertaProcessing(("end", 2), ("start", 0), True, True),
    "byte level": processors.ByteLevel(trim_offsets=True),
    "swapped": _template("$B:3 <two>:1 $A:2"),
    "trim first": processors.Sequence([processors.ByteLevel(), _template("$A <two> $B:1")]),
    "trim last": processors.Sequence([_template("$A <two> $B:1"), processors.ByteLevel()]),
}


@pytest.mark.parametrize("kind", PROCESSORS)
def test_every_kind_of_post_processor(kind):
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    merges = [("Ġ", letter) for letter in "taso"] + [("h", "e"), ("i", "n"), ("Ġ", "Ġ")]
    names = sorted(alphabet) + ["".join(merge) for merge in merges]
    theirs = tokenizers.Tokenizer(
        tokenizers.models.BPE({n: i for i, n in enumerate(names)}, merges)
    )
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    theirs.post_processor = PROCESSORS[kind]
    ours = compat.Tokenizer.from_str(theirs.to_str())
    for is_pair in (False, True):
        assert ours.num_special_tokens_to_add(is_pair) == theirs.num_special_tokens_to_add(is_pair)
    # With "trim last", a token lies in two sequences, and `tokenizers` reports either at random.
    compare(ours, theirs, rounds=40, aligned=kind != "trim last")


def test_a_post_processor_that_repeats_a_text():
    theirs = both("bert")[1]
    theirs.post_processor = _template("$A $B:1 <two> $A:2")
    theirs.enable_truncation(6)
    ours = compat.Tokenizer.from_str(theirs.to_str())
    for pair in (("one", "two"), ("one two three", "four")):
        assert shown(ours.encode(*pair)) == shown(theirs.encode(*pair))


def test_stored_truncation_and_padding_apply():
    ours, theirs = both("minilm")
    assert (ours.truncation, ours.padding) == (theirs.truncation, theirs.padding)
    for text in ("short [SEP]", "long " * 300):
        assert shown(ours.encode(text)) == shown(theirs.encode(text))
        assert len(ours.encode(text)) == 128


@pytest.mark.parametrize("name", ["t5", "minilm", "roberta"])
def test_adding_tokens_and_looking_them_up(name):
    ours, theirs = both(name)
    text = "A Mooring<x> mooring  <y>  the [z]s [z] <x>"
    for library, tok in ((compat, ours), (tokenizers, theirs)):
        token = library.AddedToken
        counts = [
            tok.add_tokens(["Mooring", "the", "", "Mooring", token("[z]", single_word=True)]),
            tok.add_special_tokens(["<x>", token("<y>", lstrip=True, rstrip=True)]),
            tok.add_special_tokens(["<x>"]),
            tok.add_tokens([tokenizers.AddedToken("<x>", rstrip=True)]),
        ]
        assert counts == [3, 2, 0, 1]
    assert shown(ours.encode(text)) == shown(theirs.encode(text))
    ids = [*theirs.encode(text).ids, 10**6]
    for flag in (True, False):
        assert ours.decode(ids, flag) == theirs.decode(ids, flag)
        assert ours.decode_batch([ids, []], flag) == theirs.decode_batch([ids, []], flag)
        assert ours.get_vocab(flag) == theirs.get_vocab(flag)
        assert ours.get_vocab_size(flag) == theirs.get_vocab_size(flag)
    assert [ours.id_to_token(id) for id in ids] == [theirs.id_to_token(id) for id in ids]
    for token in ("Mooring", "the", "<y>", "no such token"):
        assert ours.token_to_id(token) == theirs.token_to_id(token)
    assert json.loads(ours.to_str())["added_tokens"] == json.loads(theirs.to_str())["added_tokens"]
    listed, expected = ours.get_added_tokens_decoder(), theirs.get_added_tokens_decoder()
    assert listed == {id: compat.AddedToken(**t.__getstate__()) for id, t in expected.items()}


def test_encodings_are_cut_padded_and_merged_in_place():
    results = []
    for library, tok in zip((compat, tokenizers), both("bert"), strict=True):
        first, second = tok.encode_batch([("one two three", "four five"), ("six", "seven eight")])
        first.truncate(4, stride=1, direction="left")
        second.pad(9, direction="left", pad_id=3, pad_type_id=2, pad_token="_")
        merged = [library.Encoding.merge([first, second], grow) for grow in (True, False)]
        third = tok.encode("nine")
        third.truncate(0)
        third.ids.append(1)
        fourth = tok.encode("ten", add_special_tokens=False)
        fourth.set_sequence_id(1)
        copies = [pickle.loads(pickle.dumps(tok.encode("a", "b"))), copy.deepcopy(first)]
        parts = [first, second, third, *merged, *copies, library.Encoding()]
        results.append(([shown(part) for part in parts], repr(first), fourth.n_sequences))
    assert results[0] == results[1]


def test_an_encoding_keeps_the_settings_and_texts_of_its_call():
    ours, theirs = both("bert")
    texts = ["the tide turns at six", "tide"]
    got, expected = ours.encode_batch(texts), theirs.encode_batch(texts)
    texts[0] = "changed"
    ours.enable_truncation(3)
    ours.add_tokens(["tide turns"])
    assert list(map(shown, got)) == list(map(shown, expected))


def test_saving_copying_and_pickling_keep_the_state(tmp_path):
    ours, _ = both("t5")
    ours.add_tokens(["<new>"])
    ours.enable_truncation(6, 1, "only_first", "left")
    ours.enable_padding("left", length=8, pad_to_multiple_of=2)
    ours.save(tmp_path / "t.json")
    text = "a <new> tide turns -------- at six"
    twins = [
        tokenizers.Tokenizer.from_file(str(tmp_path / "t.json")),
        compat.Tokenizer.from_buffer(ours.to_str().encode()),
        pickle.loads(pickle.dumps(ours)),
        copy.deepcopy(ours),
    ]
    expected = shown(ours.encode(text))
    ours.no_padding()
    ours.add_tokens(["tide"])
    for twin in twins:
        assert shown(twin.encode(text)) == expected


def test_other_entry_points_and_input_types(tmp_path):
    ours, theirs = compat.Tokenizer.from_pretrained(HUB["bert"]), both("bert")[1]
    texts = ["one two", "three"]
    expected = [encoding.ids for encoding in theirs.encode_batch(texts)]
    assert [encoding.ids for encoding in ours.encode_batch(np.array(texts))] == expected
    assert [encoding.ids for encoding in asyncio.run(ours.async_encode_batch(texts))] == expected
    assert asyncio.run(ours.async_decode_batch(expected)) == texts
    assert ours.encode(np.array(["one", "two"]), is_pretokenized=True).ids == expected[0]
    assert ours.encode_batch([]) == []
    assert ours.model.continuing_subword_prefix == theirs.model.continuing_subword_prefix
    saved = codecs.BOM_UTF8 + ours.to_str(pretty=True).replace("\n", "\r\n").encode()
    (tmp_path / "t.json").write_bytes(saved)
    assert compat.Tokenizer.from_file(tmp_path / "t.json").encode("three").ids == expected[1]


def test_faults_are_named():
    tok = both("bert")[0]
    for call, error, message in [
        (lambda: tok.encode(None), TypeError, "sequence must be a str"),
        (lambda: tok.encode(("a", "b")), TypeError, "sequence must be a str"),
        (lambda: tok.encode_batch(["a", None]), TypeError, "row 1 of input"),
        (lambda: tok.encode_batch([("a", "b"), ("a", 1)]), TypeError, "row 1 of input"),
        (lambda: tok.encode_batch(["a", "\ud800"]), ValueError, "row 1 .* surrogate"),
        (lambda: tok.encode_batch("text"), TypeError, "must be a list"),
        (lambda: tok.encode_batch([["a"], "b"], True), TypeError, "row 1 .* list of str"),
        (lambda: tok.enable_truncation(8, stride=7), ValueError, "stride"),
        (lambda: tok.enable_truncation(8, strategy="any"), ValueError, "strategy"),
        (lambda: tok.enable_padding(length=2**40), ValueError, "limit"),
        (lambda: tok.add_tokens([1]), TypeError, "row 0 of tokens"),
        (lambda: setattr(tok, "normalizer", None), AttributeError, "not support `normalizer`"),
        (lambda: setattr(tok.model, "unk_token", "?"), AttributeError, "immutable"),
        (lambda: tok.train, AttributeError, "not support `train`"),
        (lambda: compat.Tokenizer(tokenizers.models.BPE()), TypeError, "from_file"),
        (lambda: compat.Tokenizer.from_str("{}"), piecemill.LoadError, "model"),
        (lambda: compat.Tokenizer.from_file("absent.json"), FileNotFoundError, "absent.json"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_it_needs_neither_tokenizers_nor_transformers():
    program = f"""
import sys
sys.modules["tokenizers"] = sys.modules["transformers"] = None
import piecemill
tok = piecemill.compat.Tokenizer.from_file({str(model_path("bert"))!r})
tok.add_tokens([piecemill.compat.AddedToken("zzz")])
print(*tok.encode("Hello zzz").tokens)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["[CLS]", "hello", "zzz", "[SEP]"]


def test_a_special_token_that_normalizing_changes_is_not_skipped():
    theirs = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "?": 1}, "?"))
    theirs.normalizer = tokenizers.normalizers.Lowercase()
    for content in ("<X>", "<y>"):
        theirs.add_tokens([tokenizers.AddedToken(content, special=True, normalized=True)])
    ours = compat.Tokenizer.from_str(theirs.to_str())
    assert ours.decode([0, 2, 3]) == theirs.decode([0, 2, 3]) == "a <x>"
    assert json.loads(ours.to_str())["added_tokens"] == json.loads(theirs.to_str())["added_tokens"]
