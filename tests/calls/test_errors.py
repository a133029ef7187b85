"""Bad arguments get an error that names them, and limits hold."""

import numpy as np
import pytest
from support import from_json, load

import piecemill
from piecemill.base import limits


@pytest.fixture
def tok(backend):
    return load("t5", backend)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.encode(None), TypeError, "text must be a str, not NoneType"),
        (lambda t: t.encode_array(b"a"), TypeError, "text must be a str, not bytes"),
        (lambda t: t.count(["a"]), TypeError, "text must be a str, not list"),
        (lambda t: t.encode("a", 1), TypeError, "pair must be a str, not int"),
        (lambda t: t.encode("ab\ud800"), ValueError, "text has a lone surrogate.*position 2"),
        (lambda t: t.encode_with_offsets("😀" * 20 + "\udfff"), ValueError, "position 20"),
        (lambda t: t(["a", None]), TypeError, "row 1 of texts must be a str, not NoneType"),
        (
            lambda t: t.encode_batch(["a"] * 900 + ["é\udc80" * 9]),
            ValueError,
            "row 900.*position 1",
        ),
        (lambda t: t.encode_batch(["a"], [2.5]), TypeError, "row 0 of pairs"),
        (lambda t: t.count_batch(None), TypeError, "texts must be an iterable of str"),
        (lambda t: t.encode_batch(b"ab"), TypeError, "not bytes"),
        (lambda t: t(["a", "b"], ["c"]), ValueError, "2 texts but 1 pairs"),
        (lambda t: t.encode("a", maxlength=3), TypeError, "unknown option 'maxlength'"),
        (lambda t: t.encode("a", max_length=True), TypeError, "max_length must be an int"),
        (lambda t: t.encode("a", max_length=3.0), TypeError, "max_length must be an int"),
        (lambda t: t.encode("a", max_length=-1), ValueError, "max_length must be at least 0"),
        (lambda t: t.encode("a", "b", max_length=1), ValueError, "less than the 2 special tokens"),
        (lambda t: t.encode("a", bos=True), ValueError, "no BOS token.* bos_token"),
        (lambda t: t.encode("a", eos=1), TypeError, "eos must be True or False"),
        (lambda t: t.encode("a", truncation="both"), ValueError, "truncation must be one of"),
        (lambda t: t.encode("a", truncation=True), TypeError, "truncation must be one of"),
        (lambda t: t(["a"], truncation=True), TypeError, "max_length=tok.model_max_length"),
        (lambda t: t(["a"], padding=True), TypeError, "'padding'; tok.texts. always pads"),
        (lambda t: t(["a"], return_tensors="pt"), TypeError, "torch.from_numpy"),
        (lambda t: t.encode("a", parse_special="</s>"), TypeError, "a set of tokens, not str"),
        (lambda t: t.encode("a", parse_special={"<x>"}), ValueError, "'<x>', which is not"),
        (lambda t: t.count("a", max_length=1), TypeError, "max_length"),
        (lambda t: t(["a"], dtype=np.float32), ValueError, "dtype must be int64 or int32"),
        (lambda t: t(["a"], pad_to_multiple_of=0), ValueError, "pad_to_multiple_of"),
        (lambda t: t(["a"] * 9, pad_to=2**29), ValueError, "4,831,838,208.*1,073,741,824"),
        (lambda t: t.decode([5, 32100]), ValueError, "the id 32100 is not in the vocabulary"),
        (lambda t: t.decode(np.array([-100])), ValueError, "the id -100 "),
        (lambda t: t.decode([2**70]), ValueError, f"the id {2**70} "),
        (lambda t: t.decode([5, None]), TypeError, "position 1 must be an int"),
        (lambda t: t.decode(np.ones(2)), TypeError, "position 0 must be an int"),
        (lambda t: t.decode("5 6"), TypeError, "ids must be a list or an array"),
        (lambda t: t.decode(np.ones((2, 2), int)), ValueError, "decode_batch"),
        (lambda t: t.decode([5], unknown_ids="drop"), ValueError, "unknown_ids"),
        (lambda t: t.decode_batch([[5], [10**6]]), ValueError, "row 1: the id 1000000"),
        (lambda t: t.decode_stream().step(10**6), ValueError, "the id 1000000"),
        (lambda t: t.with_tokens(["a", ""]), ValueError, "row 1 of tokens is empty"),
        (lambda t: t.with_tokens([None]), TypeError, "row 0 of tokens"),
        (lambda t: t.with_tokens(["x" * 5000]), ValueError, "5,000, and the limit is 4,096"),
    ],
)
def test_bad_arguments(tok, call, error, message):
    with pytest.raises(error, match=message):
        call(tok)
    assert tok.encode("a") == [3, 9, 1]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"backend": "rust"}, ValueError),
        ({"threads": 0}, ValueError),
        ({"threads": "2"}, TypeError),
        ({"subfolder": "../other"}, ValueError),
        ({"subfolder": 1}, TypeError),
        ({"token": "two words"}, ValueError),
        ({"cache_dir": 1}, TypeError),
    ],
)
def test_bad_load_options(options, error):
    with pytest.raises(error, match=next(iter(options))):
        piecemill.load("unused", **options)


def test_a_text_past_the_limit_is_refused(tok):
    with pytest.raises(ValueError, match=r"250,000,001, and the limit is 250,000,000"):
        tok.encode("a" * (limits.TEXT_CHARACTERS + 1))


def word_level(pre_tokenizer=None, vocab=None):
    model = {"type": "WordLevel", "unk_token": "?", "vocab": vocab or {"?": 0}}
    return {"version": "1.0", "model": model, "pre_tokenizer": pre_tokenizer}


def test_a_regex_past_its_step_limit_is_an_error(tmp_path):
    # The long look-behind makes this regex run in PCRE2. An automaton has no step limit.
    split = {"type": "Split", "pattern": {"Regex": "(?<!xy)(?:a|aa)+$"}, "behavior": "Isolated"}
    with pytest.raises(ValueError, match="ran out of its budget"):
        from_json(tmp_path, word_level(split)).encode("a" * 200 + "b")


def test_a_needed_unknown_token_that_is_missing(tmp_path, backend):
    tok = from_json(tmp_path, word_level(vocab={"a": 0}), backend=backend)
    assert tok.encode("a") == [0]
    with pytest.raises(ValueError, match="unknown token"):
        tok.encode("b")
