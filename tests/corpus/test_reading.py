"""Reading documents from files."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import re
import subprocess
import sys
import tarfile
import tracemalloc
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from support import awkward_texts, splices

from piecemill import _core
from piecemill.base import limits
from piecemill.calls.texts import as_rows
from piecemill.corpus import reading
from piecemill.corpus.batches import BadDocuments, Skipped
from piecemill.corpus.fields import Field
from piecemill.corpus.lines import Lines

COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".zst": zstandard.compress,
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
}


@pytest.fixture
def read(backend, monkeypatch, tmp_path):
    """Saves some bytes and reads them back, with and without the core, in small batches."""
    if backend == "python":
        monkeypatch.setattr(reading, "HAS_CORE", False)

    def read(name, data, **options):
        (path := tmp_path / name).write_bytes(data)
        options = {"batch_bytes": 50, "unit": "line", **options}
        batches = list(reading.read_documents([path], **options))
        read.skipped = reduce(Skipped.plus, (batch.skipped for batch in batches), Skipped())
        assert sum(batch.stored_bytes for batch in batches) <= len(data)
        return [text for batch in batches for text in as_rows("texts", batch.texts, native=False)]

    return read


def json_lines(texts, **options):
    rows = ({"id": n, "text": text, "meta": {"text": [None]}} for n, text in enumerate(texts))
    return "".join(json.dumps(row, **options) + "\n" for row in rows).encode()


def parquet(column, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": range(len(column)), "text": column}), sink, **options)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("escaped", [True, False])
def test_json_lines(read, suffix, escaped):
    texts = awkward_texts()
    data, compress = json_lines(texts, ensure_ascii=escaped), COMPRESSORS[suffix]
    # Two streams in one file, as parallel compressors write.
    assert read(f"a.jsonl{suffix}", compress(data[:999]) + compress(data[999:])) == texts


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r", b"\n\n", b"\r\n \t\r\n"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_boms_line_ends_and_blank_lines_change_nothing(read, end, size):
    texts = ["one", " two ", "潮\u2028\x85\x0c水"]
    plain = "\n".join(texts).encode()
    for start in (b"", b"\xef\xbb\xbf", b"\xef\xbb\xbf" + end):
        for name, data in (("a.txt", plain), ("a", plain + b"\n"), ("a.JSON", json_lines(texts))):
            assert read(name, start + data.replace(b"\n", end), batch_bytes=size) == texts


def test_joined_files_and_other_fields(read):
    assert read("a.jsonl", b'\xef\xbb\xbf{"text": "a"}\n' * 2) == ["a", "a"]
    assert read("a.jsonl", b'{"text": 1, "\\u00e9": "a", "n": NaN}', field="é") == ["a"]
    assert read("a.jsonl", b'{"n": %s, "text": "a", "text": "b"}' % (b"9" * 5000)) == ["b"]


@pytest.mark.parametrize("size", [1, 1000])
def test_units_of_text(read, size):
    data = b"\xef\xbb\xbf\r\na\r\n b\r\n \r\n\r\nc\r\n"
    assert read("a.txt", data, unit="paragraph", batch_bytes=size) == ["a\n b", "c"]
    assert read("a.txt", data, unit="file", batch_bytes=size) == ["\na\n b\n \n\nc\n"]
    assert read("a.txt", b"\n", unit="file") == []


def test_a_table_is_not_taken_for_text(read):
    assert read("a.csv", b"id,text\n1,a\n") == ["a"]
    assert read("a.csv", b"1,a\n", input_format="text") == ["1,a"]


@pytest.mark.parametrize("unit", ["line", "paragraph", "file", None])
@pytest.mark.parametrize(
    "data",
    [
        b'\n{"text": "a"}\n',
        b'\xef\xbb\xbf {"content": "a"}\r\n{"content": "b"}\r\n',
        b'{"text": null}',
        b'f a line"}\n{"body": "a"}\n{"body": "b"}\n',
        b'[{"role": "user", "content": "a"}]\n',
        b"\n" * 200 + b'{"body": "a"}\n',
    ],
)
def test_json_lines_under_another_name_is_not_taken_for_text(read, data, unit):
    for name, stored in (("part-0", data), ("a.txt", data), ("a.1.gz", gzip.compress(data))):
        with pytest.raises(ValueError, match="looks like JSON Lines"):
            read(name, stored, unit=unit)


def test_the_input_format_settles_it_and_prose_needs_none(read):
    assert read("part-0", b'{"text": "a"}', input_format="jsonl") == ["a"]
    assert read("part-0", b'{"text": "a"}', input_format="text") == ['{"text": "a"}']
    for lines in (['"Yes."', "[1]", "12", "{}"], ['{"a": 1} is JSON'], ['{"a": 1}', "is", "JSON"]):
        assert read("book", "\n".join(lines).encode()) == lines


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "a"', "not one JSON object"),
        (b'{"text": "a"} {"text": "b"}', "Extra data"),
        (b'{"text": "a\tb"}', "control character"),
        (b'{"text": "a", "n": 01}', "not one JSON object"),
        (b'{"body": "a"}', "no field 'text'; the line has 'body'"),
        (b'{"text": null}', "is null, not a string"),
        (b'{"text": 12}', "is a number, not a string"),
        (b"[", "an array"),
        (b'"a"', "a string, where"),
        (b'{"text": "\\ud800"}', "lone surrogate"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (b'{"text": "a", "other": "\xed\xa0\x80"}', "not UTF-8"),
        pytest.param(b'{"text": "a", "n": ' + b"[" * 200_000, "nested|not one JSON", id="deep"),
    ],
)
@pytest.mark.parametrize("size", [50, 10_000])
def test_a_bad_line_is_named(read, line, cause, size):
    good = b'{"text": "good"}\r\n\n' * 20
    with pytest.raises(ValueError, match=rf"a\.jsonl, line 41: .*({cause})"):
        read("a.jsonl", good + line + b"\n" + good, batch_bytes=size)
    assert (
        read("a.jsonl", (good + line + b"\n") * 2, batch_bytes=size, skip_bad=True) == ["good"] * 40
    )
    assert read.skipped.documents == 2
    assert re.search(rf"a\.jsonl, line 41: .*({cause})", read.skipped.first)


@pytest.mark.parametrize("unit", ["line", "paragraph", "file"])
def test_text_that_is_not_utf8(read, unit):
    with pytest.raises(ValueError, match=r"a\.txt, line 61: not UTF-8"):
        read("a.txt", b"good\n\n" * 30 + b"caf\xe9\n", unit=unit)


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("end", [b"", b"\n", b"\n\n"])
@pytest.mark.parametrize(
    ("unit", "kept"), [("line", ["é", "a", "b"]), ("paragraph", ["é"]), ("file", [])]
)
def test_skipping_leaves_out_the_whole_unit(read, unit, kept, end, size):
    data = "é\n\na\n".encode() + b"caf\xe9\nb" + end
    assert read("a.txt", data, unit=unit, skip_bad=True, batch_bytes=size) == kept
    assert read.skipped.documents == 1
    assert "a.txt, line 4: not UTF-8" in read.skipped.first


@pytest.mark.parametrize("skip_bad", [False, True])
@pytest.mark.parametrize("suffix", list(COMPRESSORS)[1:])
def test_a_damaged_archive_is_refused(read, suffix, skip_bad):
    checked = zstandard.ZstdCompressor(write_checksum=True).compress
    data = (checked if suffix == ".zst" else COMPRESSORS[suffix])(json_lines(awkward_texts()))
    flipped = [data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in (0, 1, 300)]
    broken = [data[:-1], data[: len(data) // 2], data[:1], b"no archive, but long enough", *flipped]
    cases = [b"", bytes(64), *broken]
    for part in broken:
        cases += [data + part, data + bytes(8) + part]
    cases += [data + part + data for part in flipped]
    for damaged in cases:
        with pytest.raises(ValueError, match=re.escape(f"{suffix}: cannot be decompressed")):
            read(f"a.jsonl{suffix}", damaged, skip_bad=skip_bad, batch_bytes=10_000)


@pytest.mark.parametrize("padding", [0, 4, 10_000])
@pytest.mark.parametrize("suffix", list(COMPRESSORS)[1:])
def test_padding_and_empty_streams_lose_nothing(read, suffix, padding):
    streams = [COMPRESSORS[suffix](text) + bytes(padding) for text in (b"a\n", b"", b"b\nc", b"d")]
    assert read(f"a.txt{suffix}", b"".join(streams)) == ["a", "b", "cd"]
    assert read(f"a.txt{suffix}", streams[1]) == []


def test_zstd_frames_that_hold_no_text_are_passed_over(read):
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    assert read("a.zst", (skippable + zstandard.compress(b"a\n")) * 2 + skippable) == ["a", "a"]


@pytest.mark.parametrize("size", [1, 513, 10**6])
@pytest.mark.parametrize("layout", [{}, {"indent": 2, "ensure_ascii": False}])
def test_a_json_array(read, size, layout):
    texts = [*awkward_texts(), "🙂" * 3000]
    rows = [{"n": [-1.5e-300, float("-inf"), 10**30, None], "text": text} for text in texts]
    data = json.dumps(rows, **layout).encode()
    assert read("a.json", data, batch_bytes=size) == texts
    saved = b"\xef\xbb\xbf" + b"\n" * 600 + data.replace(b"\n", b"\r\n")
    assert read("a.json.gz", gzip.compress(saved), batch_bytes=size) == texts
    assert read("a", json.dumps(texts).encode(), input_format="json", batch_bytes=size) == texts
    assert read("a.json", json_lines(texts), batch_bytes=size) == texts
    assert read("a.json", b" [ ] ") == read("a.json", b"") == []


def test_an_array_is_read_wherever_a_block_ends(read):
    items = '{"a": -Infinity, "b": 1.25e+10, "text": "\\ud83d\\ude42é"} , 123456.5e3, "🙂"]'
    for padding in range(420, 513):
        data = ("[" + " " * padding + items).encode()
        assert read("a.json", data, skip_bad=True) == ["🙂é", "🙂"]
        assert read.skipped.first.endswith("a.json, item 2: a number, not an object")


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (b"", "Expecting value"),
        (b'"a"', "the file ends before the array does"),
        (b'{"text": "a', "Unterminated string"),
        (b'"a" "b"]', "expecting ',' or ']'"),
        (b"]", "Expecting value"),
        (b'"a"] ["b"]', "more follows"),
        pytest.param(b"[" * 200_000, "", id="deep"),
    ],
)
def test_a_broken_array_is_never_skipped(read, end, cause):
    with pytest.raises(ValueError, match=f"a.json, line 201: not one JSON array: {cause}"):
        read("a.json", b"[" + b'{"text": "good"},\n' * 200 + end, skip_bad=True)


@pytest.mark.parametrize(
    ("item", "cause"),
    [(b'"caf\xe9"', "not UTF-8"), (b'"\\ud800"', "surrogate"), (b"{}", "no field")],
)
def test_a_bad_item_is_named_or_skipped(read, item, cause):
    data = b'["a", %s, "b"]' % item
    with pytest.raises(ValueError, match=f"a.json, item 2: .*{cause}"):
        read("a.json", data)
    assert read("a.json", data, skip_bad=True) == ["a", "b"]


def table(rows, **options):
    csv.writer(file := io.StringIO(), **options).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_arrays_and_tables_stream(tmp_path, name, encoding):
    texts = ["tide " * 200] * 8000
    data = json.dumps(texts) if name == "a.json" else table([["text"], *zip(texts)])
    (path := tmp_path / name).write_bytes(data.encode(encoding))
    batches = reading.read_documents([path], unit=None, encoding=encoding, batch_bytes=20_000)
    tracemalloc.start()
    try:
        assert sum(len(batch.texts) for batch in batches) == len(texts)
        assert tracemalloc.get_traced_memory()[1] < len(data) / 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
@pytest.mark.parametrize("header", [["text"], ["id; or, name", "text"]])
def test_tables(read, name, delimiter, header):
    texts = [
        'She said "a, b; c".\n\nThen\tleft.',
        "1,5",
        "a;b",
        "",
        " 潮\u2028 ",
        "NA",
        "x" * 200_000,
    ]
    rows = [header, *([7, text][-len(header) :] for text in texts)]
    limit = csv.field_size_limit()
    for encoding in ("utf-8", "utf-8-sig"):
        assert read(name, table(rows, delimiter=delimiter).encode(encoding)) == texts
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    "data",
    [
        b'\n,\nid,text\n,\n\n1,"a, b"',
        b"sep=|\r\nid|text\r\n1|a, b\r\n",
        b'id, text\n1, "a, b"\n',
        b"text\na, b\n",
        b"ID;TEXT\n1;a, b\n",
        b"Text;text\nc;a, b\n",
        b"Price, net, EUR;text\r1,5;a, b\r",
    ],
)
def test_tables_as_people_save_them(read, data):
    assert read("a.csv", data) == read("a.tsv", data) == ["a, b"]


def test_faults_in_tables(read):
    good = b'id,text\n1,"a\nb"\n'
    for row, cause in [
        (b"2,c, d", "the header has 2 cells, but the row 3"),
        (b"2,\xe9", "not UTF-8"),
    ]:
        with pytest.raises(ValueError, match=f"a.csv, line 4: {cause}"):
            read("a.csv", good + row)
        assert read("a.csv", good + row + b"\n3,e", skip_bad=True) == ["a\nb", "e"]
    for data, cause in [
        (good + b'2,"c\n3,d\n', "line 4: .* unclosed quote"),
        (b"id,body\n1,a", "one column 'text'; the first row has 'id', 'body'"),
        (b"text,text\na,b", "one column 'text'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read("a.csv", data, skip_bad=True)
    speech = b'id\ttext\n1\t"Yes," he said\n'
    with pytest.raises(ValueError, match="unquoted-tsv"):
        read("a.tsv", speech)
    assert read("a.tsv", speech, input_format="unquoted-tsv") == ['"Yes," he said']


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "gb18030", "UTF8"])
def test_encodings(read, encoding):
    texts = ["Köln ਊ 上 🙂"] * 9000  # In UTF-16, two of these have the byte of a line feed.
    files = {
        "a.txt": "\r\n".join(texts),
        "a.jsonl": json_lines(texts, ensure_ascii=False).decode(),
        "a.json": json.dumps(texts, ensure_ascii=False),
        "a.csv": table([["text"], *zip(texts)]),
    }
    for name, text in files.items():
        data = gzip.compress(text.encode(encoding))
        assert read(f"{name}.gz", data, encoding=encoding, batch_bytes=9999) == texts


def test_an_encoding_that_does_not_fit(read):
    for data, encoding, cause in [
        (b"a\n\x81\n", "cp1252", "line 2: not cp1252"),
        ("a\nb".encode("utf-16")[:-1], "utf-16", "line 2: not utf-16"),
        ("é".encode("utf-8-sig"), "cp1252", "is UTF-8 by its BOM"),
        ("a".encode("utf-32"), "utf-16", "is UTF-32 by its BOM"),
        ("a".encode("utf-16"), None, "is UTF-16 by its BOM, not UTF-8; .* --encoding"),
        ("a".encode("utf-16-le"), "utf-16", "cannot be read as utf-16"),
        (gzip.compress(b"a"), "latin-1", "gzip"),
        (b"a", "base64", "not a text encoding"),
        (b"a", "ansi-ish", "not a text encoding"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read("a.txt", data, encoding=encoding)
    assert read("a.txt", b"\x80\n\x81\n", encoding="cp1252", skip_bad=True) == ["€"]


def tar():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return file.getvalue()


@pytest.mark.parametrize("skip_bad", [False, True])
def test_a_file_that_is_no_text_is_named_for_what_it_is(read, skip_bad):
    cases = {f"ends in {suffix}": COMPRESSORS[suffix](b"a\n") for suffix in list(COMPRESSORS)[1:]}
    cases |= {"Parquet": parquet(["a"]), "tar": tar(), "UTF-16": "a\nb\n".encode("utf-16")}
    for message, data in cases.items():
        with pytest.raises(ValueError, match=f"shard is .*{message}"):
            read("shard", data, skip_bad=skip_bad, batch_bytes=1000)


@pytest.mark.parametrize("size", [2, 50, 400])
def test_stretches_are_all_of_the_text_however_it_was_saved(read, size):
    text = "def f():\n\n    return 1\n" * 40 + "。\n\n" * 200 + "\ufeffend"
    stretches = read("a.py", text.encode(), unit=None, batch_bytes=size)
    assert "".join(stretches) == text
    assert max(map(len, stretches)) <= size + 20
    windows = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert read("a.py", windows, unit=None, batch_bytes=size) == stretches


@pytest.mark.parametrize(
    ("unit", "data"), [("line", b"a" * 101), ("paragraph", b"a\n" * 99), ("file", b"a\n\n" * 99)]
)
def test_a_document_past_the_limit(read, monkeypatch, unit, data):
    monkeypatch.setattr(limits, "TEXT_CHARACTERS", 100)
    with pytest.raises(ValueError, match=r"a\.txt, line \d+: .* limit of 100"):
        read("a.txt", data, unit=unit)


def test_the_scanner_takes_valid_lines_and_only_those(instruction_set):
    rng = random.Random(0)
    others = [-1.5e-30, 0, 10, True, None, float("-inf"), [], {}, [1, {"text": ["\n"]}], "é\\"]
    noise = [*(bytes([byte]) for byte in b'"\\{}[],:u0dD8e-+. \t\r\n\x00\x1f\x80\xe6\xff'), b""]
    taken = 0
    for text in splices(3000):
        record = {"a": rng.choice(others), "text": text, "b": rng.choice(others)}
        line = json.dumps(record, ensure_ascii=rng.random() < 0.5).encode()
        assert list(_core.scan_lines(line + rng.choice([b"", b"\r\n"]), "text")[0]) == [text]
        for _ in range(5):
            at = rng.randrange(len(line))
            changed = line[:at] + rng.choice(noise) + line[at + rng.choice([0, 1, 1, 9999]) :]
            if changed and (scanned := _core.scan_lines(changed, "text")):
                taken += 1
                expected = reading._parse_lines(
                    Lines(Path("a")), changed, BadDocuments(False), Field("text")
                )
                assert (list(scanned[0]), scanned[1]) == expected
    assert taken > 1000


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary(), "dictionary"]
)
def test_parquet(read, kind):
    texts = awkward_texts()
    column = pa.array(texts).dictionary_encode() if kind == "dictionary" else pa.array(texts, kind)
    assert read("a.parquet", parquet(column, row_group_size=5), batch_bytes=2000) == texts


@pytest.mark.parametrize("encode", [lambda column: column, pa.Array.dictionary_encode])
def test_bad_rows_of_parquet_are_skipped(read, encode):
    column = encode(pa.array([b"a", None, b"b", b"\xff", b""] * 9).view(pa.string()))
    assert read("a.parquet", parquet(column, row_group_size=7), skip_bad=True) == ["a", "b", ""] * 9
    assert read.skipped.documents == 18
    assert "a.parquet, row 2: the column 'text' is null" in read.skipped.first
    assert read("a.parquet", parquet(encode(pa.nulls(3, pa.string()))), skip_bad=True) == []
    assert read.skipped.documents == 3


@pytest.mark.parametrize("short_rows", [0, 5000])
@pytest.mark.parametrize(
    "options",
    [
        {"store_schema": True},
        {"store_schema": False},
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
        {"use_dictionary": False},
    ],
    ids=["categorical", "dictionary", "delta", "plain"],
)
def test_repeated_rows_of_parquet_take_little_memory(tmp_path, options, short_rows):
    indices = pa.array([0] * short_rows + [1] * 4000, pa.int32())
    column = pa.DictionaryArray.from_arrays(indices, ["a", "tide " * 4000])
    options = {"store_schema": False, "write_batch_size": 16, **options}
    column = column if options.get("use_dictionary", True) else column.dictionary_decode()
    (path := tmp_path / "a.parquet").write_bytes(parquet(column, **options))
    script = (
        "import sys, pyarrow; from piecemill.corpus.reading import read_documents\n"
        "batches = read_documents(sys.argv[1:], unit=None, batch_bytes=100_000)\n"
        "sizes = [(len(batch.texts), batch.texts.nbytes) for batch in batches]\n"
        "rows, sizes = zip(*sizes)\n"
        "print(sum(rows), max(sizes), pyarrow.default_memory_pool().max_memory())"
    )
    rows, largest, peak = map(
        int, subprocess.check_output([sys.executable, "-c", script, path]).split()
    )
    assert rows == len(column)
    assert largest < 300_000
    assert peak < 30e6  # Of 80 MB.


def test_faults_in_parquet(read):
    not_utf8 = pa.array([b"a"] * 7 + [b"\xff"]).view(pa.string())
    for data, options, message in [
        (parquet(["a"] * 7 + [None], row_group_size=3), {}, ", row 8: .* null"),
        (parquet(not_utf8, row_group_size=3), {}, ", row 8: not UTF-8"),
        (parquet(["a"]), {"field": "body"}, ": .* 'body'; the file has 'id', 'text'"),
        (parquet(["a"]), {"field": "id"}, ": .* int64, not strings"),
        (parquet(["a"])[:-3], {}, ": .*magic"),
    ]:
        with pytest.raises(ValueError, match=rf"a\.parquet{message}"):
            read("a.parquet", data, **options)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.zst", "zstandard", "zstd"), ("a.parquet", "pyarrow.parquet", "parquet")],
)
def test_a_missing_extra_is_named(read, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=re.escape(f"pip install 'piecemill[{extra}]'")):
        read(name, b"a")
