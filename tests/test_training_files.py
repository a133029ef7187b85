"""Training on files, from Python and from the command line."""

import gzip
import json
import subprocess
import sys

import pytest
from support import prose

import piecemill
from piecemill.cli import main

LINES = [line for line in prose()[:20_000].split("\n") if line.strip()] + ["Größe 港"] * 9
TEXT = "\n".join(LINES) + "\n"
JSON_LINES = "".join(json.dumps({"text": line}) + "\n" for line in LINES)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `piecemill train` in an empty folder, and gives its status and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["piecemill", "train", *arguments.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, capsys.readouterr().err

    return run


@pytest.mark.parametrize("model", ["bpe", "unigram"])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("clean.txt", TEXT.encode()),
        ("windows.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("spaced.txt", ("\n" + TEXT.replace("\n", "\n\n \n")).encode()),
        ("unfinished.txt", TEXT[:-1].encode()),
        ("windows.jsonl", JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("packed.jsonl.gz", gzip.compress(JSON_LINES.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_gives_what_its_texts_give(model, name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    expected = piecemill.train(LINES, model=model, vocab_size=600)._spec
    assert piecemill.train([tmp_path / name], model=model, vocab_size=600)._spec == expected


def test_texts_and_files_mix_and_one_path_will_do(tmp_path):
    path = tmp_path / "rest.txt"
    path.write_text("\n".join(LINES[9:-9]), "utf-8")
    mixed = piecemill.train([*LINES[:9], path, *LINES[-9:]], vocab_size=600)
    assert mixed._spec == piecemill.train(LINES, vocab_size=600)._spec
    whole = piecemill.train(path, vocab_size=600, unit="file")
    assert whole._spec == piecemill.train([path.read_text("utf-8")], vocab_size=600)._spec


def test_the_command_trains_and_extends(run, tmp_path):
    (tmp_path / "a.jsonl").write_text(JSON_LINES.replace('"text":', '"body":'))
    common = "a.jsonl --field body"
    options = "--split-digits --no-byte-fallback --special-token <pad> --max-piece-length 6"
    assert run(f"{common} -m unigram --vocab-size 400 {options} -o new/model/")[0] == 0
    tok = piecemill.load(tmp_path / "new" / "model")
    expected = piecemill.train(
        LINES,
        model="unigram",
        vocab_size=400,
        split_digits=True,
        byte_fallback=False,
        special_tokens=["<pad>"],
        max_piece_length=6,
    )
    assert (tok.vocab, tok.eos_id, tok.pad_id) == (expected.vocab, 2, 3)
    assert run(f"{common} --vocab-size 300 -o small.json") == (0, "300 ids saved\n")
    assert run(f"{common} --vocab-size 500 --extend small.json -o large.json")[0] == 0
    assert piecemill.load("large.json").vocab == piecemill.train(LINES, vocab_size=500).vocab


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (b'{"text": "a"}\n{"text": \n', "", "a.jsonl, line 2"),
        (b'{"text": "a"}\n\n{"body": "b"}\n', "", "a.jsonl, line 3: there is no field 'text'"),
        (b'{"text": "a"}\n{"text": "\xe9"}\n', "", "a.jsonl, line 2: not UTF-8"),
        (b'{"text": "abc"}\n', "", "can reach at most 258"),
        (b"", "missing.txt", "missing.txt: No such file"),
        (b"", "-o nowhere/out.json", "nowhere: no such folder"),
        (b"", "-o a.jsonl", "is also an input"),
        (b"", "--split-digits", "split_digits does not apply"),
    ],
)
def test_a_fault_is_one_line_and_leaves_no_output(run, tmp_path, data, arguments, message):
    (tmp_path / "a.jsonl").write_bytes(data)
    status, error = run(f"a.jsonl --vocab-size 300 -o out.json {arguments}")
    assert (status, error.count("\n")) == (1, 1)
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_help_does_not_load_the_trainer():
    script = "import sys, piecemill.cli.train; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
