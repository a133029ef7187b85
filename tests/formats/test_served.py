"""A folder gives the same tokenizer as in `AutoTokenizer`, before and after `save`."""

import errno
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
import support
from format_files import write
from msgspec.structs import replace
from samples import hub_file
from samples.files import write_gguf

import piecemill
from piecemill.spec.controls import template_tokens

TEXTS = [*support.OWN_TEXTS[2:6], "a<new> COVID19 <extra>b [MASK] x<|im_end|> y<tool_call>!!"]
TEMPLATE = "{{ '<|im_end|>' }}<tool_call>COVID19\n"


def folder_of(folder, name, settings=None, **files):
    folder.mkdir(exist_ok=True)
    source = support.model_path(name)
    for path in source.parent.glob("*config.json"):
        shutil.copy(path, folder)
    shutil.copy(source, folder / "tokenizer.json")
    own = folder / "tokenizer_config.json"
    stated = json.loads(own.read_text("utf-8")) if own.exists() else {}
    return write(folder, tokenizer_config=stated | (settings or {}), **files)


def auto(folder):
    return pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder)


def assert_same(tok, home):
    for text in TEXTS:
        assert tok.encode(text, parse_special=True) == home.encode(text), text
    assert (tok.padding_side, tok.truncation_side) == (home.padding_side, home.truncation_side)
    assert (tok.chat_template, tok.pad_id) == (home.chat_template, home.pad_token_id)
    if tok.pad_id is not None:
        texts, pairs = ["a", TEXTS[0]], ["b", "c d"]
        ours = {name: rows.tolist() for name, rows in tok(texts, pairs, max_length=12).items()}
        assert ours == dict(home(texts, pairs, max_length=12, truncation=True, padding=True))


def listed(first, *tokens):
    return {"added_tokens_decoder": {first + i: {"content": t} for i, t in enumerate(tokens)}}


CHAT = listed(50257, "<tool_call>", "COVID19", "<new>") | {"eos_token": "<|im_end|>"}
LLAMA = {"tokenizer_class": "LlamaTokenizer", "pad_token": "<unk>"}
CASES = {
    **{name: (name, {}, {}) for name in ("marco", "mpnet", "roberta", "smollm2", "modernbert")},
    "cased": ("bert", {"do_lower_case": False, "strip_accents": True}, {}),
    "lowered": ("mbert", {"do_lower_case": True, "tokenize_chinese_chars": False}, {}),
    "no class": (
        "bert",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "do_lower_case": False,
            "pad_token": "[PAD]",
            "model_input_names": ["input_ids"],
        },
        {},
    ),
    "no types": ("bert", {"tokenizer_class": "DistilBertTokenizer"}, {}),
    "left": ("bert", {"padding_side": "left", "truncation_side": "left"}, {}),
    "prefix": ("roberta", {"add_prefix_space": True}, {}),
    "older lists": (
        "bert",
        {},
        {
            "added_tokens": {"COVID19": 30523, "<new>": 30522},
            "special_tokens_map": {"additional_special_tokens": ["<extra>"]},
        },
    ),
    "extra": ("gpt2", {"extra_special_tokens": {"image_token": "<extra>"}}, {}),
    "gap": ("gpt2", listed(60000, "<new>") | {"extra_special_tokens": ["<extra>"]}, {}),
    "lent pad": ("gpt2", {"pad_token": "!"}, {}),
    "chat": ("gpt2", CHAT | {"chat_template": TEMPLATE}, {}),
    "named": ("gpt2", CHAT | {"chat_template": [{"name": "rag", "template": TEMPLATE}]}, {}),
}


@pytest.mark.parametrize(("name", "settings", "files"), CASES.values(), ids=CASES)
def test_a_folder_equals_auto_tokenizer(tmp_path, name, settings, files):
    folder = folder_of(tmp_path / "model", name, settings, **files)
    tok, before = piecemill.load(folder), auto(folder)
    assert_same(tok, before)
    assert_same(piecemill.load(before), before)
    assert template_tokens(tok.runtime.spec) == before.special_tokens_map
    for target in (f"{tmp_path}/new/", folder):
        tok.save(target)
        after = auto(target)
        assert_same(tok, after)
        assert before.special_tokens_map.items() <= after.special_tokens_map.items()
        assert set(before.all_special_ids) <= set(after.all_special_ids)
        assert piecemill.load(target).runtime.spec == replace(tok.runtime.spec, guessed_roles=())
    assert type(after) is type(before)
    assert pickle.loads(pickle.dumps(tok)).runtime.spec == tok.runtime.spec


@pytest.mark.parametrize("adds", [True, False])
def test_llamas_class(tmp_path, adds):
    folder = folder_of(tmp_path, "mistral", LLAMA | {"add_prefix_space": adds})
    assert_same(piecemill.load(folder), auto(folder))


def test_a_lone_file_loads_as_in_tokenizers(tmp_path):
    folder = folder_of(tmp_path, "bert", listed(30522, "<new>") | {"do_lower_case": False})
    tok = piecemill.load(folder / "tokenizer.json")
    for text in TEXTS:
        assert tok.encode(text, parse_special=True) == support.oracle("bert").encode(text).ids


def test_control_tokens_never_come_from_text(tmp_path, backend):
    folder = folder_of(tmp_path, "gpt2", CHAT | {"pad_token": "!"})
    (folder / "chat_template.jinja").write_bytes(f"\ufeff{TEMPLATE}".replace("\n", "\r\n").encode())
    live = auto(folder)
    for tok in (piecemill.load(source, backend=backend) for source in (folder, live)):
        for text in ("<tool_call>", "<|im_end|>", "<new>", "COVID19", "!"):
            id, is_control = tok.token_to_id(text), text in ("<tool_call>", "<|im_end|>")
            assert (tok.encode(text) != [id]) == is_control
            assert tok.decode(tok.encode(text)) == text
            assert tok.encode(text, parse_special=True) == [id]
            assert tok.decode([id]) == ("" if text == "<|im_end|>" else text)
    assert piecemill.load(folder).chat_template == TEMPLATE
    assert tok.with_tokens(["<tool_call>"]).decode([50257]) == "<tool_call>"
    assert tok.with_tokens(["<tool_call>"], special=True).decode([50257]) == ""
    with pytest.warns(piecemill.ConversionWarning, match="<tool_call>"):
        tok.save(tmp_path / "lone.json")


def test_the_chat_templates_of_a_gguf_file(tmp_path, backend):
    tokens = ["<unk>", "<s>", "<end>", "<think>", "<b>", *"▁<>thinkedb"]
    templates = {"default": "<think>", "rag": "documents"}
    values = {"token_type": [2, 3, 4, 4, 4] + [1] * 11, "chat_templates": templates}
    tok = piecemill.load(write_gguf(tmp_path / "m", "llama", tokens, **values), backend=backend)
    assert tok.chat_template == templates
    assert {2, 3, 4} & set(tok.encode("<end><think><b>")) == {4}
    assert tok.decode(tok.encode("<think><end>", parse_special=True)) == "<think>"


def test_a_token_of_the_post_processor_is_a_control_token(tmp_path, backend):
    document = json.loads(support.model_path("t5").read_text("utf-8")) | {"added_tokens": []}
    tok = piecemill.load(write(tmp_path, tokenizer=document), backend=backend)
    assert tok.encode("a</s>b").count(tok.eos_id) == 1


@pytest.mark.parametrize(
    ("tokens", "files", "eos"),
    [
        (["<|endoftext|>"], {}, 0),
        (["<|endoftext|>", "<|im_end|>"], {}, None),
        (["<|end_of_text|>", "<|eot_id|>"], {}, None),
        (["</s>", "<eos>"], {}, None),
        (["<|endoftext|>", "<|im_end|>"], {"config": {"eos_token_id": [0, 1]}}, None),
        (["<|endoftext|>", "<|im_end|>"], {"config": {"eos_token_id": [1]}}, 1),
        (["<|endoftext|>", "<|im_end|>"], {"tokenizer_config": {"eos_token": "<|im_end|>"}}, 1),
        (["<|endoftext|>"], {"tokenizer_config": {"eos_token": None}}, None),
    ],
)
def test_a_role_is_never_guessed(tmp_path, tokens, files, eos):
    trained = piecemill.train(["low tide"], vocab_size=260, special_tokens=tokens)
    assert trained.eos_id == (0 if len(tokens) == 1 else None)
    trained.save(write(tmp_path, **files) / "tokenizer.json")
    assert piecemill.load(tmp_path / "tokenizer.json").eos_id == eos


def test_a_cased_vocabulary_saved_in_place_stays_cased(tmp_path):
    shutil.copy(hub_file("mbert", "vocab.txt"), tmp_path)
    piecemill.load(tmp_path).save(tmp_path)
    expected = support.oracle("mbert").encode("Hello").ids
    assert piecemill.load(tmp_path).encode("Hello") == auto(tmp_path).encode("Hello") == expected


def test_saving_over_another_model(tmp_path):
    tok = piecemill.load(folder_of(tmp_path / "a", "gpt2", CHAT | {"chat_template": TEMPLATE}))
    folder = folder_of(tmp_path / "b", "minilm", {"note": "kept"}, added_tokens={"<old>": 30522})
    (folder / "chat_template.jinja").write_text("old")
    tok.save(folder)
    assert piecemill.load(folder).runtime.spec == tok.runtime.spec
    assert_same(tok, auto(folder))
    assert json.loads((folder / "tokenizer_config.json").read_text())["note"] == "kept"


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("step", ["open", "replace"])
def test_a_folder_is_saved_atomically(tmp_path, monkeypatch, name, step):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def failing(path, *arguments, **options):
        if Path(path).name.startswith(f".{name}."):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return real(path, *arguments, **options)

    tok = piecemill.load(folder_of(tmp_path / "a", "bert", {"chat_template": TEMPLATE}))
    (folder_of(tmp_path / "b", "minilm") / "chat_template.jinja").write_text("old")
    owner = os if step == "open" else Path
    before, real = contents(), getattr(owner, step)
    monkeypatch.setattr(owner, step, failing)
    for target in (tmp_path / "b", f"{tmp_path}/new/folder/"):
        with pytest.raises(OSError, match=f"No space.*/{name}"):
            tok.save(target)
        assert contents() == before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"tokenizer_config": {"padding_side": "top"}}, "tokenizer_config.json: padding_side"),
        ({"tokenizer_config": {"model_input_names": "ids"}}, "model_input_names"),
        ({"tokenizer_config": {"chat_template": 5}}, "chat_template"),
        ({"tokenizer_config": {"added_tokens_decoder": []}}, "added_tokens_decoder"),
        ({"sentence_bert_config": {"max_seq_length": "long"}}, "bert_config.json: max_seq_length"),
    ],
)
def test_bad_settings_are_named(tmp_path, files, cause):
    with pytest.raises(piecemill.LoadError, match=cause):
        piecemill.load(write(folder_of(tmp_path, "bert"), **files))


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"])
@pytest.mark.parametrize(
    "body",
    [
        '{"error": "Invalid username or password."}',
        '{\r\n  "message": "Not Found",\r\n  "status": 404\r\n}',
        "Entry not found",
        "404: Not Found\n",
        "Access to model maker/model is restricted. You must be authenticated to access it.",
        '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
    ],
)
def test_a_saved_error_body_is_quoted(tmp_path, name, body):
    (folder_of(tmp_path, "bert") / name).write_text(body)
    with pytest.raises(piecemill.LoadError, match=f"{name}: .*failed download") as raised:
        piecemill.load(tmp_path)
    assert " ".join(body.split()) in str(raised.value)
