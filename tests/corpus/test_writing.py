"""`corpus` and `write_corpus`."""

import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import threading
import time
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
from commands import command, run, spawn
from support import OWN_TEXTS, load, model_path, oracle, prose, splices

import piecemill

FORMATS = ["megatron", "bin", "parquet"]
TEXTS = [text for text in OWN_TEXTS if "<" not in text]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def save(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


@pytest.fixture
def shards(tmp_path):
    parts = [TEXTS[:5], [], TEXTS[5:]]
    return [save(tmp_path / f"{n}.jsonl", texts) for n, texts in enumerate(parts)]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "train"


def expected(name, texts=TEXTS):
    rows = [encoding.ids for encoding in oracle(name).encode_batch(texts)]
    return [[*row, 50256] for row in rows] if name == "gpt2" else rows


def flat(rows):
    return [id for row in rows for id in row]


def read_megatron(prefix):
    """Each document's sequences."""
    index = prefix.with_suffix(".idx").read_bytes()
    magic, version, code, count, bounds = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, len(index)) == (b"MMIDIDX\0\0", 1, 34 + 12 * count + 8 * bounds)
    lengths = np.frombuffer(index, "<i4", count, 34)
    pointers = np.frombuffer(index, "<i8", count, 34 + 4 * count)
    data, dtype = prefix.with_suffix(".bin").read_bytes(), {8: "<u2", 4: "<i4"}[code]
    spans = zip(lengths, pointers, strict=True)
    rows = [np.frombuffer(data, dtype, *span).tolist() for span in spans]
    return [rows[a:b] for a, b in pairwise(np.frombuffer(index, "<i8", bounds, 34 + 12 * count))]


@pytest.mark.parametrize(
    ("name", "dtype"), [("gpt2", "uint16"), ("t5", "uint16"), ("xlmr", "int32")]
)
def test_each_format_holds_the_ids_of_tokenizers(shards, out, name, dtype):
    rows = expected(name)

    def write(format):
        done = piecemill.write_corpus(load(name), shards, out, format=format)
        assert done[1:] == (dtype, len(rows), len(rows), len(flat(rows)), 0, None)
        return done.files[0]

    write("megatron")
    assert read_megatron(out) == [[row] for row in rows]
    assert np.fromfile(write("bin"), dtype).tolist() == flat(rows)
    assert not out.with_suffix(".idx").exists()
    column = pq.read_table(write("parquet"))["input_ids"]
    assert (column.to_pylist(), str(column.type.value_type)) == (rows, dtype)


def test_the_reference_writes_the_same(shards, out):
    piecemill.write_corpus(load("t5", "python"), shards, out)
    assert read_megatron(out) == [[row] for row in expected("t5")]


@pytest.mark.parametrize("limit", [1, 2, 7, 10**30])
def test_splitting_drops_nothing(shards, out, limit):
    rows = expected("gpt2")
    pieces = [[row[at : at + limit] for at in range(0, len(row), limit)] for row in rows]
    for format in ("megatron", "parquet"):
        done = piecemill.write_corpus(load("gpt2"), shards, out, format=format, max_length=limit)
        assert done.sequences == len(flat(pieces))
    assert read_megatron(out) == pieces
    assert pq.read_table(out.with_suffix(".parquet")).to_pydict() == {
        "input_ids": flat(pieces),
        "document": [number for number, document in enumerate(pieces) for _ in document],
    }


@pytest.mark.clients
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["gpt2", "xlmr"])
def test_megatron_reads_it_and_writes_the_same(shards, out, name):
    megatron = pytest.importorskip(
        "megatron.core.datasets.indexed_dataset", reason="needs `pip install megatron-core`"
    )
    done = piecemill.write_corpus(load(name), shards, out, max_length=7)
    dataset = megatron.IndexedDataset(str(out))
    documents = [dataset[a:b] for a, b in pairwise(dataset.document_indices.tolist())]
    assert [np.concatenate(pieces).tolist() for pieces in documents] == expected(name)
    builder = megatron.IndexedDatasetBuilder(f"{out}2.bin", getattr(np, done.dtype))
    for row in expected(name):
        builder.add_document(row, [len(row[at : at + 7]) for at in range(0, len(row), 7)])
    builder.finalize(f"{out}2.idx")
    for path in done.files:
        assert path.read_bytes() == path.with_stem("train2").read_bytes()


@pytest.mark.parametrize("eos", [True, False])
def test_overlong_texts_are_cut_or_dropped_and_counted(shards, out, eos):
    tok, limit = load("gpt2"), 12
    rows = [tok.encode(text, eos=eos) for text in TEXTS]
    wanted = {
        "cut": [tok.encode(text, eos=eos, max_length=limit) for text in TEXTS],
        "drop": [row for row in rows if len(row) <= limit],
    }
    for overlong, kept in wanted.items():
        done = piecemill.write_corpus(
            tok, shards, out / "a.parquet", eos=eos, max_length=limit, overlong=overlong
        )
        assert pq.read_table(done.files[0])["input_ids"].to_pylist() == kept
        assert (done.documents, done.overlong) == (len(kept), len(rows) - len(wanted["drop"]))
        assert done.removed_tokens == len(flat(rows)) - len(flat(kept)) > 0
    with pytest.raises(ValueError, match="--overlong needs --max-length"):
        piecemill.write_corpus(tok, shards, out / "b", overlong="cut")
    with pytest.raises(ValueError, match="leave out --turns"):
        piecemill.write_corpus(tok, shards, out / "b", turns="each")


def test_the_summary(tmp_path, out):
    (folder := tmp_path / "in").mkdir()
    save(folder / "a.jsonl", ["a " * count + "🙂" for count in range(200)])
    (folder / "README.md").write_text("About")
    done = piecemill.write_corpus(load("minilm"), folder, out / "a", eos=False)
    assert (done.unknown_tokens, done.labelled_tokens) == (200, None)
    assert done.length_percentiles == {50: 101, 90: 181, 99: 199, 100: 201}
    assert done.left_out == (folder / "README.md",)
    assert done[2:] == (200, 200, done.tokens, 0, None)
    assert pickle.loads(pickle.dumps(done)).length_percentiles == done.length_percentiles
    # GPT-2 calls its EOS token unknown too.
    assert piecemill.write_corpus(load("gpt2"), folder, out / "a").unknown_tokens == 0
    given = ("corpus", "-m", model_path("minilm"), folder, "--no-eos", "-o", out / "a")
    dropping = (*given, "--overlong", "drop", "--max-length")
    report = run(*dropping, 199).err.splitlines()
    assert report[0] == "overlong samples dropped: 2; tokens removed: 401"
    assert report[2:] == [
        "unknown tokens: 198 (1.0%)",
        "tokens in a sample: median 101, 90th percentile 181, 99th percentile 199, longest 201",
        f"left out for their names: {folder / 'README.md'}",
    ]
    assert run(*dropping, 199, "-q").err.splitlines() == report[:1]
    assert "the shortest sample has 2 tokens" in run(*dropping, 1).failure()


def test_order_and_progress_over_many_batches(tmp_path, out):
    texts = [f"{n} {prose()[n : n + 3000]}{end}" for n, end in enumerate(splices(3000))]
    path, steps = save(tmp_path / "a.jsonl", texts), []
    rows = load("gpt2").encode_batch(texts, eos=True)
    piecemill.write_corpus(load("gpt2"), path, out, progress=steps.append)
    assert len(steps) > 2
    assert sum(steps) == path.stat().st_size
    assert flat(read_megatron(out)) == rows.tolist()
    piecemill.write_corpus(load("gpt2"), path, out, format="parquet")
    column = pq.read_table(out.with_suffix(".parquet"))["input_ids"].combine_chunks()
    assert np.array_equal(column.flatten(), rows.ids)
    assert np.array_equal(column.offsets, rows.bounds)


def test_eos_options(tmp_path, out):
    path = save(tmp_path / "a.jsonl", ["Hello<|endoftext|>", ""])

    def written(name, *options):
        assert run("corpus", "-m", model_path(name), path, "-o", out, "-q", *options) == (0, "", "")
        return flat(read_megatron(out))

    assert [row.count(50256) for row in written("gpt2")] == [1, 1]
    assert written("gpt2", "--parse-special") == [[15496, 50256], [50256]]
    assert written("gpt2", "--no-eos", "--max-length", 99)[1] == []
    assert written("gpt2", "--bos", "--eos-token", "!", "--dtype", "int32")[1] == [50256, 0]
    assert written("minilm")[1] == [101, 102]
    assert written("minilm", "--no-special")[1] == [102]
    assert written("minilm", "--eos-token", "[MASK]")[1] == [101, 103]


def test_the_command_makes_folders_and_reports(shards, out):
    result = run("corpus", "-m", model_path("gpt2"), *shards, "-o", out / "v1.0.bin")
    assert f"{len(TEXTS)} documents, {len(flat(expected('gpt2')))} tokens as uint16" in result.err
    assert sorted(os.listdir(out)) == ["v1.0.bin", "v1.0.idx"]


@pytest.mark.parametrize(
    ("name", "options", "files"),
    [
        ("x.parquet", [], ["x.parquet"]),
        ("x.pq", ["--format", "parquet"], ["x.pq"]),
        ("x.idx", [], ["x.bin", "x.idx"]),
        ("x.bin", ["--format", "bin"], ["x.bin"]),
        ("x.v2", [], ["x.v2.bin", "x.v2.idx"]),
        ("x.jsonl", ["--format", "bin"], ["x.jsonl.bin"]),
    ],
)
def test_the_suffix_of_the_output_says_its_format(shards, out, name, options, files):
    assert run("corpus", "-m", model_path("gpt2"), *shards, "-o", out / name, *options).status == 0
    assert sorted(os.listdir(out)) == files
    if name.endswith((".parquet", ".pq")):
        assert pq.read_table(out / name)["input_ids"].to_pylist() == expected("gpt2")


def test_plain_text_needs_its_unit_before_any_work(shards, out, tmp_path):
    (book := tmp_path / "book.txt").write_text("Hello\nworld\n\nHello\n")
    steps = []
    with pytest.raises(ValueError, match=r"book\.txt .* --unit .*unit="):
        piecemill.write_corpus(load("gpt2"), [*shards, book], out / "a", progress=steps.append)
    with pytest.raises(ValueError, match="--unit"):
        piecemill.write_corpus(load("gpt2"), shards, out / "a", input_format="text")
    assert (steps, out.exists()) == ([], False)
    for unit, documents in (("line", 3), ("paragraph", 2), ("file", 1)):
        assert piecemill.write_corpus(load("gpt2"), book, out, unit=unit).documents == documents


def test_bad_documents_are_skipped_and_counted_on_request(shards, out, tmp_path):
    (bad := tmp_path / "bad.jsonl").write_text('\n{"text": null}\n{\n')
    done = piecemill.write_corpus(load("gpt2"), [bad, *shards, bad], out, skip_bad=True)
    assert (done.documents, done.skipped) == (len(TEXTS), 4)
    assert done.first_skipped == f"{bad}, line 2: the field 'text' is null, not a string"
    assert flat(read_megatron(out)) == expected("gpt2")
    arguments = ("corpus", "-m", model_path("gpt2"), "-o", out, "--skip-bad", "-q", bad)
    said = f"bad documents skipped: 2; the first is {done.first_skipped}\n"
    assert run(*arguments, *shards) == (0, "", said)
    assert done.first_skipped in run(*arguments).failure()


def test_standard_input(out):
    spawn(
        "corpus",
        "-m",
        model_path("gpt2"),
        "-",
        "--unit",
        "line",
        "-o",
        out,
        input=b"Hello\n world\n",
    )
    assert read_megatron(out) == [[[15496, 50256]], [[995, 50256]]]


@pytest.mark.parametrize("format", FORMATS)
def test_a_fault_leaves_what_was_there(shards, out, format):
    arguments = ("corpus", "-m", model_path("gpt2"), *shards, "-o", out, "--format", format)
    good, threads = shards[2].read_bytes(), threading.active_count()
    for earlier in (False, True):
        if earlier:
            shards[2].write_bytes(good)
            assert run(*arguments, "-q").status == 0
        before = {path: path.read_bytes() for path in out.parent.iterdir()}
        assert bool(before) == earlier
        shards[2].write_bytes(b'{"text": "a"}\n{"text": \n')
        assert f"{shards[2]}, line 2: " in run(*arguments, "-q").failure()
        assert {path: path.read_bytes() for path in out.parent.iterdir()} == before
    assert threading.active_count() <= threads


def test_refusals(shards, out, tmp_path):
    def refusal(*arguments, name="gpt2", prefix=out):
        return run("corpus", "-m", model_path(name), "-o", prefix, *arguments).failure()

    assert "no documents" in refusal(shards[1])
    assert "absent: No such file" in refusal(shards[0], tmp_path / "absent")
    (tmp_path / "nothing").mkdir()
    assert "no files to read" in refusal(tmp_path / "nothing")
    assert "needs a file name" in refusal(*shards, prefix=f"{tmp_path}/")
    assert "asks for .npy" in refusal(*shards, prefix=f"{out}.npy")
    assert "format is 'bin'" in refusal(*shards, "--format", "bin", prefix=f"{out}.parquet")
    assert "uint16 cannot hold" in refusal(*shards, "--dtype", "uint16", name="xlmr")
    assert "not in the vocabulary" in refusal(*shards, "--eos-token", "<none>")
    (own := tmp_path / "own.parquet").write_bytes(b"kept")
    assert "both an input and the output" in refusal(own, "--format", "parquet", prefix=own)
    nameless = model_path("gpt2").read_bytes().replace(b"<|endoftext|>", b"<|other|>")
    (bare := tmp_path / "bare.json").write_bytes(nameless)
    assert "--eos-token" in run("corpus", "-m", bare, *shards, "-o", out).failure()
    assert not os.listdir(out.parent)


def test_ray_is_named_where_it_is_missing(shards, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    result = run("corpus", "-m", model_path("gpt2"), *shards, "-o", out, "--ray")
    assert "pip install 'piecemill[ray]'" in result.failure()


@posix
@pytest.mark.parametrize("format", FORMATS)
def test_a_write_that_fails_leaves_nothing(tmp_path, out, format):
    import resource

    path = save(tmp_path / "a.jsonl", [prose()])
    result = spawn(
        *("corpus", "-m", model_path("gpt2"), path, "-o", out, "--format", format),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert f"{out}." in result.failure()
    assert "File too large" in result.err
    assert not os.listdir(out.parent)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_nothing_that_looks_complete(out, name):
    with subprocess.Popen(
        command("corpus", "-m", model_path("gpt2"), "-", "--unit", "line", "-o", out),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(prose().encode() * 12)
        process.stdin.flush()
        while not any(path.stat().st_size > 1000 for path in out.parent.iterdir()):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
        assert process.wait(120) != 0
        assert not process.stderr.read().strip()
    left = os.listdir(out.parent)
    assert all(file.endswith(".partial") for file in left) if name == "SIGKILL" else not left


@posix
def test_a_signal_that_wakes_no_thread_still_stops_a_stalled_read(out):
    pipe = out.parent.with_name("pipe.jsonl")
    os.mkfifo(pipe)
    stopped, in_time = threading.Event(), []

    def stall():
        with pipe.open("wb"):
            time.sleep(0.2)
            signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
            in_time.append(stopped.wait(30))

    tok, writer = load("gpt2"), threading.Thread(target=stall)
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    writer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            piecemill.write_corpus(tok, [pipe], out)
    finally:
        stopped.set()
        writer.join()
        signal.signal(signal.SIGUSR1, previous)
    assert in_time == [True]
    assert not os.listdir(out.parent)
