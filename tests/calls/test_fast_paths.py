"""The core's fast paths give the same results as the Python methods on the reference engine."""

import gc
import pickle
import random
import sys
import weakref

import numpy as np
import pytest
from msgspec.structs import replace
from support import FAMILIES, OWN_TEXTS, from_json, load

import piecemill
from piecemill import Ragged
from piecemill.spec import decoders
from piecemill.spec.component import ByteLevel

TEXT, TEXTS, IDS = "High [MASK] tide", ["High [MASK] tide", "ebb"], [101, 2152, 10401, 102]
# A method, its arguments and its options. Each of these calls has a fast path.
PLAIN = [
    ("encode", (TEXT,), {}),
    ("encode", (TEXT, "ebb"), {"max_length": 1000, "truncation_side": "left"}),
    ("encode_array", (TEXT, None), {"parse_special": frozenset(["[MASK]"])}),
    ("encode", (TEXT,), {"parse_special": {"[MASK]"}}),
    ("encode_with_offsets", (TEXT, "ebb"), {"add_special_tokens": False}),
    ("encode_batch", (TEXTS,), {"max_length": 4}),
    ("encode_batch", (TEXT,), {}),
    ("encode_batch", (TEXTS, tuple(TEXTS)), {}),
    ("__call__", (TEXTS,), {}),
    ("__call__", (TEXTS, TEXTS), {"padding_side": "left", "pad_to": 30, "pad_id": 7}),
    ("__call__", ([],), {"pad_to_multiple_of": 8, "dtype": np.int32, "return_offsets": True}),
    ("count", (TEXT,), {"parse_special": True}),
    ("count_batch", (TEXTS,), {"parse_special": True}),
    ("decode", (IDS,), {}),
    ("decode", ((-100, *IDS, np.int16(2152), 2**70),), {"unknown_ids": "skip"}),
    ("decode_bytes", (np.array(IDS)[::-1],), {"skip_special_tokens": False}),
    ("decode_batch", ([IDS, (), np.array(IDS, np.int32)],), {}),
    ("decode_batch", (np.array([IDS, IDS[::-1]]).T,), {"skip_special_tokens": False}),
    ("decode_batch", (np.zeros((2, 0), np.int32),), {}),
    ("decode_batch", (Ragged(np.array(IDS, np.int32), np.array([1, 1, 3])),), {}),
]
OTHERS = [
    ("encode", (), {"text": TEXT}),
    ("encode", (TEXT,), {"pair": "ebb"}),
    ("encode", (TEXT,), {"text": TEXT}),
    ("encode", (TEXT,), {"add_special_tokens": 1}),
    ("encode", (), {}),
    ("encode_batch", (TEXT, TEXTS), {}),
    ("encode_batch", ([TEXT], TEXTS), {}),
    ("encode_batch", (TEXTS, TEXT), {}),
    ("encode_batch", ([TEXT, None],), {}),
    ("encode_batch", (TEXTS,), {"pad_to": 30}),
    ("__call__", (TEXTS,), {"dtype": np.float32}),
    ("__call__", (TEXTS,), {"padding": True}),
    ("count", (TEXT, None), {}),
    ("count", (TEXT,), {"max_length": 2}),
    ("count_batch", (TEXTS,), {"bos": False}),
    ("decode", (IDS, None), {}),
    ("decode", (IDS,), {"name": "decode"}),
    ("decode", (IDS,), {"skip_special_tokens": 1}),
    ("decode", (b"ab",), {}),
    ("decode", ([*IDS, -1],), {}),
    ("decode", (np.array(IDS, np.uint16),), {}),
    ("decode_batch", (IDS,), {}),
    ("decode_batch", (np.array(IDS),), {}),
    ("decode_batch", ([IDS, range(2000, 2004)],), {}),
    ("decode_batch", (np.array([IDS, [5, 10**6, 5, 5]]),), {}),
    *(
        ("decode_batch", (Ragged(np.array(IDS, np.int32), np.array(bounds, np.int64)),), {})
        for bounds in ([], [0, 9], [3, 1], [-3, 4])
    ),
    ("decode_stream", (None,), {}),
]


def outcome(tok, name, arguments, options):
    try:
        result = getattr(tok, name)(*arguments, **options)
    except (TypeError, ValueError) as error:
        return type(error), str(error)
    if isinstance(result, dict):
        return [(key, array.dtype, array.shape, array.tolist()) for key, array in result.items()]
    return (result.dtype, result.tolist()) if isinstance(result, np.ndarray) else result


def python_functions_run_by(call, *arguments, **options):
    names, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call(*arguments, **options)
    finally:
        sys.setprofile(before)
    return set(names) - {"__init__"}


def test_calls_in_any_order():
    calls = (PLAIN + OTHERS) * 4
    random.Random(0).shuffle(calls)
    for call in calls:
        assert outcome(load("minilm"), *call) == outcome(load("minilm", "python"), *call), call


def test_plain_calls_take_the_fast_path():
    tok = load("minilm")
    for name, arguments, options in [
        *PLAIN,
        ("decode_stream", (), {}),
        ("decode_stream", (IDS,), {}),
    ]:
        getattr(tok, name)(*arguments, **options)
        # Options that are equal but not identical must also take the fast path.
        again = pickle.loads(pickle.dumps(options))
        assert name not in python_functions_run_by(getattr(tok, name), *arguments, **again)
    assert "step" not in python_functions_run_by(tok.decode_stream().step, 2152)


def test_a_set_of_special_tokens_may_change_between_calls():
    tok, named = load("minilm"), {"[MASK]"}
    assert tok.encode("[MASK]", parse_special=named) == [101, 103, 102]
    named.clear()
    assert tok.encode("[MASK]", parse_special=named) == tok.encode("[MASK]") != [101, 103, 102]


def test_a_model_that_takes_no_mask():
    tok = piecemill.Tokenizer(
        replace(load("minilm").runtime.spec, model_input_names=("input_ids",))
    )
    assert [list(tok(TEXTS)) for _ in range(2)] == [["input_ids"]] * 2


def test_remembered_calls_do_not_keep_a_tokenizer_alive():
    tok = piecemill.Tokenizer(load("minilm").runtime.spec)
    for call in [*PLAIN, ("decode_stream", (), {})]:
        outcome(tok, *call)
    runtime = weakref.ref(tok.runtime)
    gc.disable()
    try:
        del tok
        assert runtime() is None
    finally:
        gc.enable()


def test_an_id_whose_index_method_clears_the_list_and_calls_decode():
    tok = load("minilm")

    class Odd:
        def __index__(self):
            ids.clear()
            return tok.encode(tok.decode(IDS * 500))[1]

    ids = [*IDS, Odd(), *IDS * 100]
    assert tok.decode(ids) == tok.decode([*IDS, 2152, *IDS * 100])


@pytest.mark.parametrize("name", FAMILIES)
def test_decoding_every_kind_of_string(name, instruction_set):
    tok, reference = load(name), load(name, "python")
    texts = [*OWN_TEXTS, "a", "é", "€"]
    texts += ["tide " * size + end for size in (12, 13, 5000) for end in ("", "é", "€", "🙂")]
    rows = tok.encode_batch(texts, parse_special=True)
    for skip in (True, False):
        # Equal strings also have the same width in memory, or they would not compare equal.
        expected = reference.decode_batch(rows, skip_special_tokens=skip)
        assert [tok.decode(ids, skip_special_tokens=skip) for ids in rows.tolist()] == expected
        assert tok.decode_batch(rows, skip_special_tokens=skip) == expected
        assert [text.isascii() for text in tok.decode_batch(rows, skip_special_tokens=skip)] == [
            text.isascii() for text in expected
        ]


@pytest.mark.parametrize("content", [" ", "€", "\ufffd"])
def test_stripping_a_fused_text_with_broken_characters(content):
    chain = (ByteLevel(), decoders.Strip(content, 2, 1), decoders.Strip(" ", 1, 1))
    spec, rng = replace(load("gpt2").runtime.spec, decoders=chain), random.Random(0)
    tok, reference = (piecemill.Tokenizer(spec, backend=name) for name in ("native", "python"))
    choices = [id for id in range(256) if tok.decode_bytes([64, id, 64])[1] in " €\ufffd".encode()]
    for _ in range(2000):
        ids = rng.choices(choices, k=rng.randrange(7))
        assert tok.decode(ids) == reference.decode(ids), ids
        assert tok.decode_bytes(ids) == reference.decode_bytes(ids), ids


def test_a_batch_long_enough_to_release_the_gil():
    tok = load("minilm")
    assert tok.decode_batch(np.tile(IDS, (40_000, 1))) == ["high tide"] * 40_000


def test_the_ints_of_a_list_are_like_any_others(tmp_path):
    values = [0, 1, 256, 257, 1024, 1025, 1026, 5121, 70_000, 2**19 - 1, 2**19, 2**19 + 1]
    vocab = {f"w{value}": value for value in values}
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "w0"}
    tok = from_json(tmp_path, {"model": model, "pre_tokenizer": {"type": "Whitespace"}})
    for _ in range(3):
        ids = tok.encode(" ".join(vocab))
        assert ids == values == np.array(ids).tolist()
        assert ids[2] is values[2]
        for use in (type, repr, hash, float, sys.getsizeof, pickle.dumps, lambda id: -id * 7 + 1):
            assert list(map(use, ids)) == list(map(use, values))
        del ids
        gc.collect()
