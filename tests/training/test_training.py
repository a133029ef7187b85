"""Properties that a trained tokenizer must have, for every kind of model."""

import json
import random
import re
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pytest
import tokenizers
from samples.files import train_sentencepiece
from support import OWN_TEXTS, awkward_texts, prose, splices

import piecemill

MODELS = ["bpe", "unigram", "sentencepiece-bpe"]
ON_CHARACTERS = MODELS[1:]


@cache
def lines():
    return [line for line in prose().split("\n") if line.strip()] + splices(1500, 1, OWN_TEXTS)


@cache
def trained(model, vocab_size=1500, **options):
    return piecemill.train(lines(), model=model, vocab_size=vocab_size, **options)


def saved(tok, folder):
    tok.save(folder / "tokenizer.json")
    return folder / "tokenizer.json"


def learned(tok):
    return [token for token in tok.vocab if not re.fullmatch("<0x..>|<unk>|</?s>", token)]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((model, {}) for model in MODELS),
        ("bpe", {"pattern": "o200k", "special_tokens": ("<|endoftext|>", "＜終＞")}),
        ("bpe", {"pattern": r"\S+|\s+", "normalization": "nfc"}),
        *((model, {"byte_fallback": False, "split_digits": True}) for model in ON_CHARACTERS),
        *(
            (model, {"split_by_script": False, "character_coverage": 0.9})
            for model in ON_CHARACTERS
        ),
        *(
            (model, {"normalization": "identity", "remove_extra_whitespace": False})
            for model in ON_CHARACTERS
        ),
        ("unigram", {"normalization": "nmt_nfkc_cf", "special_tokens": ("the", "<mask>", "ß")}),
    ],
)
def test_saved_file_gives_the_same_ids_in_tokenizers(model, options, tmp_path):
    tok = trained(model, **options)
    assert tok.vocab_size == len(tok.vocab) == 1500
    path = saved(tok, tmp_path)
    theirs, again = tokenizers.Tokenizer.from_file(str(path)), piecemill.load(path)
    assert theirs.get_vocab() == dict(tok.vocab)
    texts = [*awkward_texts(), *splices(300), *lines()[:300], "-" * 77 + "0" * 45]
    expected = [encoding.ids for encoding in theirs.encode_batch(texts)]
    assert tok.encode_batch(texts, parse_special=True).tolist() == expected
    assert again.encode_batch(texts).tolist() == tok.encode_batch(texts).tolist()
    assert tok.decode_batch(expected) == theirs.decode_batch(expected)


@pytest.mark.parametrize("model", MODELS)
def test_threads_and_the_order_of_texts_change_nothing(model, tmp_path):
    expected = saved(trained(model), tmp_path).read_bytes()
    shuffled = random.Random(0).sample(lines(), len(lines()))
    for threads, texts in ((1, lines()), (7, iter(shuffled))):
        tok = piecemill.train(texts, model=model, vocab_size=1500, threads=threads)
        assert saved(tok, tmp_path).read_bytes() == expected


@pytest.mark.parametrize("model", MODELS)
def test_any_text_round_trips_and_stays_text(model):
    lossless = {"normalization": "identity", "remove_extra_whitespace": False}
    tok = trained(model, special_tokens=("<mask>", "the"), **({} if model == "bpe" else lossless))
    specials = {tok.token_to_id(name) for name in ("<mask>", "the", "<s>", "</s>", "<unk>")}
    for text in [*awkward_texts(), *splices(300), "<0x41><0xFF> bathe <mask>"]:
        assert specials.isdisjoint(ids := tok.encode(text))
        assert tok.decode(ids) == (text if model == "bpe" else text.replace("▁", " "))


def test_text_that_spells_a_byte_token_stays_text_even_if_training_never_saw_it():
    tok = piecemill.train(["абв абг абв"], model="unigram", vocab_size=284)
    assert tok.decode(tok.encode("<0x41>")) == "<0x41>"


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("texts", [OWN_TEXTS * 2, ["a"], [], ["", " "]])
def test_a_size_out_of_reach_names_the_reachable_one(model, texts):
    with pytest.raises(ValueError, match=r"vocab_size is 50000, .* at most (\d+)") as caught:
        piecemill.train(texts, model=model, vocab_size=50_000)
    most = int(re.search(r"at most (\d+)", str(caught.value))[1])
    assert len(piecemill.train(texts, model=model, vocab_size=most).vocab) == most
    with pytest.raises(ValueError, match=f"at most {most};"):
        piecemill.train(texts, model=model, vocab_size=most + 1)


@pytest.mark.parametrize("model", ON_CHARACTERS)
def test_a_size_too_small_for_the_characters_names_the_least(model):
    with pytest.raises(ValueError, match=r"need at least (\d+)") as caught:
        piecemill.train(OWN_TEXTS, model=model, vocab_size=270)
    least = int(str(caught.value).split()[-1])
    tok = piecemill.train(OWN_TEXTS, model=model, vocab_size=least)
    assert {len(token) for token in learned(tok)} == {1}


@pytest.mark.parametrize("model", ON_CHARACTERS)
def test_piece_rules(model):
    def some(pattern, **options):
        return any(re.search(pattern, token) for token in learned(trained(model, **options)))

    assert not some(".▁")
    assert some(r"\d\d")
    assert not some(r"\d.|.\d", split_digits=True)
    assert not some("[a-z][.,]")
    assert some("[a-z][.,]", split_by_script=False)
    assert some(".{9}")
    assert not some(".{17}")
    assert not some(".{5}", max_piece_length=4)
    assert not some("[A-Z]{2}", normalization="nfkc_cf")


@pytest.mark.parametrize("model", ON_CHARACTERS)
def test_coverage_leaves_rare_characters_to_bytes_or_the_unknown_id(model):
    texts = ["ab ab abc"] * 100 + ["é"]
    size = {"unigram": 283, "sentencepiece-bpe": 265}[model]
    tok = piecemill.train(texts, model=model, vocab_size=size, character_coverage=0.99)
    assert [tok.id_to_token(id) for id in tok.encode("é")] == ["▁", "<0xC3>", "<0xA9>"]
    options = {"model": model, "vocab_size": 9, "byte_fallback": False}
    assert piecemill.train(texts, character_coverage=0.99, **options).encode("é")[-1] == 0
    assert "é" in piecemill.train(texts, character_coverage=1, **options).vocab


def test_unigram_recovers_the_pieces_that_made_the_text():
    rng = random.Random(0)
    pieces = sorted({"".join(rng.choices("abcdefghijkl", k=rng.randint(3, 6))) for _ in range(30)})
    weights = np.arange(1, len(pieces) + 1) / sum(range(len(pieces) + 1))
    texts = ["".join(rng.choices(pieces, weights, k=12)) for _ in range(3000)]
    size = 3 + 13 + len(pieces)
    tok = piecemill.train(texts, model="unigram", vocab_size=size, byte_fallback=False)
    assert sorted(token for token in learned(tok) if len(token) > 1) == pieces
    scores = np.frombuffer(tok.runtime.spec.model.scores)[[tok.vocab[piece] for piece in pieces]]
    # One token in 13 is the marker.
    assert np.exp(scores) == pytest.approx(weights * 12 / 13, abs=0.004)


def test_unigram_needs_as_few_tokens_as_sentencepiece():
    sentencepiece = pytest.importorskip("sentencepiece")
    texts, held_out = [t for i, t in enumerate(lines()) if i % 10], lines()[::10]
    options = {"vocab_size": 1500, "byte_fallback": True}
    home = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece(texts, **options))
    theirs = home.encode(held_out)
    ours = piecemill.train(texts, model="unigram", **options).count_batch(held_out)
    assert ours.sum() <= 1.01 * sum(map(len, theirs))


@pytest.mark.parametrize("model", MODELS)
def test_one_huge_word(model):
    text = "".join(random.Random(0).choices("ab", k=100_000)) + "c" * 100_000
    tok = piecemill.train([text], model=model, vocab_size=400)
    assert tok.decode(ids := tok.encode(text)) == text
    assert len(ids) < len(text) / 4


def test_roles(tmp_path):
    tok = trained("unigram", special_tokens=("<pad>", "<s>"))
    assert (tok.unk_id, tok.bos_id, tok.eos_id, tok.pad_id) == (0, 1, 2, 3)
    assert trained("bpe", 300, special_tokens=("<a>", "<|endoftext|>")).eos_id == 1
    trained("bpe", 300, special_tokens=("<|endoftext|>",), eos_token="<stop>").save(tmp_path)
    assert piecemill.load(tmp_path).encode("", eos=True) == [1]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "names",
    [
        {"bos": "<s>", "eos": "</s>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask>"},
        {"pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"},
    ],
)
def test_roles_reach_transformers(model, names, tmp_path):
    transformers = pytest.importorskip("transformers")
    trained(model, special_tokens=tuple(names.values())).save(tmp_path)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert {role: getattr(theirs, f"{role}_token") for role in names} == names


def test_extending_gives_only_the_roles_that_are_free(tmp_path):
    old = trained("bpe", 300, special_tokens=("[MASK]",))
    piecemill.train(lines(), extend=old, vocab_size=310, special_tokens=["<mask>", "<sep>"]).save(
        tmp_path
    )
    settings = json.loads((tmp_path / "tokenizer_config.json").read_bytes())
    assert (settings["mask_token"], settings["sep_token"]) == ("[MASK]", "<sep>")


@pytest.mark.parametrize("model", ON_CHARACTERS)
@pytest.mark.parametrize("normalization", [None, "nmt_nfkc", "nmt_nfkc_cf"])
@pytest.mark.parametrize("byte_fallback", [True, False])
def test_kept_whitespace_survives(model, normalization, byte_fallback, tmp_path):
    (path := tmp_path / "a.txt").write_text(prose()[:40_000] + "\t", "utf-8")
    options = {"normalization": normalization, "byte_fallback": byte_fallback}
    tok = piecemill.train(
        path, model=model, vocab_size=600, remove_extra_whitespace=False, **options
    )
    text = "  def f():\n\treturn  1 \n\n"
    assert tok.decode(tok.encode(text)) == text
    assert "\n" in tok.vocab
    assert tok.encode("ﬁ") == tok.encode("fi")
    assert (tok.encode("a\x01\u200bb") == tok.encode("a b")) == bool(normalization)
    theirs = tokenizers.Tokenizer.from_file(str(saved(tok, tmp_path)))
    for each in (text, *OWN_TEXTS):
        assert theirs.encode(each).ids == tok.encode(each, parse_special=True)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": "wordpiece"}, ValueError, "model must be one of"),
        ({"vocab_size": 100}, ValueError, "need at least 256"),
        ({"vocab_size": 1e4}, TypeError, "vocab_size must be an int"),
        ({"vocab_size": 10**9}, ValueError, "the limit is"),
        ({"pattern": "cl10k"}, ValueError, "one of gpt2"),
        ({"pattern": "(a"}, ValueError, r"\(a"),
        ({"special_tokens": "<s>"}, TypeError, "a list of str"),
        ({"special_tokens": [""]}, ValueError, "is empty"),
        ({"special_tokens": ["a"]}, ValueError, "'a' cannot be a special token"),
        ({"split_digits": True}, ValueError, "split_digits does not apply to byte-level"),
        ({"byte_fallback": False}, ValueError, "byte_fallback does not apply"),
        ({"model": "unigram", "pattern": "gpt2"}, ValueError, "pattern does not apply"),
        ({"model": "unigram", "character_coverage": 99.95}, ValueError, "between 0 and 1"),
        ({"model": "unigram", "normalization": "nmt"}, ValueError, "normalization must be one of"),
        ({"model": "unigram", "backend": "python"}, ValueError, "only the compiled core"),
        ({"extend": "gpt2"}, TypeError, "extend must be a piecemill.Tokenizer"),
    ],
)
def test_bad_options_fail_before_any_text_is_read(options, error, message):
    texts = iter(["untouched"])
    with pytest.raises(error, match=message):
        piecemill.train(texts, **{"vocab_size": 300, **options})
    assert next(texts) == "untouched"


def test_bad_texts_are_named(backend):
    def train(texts):
        piecemill.train(texts, vocab_size=257, backend=backend)

    with pytest.raises(TypeError, match=r"Path\(name\) for a file"):
        train("corpus.txt")
    with pytest.raises(TypeError, match=r"row 2 .* not NoneType"):
        train(["a", "b", None])
    with pytest.raises(ValueError, match=r"row 70000 .* lone surrogate"):
        train([""] * 70_000 + ["a\ud800"])


def test_columns_are_texts():
    pyarrow, pandas = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    texts = lines()[:200]
    expected = piecemill.train(texts, vocab_size=400).vocab
    for column in (np.array(texts), pyarrow.array(texts), pandas.Series(texts)):
        assert piecemill.train(column, vocab_size=400).vocab == expected


def test_too_many_distinct_words_are_refused(monkeypatch):
    monkeypatch.setattr("piecemill.base.limits.TRAINING_WORD_BYTES", 1000)
    with pytest.raises(ValueError, match="distinct words pass 1000 bytes"):
        piecemill.train(lines(), vocab_size=300)


def test_progress_goes_to_standard_error_only_when_wanted(capsys):
    piecemill.train(lines()[:99], vocab_size=300)
    assert capsys.readouterr() == ("", "")
    for model, stage in (("bpe", "merging: 100%"), ("unigram", "pruning: 100%")):
        piecemill.train(lines()[:99], model=model, vocab_size=400, progress=True)
        out, err = capsys.readouterr()
        assert (out, "counting words" in err, stage in err) == ("", True, True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_training(tmp_path):
    letters = np.random.default_rng(0).integers(97, 123, (60_000, 100), np.uint8)
    letters[:, -1] = 10
    (tmp_path / "in.txt").write_bytes(letters.tobytes())
    arguments = [
        "train",
        "in.txt",
        "-m",
        "unigram",
        "--vocab-size",
        "400",
        "-o",
        "out.json",
        "--progress",
    ]
    command = [sys.executable, "-m", "piecemill", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        shown = b""
        while b"pruning" not in shown and (more := process.stderr.read1()):
            shown += more
        time.sleep(0.05)
        process.send_signal(2)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


def test_scores_in_the_file_mean_the_same_to_any_json_reader(tmp_path):
    tok = trained("unigram")
    rows = json.loads(saved(tok, tmp_path).read_bytes())["model"]["vocab"]
    assert [score for _, score in rows] == np.frombuffer(tok.runtime.spec.model.scores).tolist()
