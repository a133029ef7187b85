"""The core cuts text into chunks for speed. No choice of cut points may change the ids."""

import base64
import json
import random

import pytest
import random_tokenizers as make
from msgspec.structs import replace
from samples import gguf_file, hub_file, original_file
from support import MODELS, from_json, load, model_path, splices
from tokenizers import Tokenizer

import piecemill
from piecemill.calls.options import Options
from piecemill.spec import normalizers as n

LEGACY_NORMALIZERS = [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
]


def check_every_cut(tok, text, rng):
    """Cut at each cut point alone, at all of them, and at some. Returns how many there are."""
    for parse in (True, False):
        encoder, _ = tok.runtime.bind(False, Options(parse_special=parse))
        points = encoder.cut_points(text)
        some = [at for at in points if rng.random() < 0.3]
        for as_threads in (False, True):
            try:
                whole = encoder.encode_cut(text, [], as_threads)
            except ValueError:
                continue  # The model cannot encode the text.
            for cuts in (*([at] for at in points), points, some):
                assert encoder.encode_cut(text, cuts, as_threads) == whole, (ascii(text), cuts)
    return len(points)


def with_other_formats_rules(spec, rng):
    """Add options that only SentencePiece and GGUF files can have."""
    when = rng.choice(["nonempty", "nonblank", "always"])
    steps = [
        n.Trim(rng.choice(["", " ", "▁a"]), rng.choice(["", " ", "▁b"])),
        n.Prepend(rng.choice(" ▁a"), when),
        n.Append(" ", when),
        n.LongestMatchMap(base64.b64decode(make.charsmap()), ("ab", "1 2")),
        n.MapCharacters(((1, 1),), ((ord("b"), "c d"),), ((ord("中"), ord("中")),)),
    ]
    normalizers = list(spec.normalizers)
    for step in rng.sample(steps, rng.randrange(3)):
        normalizers.insert(rng.randint(0, len(normalizers)), step)
    first = [n.Prepend(" ", "first")] * (rng.random() < 0.2)
    return replace(spec, normalizers=(*first, *normalizers), longest_added_first=rng.random() < 0.5)


def check_random_pipelines(seeds, folder):
    cuts = 0
    for seed in seeds:
        rng = random.Random(seed)
        tok = from_json(folder, make.document(rng))
        if rng.random() < 0.3:
            tok = piecemill.Tokenizer(with_other_formats_rules(tok.runtime.spec, rng))
        added = [token.content for token in tok.runtime.spec.added_tokens]
        for _ in range(12):
            parts = (make.text(rng, 7) + rng.choice([*added, "", " a "]) for _ in range(10))
            cuts += check_every_cut(tok, "".join(parts), rng)
    assert cuts > 10 * len(seeds)


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_random_pipelines(first, tmp_path):
    check_random_pipelines(range(first, first + 50), tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(400, 8000, 200))
def test_many_more_random_pipelines(first, tmp_path):
    check_random_pipelines(range(first, first + 200), tmp_path)


def legacy_llama(folder):
    """Mistral with the stages that Llama 2 was published with."""
    document = json.loads(model_path("mistral").read_bytes())
    document["pre_tokenizer"] = None
    document["normalizer"] = {"type": "Sequence", "normalizers": LEGACY_NORMALIZERS}
    return from_json(folder, document)


OTHERS = {
    "legacy": legacy_llama,
    "mistral.model": lambda _: piecemill.load(original_file("mistral")),
    "spiece.model": lambda _: piecemill.load(hub_file("t5", "spiece.model")),
    "llama.gguf": lambda _: piecemill.load(gguf_file("mistral")),
    "bert.gguf": lambda _: piecemill.load(gguf_file("bert")),
}


@pytest.mark.parametrize("name", [*MODELS, *OTHERS])
@pytest.mark.parametrize("extra", [[], ["tide", "潮水", "a.m."]])
def test_real_models(name, extra, tmp_path):
    tok = OTHERS[name](tmp_path) if name in OTHERS else load(name)
    tok, rng = tok.with_tokens(extra) if extra else tok, random.Random(0)
    added = [token.content for token in tok.runtime.spec.added_tokens]
    added = [*added[:3], *added[-3:], "-" * 9, "0" * 7]
    cuts = 0
    for seed in range(25):
        parts = (
            part[:20] + rng.choice(added) + rng.choice(["", " ", "\n", "é"])
            for part in splices(8, seed)
        )
        cuts += check_every_cut(tok, "".join(parts), rng)
    assert cuts > 100


@pytest.mark.parametrize("words", [1199, 6553, 13106])
def test_text_behind_an_added_token_gets_its_space(words, tmp_path):
    tok, theirs = legacy_llama(tmp_path), Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for shift in range(12):
        text = "word " * words + "h" * shift + "</s>\n<|user|>\n" + "word " * 14000
        expected = theirs.encode(text).ids
        assert tok.encode(text, parse_special=True) == expected
        assert tok.encode(text, parse_special=True, max_length=words + 9) == expected[: words + 9]


def test_no_cut_where_a_replacement_brings_neighbours_together(tmp_path):
    steps = [{"type": "Replace", "pattern": {"String": "x"}, "content": ""}, {"type": "NFC"}]
    document = {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    }

    def cut_points():
        return (
            from_json(tmp_path, document)
            .runtime.bind(False, Options())
            .encoder.cut_points("ab cd ef gh")
        )

    assert cut_points() == []
    steps.reverse()
    assert {2, 5, 8} <= set(cut_points())


@pytest.mark.parametrize("name", ["llama3", "llama4", "gpt2"])
@pytest.mark.parametrize("row", ["0.125,7.5\n", '{"a":"b"},'])
def test_tables_and_json_with_no_spaces_have_cut_points(name, row):
    assert check_every_cut(load(name), row * 8, random.Random(0)) >= 8


def test_a_normalizer_that_joins_whitespace_keeps_cut_points(tmp_path):
    document = json.loads(model_path("gpt2").read_bytes())
    joining = {"type": "Replace", "pattern": {"Regex": r"\s+"}, "content": " "}
    steps = [{"type": "NFC"}, joining, {"type": "Lowercase"}]
    tok = from_json(tmp_path, document | {"normalizer": {"type": "Sequence", "normalizers": steps}})
    theirs = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert check_every_cut(tok, "High \t tide\n\nat six\u3000o'clock", random.Random(0)) >= 3
    for text in splices(200):
        ours, expected = tok.encode_with_offsets(text, parse_special=True), theirs.encode(text)
        assert (ours.ids.tolist(), [*map(tuple, ours.offsets.tolist())]) == (
            expected.ids,
            expected.offsets,
        )
