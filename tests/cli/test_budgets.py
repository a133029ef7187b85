import json
import statistics
import sys

import pytest
from support import load, model_path, oracle, prose

from piecemill import cli

TRACE = [
    '{"timestamp": 0, "input_length": 700, "output_length": 9, "hash_ids": [1, 2]}',
    '{"input_length": 513, "hash_ids": [1, 3], "other": null}',
]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in an empty folder. Returns its rows, or its message if it failed."""
    monkeypatch.chdir(tmp_path)

    def run(line, **files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        monkeypatch.setattr(sys, "argv", ["piecemill", *line.split(), "-m", model])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        out, err = capsys.readouterr()
        if not exit.value.code:
            return [json.loads(row) for row in out.splitlines()]
        assert (out, err.count("\n")) == ("", 1)
        return err

    model = str(model_path("gpt2"))
    capsys.readouterr()
    return run


def test_chunk_writes_offsets(run):
    text = prose()[:3000] + "\u2028港\x1b[2J"
    expected = [
        {"file": "a", **chunk._asdict(), "headings": list(chunk.headings)}
        for chunk in load("gpt2").chunk(text, 64, 8)
    ]
    assert expected[0]["headings"] == ['The "assert" statement']
    assert run("chunk a --max-tokens 64 --overlap 8", a=text) == expected
    assert run("chunk -f a -n 64 --overlap 8", a="\ufeff" + text.replace("\n", "\r\n")) == expected


def test_prompts_of_a_fixed_length(run):
    rows = run("prompts --count 3 --length 40 --corpus c --field prompt", c="red green blue")
    assert [len(oracle("gpt2").encode(row["prompt"])) for row in rows] == [40] * 3
    assert {row["prompt"].split()[0] for row in rows} == {"red", "green", "blue"}


def test_prompts_of_varying_length(run):
    rows = run("prompts -n 300 --mean 100 --stddev 20")
    lengths = [len(oracle("gpt2").encode(row["text"])) for row in rows]
    assert lengths == [row["n_tokens"] for row in rows]
    assert statistics.mean(lengths) == pytest.approx(100, abs=4)
    assert statistics.stdev(lengths) == pytest.approx(20, abs=3)


def test_prompts_from_a_trace(run):
    rows = run("prompts --trace t", t="\n".join(TRACE))
    first, second = (oracle("gpt2").encode(row["text"]).ids for row in rows)
    assert (len(first), len(second), first[:512]) == (700, 513, second[:512])
    assert (rows[0]["timestamp"], rows[0]["output_length"]) == (0, 9)
    assert run("prompts --trace t", t="\ufeff" + "\r\n\r\n".join(TRACE) + "\r\n") == rows


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("chunk f --max-tokens 0", "a", "--max-tokens"),
        ("chunk f --max-tokens 4 --overlap 4", "a", "overlap is 4"),
        ("chunk f --max-tokens 1", "🙂", "f: the character"),
        ("chunk missing", "", "missing: No such file"),
        ("prompts", "", "either --length or --trace"),
        ("prompts --trace f --count 2", TRACE[0], "leave out --count"),
        ("prompts --length 5 --stddev nan", "", "--stddev"),
        ("prompts --length 5 --corpus f", "\n", "corpus is empty"),
        ("prompts --trace f", "\n", "trace is empty"),
        ("prompts --trace f", TRACE[0] + "\n{oops", "f, line 2: JSON is malformed"),
        (
            "prompts --trace f",
            '\n{"hash_ids": [1]}',
            "line 2: Object missing required field `input",
        ),
        ("prompts --trace f", '{"input_length": 0, "hash_ids": []}', "input_length"),
        ("prompts --trace f", '{"input_length": 5, "hash_ids": ["a"]}', "hash_ids[0]"),
        ("prompts --trace f --block-size 16", TRACE[0], "line 1: 700 tokens at a block_size of 16"),
    ],
)
def test_errors_are_one_line(run, line, text, message):
    assert message in run(line, f=text)
