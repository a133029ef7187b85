"""Standard streams and signals, in real processes, since they differ between systems."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import run, spawn
from support import model_path, oracle

# In text mode Windows would stop at Ctrl-Z, and its code page has no letter for byte 0x81.
TEXT = "潮 tide \x1a Á\nlow tide\n"
RECORDS = "".join(json.dumps({"text": line}, ensure_ascii=False) + "\r\n" for line in [TEXT] * 2)
LEGACY = {"PYTHONIOENCODING": "cp1252"}


@pytest.fixture(autouse=True)
def gpt2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return "-m", model_path("gpt2")


def written():
    return {path.name: path.read_bytes() for path in Path().glob("out*")}


@pytest.mark.parametrize(
    ("line", "content"),
    [
        ("encode -f", TEXT),
        ("encode --input-format jsonl -f", RECORDS),
        ("count --input-format jsonl -f", RECORDS),
        ("decode -f", "15496 995\r\n"),
        ("show -f", TEXT),
        ("chunk --input-format jsonl", RECORDS),
        ("prompts --length 9 --corpus", TEXT),
        ("prompts --trace", '{"input_length": 3}\r\n'),
        ("corpus -q -o out --unit line", TEXT),
        ("corpus -q -o out --input-format jsonl", RECORDS),
        ("train -o out.json --vocab-size 260", TEXT),
    ],
    ids=lambda value: value if value.isprintable() else "",
)
def test_every_command_reads_standard_input_as_it_reads_a_file(gpt2, line, content):
    name, *options = line.split()
    arguments = [name, *(() if name == "train" else gpt2), *options]
    Path("input").write_bytes(data := content.encode("utf-8-sig"))
    expected, files = run(*arguments, "input"), written()
    assert expected.status == 0
    assert expected.out or files
    for path in files:
        os.remove(path)
    piped = spawn(*arguments, "-", input=data)
    assert piped == expected._replace(out=expected.out.replace('"input"', '"-"'))
    assert written() == files


def test_a_file_may_be_redirected_to_standard_input(gpt2):
    pq.write_table(pa.table({"text": ["Hello world"]}), "out.parquet")
    parquet = (*gpt2, "--input-format", "parquet")
    with open("out.parquet", "rb") as file:
        assert spawn("encode", *parquet, stdin=file).out == "15496 995\n"
        refused = spawn("corpus", *parquet, "-", "-o", "out.parquet", stdin=file)
    assert "standard input is both an input and the output" in refused.failure()
    assert "must be a file, not a pipe" in spawn("count", *parquet, input=b"PAR1").failure()


@pytest.mark.parametrize("name", ["count", "chunk", "corpus -o out -", "train -o out -"])
def test_faults_name_standard_input(gpt2, name):
    options = ("--vocab-size", 256) if "train" in name else gpt2
    result = run(*name.split(), *options, "--input-format", "jsonl", stdin=b'{"text": "a"}\n{')
    assert "standard input, line 2: " in result.failure()


def test_json_lines_on_standard_input_needs_its_format_and_no_other_name():
    result = run("train", "-o", "out", "-", "--vocab-size", 256, stdin=b'{"text": "a"}\n')
    advice = "standard input looks like JSON Lines; give the input format, 'jsonl' or 'text'"
    assert result.failure().rstrip().endswith(advice)


def test_output_is_utf8_with_plain_newlines_in_any_locale(gpt2):
    env, text = os.environ | LEGACY, "潮é\r\n\x1a\n"
    assert spawn("decode", *gpt2, *oracle("gpt2").encode(text).ids, env=env).out == text + "\n"
    helped = spawn("show", "--help", env=env)
    assert (helped.status, "Привет" in helped.out, "\r" in helped.out) == (0, True, False)
    assert "潮.txt: No such file" in spawn("count", *gpt2, "-f", "潮.txt").failure()


def test_the_null_device_takes_output(gpt2):
    with open(os.devnull, "wb") as null:
        assert spawn("show", *gpt2, "--html", os.devnull, "a", stdout=null) == (0, "", "")
    assert not os.listdir()


@pytest.mark.parametrize("name", ["SIGINT", "SIGBREAK" if sys.platform == "win32" else "SIGTERM"])
def test_stopping_a_run_that_waits_for_input_leaves_nothing(gpt2, name):
    # Windows cannot send a signal to one process, so the process raises it itself.
    code = f"""
import os, signal, threading, time
from piecemill.cli import main
def stop():
    while not any(thread.name == "piecemill-reader" for thread in threading.enumerate()):
        time.sleep(0.02)
    time.sleep(0.2)
    assert os.listdir()
    signal.raise_signal(signal.{name})
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=stop, daemon=True).start()
main()
"""
    arguments = [sys.executable, "-c", code, "corpus", *gpt2, "-", "--unit", "line", "-o", "out"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(120) == 128 + getattr(signal, name)
        assert not process.stderr.read().strip()
    assert not os.listdir()
