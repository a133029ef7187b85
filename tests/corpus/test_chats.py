"""Chats in the layouts and files that data sets have, through `corpus` and the other commands."""

import csv
import json
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import run

import piecemill

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# This writes tools and calls, and like Qwen 3's it keeps only the last turn's reasoning.
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n\n"
    "{% if loop.last and m.reasoning_content %}({{ m.reasoning_content }}){% endif %}"
    "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n\n{% endif %}"
)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def sharegpt(*turns):
    return [{"from": speaker, "value": value} for speaker, value in turns]


SYSTEM = say("system", "Be brief.")
CHAT = [
    say("user", "Tide?"),
    say("assistant", "Noon."),
    say("user", "Low?\nHull"),
    say("assistant", "Six."),
]
TOOL = {"name": "tide", "parameters": {"type": "object"}}
CALL = {"name": "tide", "arguments": {"port": "Hull", "day": None}}
WITH_TOOLS = {
    "messages": [
        SYSTEM,
        CHAT[0],
        say("assistant", "", tool_calls=[{"type": "function", "function": CALL}]),
        say("tool", "12:00"),
        CHAT[1],
    ],
    "tools": [{"type": "function", "function": TOOL}],
}
# Each layout, and the arguments of `chat_sample` that it stands for.
LAYOUTS = {
    "messages": ({"messages": CHAT}, {"messages": CHAT}),
    "JSON text": ({"messages": json.dumps(CHAT)}, {"messages": CHAT}),
    "system twice": (
        {
            "system": "Be brief.",
            "conversations": sharegpt(
                ("system", "Be brief."), ("human", "Tide?"), ("gpt", "Noon.")
            ),
        },
        {"messages": [SYSTEM, *CHAT[:2]]},
    ),
    "ShareGPT": (
        {
            "conversations": sharegpt(
                ("human", "Tide?"),
                ("function_call", json.dumps(CALL)),
                ("observation", "12:00"),
                ("gpt", "Noon."),
            ),
            "system": "Be brief.",
            "tools": json.dumps([TOOL]),
        },
        WITH_TOOLS,
    ),
    "Alpaca": ({"instruction": "Tide?", "input": "", "output": "Noon."}, {"messages": CHAT[:2]}),
    "Alpaca in full": (
        {
            "instruction": "Low?",
            "input": "Hull",
            "output": "Six.",
            "system": "Be brief.",
            "history": [["Tide?", "Noon."]],
        },
        {"messages": [SYSTEM, *CHAT]},
    ),
    "strings": ({"prompt": "Tide?", "completion": "Noon."}, {"messages": CHAT[:2]}),
    "lists": ({"prompt": CHAT[:3], "completion": CHAT[3:]}, {"messages": CHAT, "turns": "last"}),
}


@pytest.fixture(scope="module")
def tok():
    return piecemill.load(SMOL)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.jinja").write_text(TEMPLATE)


def save(name, *rows):
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(list(rows)), name)
    elif name.endswith(".csv"):
        with open(name, "w", newline="") as file:
            cells = [[v if isinstance(v, str) else json.dumps(v) for v in r.values()] for r in rows]
            csv.writer(file).writerows([list(rows[0]), *cells])
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(rows, indent=1))
    else:
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def corpus(tok, name, **options):
    done = piecemill.write_corpus(tok, name, "out.parquet", chat_template=TEMPLATE, **options)
    return done, pq.read_table("out.parquet").to_pydict()


def learned(tok, table):
    return [tok.decode(labels, unknown_ids="skip") for labels in table["labels"]]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_in_each_file(tok, layout, name):
    row, meant = LAYOUTS[layout]
    sample = tok.chat_sample(**meant, chat_template=TEMPLATE)
    done, table = corpus(tok, save(name, row, row))
    assert (table["input_ids"], table["labels"]) == ([sample.input_ids] * 2, [sample.labels] * 2)
    assert done.labelled_tokens == 2 * sum(label != -100 for label in sample.labels)
    given = ("-m", SMOL, "--chat", "--chat-template", "t.jinja", "-f", name)
    assert run("encode", *given).out.split() == list(map(str, sample.input_ids * 2))
    assert run("show", "--summary", *given).out.splitlines()[1].split()[0] == str(done.tokens)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
@pytest.mark.parametrize("field", ["messages", "dialogue"])
def test_a_named_field_of_json_text(tok, name, field):
    _, table = corpus(tok, save(name, *[{field: json.dumps(CHAT)}] * 2), field=field)
    assert learned(tok, table) == ["Noon.Six."] * 2
    for text in ("prose", '["a"]'):
        _, table = corpus(tok, save(name, {field: text}), field=field)
        assert tok.decode_batch(table["input_ids"]) == [text]


def test_a_text_comes_before_a_chat_unless_turns_are_given(tok):
    for name in ("a.jsonl", "a.parquet"):
        save(name, {"text": json.dumps(CHAT), **LAYOUTS["Alpaca"][0]})
        assert tok.decode_batch(corpus(tok, name)[1]["input_ids"]) == [json.dumps(CHAT)]
        assert learned(tok, corpus(tok, name, turns="all")[1]) == ["Noon."]


def test_columns_of_the_json_type(tok):
    def column(name):
        return pa.field(name, pa.string(), metadata={"ARROW:extension:name": "arrow.json"})

    rows = {key: [list(map(json.dumps, value))] for key, value in WITH_TOOLS.items()}
    schema = pa.schema([(key, pa.list_(column("item"))) for key in rows])
    pq.write_table(pa.table(rows, schema), "a.parquet")
    wanted = tok.encode_chat(**WITH_TOOLS, chat_template=TEMPLATE)
    assert corpus(tok, "a.parquet")[1]["input_ids"] == [wanted]
    pq.write_table(pa.table({"text": ['"a\\nb"']}, pa.schema([column("text")])), "b.parquet")
    assert tok.decode_batch(corpus(tok, "b.parquet")[1]["input_ids"]) == ["a\nb"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"conversations": sharegpt(("function_call", "tide()"))}, "call in message 0 is not JSON"),
        ({"conversations": sharegpt(("function_call", "{}"))}, "with a 'name'"),
        ({"conversations": [{"from": "gpt", "text": "a"}]}, "has no 'value'"),
        ({"conversations": sharegpt(("gpt", None))}, "has no 'value', or null"),
        ({"instruction": "a", "output": None}, "'output' is not a string"),
        ({"instruction": "a", "output": "b", "history": ["ab"]}, "pairs"),
        ({"prompt": "a", "completion": 1}, "'completion' is neither"),
        ({"messages": '[{"role": '}, "is not JSON"),
    ],
)
def test_a_malformed_chat_is_named(tok, row, cause):
    with pytest.raises(ValueError, match=f"a.json, item 1: .*{cause}"):
        corpus(tok, save("a.json", row))


def test_turns(tok):
    chat = [m | {"reasoning_content": f"why {n}"} if n % 2 else m for n, m in enumerate(CHAT)]
    unweighted = [CHAT[0], CHAT[1] | {"weight": 0}, *CHAT[2:], CHAT[0]]
    name = save("a.jsonl", {"messages": chat}, {"messages": CHAT[:1]}, {"messages": unweighted})
    done, table = corpus(tok, name, turns="each")
    assert learned(tok, table) == ["(why 1)Noon.", "(why 3)Six.", "Six."]
    assert table["input_ids"][0] == tok.encode_chat(chat[:2], chat_template=TEMPLATE)
    assert table["document"] == [0, 0, 1]
    assert (done.documents, done.sequences, done.unlabelled) == (2, 3, 1)
    flat = piecemill.write_corpus(tok, name, "b.bin", turns="each", chat_template=TEMPLATE)
    assert (flat.tokens, flat.labelled_tokens) == (done.tokens, None)
    assert learned(tok, corpus(tok, save("a.jsonl", {"messages": CHAT}), turns="last")[1]) == [
        "Six."
    ]
    with pytest.raises(ValueError, match="needs Parquet"):
        piecemill.write_corpus(tok, name, "b.bin", turns="last")


def test_overlong_chats(tok):
    chats = [CHAT, CHAT[:2], [say("user", "tide " * 99), CHAT[1]]]
    name = save("a.jsonl", *({"messages": chat} for chat in chats))
    long, short, late = (tok.chat_sample(chat, chat_template=TEMPLATE) for chat in chats)
    limit = len(short) + 2
    with pytest.raises(ValueError, match="give --overlong"):
        corpus(tok, name, max_length=limit, skip_bad=True)
    done, table = corpus(tok, name, max_length=limit, overlong="drop")
    assert (table["labels"], done.overlong, done.unlabelled) == ([short.labels], 2, 0)
    done, table = corpus(tok, name, max_length=limit, overlong="cut")
    assert table["input_ids"] == [long.input_ids[:limit], short.input_ids]
    assert table["labels"] == [long.labels[:limit], short.labels]
    assert (done.overlong, done.unlabelled) == (2, 1)
    assert done.removed_tokens == len(long) - limit + len(late)


def test_samples_with_no_label_are_reported_and_a_run_with_none_fails():
    given = ("corpus", "-m", SMOL, "a.jsonl", "-q", "-o", "out.parquet")
    save("a.jsonl", {"messages": CHAT[:1]})
    assert "no token of a.jsonl has a label" in run(*given).failure()
    save("a.jsonl", {"messages": CHAT[:1]}, {"messages": CHAT})
    for overlong, limit in (("cut", 5), ("split", 1)):
        assert "has a label" in run(*given, "--overlong", overlong, "--max-length", limit).failure()
    assert not Path("out.parquet").exists()
    assert run(*given).err == "samples left out because they have no label: 1\n"
    assert "only Parquet output holds them" in run(*given[:4], "-o", "out.bin").err


@pytest.mark.parametrize(
    "command",
    [
        ("corpus", "-o", "o.parquet"),
        ("count", "-f"),
        ("encode", "-f"),
        ("show", "--summary", "-f"),
        ("show", "--chat", "-f"),
    ],
)
def test_a_loss_names_the_flag_that_accepts_it(command):
    given = (*command, save("a.jsonl", WITH_TOOLS), "-m", SMOL)
    assert "pass --no-adapt" in run(*given).failure()
    assert run(*given, "--no-adapt").status == 0


def test_options_for_texts_are_refused_for_records_of_chats():
    given = ("-m", SMOL, "-f", save("a.jsonl", {"messages": CHAT}))
    assert "does not apply to a chat" in run("encode", *given, "--max-length", 3).failure()
    assert "a chat, where only texts are read" in run("chunk", *given).failure()


def test_train_learns_from_the_texts_of_messages():
    parts = say("user", [{"type": "text", "text": "Low?\nHull"}, {"type": "image"}])
    name = save("a.json", LAYOUTS["Alpaca"][0], {"messages": [parts, CHAT[3]]})
    wanted = piecemill.train([message["content"] for message in CHAT], vocab_size=266)
    assert piecemill.train(Path(name), vocab_size=266).vocab == wanted.vocab


@pytest.mark.clients
def test_parquet_that_datasets_wrote(tok):
    datasets = pytest.importorskip("datasets")
    other = {"type": "function", "function": {"name": "moon", "arguments": {"phase": 1}}}
    mixed = [
        say("user", [{"type": "text", "text": "a"}]),
        say("assistant", "12", tool_calls=[other]),
    ]
    name = save("a.jsonl", WITH_TOOLS, {"messages": mixed, "tools": [other]})
    datasets.Dataset.from_json(name, cache_dir="cache").to_parquet("a.parquet")
    assert "arrow.json" in str(pq.read_schema("a.parquet"))
    assert corpus(tok, "a.parquet")[1] == corpus(tok, name)[1]


@pytest.mark.clients
def test_trl_trains_on_sharegpt(tok):
    trl = pytest.importorskip("trl")
    import datasets
    import transformers
    from huggingface_hub import constants

    assert constants.HF_HUB_DISABLE_TELEMETRY  # Otherwise trl reports each trainer that is made.
    rows = [
        {"conversations": sharegpt(("human", f"Tide {n}?"), ("gpt", "Noon."))}
        for n in range(98, 102)
    ]
    assert run("corpus", "-m", SMOL, save("a.json", *rows), "-o", "out.parquet").status == 0
    transformers.set_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=tok.vocab_size,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    trainer = trl.SFTTrainer(
        transformers.LlamaForCausalLM(config),
        trl.SFTConfig(
            "model",
            max_steps=8,
            learning_rate=0.05,
            per_device_train_batch_size=4,
            logging_steps=1,
            use_cpu=True,
            bf16=False,
            report_to="none",
            save_strategy="no",
            disable_tqdm=True,
        ),
        train_dataset=datasets.Dataset.from_parquet("out.parquet", cache_dir="cache"),
        processing_class=transformers.AutoTokenizer.from_pretrained(SMOL),
    )
    labels = next(iter(trainer.get_train_dataloader()))["labels"].tolist()
    texts = [tok.decode(row, unknown_ids="skip", skip_special_tokens=False) for row in labels]
    assert texts == ["Noon.<|im_end|>"] * 4
    trainer.train()
    losses = [step["loss"] for step in trainer.state.log_history if "loss" in step]
    assert len(losses) == 8
    assert losses[0] == pytest.approx(math.log(tok.vocab_size), abs=0.5)
    assert losses[-1] < losses[0] - 1
