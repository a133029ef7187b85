"""`encode`, `decode` and `count`, and what every command shares."""

import base64
import bz2
import gzip
import json
import lzma
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import run, spawn
from support import HUB, OWN_TEXTS, model_path, oracle

from piecemill import Ragged, cli
from piecemill.cli.digits import format_rows

TEXT = "The tide turns at 6:45.\n  潮水 Übermäßig\n"


@pytest.fixture
def gpt2():
    return "-m", model_path("gpt2")


def line(ids):
    return " ".join(map(str, ids)) + "\n"


@pytest.mark.parametrize("name", ["gpt2", "t5", "minilm"])
def test_commands_agree_with_tokenizers(name):
    model, theirs = ("-m", model_path(name)), oracle(name)
    rows = [theirs.encode(text).ids for text in OWN_TEXTS]
    assert run("encode", *model, "--parse-special", *OWN_TEXTS).out == "".join(map(line, rows))
    counts = [len(theirs.encode(text, add_special_tokens=False)) for text in OWN_TEXTS]
    assert run("count", *model, "--parse-special", *OWN_TEXTS).out.split() == list(map(str, counts))
    assert run("decode", *model, *rows[2]).out == theirs.decode(rows[2]) + "\n"


def test_encode_options():
    model = ("-m", model_path("t5"))
    body = oracle("t5").encode("a tall ship", add_special_tokens=False).ids
    for options, ids in [
        ((), [*body, 1]),
        (["--no-special"], body),
        (["--no-eos"], body),
        (["--no-special", "--eos"], [*body, 1]),
        (["--max-length", 2], [body[0], 1]),
    ]:
        assert run("encode", *model, *options, "a tall ship").out == line(ids)
    assert "1" not in run("encode", *model, "--no-special", "a </s> b").out.split()


@pytest.mark.parametrize("saved", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n")])
def test_files_and_standard_input_as_people_save_them(gpt2, tmp_path, saved):
    (path := tmp_path / "a.txt").write_bytes(saved.encode())
    whole = line(oracle("gpt2").encode(TEXT).ids)
    assert run("encode", *gpt2, stdin=saved.encode()).out == whole
    assert run("encode", *gpt2, "-f", path, "-f", path).out == whole * 2
    by_line = "".join(line(oracle("gpt2").encode(text).ids) for text in TEXT.splitlines())
    assert run("encode", *gpt2, "--lines", "-f", path).out == by_line
    assert run("decode", *gpt2, stdin=by_line.encode()).out == TEXT


def test_empty_texts_keep_their_rows(gpt2):
    assert run("encode", *gpt2).out == "\n"
    assert run("count", *gpt2).out == "0\n"
    assert run("encode", *gpt2, "--lines").out == ""
    assert run("count", *gpt2, "--lines", stdin=b"\na\n\n").out == "0\n1\n0\n"
    assert run("count", *gpt2, "--lines", "a\nb c").out == "1\n2\n"


@pytest.mark.parametrize("text", ["\n", "a\n\n\nb\n", "\na\n \n\n", "a\n\ufeffb\n"])
def test_lines_come_back_from_their_ids(gpt2, text):
    ids = run("encode", *gpt2, "--lines", stdin=text.encode()).out
    for saved in (ids, "\ufeff" + ids.replace("\n", "\r\n")):
        assert run("decode", *gpt2, stdin=saved.encode()).out == text


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """Files of one, two and three tokens in the working folder."""
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.md": "1", "b.md": "1 2", "c.md": "1 2 3"}.items():
        Path(name).write_text(text)


@pytest.mark.usefixtures("notes")
@pytest.mark.parametrize("name", ["encode", "count", "show"])
def test_an_argument_that_names_a_file_is_ambiguous(gpt2, name):
    for arguments in (["b.md"], ["hello", "b.md"], ["-f", "a.md", "--parse-special", "b.md"]):
        message = run(name, *gpt2, *arguments).failure()
        assert "-f b.md" in message
        assert "--text b.md" in message
    assert run(name, *gpt2, "--text", "b.md") == run(name, *gpt2, stdin=b"b.md")
    assert run(name, *gpt2, ".") == run(name, *gpt2, stdin=b".")


@pytest.mark.usefixtures("notes")
@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ("-f a.md b.md c.md", "1 2 3"),
        ("--file=c.md a.md -fb.md a.md --file c.md", "3 1 2 1 3"),
        ("the -f c.md - b.md", "1 3 0 2"),
        ("-f c.md b.md -- the", "1 3 2"),
        ("--text -f the", "1 2"),
    ],
)
def test_f_takes_several_files_in_order(gpt2, arguments, counts):
    assert run("count", *gpt2, "--no-names", *arguments.split()).out.split() == counts.split()


@pytest.mark.usefixtures("notes")
@pytest.mark.parametrize("name", ["encode", "decode", "count", "show", "chunk"])
def test_every_command_reads_several_files_and_compressed_ones(gpt2, name):
    expected = run(name, *gpt2, "-f", "b.md", "-f", "c.md").out
    assert run(name, "-f", "b.md", "c.md", *gpt2) == (0, expected, "")
    assert "absent.md: No such file" in run(name, *gpt2, "-f", "b.md", "absent.md").failure()
    for suffix, codec in {".gz": gzip, ".xz": lzma, ".bz2": bz2}.items():
        Path(packed := f"c.md{suffix}").write_bytes(data := codec.compress(b"1 2 3"))
        assert run(name, *gpt2, "-f", "b.md", packed).out.replace(packed, "c.md") == expected
        assert "standard input is compressed" in run(name, *gpt2, stdin=data).failure()
        Path(packed).write_bytes(data + b"more")
        assert "cannot be decompressed" in run(name, *gpt2, "-f", packed).failure()


@pytest.mark.usefixtures("notes")
def test_decode_says_how_to_give_a_file(gpt2):
    assert "-f" in run("decode", *gpt2, "a.md").failure()


@pytest.mark.parametrize(("limit", "room"), [(None, 510), (64, 62), (512, 510), (8192, 512)])
def test_chunks_fit_the_model_by_default(tmp_path, limit, room):
    shutil.copy(model_path("minilm"), tmp_path)
    if limit:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"model_max_length": limit}))
    rows = run("chunk", "-m", tmp_path, stdin=b"word " * 2000).out.splitlines()
    assert max(json.loads(row)["n_tokens"] for row in rows) == room


def test_digits_match_str():
    rng = random.Random(0)
    for _ in range(30):
        lengths = rng.choices([0, 0, 1, 5], k=rng.randint(1, 6))
        rows = [[rng.choice([0, 9, 10, 50256, 1_999_999]) for _ in range(n)] for n in lengths]
        flat = np.array([id for row in rows for id in row], np.int32)
        ragged = Ragged(flat, np.cumsum([0, *lengths]))
        assert b"".join(format_rows(ragged)).decode() == "".join(map(line, rows))


@pytest.mark.parametrize("ids", ["15496 995", "[15496, 995]", "15496,995", "\t15496\u00a0995 \r\n"])
def test_decode_takes_ids_as_people_paste_them(gpt2, ids):
    assert run("decode", *gpt2, ids).out == "Hello world\n"
    assert run("decode", *gpt2, stdin=ids.encode()).out == "Hello world\n"


def test_decode_options(gpt2):
    assert run("decode", *gpt2, 15496, 50256).out == "Hello\n"
    assert run("decode", *gpt2, "--keep-special", 15496, 50256).out == "Hello<|endoftext|>\n"
    assert run("decode", *gpt2, "--skip-unknown", -100, 15496, 60000).out == "Hello\n"


def test_decode_escapes_controls_only_on_a_terminal(gpt2):
    ids = oracle("gpt2").encode("\x1b[2J\x9b\u202e").ids
    assert run("decode", *gpt2, *ids).out == "\x1b[2J\x9b\u202e\n"
    assert run("decode", *gpt2, *ids, terminal=True).out == "\\x1b[2J\\x9b\\u202e\n"


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["encode"], b"a\nb\xff", "standard input, line 2: not UTF-8"),
        (["encode", "a", "\udcff"], b"", "argument 2 is not UTF-8"),
        (["count", "-f", "absent\x9b.txt"], b"", "absent\\x9b.txt: No such file"),
        (["count", "--nonsense"], b"", "--nonsense"),
        (["encode", "--special-token", "x", "a"], b"", "TOKEN=ID"),
        (["decode"], b"1\n\n2 x", "standard input, line 3: 'x' is not an id"),
        (["decode", "1_0"], b"", "'1_0' is not an id"),
        (["decode", "1.5"], b"", "'1.5' is not an id"),
        (["decode", "9" * 5000], b"", "is not an id"),
        (["decode", "9" * 30], b"", "9" * 30),
        (["decode", "60000"], b"", "--skip-unknown"),
    ],
)
def test_faults_are_one_line(gpt2, arguments, stdin, message):
    assert message in run(*arguments, *gpt2, stdin=stdin).failure()


def test_decode_names_the_file_and_its_own_line(gpt2, tmp_path):
    (good := tmp_path / "good").write_text("1\n2\n")
    (bad := tmp_path / "bad").write_text("x\n")
    assert f"{bad}, line 1:" in run("decode", *gpt2, "-f", good, "-f", bad).failure()


def test_a_bad_model_is_one_line(tmp_path):
    (path := tmp_path / "tokenizer.json").write_text("{")
    assert str(path) in run("encode", "-m", path, "a").failure()
    assert "absent.json" in run("encode", "-m", tmp_path / "absent.json", "a").failure()
    assert "--model" in run("encode", "a").failure()
    assert "nonsense" in run("nonsense").failure()


def test_a_model_in_a_subfolder(tmp_path):
    (tmp_path / "inner").mkdir()
    shutil.copy(model_path("gpt2"), tmp_path / "inner")
    shutil.copy(model_path("t5"), tmp_path)
    model = ("-m", tmp_path, "--subfolder", "inner")
    assert run("encode", *model, "Hello world").out == "15496 995\n"
    assert run("show", *model, "-m", tmp_path, "Hello").out.count("15496") == 2


@pytest.mark.skipif(os.getenv("HF_HUB_OFFLINE") == "1", reason="needs the Hub")
def test_the_cache_dir_gets_the_downloads(tmp_path):
    result = run("encode", "-m", HUB["gpt2"], "--cache-dir", tmp_path, "Hello world")
    assert result.out == "15496 995\n"
    assert list(tmp_path.rglob("tokenizer.json"))


def test_a_rank_file_takes_its_pattern_and_special_tokens(gpt2, tmp_path):
    tokens = [bytes([byte]) for byte in range(256)] + [b"11", b"1111"]
    ranks = "".join(f"{base64.b64encode(token).decode()} {n}\n" for n, token in enumerate(tokens))
    (path := tmp_path / "small.tiktoken").write_text(ranks)
    assert "pattern" in run("encode", "-m", path, "1111").failure()
    assert run("encode", "-m", path, "--pattern", "gpt2", "1111").out == "257\n"
    assert run("encode", "-m", path, "--pattern", "cl100k", "1111").out == "256 49 49\n"
    model = ("-m", path, "--pattern", "gpt2", "--special-token", "<a=b>=300")
    assert run("encode", *model, "--parse-special", "1<a=b>").out == "49 300\n"
    table = run("show", *model, *gpt2, "--summary", "Hello").out.splitlines()
    assert [row.split()[0] for row in table] == ["tokens", "5", "1"]
    run("corpus", *model, "--eos-token", "<a=b>", "--unit", "line", path, "-o", tmp_path / "out")
    assert np.fromfile(tmp_path / "out.bin", "<u2").tolist().count(300) == len(tokens)


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_help_has_an_example_and_each_option_once(name):
    result = run(name, "--help")
    assert (result.status, result.err) == (0, "")
    assert f"piecemill {name} " in result.out.partition("Example")[2]
    flags = [flag for option in cli.commands.get_command(None, name).params for flag in option.opts]
    assert len(flags) == len(set(flags))


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "piecemill", "--help"]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imports
    assert not {"numpy", "tqdm", "huggingface_hub", "piecemill._core"} & set(imports)


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "--help"],
        ["encode", "a"],
        ["encode", "a " * 9000],
        ["decode", 1],
        ["count", "a"],
        ["show", "a"],
    ],
    ids=["help", "encode", "encode much", "decode", "count", "show"],
)
def test_a_closed_pipe_is_silent(gpt2, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = spawn(*arguments, *gpt2, stdout=writer)
    os.close(writer)
    assert (result.status, result.err) == (1, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line(gpt2):
    with open("/dev/full", "wb") as full:
        assert "No space left" in spawn("encode", *gpt2, "a", stdout=full).failure()
