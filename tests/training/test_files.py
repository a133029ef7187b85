"""Training on files, from Python and from the command line."""

import gzip
import json
import subprocess
import sys

import pytest
from support import prose

import piecemill
from piecemill.cli import main
from piecemill.corpus.reading import read_documents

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
    expected = piecemill.train(LINES, model=model, vocab_size=600).runtime.spec
    unit = "line" if model == "bpe" and name.endswith(".txt") else None
    trained = piecemill.train([tmp_path / name], model=model, vocab_size=600, unit=unit)
    assert trained.runtime.spec == expected


CODE = "".join(f"def f{n}(x):\n    if x:\n        return {n}\n\n\n" for n in range(300))


@pytest.mark.parametrize("saved", [CODE, "\ufeff" + CODE.replace("\n", "\r\n")], ids=["lf", "crlf"])
def test_byte_level_training_keeps_line_ends(run, tmp_path, saved):
    (path := tmp_path / "code.py").write_bytes(saved.encode())
    tok = piecemill.train(path, vocab_size=300)
    assert tok.runtime.spec == piecemill.train([CODE], vocab_size=300).runtime.spec
    assert tok.count("):\n") == tok.count("\n\n\n") == 1
    assert run("code.py --vocab-size 300 -o out.json")[0] == 0
    assert piecemill.load("out.json").vocab == tok.vocab
    small = piecemill.train(path, vocab_size=260)
    assert piecemill.train(path, extend=small, vocab_size=300).vocab == tok.vocab


@pytest.mark.parametrize("pattern", ["gpt2", "cl100k", "o200k", "llama3", "qwen2"])
def test_a_long_file_is_cut_only_between_words(tmp_path, pattern):
    text = CODE + prose()[:20_000]
    (path := tmp_path / "a.txt").write_text(text, "utf-8")
    batches = read_documents([path], unit=None, batch_bytes=400)
    stretches = [stretch for batch in batches for stretch in batch.texts]
    tok = piecemill.train([text], vocab_size=1200, pattern=pattern)
    assert len(stretches) > 100
    assert tok.encode_batch(stretches).ids.tolist() == tok.encode(text)


def test_file_names_are_not_taken_for_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "corpus.txt").write_text(TEXT, "utf-8")
    for source in (["corpus.txt"], iter([str(path)]), [path, "corpus.txt"], ["typo", "corpus.txt"]):
        with pytest.raises(ValueError, match=r"write Path\('.*corpus\.txt'\)"):
            piecemill.train(source, vocab_size=257)
    assert piecemill.train(["corpus.txt", "a\0", "b" * 9000], vocab_size=257).vocab_size == 257


@pytest.mark.parametrize("model", ["bpe", "unigram", "sentencepiece-bpe"])
def test_training_keeps_u_feff(model, tmp_path):
    texts = [*LINES, *(f"{letter}\ufeff<eos> \ufeffthe" for letter in "abcdefghij" * 9)]
    options = {} if model == "bpe" else {"split_by_script": False, "byte_fallback": False}
    tok = piecemill.train(
        texts, model=model, vocab_size=600, normalization="identity", eos_token="<eos>", **options
    )
    tokens = {tok.id_to_token(id) for id in range(600)}
    assert len(tokens - {""}) == 600
    tok.save(tmp_path)
    again, text = piecemill.load(tmp_path), "\ufeffthe\ufeff<eos>"
    assert again.encode(text, parse_special=True) == tok.encode(text, parse_special=True)
    assert again.decode(again.encode(text)) == text


def test_texts_and_files_mix_and_one_path_will_do(tmp_path):
    path = tmp_path / "rest.txt"
    path.write_text("\n".join(LINES[9:-9]), "utf-8")
    mixed = piecemill.train([*LINES[:9], path, *LINES[-9:]], vocab_size=600, unit="line")
    assert mixed.runtime.spec == piecemill.train(LINES, vocab_size=600).runtime.spec
    whole = piecemill.train(path, vocab_size=600, unit="file")
    assert (
        whole.runtime.spec
        == piecemill.train([path.read_text("utf-8")], vocab_size=600).runtime.spec
    )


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
    output = "" if arguments.startswith("-o ") else "-o out.json"
    status, error = run(f"a.jsonl --vocab-size 300 {output} {arguments}")
    assert (status, error.count("\n")) == (1, 1)
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_help_does_not_load_the_trainer():
    script = "import sys, piecemill.cli.train; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
