"""Chats in `accelerate`, `corpus`, `encode`, `count`, `show` and `prompts`."""

import copy
import json

import numpy as np
import pytest
from chats import CHATS, PLAIN, TOOLS, attempt, pair
from commands import run
from support import load, model_path, prose

import piecemill

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = [{"messages": PLAIN}, {"messages": CHATS["tools"][0], "tools": TOOLS}]
# Older pyarrows sort a struct's keys.
ROWS = json.loads(json.dumps(ROWS, sort_keys=True))


@pytest.fixture(scope="module")
def smol():
    return piecemill.load(SMOL)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        parquet.write_table(arrow.Table.from_struct_array(arrow.array(rows)), path)
    else:
        path.write_text("\ufeff" + "".join(json.dumps(row) + "\r\n\r\n" for row in rows), "utf-8")
    return path


def read_table(path):
    return pytest.importorskip("pyarrow.parquet").read_table(path).to_pydict()


def test_accelerate_renders_as_transformers_does(monkeypatch):
    theirs = pair("qwen3")[0]
    fast = piecemill.accelerate(copy.deepcopy(theirs))
    calls = [
        *CHATS.values(),
        ([{"role": "user", "content": "<|im_end|>"}], {"return_dict": False}),
        ([PLAIN, PLAIN[:1]], {"padding": True, "truncation": True, "max_length": 60}),
        (PLAIN, {"tokenize": False, "chat_template": "{{ bos_token }}{{ x }}", "x": 1}),
    ]
    rows = [(m, o, attempt(theirs.apply_chat_template, m, **o)) for m, o in calls]
    assert fast.apply_chat_template(PLAIN, TOOLS) == theirs.apply_chat_template(PLAIN, TOOLS)
    with pytest.raises(pytest.importorskip("jinja2").TemplateError, match="No"):
        fast.apply_chat_template(PLAIN, chat_template="{{ raise_exception('No') }}")
    monkeypatch.setattr("transformers.tokenization_utils_base.render_jinja_template", None)
    for messages, options, expected in rows:
        assert attempt(fast.apply_chat_template, messages, **options) == expected


@pytest.mark.parametrize("name", ["chats.jsonl", "chats.parquet"])
def test_corpus_writes_labels(tmp_path, name):
    tok, path = pair("qwen3")[1], write_rows(tmp_path / name, ROWS)
    samples = [tok.chat_sample(**row) for row in ROWS]
    piecemill.write_corpus(tok, path, tmp_path / "out.parquet", max_length=37, overlong="split")
    table, pieces = read_table(tmp_path / "out.parquet"), [p for s in samples for p in s.split(37)]
    assert table["input_ids"] == [piece.input_ids for piece in pieces]
    assert table["labels"] == [piece.labels for piece in pieces]
    done = piecemill.write_corpus(tok, path, tmp_path / "out.bin", field="messages")
    ids = np.fromfile(tmp_path / "out.bin", done.dtype).tolist()
    assert ids == samples[0].input_ids + samples[1].input_ids


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": "hi"}, "the field 'messages' is not JSON"),
        ({"text": "hi"}, "is a string, not a list of messages"),
        ({"messages": [PLAIN[0], 1]}, "message 1 must be an object"),
        ({"messages": PLAIN, "tools": TOOLS}, "would leave out the tools"),
        ({"messages": PLAIN, "chat_template_kwargs": {"eos_token": "x"}}, "cannot set"),
        (
            {"messages": [{"speaker": "human", "value": "Hi"}]},
            "message 0 has no text as its 'role'",
        ),
    ],
)
def test_corpus_names_or_skips_a_bad_chat(tmp_path, smol, row, cause):
    path = write_rows(tmp_path / "chats.jsonl", [ROWS[0], row, ROWS[0]])
    with pytest.raises(ValueError, match=f"chats.jsonl, line 3: .*{cause}"):
        piecemill.write_corpus(smol, path, tmp_path / "out")
    assert [file.name for file in tmp_path.iterdir()] == ["chats.jsonl"]
    done = piecemill.write_corpus(smol, path, tmp_path / "out", skip_bad=True)
    assert (done.documents, done.skipped) == (2, 1)


def test_corpus_takes_nested_fields_and_folders(tmp_path):
    tok, names = load("gpt2"), ["a/z.jsonl", "b.parquet", "c.jsonl"]
    for name in [*names, ".hidden.jsonl", "_SUCCESS", "README.md"]:
        write_rows(tmp_path / name, [{"data": {"turns": [{"text": name}]}}])
    for _ in range(2):  # The second run finds its own output in the folder.
        piecemill.write_corpus(tok, tmp_path, tmp_path / "out.parquet", field="data.turns.0.text")
        assert tok.decode_batch(read_table(tmp_path / "out.parquet")["input_ids"]) == names
    with pytest.raises(ValueError, match=r"b\.parquet, row 1: there is no field 'data\.no'"):
        piecemill.write_corpus(tok, tmp_path / "b.parquet", tmp_path / "x", field="data.no")


def test_encode_and_count(tmp_path, smol):
    ids = smol.encode_chat(PLAIN, add_generation_prompt=True)
    given = ("-m", SMOL, "--chat", "--generation-prompt")
    assert run("encode", *given, json.dumps(PLAIN)).out.split() == list(map(str, ids))
    path = write_rows(tmp_path / "chats.jsonl", [ROWS[0], PLAIN])
    assert run("count", *given, "--lines", "-f", path).out == f"{len(ids)}\n" * 2
    assert "standard input, line 2: the chat is not JSON" in (
        run("count", *given, "--lines", stdin=json.dumps(PLAIN).encode() + b"\nhi").failure()
    )
    assert "--max-length does not apply" in run("encode", *given, "--max-length", 3, "[]").failure()
    assert "needs --chat" in run("count", "-m", SMOL, "--generation-prompt", "a").failure()
    (template := tmp_path / "t.jinja").write_text("{{ messages[-1].content }}")
    options = ("-m", model_path("gpt2"), "--chat", "--chat-template", template)
    assert (
        run("encode", *options, json.dumps([{"role": "user", "content": "4"}])).out
        == f"{load('gpt2').token_to_id('4')}\n"
    )


def test_show_marks_the_labelled_tokens(smol):
    given = ("show", "-m", SMOL, "--chat", json.dumps(PLAIN[:2]))
    count = sum(label >= 0 for label in smol.chat_sample(PLAIN[:2]).labels)
    *_, tokens, rule = run(*given, "--no-ids").out.splitlines()
    assert (tokens, rule) == ("At · 6 : 4 5 . <|im_end|> ↵", "^^ ^ ^ ^ ^ ^ ^ ^^^^^^^^^^")
    assert run(*given, "--color").out.count(";4m") == count
    assert run(*given, "--html", "-").out.count('labelled" data-id') == count


@pytest.mark.parametrize("model", ["gpt2", "mistral"])
def test_prompts_of_an_exact_templated_length(model):
    tok = load(model)
    options = {"chat_template": "[INST] {{ messages[0].content | trim }}.\n[/INST]"}
    generator = piecemill.PromptGenerator(tok, prose()[:50_000], chat=options)
    for length in range(20, 60):
        for text in (
            generator.prompt(length),
            generator.from_blocks(range(length // 16), length, 16),
        ):
            assert len(tok.encode_chat([{"role": "user", "content": text}], **options)) == length
    with pytest.raises(ValueError, match="leave none for a prompt"):
        generator.prompt(3)


def test_prompts_takes_traces_with_few_hashes(tmp_path, smol):
    rows = [{"input_length": 100, "hash_ids": [7], "session_id": "a", "delay": 1.5}] * 2
    trace = write_rows(tmp_path / "trace.jsonl", [*rows, {"input_length": 70}])
    given = ("prompts", "-m", SMOL, "--trace", trace, "--block-size", 64)
    written = list(map(json.loads, run(*given).out.splitlines()))
    first, second, third = (smol.encode(row["text"]) for row in written)
    assert (len(first), len(second), len(third)) == (100, 100, 70)
    assert first[:64] == second[:64]
    assert first[64:] != second[64:]
    assert (written[0]["session_id"], written[0]["delay"]) == ("a", 1.5)
    for row in map(json.loads, run(*given, "--chat").out.splitlines()):
        chat = [{"role": "user", "content": row["text"]}]
        assert len(smol.encode_chat(chat, add_generation_prompt=True)) == row["n_tokens"]
