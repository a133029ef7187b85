"""The installed C library gives Python's results, and errors rather than crashes."""

import ctypes as c
import os
import random
import re
import shutil
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
import pytest
from c_library import (
    HEADER,
    Arrays,
    CStream,
    CTokenizer,
    Failure,
    Options,
    ids_of,
    library,
    options,
    text_of,
    texts_of,
)
from fuzz_compiled import with_right_sums
from support import DATA, MODELS, awkward_texts, load, prose, splices

TEXTS = [*awkward_texts(), prose()[:9000]]
BAD_INPUT, BAD_FILE, COMPILE_AGAIN = -1, -2, -3
ENDS, SIDES = [None, True, False], [None, "right", "left"]
TRUNCATIONS = ["longest_first", "only_first", "only_second"]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")

    def path_of(name):
        if not (folder / name).exists():
            load(name).compile(folder / name)
        return folder / name

    return path_of


def in_bytes(text, offsets):
    starts = [*accumulate((len(character.encode()) for character in text), initial=0)]
    return [[starts[start], starts[end]] for start, end in offsets]


@pytest.mark.parametrize("name", MODELS)
def test_real_models(name, compiled):
    tok, ours = load(name), CTokenizer(compiled(name))
    for text in TEXTS:
        assert ours.encode(text) == tok.encode(text)
        row = tok.encode_with_offsets(text, parse_special=True)
        expected = len(row), row.ids.tolist(), row.type_ids.tolist(), in_bytes(text, row.offsets)
        assert ours.row(text, parse_special=1) == expected
        for ids in (row.ids, row.ids[::2]):
            assert ours.decode(ids) == tok.decode(ids)
            assert ours.decode(ids, keep_special_tokens=1) == tok.decode(
                ids, skip_special_tokens=False
            )
    rows = tok.encode_batch(TEXTS)
    assert ours.ragged(TEXTS)[:2] == [rows.bounds.tolist(), rows.ids.tolist()]
    facts = tok.vocab_size, tok.bos_id, tok.eos_id, tok.pad_id, tok.unk_id, tok.model_max_length
    assert [*map(ours.get, range(7))] == [*facts, "token_type_ids" in tok("a")]


@pytest.mark.parametrize("name", ["xlmr", "roberta", "marco", "mistral"])
def test_random_options(name, compiled):
    tok, ours, rng = load(name), CTokenizer(compiled(name)), random.Random(name)
    texts, special, agreed = splices(200), np.array([tok.eos_id], np.int32), 0
    for _ in range(300):
        bos, eos, side, padding, cut = (rng.choice([0, 0, 1, 2]) for _ in range(5))
        limit, bare, parse = rng.choice([0, 1, 5, 12, 40]), rng.randrange(2), rng.randrange(3)
        rows = [text + tok.id_to_token(tok.eos_id) for text in rng.sample(texts, 3)]
        pairs = rng.choice([None, rng.sample(texts, 3)])
        shape = rng.choice([{}, {"pad_to": 50, "pad_id": 0}, {"pad_to_multiple_of": 7}])
        dtype = rng.choice([np.int32, np.int64])
        keywords = {
            "add_special_tokens": not bare,
            "bos": ENDS[bos],
            "eos": ENDS[eos],
            "max_length": limit or None,
            "truncation": TRUNCATIONS[cut],
            "truncation_side": SIDES[side],
            "parse_special": [False, True, {tok.id_to_token(tok.eos_id)}][parse],
        }
        fields = {"bos": bos, "eos": eos, "max_length": limit, "truncation": cut, **shape}
        fields |= {"no_special_tokens": bare, "truncation_side": side, "padding_side": padding}
        fields |= {"parse_special": parse == 1, "special_ids": special.ctypes.data}
        fields |= {"special_count": parse == 2, "has_pad_id": "pad_id" in shape}
        try:
            expected = tok(
                rows, pairs, padding_side=SIDES[padding], dtype=dtype, **shape, **keywords
            )
        except ValueError:
            with pytest.raises(Failure):
                ours.batch(rows, pairs, dtype, **fields)
            continue
        arrays = ours.batch(rows, pairs, dtype, **fields)
        assert all(np.array_equal(arrays[name], expected[name]) for name in expected)
        sides = rows[0], pairs and pairs[0]
        row, capacity = tok.encode_with_offsets(*sides, **keywords), rng.randrange(20)
        places = zip(row.sequence_ids, row.offsets, strict=True)
        offsets = [in_bytes(sides[text or 0], [span])[0] for text, span in places]
        columns = row.ids.tolist(), row.type_ids.tolist(), offsets
        cut_short = (column[:capacity] for column in columns)
        assert ours.row(*sides, capacity, **fields) == (len(row), *cut_short)
        assert arrays["offset_mapping"][0][arrays["attention_mask"][0] == 1].tolist() == offsets
        real = arrays["attention_mask"] == 1
        bounds, *flat = ours.ragged(rows, pairs, dtype, **fields)
        assert bounds == tok.encode_batch(rows, pairs, **keywords).bounds.tolist()
        unpadded = ("input_ids", "token_type_ids", "offset_mapping")
        assert flat == [arrays[name][real].tolist() for name in unpadded]
        agreed += 1
    assert agreed > 100


def test_one_handle_in_many_threads(compiled):
    tok, ours = load("gpt2"), CTokenizer(compiled("gpt2"))
    texts = [prose()[start : start + 3000] for start in range(0, 90_000, 3000)]

    def work(number):
        with pytest.raises(Failure, match=f"the id {-number} "):
            ours.decode([-number])
        assert ours.ragged(texts, threads=number % 3)[1] == tok.encode_batch(texts).ids.tolist()
        return ours.batch(texts, threads=number % 3)["input_ids"].tolist(), ours.encode(prose())

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(1, 9)))
    assert results == [(tok(texts)["input_ids"].tolist(), tok.encode(prose()))] * 8


@pytest.mark.parametrize("bad", [b"\xff", b"\xe4\xb8", b"\xed\xa0\x80", b"\xc0\x80", b"\x80" * 400])
def test_invalid_utf8_anywhere(bad, compiled):
    ours, long = CTokenizer(compiled("minilm")), "tide 潮 ".encode() * 20_000
    for text in (bad, b"a" + bad + b"b", long + bad, bad + long, long + bad + long):
        for fields in ({}, {"max_length": 8}, {"max_length": 8, "truncation_side": 2}):
            with pytest.raises(Failure, match="not UTF-8"):
                ours.encode(text, **fields)
            with pytest.raises(Failure, match="the pair in row 1 is not UTF-8"):
                ours.batch(["a", "b"], ["c", text], **fields)


def test_bad_arguments(compiled):
    ours, lib = CTokenizer(compiled("llama3")), library()
    ordinary = np.array([5], np.int32)
    for fields, cause in [
        ({"size": 0}, "PIECEMILL_OPTIONS"),
        ({"bos": 3}, "bos is not"),
        ({"threads": -1}, "threads"),
        ({"error_size": 1}, "error is null"),
        ({"special_count": 1}, "special_ids is null"),
        ({"special_count": 1, "special_ids": ordinary.ctypes.data}, "5, which is not a special"),
        ({"pad_to": 2**63}, "the limit"),
    ]:
        with pytest.raises(Failure, match=cause):
            ours.batch(["a"], **fields)
    assert ours.decode([-100, 5, 10**9], skip_unknown_ids=1) == "&"
    assert ours.batch([])["input_ids"].shape == (0, 0)
    assert ours.ragged([]) == [[0], [], [], []]
    assert ours.ragged(["", ""], no_special_tokens=1) == [[0, 0, 0], [], [], []]
    stream, out, bound = CStream(ours), c.byref(c.c_void_p()), c.byref(c.c_int64())
    masked = c.byref(Arrays(4, attention_mask=ordinary.ctypes.data))
    results = [
        lib.piecemill_encode_ragged(ours.handle, None, None, 0, None, c.byref(Arrays(4)), None),
        lib.piecemill_encode_ragged(ours.handle, None, None, 0, None, None, bound),
        lib.piecemill_encode_ragged(ours.handle, None, None, 0, None, masked, bound),
        lib.piecemill_encode_ragged(ours.handle, None, None, 1, None, c.byref(Arrays(4)), bound),
        lib.piecemill_token_bytes(None, 0, None, None, 0),
        lib.piecemill_token_bytes(ours.handle, 0, None, None, 1),
        lib.piecemill_stream_open(None, None, 0, None, out),
        lib.piecemill_stream_open(ours.handle, None, 1, None, out),
        lib.piecemill_stream_open(ours.handle, None, 0, None, None),
        lib.piecemill_stream_step(None, None, 0, None, out),
        lib.piecemill_stream_step(stream.handle, None, 1, None, out),
        lib.piecemill_stream_flush(stream.handle, None, None),
        lib.piecemill_open(None, None),
        lib.piecemill_encode(None, b"a", 1, None, None, 0),
        lib.piecemill_encode(ours.handle, None, 1, None, None, 0),
        lib.piecemill_encode(ours.handle, b"a", 1, None, None, 1),
        lib.piecemill_encode(ours.handle, b"a", 2**40, None, None, 0),
        lib.piecemill_decode(ours.handle, None, 1, None, None, 0),
        lib.piecemill_encode_batch(ours.handle, None, None, 1, None, None),
        lib.piecemill_get(ours.handle, 99, None),
    ]
    assert results == [BAD_INPUT] * len(results)


def test_options_of_older_and_newer_callers(compiled):
    ours, size = CTokenizer(compiled("minilm")), c.sizeof(Options)

    def count(given):
        return ours.lib.piecemill_encode(ours.handle, b"a b c d", 7, given, None, 0)

    assert count(struct.pack("NN", 2 * struct.calcsize("N"), 4) + b"\xff" * size) == 4
    newer = struct.pack("NN", size + 8, 5).ljust(size, b"\0")
    assert count(newer + bytes(8)) == 5
    assert count(newer + b"\1" * 8) == BAD_INPUT
    assert b"this release of the library lacks" in ours.lib.piecemill_error()


def test_every_call_writes_its_error_to_the_callers_buffer(compiled):
    ours, lib = CTokenizer(compiled("minilm")), library()
    stream, out, arrays = CStream(ours), c.byref(c.c_int64()), c.byref(Arrays(4))
    message, tok, bad = c.create_string_buffer(1024), ours.handle, texts_of([b"\xff"])
    given = options(error=c.addressof(message), error_size=len(message))
    calls = {
        "open_with": ("missing.mill: No such file", b"missing.mill", given, out),
        "encode": ("not UTF-8", tok, b"\xff", 1, given, None, 0),
        "encode_row": ("the pair in", tok, text_of("a"), bad, given, None, None, None, 0),
        "encode_batch": ("the text in", tok, bad, None, 1, given, arrays),
        "encode_ragged": ("bounds is null", tok, bad, None, 1, given, arrays, None),
        "decode": ("the id -1 ", tok, *ids_of([-1]), given, None, 0),
        "token_bytes": ("the id -2 ", tok, -2, given, None, 0),
        "stream_open": ("the id -3 ", tok, *ids_of([-3]), given, out),
        "stream_step": ("the id -4 ", stream.handle, *ids_of([-4]), given, out),
        "stream_flush": ("the stream is null", None, given, out),
        "get_with": ("no such property", tok, 99, given, out),
    }
    declared = set(re.findall(r"PIECEMILL_API int\w* piecemill_(\w+)", HEADER))
    assert set(calls) == declared - {"open", "get"}
    for name, (cause, *arguments) in calls.items():
        assert getattr(lib, f"piecemill_{name}")(*arguments) < 0
        assert cause in message.value.decode()
        assert message.value == lib.piecemill_error()
    assert lib.piecemill_encode(tok, b"a", 1, given, None, 0) == 3
    assert message.value == b"there is no such property"
    # The error goes to the buffer even when the options that name the buffer are refused.
    newer = Options(c.sizeof(Options) + 8, error=c.addressof(message), error_size=len(message))
    assert lib.piecemill_open_with(b"any.mill", bytes(newer) + b"\1" * 8, out) == BAD_INPUT
    assert b"this release of the library lacks" in message.value


def test_a_message_is_cut_between_characters_to_fit():
    def message(path, size):
        buffer = c.create_string_buffer(b"?" * 1100, 1100)
        given = options(error=c.addressof(buffer), error_size=size)
        assert library().piecemill_open_with(path.encode(), given, c.byref(c.c_void_p())) < 0
        assert set(buffer.raw[size:]) == set(b"?")
        return buffer.value.decode()

    assert message("潮😀", 0) == "?" * 1100
    for size, start in {1: "", 3: "", 4: "潮", 7: "潮", 8: "潮😀", 9: "潮😀:"}.items():
        assert message("潮😀", size) == start
    assert message("潮" * 2000, 1024).endswith("潮: File name too long")


CALLS_THAT_READ_TABLES = {
    "encode": lambda ours, _: ours.encode("high tide"),
    "row": lambda ours, _: ours.row("high", "tide"),
    "batch": lambda ours, _: ours.batch(["high tide"]),
    "ragged": lambda ours, _: ours.ragged(["high tide"]),
    "decode": lambda ours, _: ours.decode([2152]),
    "token_bytes": lambda ours, _: ours.token_bytes(2152),
    "stream_open": lambda ours, _: CStream(ours, [2152]),
    "stream_step": lambda _, stream: stream.step(2152),
    "stream_flush": lambda _, stream: stream.flush(),
}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps writers out of an open file")
@pytest.mark.parametrize("change", ["copy", "truncate"])
@pytest.mark.parametrize("name", CALLS_THAT_READ_TABLES)
def test_a_file_that_is_overwritten_while_open(name, change, compiled, tmp_path):
    live = shutil.copyfile(compiled("minilm"), tmp_path / "live.mill")
    ours, call = CTokenizer(live), CALLS_THAT_READ_TABLES[name]
    stream = CStream(ours)
    os.utime(live, (0, 0))
    call(ours, stream)
    live.write_bytes(compiled("gpt2").read_bytes() if change == "copy" else b"")
    with pytest.raises(Failure, match=r"live\.mill: the file was overwritten") as caught:
        call(ours, stream)
    assert caught.value.args[0] == BAD_FILE


def test_files_that_cannot_be_opened(compiled, tmp_path):
    data = compiled("minilm").read_bytes()
    (tmp_path / "older").write_bytes(with_right_sums(data[:48] + bytes(8) + data[56:]))
    (tmp_path / "cut").write_bytes(data[:5000])
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    for path, code, cause in [
        (tmp_path / "older", COMPILE_AGAIN, "compile it again"),
        (tmp_path / "cut", BAD_FILE, "cut short"),
        (tmp_path / "empty", BAD_FILE, "not a compiled"),
        (DATA / "0.1.0-wordpiece.json", BAD_FILE, "`piecemill compile` makes one"),
        (tmp_path / "missing", BAD_FILE, "No such file"),
        (tmp_path / "pipe", BAD_FILE, "not a regular file"),
        (tmp_path, BAD_FILE, "not a regular file"),
    ]:
        with pytest.raises(Failure, match=cause) as caught:
            CTokenizer(path)
        assert caught.value.args[0] == code
        assert str(path) in caught.value.args[1]
