"""Pickles from earlier releases still open correctly.

Never regenerate these files. The expected values come from `tokenizers`.
"""

import dataclasses
import json
import pickle
import re

import pytest
import tokenizers
from adapters import alignments, shown
from support import DATA

import piecemill

CASES = json.loads((DATA / "0.1.0-pickles.json").read_bytes())
TEXTS = CASES["wordpiece"]["texts"]


def opened(name):
    return pickle.loads((DATA / f"0.1.0-{name}.pickle").read_bytes())


@pytest.fixture
def theirs():
    return tokenizers.Tokenizer.from_file(str(DATA / "0.1.0-wordpiece.json"))


@pytest.mark.parametrize("kind", CASES)
def test_tokenizer(kind):
    tok, case = opened(kind), CASES[kind]
    assert tok.encode(*case["texts"], parse_special=True) == case["ids"]
    assert tok.decode(case["ids"]) == case["decoded"]


def test_encoding(theirs):
    ours, expected = opened("encoding"), theirs.encode(*TEXTS)
    assert type(ours) is piecemill.Encoding
    for name in ("ids", "type_ids", "special_tokens_mask", "sequence_ids", "word_ids", "tokens"):
        assert list(getattr(ours, name)) == getattr(expected, name), name
    assert [*map(tuple, ours.offsets.tolist())] == expected.offsets
    assert ours == opened("wordpiece").encode_with_offsets(*TEXTS, parse_special=True)
    assert pickle.loads(pickle.dumps(ours)) == ours


def test_ragged(theirs):
    ours, expected = opened("ragged"), [theirs.encode(text).ids for text in [*TEXTS, ""]]
    assert type(ours) is piecemill.Ragged
    assert (ours.tolist(), ours[1:].tolist()) == (expected, expected[1:])


def test_the_tokenizers_adapter_and_its_encoding(theirs):
    theirs.add_tokens(["the harbour"])
    theirs.enable_truncation(16, stride=2)
    theirs.enable_padding(length=20, pad_id=0, pad_token="<unk>")
    theirs.encode_special_tokens = True
    adapter, expected = opened("compat-tokenizer"), theirs.encode(*TEXTS)
    assert type(adapter) is piecemill.compat.Tokenizer
    assert (adapter.truncation, adapter.padding) == (theirs.truncation, theirs.padding)
    assert adapter.get_vocab() == theirs.get_vocab()
    for ours in (adapter.encode(*TEXTS), opened("compat-encoding")):
        assert shown(ours) == shown(expected)
        assert alignments(ours) == alignments(expected)


def test_an_accelerated_tokenizer_and_its_batch(theirs):
    transformers = pytest.importorskip("transformers")
    plain = transformers.TokenizersBackend(tokenizer_object=theirs, pad_token="<unk>")
    options = {"padding": True, "return_offsets_mapping": True}
    expected = plain(TEXTS, **options)
    for ours in (opened("accelerated")(TEXTS, **options), opened("accelerated-batch")):
        assert dict(ours) == dict(expected)
        assert {type(row) for row in ours.encodings} == {piecemill.compat.Encoding}
        assert [*map(shown, ours.encodings)] == [*map(shown, expected.encodings)]


def plain_results():
    return [
        piecemill.Chunk("tide", 4, 8, 1),
        piecemill.Segment("tide", 0.5, parse_special=True),
        piecemill.Sample([5, 6], [-100, 6], [0.0, 0.5]),
        piecemill.CorpusSummary((), "uint16", 2, 3, 9, 0, None),
    ]


def test_chunks_segments_samples_and_summaries():
    ours, expected = pickle.loads((DATA / "0.2.0-results.pickle").read_bytes()), plain_results()
    assert ours == expected
    assert [*map(type, ours)] == [*map(type, expected)]
    assert ours[0].headings == ()


def test_new_pickles_of_those_name_only_the_stable_module():
    results = plain_results()
    results[-1].overlong = 7
    data = pickle.dumps(results)
    assert set(re.findall(rb"piecemill[a-z_.]*", data)) == {b"piecemill.pickles"}
    assert repr(pickle.loads(data)) == repr(results)


class TaggedSample(piecemill.Sample):
    pass


@dataclasses.dataclass(frozen=True)
class TaggedSegment(piecemill.Segment):
    tag: str = ""


@pytest.mark.parametrize("value", [TaggedSample([5]), TaggedSegment("tide", tag="x")])
def test_a_subclass_keeps_its_class(value):
    copy = pickle.loads(pickle.dumps(value))
    assert (type(copy), vars(copy)) == (type(value), vars(value))
