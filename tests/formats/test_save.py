"""Saving, format 2.0 and live objects."""

import json
import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
import random_tokenizers
import support
import tokenizers
from click.testing import CliRunner
from format_files import revealing_gguf, small_ranks, trained_sentencepiece
from msgspec.structs import replace
from samples import hub_file, original_file
from samples.cache import installed
from samples.files import bert_gguf, gguf_of_pieces, model_proto, pieces_of, rank_file
from support import unless_it_panics

import piecemill
from piecemill.calls.runtime import normalize_all
from piecemill.cli import commands
from piecemill.formats.json.score_text import format_scores
from piecemill.formats.json.vocab_columns import serde_float
from piecemill.formats.saving import save

TEXTS = support.OWN_TEXTS + support.splices(100)
# These texts avoid the inputs on which a conversion warns that the ids may differ.
PLAIN = [*support.OWN_TEXTS[:3], " two  spaces ", *support.OWN_TEXTS[4:6], "x = f(1234)\n"]
IN_TOKENIZERS_1 = """
import json, sys, piecemill, tokenizers
path, texts = json.load(sys.stdin)
tokenizer = tokenizers.Tokenizer.from_file(path)
tokenizer.padding = tokenizer.truncation = None
tokenizer.save(path + ".v2")
compiled = tokenizer.compile()
live = [piecemill.load(each).encode_batch(texts).tolist() for each in (tokenizer, compiled)]
assert live == [piecemill.load(path).encode_batch(texts).tolist()] * 2
print(json.dumps([list(map(int, compiled.encode(text).ids)) for text in texts]))
"""


def in_tokenizers_1(path, texts):
    """The ids that `tokenizers` 1.0 gives for the texts, and the file that it saves."""
    folder = str(installed("tokenizers==1.0.1"))
    done = subprocess.run(
        [sys.executable, "-c", IN_TOKENIZERS_1],
        input=json.dumps([str(path), texts]),
        env={**os.environ, "PYTHONPATH": os.pathsep.join([folder, *sys.path])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), f"{path}.v2"


def opened(path):
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


QUICK = ["t5", "roberta", "minilm", "mistral", "smollm2"]
MODELS = [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.exhaustive)
    for name in support.MODELS
]


@pytest.mark.parametrize("name", MODELS)
def test_json_round_trip(tmp_path, name):
    tok = support.load(name)
    tok.save(tmp_path)
    # The folder states each role.
    assert piecemill.load(tmp_path).runtime.spec == replace(tok.runtime.spec, guessed_roles=())
    saved, home = opened(tmp_path / "tokenizer.json"), support.oracle(name)
    for text in TEXTS:
        ours, theirs = saved.encode(text, " b"), home.encode(text, " b")
        assert (ours.ids, ours.type_ids) == (theirs.ids, theirs.type_ids)
        assert ours.offsets == theirs.offsets
        assert saved.decode(ours.ids) == home.decode(ours.ids)


@pytest.mark.parametrize("name", MODELS)
def test_through_tokenizers_1(tmp_path, name):
    tok = support.load(name)
    tok.save(tmp_path / "t.json")
    ids, newer = in_tokenizers_1(tmp_path / "t.json", PLAIN)
    assert ids == tok.encode_batch(PLAIN).tolist()
    again = piecemill.load(newer)
    for text in TEXTS:
        assert again.encode(text, "b", parse_special=True) == tok.encode(
            text, "b", parse_special=True
        )
        assert again.decode(tok.encode(text)) == tok.decode(tok.encode(text))


@pytest.mark.parametrize("seed", range(8))
def test_random_pipelines_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(25):
        tok = support.from_json(tmp_path, random_tokenizers.document(rng), backend="python")
        tok.save(tmp_path / "saved.json")
        assert (
            piecemill.load(tmp_path / "saved.json", backend="python").runtime.spec
            == tok.runtime.spec
        )
        if home := unless_it_panics(opened, tmp_path / "tokenizer.json"):
            assert opened(tmp_path / "saved.json").get_vocab() == home.get_vocab()


def test_format_2(tmp_path, backend):
    regex = {"Regex": {"pattern": r"\p{N}{1,2}+|a$", "syntax": "fancy_regex"}}
    document = {
        "version": "2.0",
        "role_to_token": {"pad_token": "b"},
        "piece_normalizer": {
            "type": "Metaspace",
            "replacement": "▁",
            "prepend": "first",
            "whitespace_match": "only_space",
        },
        "pre_tokenizer": {"type": "Split", "pattern": regex},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"ids": [0, 0]}, {"seq": "A"}],
            "pair": [{"seq": "A"}, {"seq": "B", "type_id": 1}],
        },
        "model": {
            "type": "WordLevel",
            "unk_token": "?",
            "vocab": {"?": 0, "▁": 1, "12": 2, "3": 3, "a\n": 4, "b": 5},
        },
    }
    tok = support.from_json(tmp_path, document, backend=backend)
    assert (tok.encode("123a\n"), tok.pad_id) == ([0, 0, 1, 2, 3, 4], 5)
    document["piece_normalizer"] = {"type": "Novel"}
    with pytest.raises(piecemill.LoadError, match="unknown piece normalizer 'Novel'"):
        support.from_json(tmp_path, document)


def other_format(name, folder):
    path, options = folder / "source", {}
    if name in ("unigram", "bpe", "suffix"):
        kind = {"model_type": "bpe", "treat_whitespace_as_suffix": True}
        kind = kind if name == "suffix" else {"model_type": name}
        path.write_bytes(trained_sentencepiece(byte_fallback=True, **kind))
    elif name == "mistral":
        path = original_file("mistral")
    elif name == "tiktoken":
        path.write_bytes(rank_file(small_ranks()))
        options = {"pattern": "cl100k", "special_tokens": {"<|endoftext|>": 3007}}
    elif name in ("llama", "t5"):
        proto = model_proto(trained_sentencepiece(model_type="bpe", byte_fallback=True))
        gguf_of_pieces(path, name, pieces_of(proto), unknown_token_id=0)
    elif name == "bert":
        bert_gguf(path, hub_file("bert", "vocab.txt").read_text("utf-8").split("\n")[:3000])
    else:
        revealing_gguf(path, pre=name)
    return piecemill.load(path, **options)


OTHERS = "unigram bpe suffix mistral tiktoken llama t5 bert llama3 gpt-4o deepseek-v3 deepseek-llm"


@pytest.mark.parametrize("name", [*OTHERS.split(), "kimi-k2", "afmoe", "superbpe"])
def test_other_formats(tmp_path, name):
    tok, path = other_format(name, tmp_path), tmp_path / "t.json"
    texts = [text for text in PLAIN if name != "bert" or "항" not in text]
    if differences := save.write(tok.runtime.spec, path, normalize_all):
        with pytest.warns(piecemill.ConversionWarning, match="differs from its source on"):
            tok.save(path)
    assert bool(differences) == (name != "tiktoken")
    saved, expected = opened(path), tok.encode_batch(texts).tolist()
    assert [saved.encode(text).ids for text in texts] == expected
    assert piecemill.load(path).encode_batch(texts).tolist() == expected
    assert saved.decode(expected[2]) == tok.decode(expected[2])
    if name != "bert":
        assert saved.get_vocab() == tok.vocab
    assert in_tokenizers_1(path, texts)[0] == expected


def test_a_rank_file_converts_exactly(tmp_path):
    tok = other_format("tiktoken", tmp_path).with_tokens(["tide"])
    tok.save(tmp_path / "t.json")
    saved = opened(tmp_path / "t.json")
    for text in TEXTS:
        assert saved.encode(text).ids == tok.encode(text, parse_special=True)


def test_a_folder_keeps_roles_and_other_settings(tmp_path):
    tok = other_format("unigram", tmp_path)
    folder = tmp_path / "new" / "folder"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", piecemill.ConversionWarning)
        tok.save(f"{folder}/")
        (folder / "tokenizer_config.json").write_text('{"chat_template": "kept"}')
        tok.save(folder)
    again = piecemill.load(folder)
    assert (again.bos_id, again.eos_id, again.pad_id, again.unk_id) == (1, 2, None, 0)
    assert json.loads((folder / "tokenizer_config.json").read_text())["chat_template"] == "kept"


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "t.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"t\.json"):
        support.load("minilm").save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.json", "old")]


def test_scores_are_formatted_for_an_inexact_parser():
    values = np.append(-20 * np.random.default_rng(0).random(3000), [0, -0.0, 1e30, -3e38, 1e-45])
    texts, inexact = format_scores(values.tobytes())
    wrong = [id for id, text in enumerate(texts) if serde_float(text.encode()) != values[id]]
    assert wrong == inexact
    assert len(inexact) < 10
    assert json.loads(f"[{','.join(texts)}]") == pytest.approx(values.tolist(), rel=1e-15)


def test_a_live_object_keeps_the_scores_that_it_holds(tmp_path):
    score = next(s for s in np.arange(1, 999) / -97 if serde_float(b"%r" % float(s)) < s)
    pieces = [("?", 0.0), ("aa", float(score)), ("a", float(score) / 2)]
    live = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0))
    tok = piecemill.load(live)
    assert np.frombuffer(tok.runtime.spec.model.scores).tolist() == [score for _, score in pieces]
    tok.save(tmp_path / "t.json")
    assert tok.encode("aa") == live.encode("aa").ids == opened(tmp_path / "t.json").encode("aa").ids
    assert (
        piecemill.load(tmp_path / "t.json").runtime.spec.model.scores
        == tok.runtime.spec.model.scores
    )


def test_a_transformers_object():
    transformers = pytest.importorskip("transformers")
    live = transformers.AutoTokenizer.from_pretrained(support.model_path("minilm").parent)
    live.add_tokens(["tide turns"])
    live.add_special_tokens({"pad_token": "<new pad>"})
    tok = piecemill.load(live)
    assert (tok.pad_id, tok.model_max_length) == (live.pad_token_id, 512)
    assert tok.encode_batch(TEXTS, parse_special=True).tolist() == live(TEXTS)["input_ids"]
    with pytest.raises(piecemill.LoadError, match=r"ByT5Tokenizer: .*Python code"):
        piecemill.load(transformers.ByT5Tokenizer())


def test_objects_that_cannot_be_read():
    live = tokenizers.Tokenizer(tokenizers.models.BPE())
    live.normalizer = tokenizers.normalizers.Normalizer.custom(object())
    with pytest.raises(piecemill.LoadError, match="cannot be serialized"):
        piecemill.load(live)
    with pytest.raises(TypeError, match="not int"):
        piecemill.load(5)


def test_convert(tmp_path):
    (ranks := tmp_path / "r.tiktoken").write_bytes(rank_file(small_ranks()))
    options = ["--pattern", "gpt2", "--special-token", "<a>=3005"]
    target = str(tmp_path / "t.json")
    done = CliRunner().invoke(commands, ["convert", "-m", str(ranks), "-o", target, *options])
    assert (done.exit_code, done.output) == (0, "")
    assert opened(target).encode(" the<a>").ids == [262, 3005]
    done = CliRunner().invoke(commands, ["convert", str(hub_file("t5", "spiece.model")), target])
    assert done.exit_code == 0
    assert "decomposed Vietnamese" in done.stderr
    assert CliRunner().invoke(commands, ["convert", target]).exit_code == 2
