import json
import random
from itertools import pairwise

import numpy as np
import pytest
import random_tokenizers as make
from support import FAMILIES, from_json, load, model_path, oracle, splices

from piecemill import Sample, Segment, collate


@pytest.mark.parametrize("name", FAMILIES)
def test_segments_are_encoded_as_one_text(name):
    tok, rng = load(name), random.Random(0)
    for text in splices(150):
        cuts = sorted(rng.randint(0, len(text)) for _ in range(3))
        parts = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
        plain = tok.encode_segments(Segment(part) for part in parts)
        assert plain.input_ids == tok.encode(text)
        parsed = tok.encode_segments(Segment(part, parse_special=True) for part in parts)
        assert parsed.input_ids == oracle(name).encode(text).ids


@pytest.mark.parametrize("seed", range(40))
def test_both_back_ends_agree_on_random_pipelines(seed, tmp_path):
    rng = random.Random(seed)
    document = make.document(rng)
    native, reference = (from_json(tmp_path, document, backend=b) for b in ("native", "python"))
    for _ in range(15):
        segments = [Segment(make.text(rng, 6), rng.random(), rng.random() < 0.5) for _ in range(6)]
        assert native.encode_segments(segments) == reference.encode_segments(segments)


def test_a_straddling_token_takes_the_later_weight(backend):
    tok = load("roberta", backend)
    sample = tok.encode_segments([Segment("Say: ", 0), Segment("hel", 0.5), Segment("lo you", 2)])
    tokens = [tok.id_to_token(id) for id in sample.input_ids]
    assert tokens == ["<s>", "Say", ":", "Ġhello", "Ġyou", "</s>"]
    assert sample.loss_scale == [0, 0, 0, 2, 2, 2]
    assert sample.labels == [-100] * 3 + sample.input_ids[3:]


def test_trimmed_spaces_still_belong_to_their_token(backend):
    tok = load("roberta", backend).with_tokens(["yes "])
    sample = tok.encode_segments([Segment("yes", 0), Segment(" no", 1)], add_special_tokens=False)
    assert sample.input_ids[0] == tok.token_to_id("yes ")
    assert sample.loss_scale == [1, 1]


def test_the_template_goes_round_the_whole(backend):
    tok, end = load("gpt2", backend), 50256
    sample = tok.encode_segments([Segment("a"), Segment("", 3)], bos=True, eos=True)
    assert sample == Sample([end, 64, end], [-100, 64, end], [0, 1, 3])
    closed = tok.encode_segments([Segment("a<|endoftext|>", 2, True)], eos=True)
    assert closed == Sample([64, end], [64, end], [2, 2])
    assert tok.encode_segments([]) == Sample([], [], [])
    assert tok.encode_segments([], eos=True) == Sample([end], [-100], [0])


@pytest.mark.parametrize("name", ["xlmr", "t5", "roberta"])
def test_special_tokens_are_read_only_where_asked(name, backend):
    tok, user = load(name, backend), "a </s> b ＜/s＞ c</"
    mark = Segment("</s>", 0, True)
    segments = [mark, Segment(user), Segment("s>", 1, True), mark, Segment("</s>" * 2)]
    before, after = (tok.encode(t, add_special_tokens=False) for t in (user + "s>", "</s>" * 2))
    sample = tok.encode_segments(segments, add_special_tokens=False)
    assert sample.labels == [-100, *before, -100, *after]
    assert sample.input_ids.count(tok.token_to_id("</s>")) == 2


def test_a_segment_may_name_its_special_tokens(backend):
    tok = load("roberta", backend)
    segments = [Segment("<s><pad>", 1, {"<s>"}), Segment("<s><pad>", 1, {"<pad>"})]
    ids = tok.encode_segments(segments, add_special_tokens=False).input_ids
    assert ids == [0, *tok.encode("<pad><s>", add_special_tokens=False), 1]


def test_spans_hold_far_into_a_long_text():
    tok, turn = load("roberta"), [Segment("<s>", 0, True), Segment("港 <s> wörd 🙂")]
    once = tok.encode_segments(turn, add_special_tokens=False)
    assert tok.encode_segments(turn * 3000, add_special_tokens=False).labels == once.labels * 3000


def test_no_prefix_space_is_added_after_a_special_token(tmp_path, backend):
    document = json.loads(model_path("t5").read_text("utf-8"))
    document["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}
    tok = from_json(tmp_path, document, backend=backend)
    sample = tok.encode_segments([Segment("</s>", 1, True), Segment("in <pad>")])
    assert sample.input_ids == tok.encode("</s>in <pad>", parse_special={"</s>"})
    assert tok.id_to_token(sample.input_ids[1]) == "in"


def test_a_normalized_special_token_takes_the_space_before_it(tmp_path, backend):
    document = json.loads(model_path("t5").read_text("utf-8"))
    marks = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    steps = [{"type": "Prepend", "prepend": "▁"}, marks]
    document |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
    for token in document["added_tokens"]:
        token["normalized"] = True
    tok = from_json(tmp_path, document, backend=backend)
    sample = tok.encode_segments([Segment("a <pad> "), Segment("</s>", 1, True)], eos=False)
    assert sample.input_ids == [*tok.encode("a <pad>", eos=False), tok.token_to_id("</s>")]


@pytest.mark.parametrize("length", [1, 3, 5, 10, 11])
def test_split_drops_nothing(length):
    sample = Sample(np.arange(10), range(10, 20), [0.5] * 10)
    parts = sample.split(length)
    assert [len(part) for part in parts[:-1]] == [length] * (9 // length)
    assert [id for part in parts for id in part.input_ids] == list(range(10))
    for part in parts:
        opens = [id > 0 and id % length == 0 for id in part.input_ids]
        assert part.labels == np.where(opens, -100, np.add(part.input_ids, 10)).tolist()
        assert part.loss_scale == np.where(opens, 0, 0.5).tolist()
    assert sample == Sample(range(10), range(10, 20), [0.5] * 10)
    assert Sample([1, 2, 3]).split(2) == [Sample([1, 2]), Sample([3])]


def test_collate_flattens_and_pads():
    batch = [Sample([1, 2, 3], [1, 2, 3], [1, 1, 2]).split(2), Sample([4], [4], [0.5])]
    arrays = collate(batch, pad_id=9)
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "input_ids": [[1, 2], [3, 9], [4, 9]],
        "attention_mask": [[1, 1], [1, 0], [1, 0]],
        "labels": [[1, 2], [-100, -100], [4, -100]],
        "loss_scale": [[1, 1], [0, 0], [0.5, 0]],
    }
    assert [array.dtype for array in arrays.values()] == [np.int64] * 3 + [np.float32]
    left = collate([Sample([7]), Sample([])], padding_side="left", pad_to_multiple_of=2)
    assert [array.tolist() for array in left.values()] == [[[0, 7], [0, 0]], [[0, 1], [0, 0]]]
    assert collate([])["input_ids"].shape == (0, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Sample([1, 2], [1]), ValueError, "labels has 1 items, but input_ids has 2"),
        (lambda: Sample([1], None, [1, 1]), ValueError, "loss_scale has 2 items"),
        (lambda: Sample([1.5]), TypeError, "input_ids must be a flat sequence of ints"),
        (lambda: Sample([1], [[1], []]), TypeError, "labels must be a flat sequence"),
        (lambda: Sample([1]).split(0), ValueError, "max_length must be at least 1"),
        (lambda: collate([Sample([1]), [1]]), TypeError, "row 1 of batch"),
        (lambda: collate([Sample([1], [1]), Sample([1])]), ValueError, "sample 1 .* no labels"),
        (lambda: Segment(None), TypeError, "text must be a str"),
        (lambda: Segment("a", -1), ValueError, "weight must be finite and at least 0"),
        (lambda: Segment("a", float("nan")), ValueError, "weight must be finite"),
        (lambda: Segment("a", "1"), TypeError, "weight must be a number"),
        (lambda: load("gpt2").encode_segments(["a"]), TypeError, "row 0 of segments"),
        (lambda: load("gpt2").encode_segments([Segment("a", 1, 1)]), TypeError, "parse_special"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
