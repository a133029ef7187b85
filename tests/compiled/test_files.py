"""A compiled file behaves exactly like its source, in this release and in later ones."""

import os
import pickle
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import random_splits
import random_tokenizers as make
from commands import run
from fuzz_compiled import with_right_sums
from samples import gguf_file, original_file
from support import DATA, FAMILIES, MODELS, awkward_texts, from_json, load, model_path, prose
from tokenizers import Tokenizer

import piecemill
from piecemill.base.core import core

TEXTS = [*awkward_texts(), prose()[:20_000]]
KINDS = ["wordpiece", "unigram"]


def reopened(tok, folder, **options):
    tok.compile(folder / "model.mill")
    return piecemill.load(folder / "model.mill", **options)


def with_layout(data, layout):
    return with_right_sums(data[:48] + struct.pack("<Q", layout) + data[56:])


def outcome(tok, text):
    try:
        row = tok.encode_with_offsets(text, parse_special=True)
        ids = tok.encode(text)
        return ids, row.ids.tolist(), row.offsets.tolist(), row.word_ids, tok.decode(row.ids)
    except ValueError as error:
        return str(error)


@pytest.fixture
def no_planner(monkeypatch):
    """Returns a function. Once that is called, building any table fails the test."""
    names = ("pipeline.assemble", "decode.decoder")
    return lambda: [monkeypatch.setattr(f"piecemill.native.{name}", None) for name in names]


@pytest.mark.parametrize("name", MODELS)
def test_real_models(name, tmp_path, no_planner):
    tok = load(name)
    expected = [outcome(tok, text) for text in TEXTS]
    tok.compile(tmp_path / "weights.bin")
    no_planner()
    opened = piecemill.load(tmp_path / "weights.bin")
    assert [outcome(opened, text) for text in TEXTS] == expected
    assert opened.runtime.spec == tok.runtime.spec


@pytest.mark.parametrize("name", ["t5", "mistral", "gguf"])
def test_other_formats(name, tmp_path):
    tok = piecemill.load(gguf_file("bert") if name == "gguf" else original_file(name))
    opened = reopened(tok, tmp_path)
    assert [outcome(opened, text) for text in TEXTS] == [outcome(tok, text) for text in TEXTS]


@pytest.mark.parametrize("first", [0, 100])
def test_random_pipelines(first, tmp_path):
    for seed in range(first, first + 100):
        rng = random.Random(seed)
        texts, document = make, make.document(rng)
        if seed % 4 == 0:
            texts, document = random_splits, random_splits.document(random_splits.chain(rng))
        try:
            tok = from_json(tmp_path, document)
        except piecemill.LoadError:
            assert texts is random_splits
            continue
        opened = reopened(tok, tmp_path)
        for text in (texts.text(rng) for _ in range(12)):
            assert outcome(opened, text) == outcome(tok, text), (seed, text)


@pytest.mark.parametrize("name", ["t5", "smollm2", "mistral"])
def test_every_feature(name, tmp_path):
    text = prose()[:3000]

    def results(tok):
        ids, more = tok.encode(text), tok.with_tokens(["<tide>"], special=True)
        tok.save(saved := Path(tempfile.mkdtemp(dir=tmp_path)))
        trained = (
            "Unigram" in repr(tok)
            or piecemill.train([text], extend=tok, vocab_size=tok.vocab_size + 5).vocab
        )
        return [
            {name: array.tolist() for name, array in tok([text, "a"], ["b", "c"]).items()},
            tok.chunk(text, 50, 5),
            tok.truncate(text, 20),
            tok.windows(text, max_length=64, stride=8),
            tok.sample(text, seed=1),
            list(map(tok.decode_stream().step, ids)),
            more.encode("a<tide>", parse_special={"<tide>"}),
            pickle.dumps(tok),
            {path.name: path.read_bytes() for path in saved.iterdir()},
            (dict(tok.vocab), tok.id_to_token(300), tok.chat_template, tok.model_max_length),
            piecemill.PromptGenerator(tok, text, seed=0).prompt(40),
            trained,
        ]

    assert results(reopened(load(name), tmp_path, backend="native")) == results(load(name))


@pytest.mark.parametrize("name", ["t5", "gpt2"])
def test_the_same_bytes_from_any_process_and_back_end(name, tmp_path):
    used = load(name)
    used.decode(used.encode(prose()))
    used.compile(tmp_path / "used")
    piecemill.load(tmp_path / "used").compile(tmp_path / "again")
    load(name, "python").compile(tmp_path / "reference")
    command = [sys.executable, "-m", "piecemill", "compile", "-m", model_path(name), "-o", "other"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PIECEMILL_SIMD": "scalar"}, check=True)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("has_core", [True, False])
def test_the_reference_opens_it(has_core, tmp_path, monkeypatch):
    load("minilm").compile(path := tmp_path / "model.mill")
    monkeypatch.setattr("piecemill.formats.compiled.HAS_CORE", has_core)
    tok = piecemill.load(path, backend="python")
    assert tok.backend == "python"
    assert outcome(tok, TEXTS[4]) == outcome(load("minilm"), TEXTS[4])
    data = path.read_bytes()
    for bad, cause in [(data[:-64], "its header says"), (data[:-1] + b"?", "checksum")]:
        (tmp_path / "bad").write_bytes(bad)
        with pytest.raises(piecemill.LoadError, match=cause):
            piecemill.load(tmp_path / "bad", backend="python")


@pytest.mark.parametrize("layout", [None, 0])
@pytest.mark.parametrize("kind", KINDS)
def test_stored_files_open_with_their_tables_or_without(kind, layout, tmp_path, backend):
    """Never regenerate these files. Each was compiled from the JSON beside it."""
    theirs = Tokenizer.from_file(str(DATA / f"layout-1-{kind}.json"))
    data = (DATA / f"layout-1-{kind}.mill").read_bytes()
    # Another layout's tables may be any bytes.
    other = data if layout is None else with_layout(data[:-2000] + b"?" * 2000, layout)
    (tmp_path / "stored").write_bytes(other)
    tok = piecemill.load(tmp_path / "stored", backend=backend)
    for text in TEXTS[:-1]:
        ids = theirs.encode(text, "the tide").ids
        assert tok.encode(text, "the tide", parse_special=True) == ids
        assert tok.decode(ids) == theirs.decode(ids)


def test_tables_change_only_with_the_layout(tmp_path):
    """If this fails, raise kLayout in cpp/compiled/file.hpp and record the new sums."""
    sums = {}
    for name in FAMILIES:
        load(name).compile(tmp_path / name)
        data = (tmp_path / name).read_bytes()
        tables = np.frombuffer(data, "<u4", offset=struct.unpack_from("<Q", data, 56)[0])
        sums[name] = int(tables.cumsum(dtype=np.uint64).sum()) % 10**9
    recorded = {
        "xlmr": 589253656,
        "t5": 992734080,
        "gpt2": 877661609,
        "minilm": 619746682,
        "llama3": 697341890,
        "mistral": 670970761,
    }
    assert (core.LAYOUT, sums) == (1, recorded)


def test_a_tokenizer_outlives_its_file_being_replaced(tmp_path):
    tok = reopened(load("minilm"), tmp_path)
    load("gpt2").compile(tmp_path / "model.mill")
    assert outcome(tok, TEXTS[2]) == outcome(load("minilm"), TEXTS[2])
    spec = tok.runtime.spec
    del tok
    assert spec.model.vocab.token(10401) == "tide"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model.mill").write_bytes(b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.mill"):
        load("minilm").compile(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    for folder in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError, match="name a file"):
            load("minilm").compile(folder)


@pytest.mark.parametrize("name", ["tokenizer.json", "m.GGUF", "spiece.model", "m.safetensors"])
def test_a_name_of_another_format_is_refused(name, tmp_path):
    (path := tmp_path / name).write_bytes(b"old")
    with pytest.raises(ValueError, match=f"{name}: this name stands for .*model.mill"):
        load("minilm").compile(path)
    assert path.read_bytes() == b"old"


def test_commands(tmp_path):
    path = tmp_path / "model.mill"
    assert run("compile", "-m", model_path("gpt2"), "-o", path) == (0, "", "")
    ids = Tokenizer.from_file(str(model_path("gpt2"))).encode("High tide").ids
    assert run("encode", "-m", path, "High tide").out.split() == [str(id) for id in ids]
    assert run("compile", "-m", path, "-o", path) == (0, "", "")
    (source := tmp_path / "vocab.txt").write_text("[UNK]\na\n")
    assert "the vocabulary itself" in run("compile", "-m", source, "-o", source).failure()
    assert "takes no revision" in run("count", "-m", path, "--revision", "main", "a").failure()


@pytest.mark.parametrize("given", [["High tide"], []])
def test_count_imports_only_what_it_uses(given, tmp_path):
    load("gpt2").compile(tmp_path / "m")
    command = [sys.executable, "-X", "importtime", "-m", "piecemill", "count", "-m", tmp_path / "m"]
    done = subprocess.run(command + given, input="High tide", capture_output=True, text=True)
    assert done.stdout == "2\n"
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "piecemill.tokenizer" in imported
    unused = {"numpy", "regex", "jinja2", "piecemill.native.pipeline", "piecemill.formats.sources"}
    assert not imported & unused
