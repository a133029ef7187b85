"""Renamed, re-encoded and cut-off files in every format, and malformed tokenizer.json files."""

import codecs
import json
import random
import subprocess
import sys

import msgspec
import pytest
import support
import tokenizers
from format_files import revealing_gguf, small_ranks, trained_sentencepiece
from samples.files import rank_file

import piecemill
from piecemill.base.core import core
from piecemill.formats.json import vocab_columns
from piecemill.spec import models

TEXT = "the tide ab"
MODEL = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "Ġ": 3}, "merges": ["a b"]}
TEXTUAL = ["tokenizer.json", "vocab.txt", "vocab.json", "merges.txt", "m.tiktoken"]
NAMES = [*TEXTUAL, "m.model", "m.gguf"]


def written(folder, name):
    if name == "m.gguf":
        return revealing_gguf(folder / name, pre="gpt-2")
    files = {
        "tokenizer.json": json.dumps({"model": MODEL}, indent=1).encode(),
        "vocab.txt": b"[UNK]\n[CLS]\n[SEP]\nthe\nti\n##de\n",
        "vocab.json": json.dumps(MODEL["vocab"], indent=1).encode(),
        "merges.txt": b"#version: 0.2\na b\n",
        "m.tiktoken": rank_file(small_ranks()),
        "m.model": trained_sentencepiece(model_type="unigram"),
    }
    for file in ("vocab.json", "merges.txt") if name in ("vocab.json", "merges.txt") else (name,):
        (folder / file).write_bytes(files[file])
    return folder / name


def opened(source, name):
    tok = piecemill.load(source, pattern="gpt2" if name == "m.tiktoken" else None)
    return tok.encode(TEXT), dict(tok.vocab)


@pytest.mark.parametrize("name", TEXTUAL)
@pytest.mark.parametrize(
    "change",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data + b"\n\n",
        lambda data: data.rstrip(b"\n"),
        lambda data: codecs.BOM_UTF8 + (data + b"\n").replace(b"\n", b"\r\n"),
    ],
    ids=["BOM", "CRLF", "CR", "blank lines", "no last line end", "all"],
)
def test_as_people_save_them(tmp_path, name, change):
    path = written(tmp_path, name)
    clean = opened(path, name)
    path.write_bytes(change(path.read_bytes()))
    assert opened(path, name) == opened(tmp_path, name) == clean


@pytest.mark.parametrize("name", NAMES)
def test_upper_case_names_and_links(tmp_path, name):
    (snapshot := tmp_path / "snapshot").mkdir()
    clean = opened(written(snapshot, name), name)
    for number, file in enumerate(list(snapshot.iterdir())):
        blob = file.rename(tmp_path / f"blob{number}")
        (snapshot / file.name.upper()).symlink_to(blob)
    assert opened(snapshot / name.upper(), name) == opened(snapshot, name) == clean
    (tmp_path / "blob0").unlink()
    with pytest.raises(FileNotFoundError):
        opened(snapshot, name)


@pytest.mark.parametrize("name", ["tokenizer.json", "m.tiktoken", "m.model", "m.gguf"])
def test_content_decides_the_format(tmp_path, name):
    clean = opened(path := written(tmp_path, name), name)
    assert opened(path.rename(tmp_path / "tokenizer.model"), name) == clean
    assert opened((tmp_path / "tokenizer.model").rename(tmp_path / "0a1b"), name) == clean


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html><body>404</body></html>", "HTML"),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
    ids=["empty", "LFS", "HTML", "UTF-16"],
)
def test_what_a_failed_download_leaves(tmp_path, name, content, cause):
    written(tmp_path, name).write_bytes(content)
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(piecemill.LoadError, match=f"{name}: .*{cause}"):
            opened(source, name)


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.json", "m.model", "m.gguf"])
def test_cut_off_files(tmp_path, name):
    data = (path := written(tmp_path, name)).read_bytes()
    # GGUF pads its metadata with up to 31 bytes.
    end = len(data) - 32 * (name == "m.gguf")
    for size in {*range(2, min(end, 60)), *random.Random(0).choices(range(2, end), k=40)}:
        path.write_bytes(data[:size])
        with pytest.raises(piecemill.LoadError, match=f"{name}: .*(cut off|truncated)"):
            opened(path, name)


def test_a_tokenizer_in_a_subfolder_is_pointed_out(tmp_path):
    (tmp_path / "0_Transformer").mkdir()
    (tmp_path / "0_Transformer/vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nhi\n")
    (tmp_path / "0_Transformer/tokenizer_config.json").write_text("{}")
    with pytest.raises(piecemill.LoadError, match=r"pass subfolder='0_Transformer'$"):
        piecemill.load(tmp_path)
    assert piecemill.load(tmp_path, subfolder="0_Transformer").encode("hi") == [1, 3, 2]


def test_the_limit_in_an_older_sentence_config_is_read_and_survives_saving(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nhi\n")
    (tmp_path / "tokenizer_config.json").write_text('{"model_max_length": 512}')
    (older := tmp_path / "sentence_albert_config.json").write_text('{"max_seq_length": 128}')
    tok = piecemill.load(tmp_path)
    tok.save(tmp_path)
    assert (tok.model_max_length, older.read_text()) == (128, '{"max_seq_length": 128}')
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 64}')
    assert piecemill.load(tmp_path).model_max_length == 64


def test_sources_that_are_no_vocabulary(tmp_path):
    with pytest.raises(piecemill.LoadError, match="vocabulary is missing"):
        piecemill.load(tmp_path)
    for missing in (tmp_path / "gone", "gone.gguf", "./gone", ""):
        with pytest.raises(FileNotFoundError):
            piecemill.load(missing)
    (tmp_path / "weights.bin").write_bytes(bytes(range(256)))
    with pytest.raises(piecemill.LoadError, match=r"weights\.bin: this is not a tokenizer\.json"):
        piecemill.load(tmp_path / "weights.bin")
    written(tmp_path, "m.gguf").rename(tmp_path / "n.gguf")
    with pytest.raises(ValueError, match="only for tiktoken"):
        piecemill.load(written(tmp_path, "m.gguf"), pattern="gpt2")
    with pytest.raises(piecemill.LoadError, match=r"several.*m\.gguf, n\.gguf"):
        piecemill.load(tmp_path)


def nested(depth):
    node = {"type": "NFC"}
    for _ in range(depth):
        node = {"type": "Sequence", "normalizers": [node]}
    return node


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"normalizer": {"type": "Novel"}}, "unknown normalizer 'Novel'"),
        ({"pre_tokenizer": {"type": "Novel"}}, "unknown pre-tokenizer 'Novel'"),
        ({"post_processor": {"type": "Novel"}}, "unknown post-processor 'Novel'"),
        ({"decoder": {"type": "Novel"}}, "unknown decoder 'Novel'"),
        ({"model": MODEL | {"type": "Novel"}}, "unknown model 'Novel'"),
        ({"version": "3.0"}, "version '3.0'"),
        ({"normalizer": nested(40)}, "nesting"),
        ({"normalizer": {"type": "Strip"}}, "Strip.*strip_left"),
        ({"model": MODEL | {"vocab": {"a": 0, "b": 0}}}, "duplicate id 0"),
        ({"model": MODEL | {"vocab": {"a": 10**9}}}, "limit"),
        ({"model": MODEL | {"merges": ["a c"]}}, "unknown token 'c'"),
        ({"model": MODEL | {"dropout": 0.1}}, "dropout"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 5}}, "unknown token's id"),
        ({"model": None}, "model"),
    ],
)
def test_malformed_json(tmp_path, backend, changes, cause):
    with pytest.raises(piecemill.LoadError, match=f"tokenizer.json: .*{cause}"):
        support.from_json(tmp_path, {"model": MODEL} | changes, backend=backend)


@pytest.mark.parametrize("key", ["normalizer", "ignored", "padding"])
def test_deeply_nested_json(tmp_path, key):
    with pytest.raises(piecemill.LoadError, match=r"tokenizer\.json: .*nested too deeply"):
        support.from_json(tmp_path, f'{{"{key}": ' + '{"a":' * 200_000 + "0" + "}" * 200_001)


def random_number(rng):
    def digits(most):
        return "".join(rng.choices("0123456789", k=rng.randint(1, most)))

    text = rng.choice(["", "-"]) + str(int(digits(rng.choice((2, 25)))))
    text += rng.choice(["", f".{digits(8)}", f".{digits(30)}"])
    return text + rng.choice(["", "", f"e{rng.randint(-330, 250)}", f"E+{rng.randint(0, 20)}"])


def test_scores_are_read_as_tokenizers_reads_them():
    rng = random.Random(0)
    numbers = [random_number(rng) for _ in range(3000)]
    rows = "[" + ",".join(f'["{id}",{number}]' for id, number in enumerate(numbers)) + "]"
    home = tokenizers.Tokenizer.from_str(f'{{"model":{{"type":"Unigram","vocab":{rows}}}}}')
    expected = [score for _, score in json.loads(home.to_str())["model"]["vocab"]]
    assert [vocab_columns.serde_float(number.encode()) for number in numbers] == expected
    scores = vocab_columns.read_scored(msgspec.Raw(rows.encode()))[1]
    assert memoryview(scores).cast("d").tolist() == expected


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize("indent", [None, 2])
def test_the_scanners_equal_the_python_readers(monkeypatch, ensure_ascii, indent):
    rng = random.Random(1)
    units = ['"', "\\", "/", "\n", "\0", "é", "漢", "🙂", "a"]
    pairs = [(left, right) for left in units for right in units]
    tokens = [*units, *map("".join, pairs)]
    ids = dict(zip(tokens, rng.sample(range(200), len(tokens)), strict=True))
    merges = [rng.choice((pair, " ".join(pair))) for pair in pairs]
    scored = [(token, -20 * rng.random()) for token in tokens]
    raw_ids, raw_merges, raw_scored = (
        msgspec.Raw(json.dumps(value, ensure_ascii=ensure_ascii, indent=indent).encode())
        for value in (ids, merges, scored)
    )

    def read():
        vocab = vocab_columns.read_vocab(raw_ids)
        rows = vocab_columns.read_merges(raw_merges, vocab, "")
        return vocab, rows, vocab_columns.read_scored(raw_scored)

    scanned = read()
    assert core.scan_vocab(raw_ids, 1000)
    assert core.scan_merges(raw_merges, scanned[0], "")
    assert core.scan_scored(raw_scored)
    monkeypatch.setattr(vocab_columns, "HAS_CORE", False)
    assert read() == scanned


@pytest.mark.parametrize("has_core", [True, False])
def test_scored_tokens_are_written_as_msgspec_writes_them(monkeypatch, has_core):
    monkeypatch.setattr(vocab_columns, "HAS_CORE", has_core)
    tokens = ["", *map(chr, range(0x80)), "é", "\u2028", '漢"\\🙂\x1f']
    rows = msgspec.json.encode([(token, -id / 7) for id, token in enumerate(tokens)])
    vocab, _, score_text = vocab_columns.read_scored(msgspec.Raw(rows))
    written = vocab_columns.write_scored(vocab, score_text)
    assert isinstance(written, msgspec.Raw) == has_core
    assert msgspec.json.encode(written) == rows


@pytest.mark.parametrize("has_core", [True, False])
def test_finding_tokens(monkeypatch, has_core):
    monkeypatch.setattr(models, "HAS_CORE", has_core)
    vocab = models.Vocab.from_tokens(["a", None, "ab", "é" * 200, "", "ac", "a", "\0"])
    found = vocab.find(["a", "ac", "ad", "é" * 200, "é" * 72, "", "\0"])
    assert found == {"a": 6, "ac": 5, "é" * 200: 3, "\0": 7}


@pytest.mark.parametrize("name", ["minilm", "gpt2"])
def test_the_first_ids_do_not_wait_for_numpy(name):
    code = "import sys, piecemill; piecemill.load(sys.argv[1]).encode('tide'); print(*sys.modules)"
    command = [sys.executable, "-c", code, support.model_path(name)]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "piecemill._core" in modules
    assert "numpy" not in modules


def test_a_tokenizer_json_imports_no_other_reader(tmp_path):
    code = "import sys, piecemill; piecemill.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, written(tmp_path, "tokenizer.json")]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "formats.json.tokenizer_json" in modules
    for name in ("gguf", "sentencepiece", "tiktoken", "families", "huggingface_hub", "writer"):
        assert name not in modules
