"""`encode`, `count` and `chunk` on records and on several files."""

import gzip
import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import run
from support import load, model_path, oracle, prose

TEXTS = ['She said "潮".\nThen left.', "", prose()[:900]]
CHAT = [{"role": "user", "content": "Hi"}]
RECORDS = ["a.jsonl", "a.jsonl.gz", "windows.ndjson", "a.parquet", "array.json"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"text": text, "meta": {"title": "a b"}} for text in TEXTS]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    Path("a.jsonl").write_bytes(lines.encode())
    Path("a.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    Path("windows.ndjson").write_bytes(lines.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    Path("array.json").write_text(json.dumps(rows, indent=2))
    Path("b.csv").write_text("1,2")


def gpt2(command, *arguments, **options):
    return run(command, "-m", model_path("gpt2"), *arguments, **options)


@pytest.mark.parametrize("name", RECORDS)
def test_records_are_read_as_documents(name):
    rows = [oracle("gpt2").encode(text).ids for text in TEXTS]
    assert gpt2("count", "-f", name).out == f"{sum(map(len, rows))}\n"
    assert gpt2("count", "--lines", "-f", name).out.split() == [str(len(row)) for row in rows]
    assert gpt2("count", "--field", "meta.title", "-f", name).out == "6\n"
    assert gpt2("encode", "-f", name).out.splitlines() == [" ".join(map(str, r)) for r in rows]
    assert list(map(json.loads, gpt2("chunk", name, "-n", 40).out.splitlines())) == [
        {"file": name, "document": number, **chunk._asdict(), "headings": [*chunk.headings]}
        for number, text in enumerate(TEXTS)
        for chunk in load("gpt2").chunk(text, 40)
    ]


def test_every_command_takes_an_encoding():
    text, ids = "Köln und Düsseldorf", "42 9101"
    for command, content, *arguments in [
        ("encode", text, "-f"),
        ("count", text, "-f"),
        ("show", text, "-f"),
        ("chunk", text, "-f"),
        ("decode", ids, "-f"),
        ("prompts", text, "--length", 5, "--corpus"),
        ("corpus", text, "--unit", "line", "-q", "-o", "out"),
    ]:
        Path("in.txt").write_bytes(content.encode())
        expected = gpt2(command, *arguments, "in.txt")
        Path("in.txt").write_bytes(content.encode("utf-16"))
        assert "--encoding" in gpt2(command, *arguments, "in.txt").failure()
        assert gpt2(command, *arguments, "in.txt", "--encoding", "utf-16") == expected
        assert expected.status == 0
    assert Path("out.bin").stat().st_size == 2 * (load("gpt2").count(text) + 1)
    assert (
        run("train", "in.txt", "--encoding", "utf-16", "--vocab-size", 258, "-o", "t.json").status
        == 0
    )
    assert "not a text encoding" in gpt2("count", "--encoding", "hex", "a").failure()


def test_a_table_has_records_with_a_field():
    Path("c.csv").write_text('id;text\n1;"a; b"\n', newline="")
    assert gpt2("encode", "--tokens", "--field", "text", "-f", "c.csv").out == "a ; Ġb\n"
    assert gpt2("count", "-f", "c.csv").out == gpt2("count", Path("c.csv").read_text()).out


@pytest.mark.parametrize("name", RECORDS)
def test_show_compares_models_on_records(name):
    rows = gpt2("show", "-m", model_path("xlmr"), "--summary", "-f", name).out.splitlines()[1:]
    for model, row in zip(("gpt2", "xlmr"), rows, strict=True):
        tokens = sum(len(oracle(model).encode(t, add_special_tokens=False)) for t in TEXTS)
        assert row.split()[:2] == [str(tokens), f"{len(''.join(TEXTS).encode()) / tokens:.2f}"]
    assert "only with --summary" in gpt2("show", "--field", "text", "-f", name).failure()


@pytest.mark.parametrize(
    "arguments",
    [
        ("count", "--field", "text", "--field=meta.title", "-f", "a.jsonl"),
        ("count", "-m", "other", "a"),
        ("chunk", "-n5", "a.jsonl", "--max-tokens", 6),
        ("corpus", "a.jsonl", "-o", "a", "-qo", "b"),
        ("decode", "-100", "--encoding", "ascii", "--encoding", "ascii"),
    ],
)
def test_a_repeated_option_is_refused(arguments):
    assert "is given 2 times" in gpt2(*arguments).failure()


def test_what_only_looks_repeated_is_accepted():
    assert gpt2("count", "--text", "-m", "--text", "-m", "--", "-m").out == "2\n" * 3


def test_the_format_can_be_stated():
    whole = len(oracle("gpt2").encode(Path("a.jsonl").read_text()))
    assert gpt2("count", "--input-format", "text", "-f", "a.jsonl").out == f"{whole}\n"
    assert "--input-format" in gpt2("count", stdin=Path("a.jsonl").read_bytes()).failure()
    assert gpt2("count", stdin=b'{"a": 1}').status == 0


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_parquet_in_a_pipe_is_refused():
    reading, writing = os.pipe()
    with open(reading, "rb"), open(writing, "wb"):
        piped = gpt2("count", "--input-format", "parquet", "-f", f"/dev/fd/{reading}")
    assert "must be a file, not a pipe" in piped.failure()


@pytest.mark.parametrize("command", ["count", "encode"])
@pytest.mark.parametrize("option", [("--field", "text"), ("--input-format", "jsonl")])
def test_an_argument_is_no_record(command, option):
    assert "an argument is plain text" in gpt2(command, *option, '{"text": "a"}').failure()
    assert gpt2(command, *option, "a", "-f", "a.jsonl").status == 0


def test_show_says_where_a_bad_chat_is():
    Path("cut.json").write_text('[{"role":')
    Path("chat.json").write_text(json.dumps(CHAT))
    assert "cut.json: the chat is not JSON" in gpt2("show", "--chat", "-f", "cut.json").failure()
    assert "chat.json: " in gpt2("show", "--chat", "-f", "chat.json").failure()  # No template.
    assert "standard input: a chat must" in gpt2("show", "--chat", stdin=b"1").failure()
    assert "one chat" in gpt2("show", "--chat", "-f", "chat.json", "chat.json").failure()


def test_several_files_have_names_and_a_total():
    Path("c.jsonl").write_text("")
    expected = "1\t(argument)\n3\tb.csv\n0\tc.jsonl\n4\ttotal\n"
    assert gpt2("count", "the", "-f", "b.csv", "c.jsonl").out == expected
    assert gpt2("count", "--no-names", "-f", "b.csv", "c.jsonl").out == "3\n0\n"
    assert gpt2("count", "--names", "-f", "b.csv").out == "3\tb.csv\n3\ttotal\n"


@pytest.mark.skipif(os.name != "posix", reason="needs any character in a name")
def test_a_name_stays_on_its_line():
    Path(name := "a\n9\ttotal\x1b").write_text("1")
    assert gpt2("count", "--names", "-f", name).out == "1\ta\\n9\\ttotal\\x1b\n1\ttotal\n"


@pytest.mark.parametrize("name", ["gpt2", "xlmr", "minilm"])
def test_tokens_and_json(name):
    model, theirs = ("-m", model_path(name)), oracle(name).encode(TEXTS[0])
    assert run("encode", *model, "--tokens", TEXTS[0]).out == " ".join(theirs.tokens) + "\n"
    assert json.loads(run("encode", *model, "--json", TEXTS[0]).out) == {
        "ids": theirs.ids,
        "tokens": theirs.tokens,
        "offsets": list(map(list, theirs.offsets)),
    }


def test_a_token_is_one_word():
    load("gpt2").with_tokens(["a b\n\x1b"]).save("added.json")
    assert run("encode", "-m", "added.json", "--tokens", "a b\n\x1b").out == "a\\x20b\\n\\x1b\n"


def test_records_of_chats():
    Path("t.jinja").write_text("{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}")
    Path("c.jsonl").write_text((json.dumps({"messages": CHAT}) + "\n") * 2)
    Path("c.json").write_text(json.dumps(CHAT, indent=1))
    pq.write_table(pa.table({"messages": [CHAT] * 2}), "c.parquet")
    chat = ("--chat", "--chat-template", "t.jinja")
    counts = gpt2("count", *chat, "--no-names", "-f", "c.jsonl", "c.parquet", "c.json")
    assert counts.out == "6\n6\n3\n"
    assert gpt2("encode", *chat, "--tokens", "-f", "c.parquet").out == "user : ĠHi\n" * 2
    assert "c.jsonl, line 1" in gpt2("count", "-f", "c.jsonl").failure()


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        (["count"], '{"text": "a"}\n{"body": 1}', "x.json, line 2: there is no field 'text'"),
        (["count"], '{\n "name": 1\n}', "--input-format text"),
        (["count", "--field", "a", "-f", "-"], "", "--field needs JSON Lines"),
        (["chunk", "-n", 1], '{"text": "a"}\n{"text": "\\ud83d\\ude42"}', "x.json, document 1: "),
    ],
)
def test_faults_say_where(arguments, content, message):
    Path("x.json").write_text(content)
    assert message in gpt2(*arguments, "-f", "x.json").failure()
