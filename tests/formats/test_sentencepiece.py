"""SentencePiece models give `sentencepiece`'s ids and text."""

import pickle
import random
from functools import cache

import pytest
import samples
import sentencepiece
import support
from format_files import mixtures, trained_sentencepiece
from samples.files import CONTROL, UNUSED, model_proto

import piecemill
from piecemill.formats import columns
from piecemill.formats import sentencepiece as reader

USERS = ("<sep>", "the", "▁of▁", "ﬁ", "..", "...", "a b", "\n")
OPTIONS = {
    "default": {},
    "bytes": {"byte_fallback": True, "normalization_rule_name": "identity"},
    "llama": {
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    },
    "symbols": {"user_defined_symbols": USERS, "control_symbols": ("<cls>", "§"), "pad_id": 3},
    "no prefix": {"add_dummy_prefix": False, "normalization_rule_name": "nmt_nfkc_cf"},
    "all spaces": {"remove_extra_whitespaces": False, "unk_surface": "?", "bos_id": -1},
    "neither": {"add_dummy_prefix": False, "remove_extra_whitespaces": False},
    "suffix": {"treat_whitespace_as_suffix": True},
    "suffix, all spaces": {"treat_whitespace_as_suffix": True, "remove_extra_whitespaces": False},
    "phrases": {"split_by_whitespace": False, "unk_id": 5, "unk_piece": "[UNK]"},
}
EDGES = ["\x01", "\x01 ", " \t\u3000", "▁", " ▁ ", "a▁", "▁a ▁ b", "<sep>the of a b...", "<cls>§"]
TEXTS = [*support.OWN_TEXTS, *EDGES, *mixtures(60), *support.splices(60, texts=EDGES + list(USERS))]


@cache
def real(name):
    path = samples.original_file(name)
    return piecemill.load(path), sentencepiece.SentencePieceProcessor(model_file=str(path))


def loaded(folder, data, backend="native"):
    (folder / "m.model").write_bytes(data)
    return piecemill.load(folder / "m.model", backend=backend)


def assert_same(folder, data):
    home = sentencepiece.SentencePieceProcessor(model_proto=data)
    native, reference = loaded(folder, data), loaded(folder, data, "python")
    for text in TEXTS:
        assert native.encode(text) == home.encode(text), text
        ours, plain = native.encode_with_offsets(text), reference.encode_with_offsets(text)
        assert list(ours.ids) == list(plain.ids) == home.encode(text), text
        assert ours.offsets.tolist() == plain.offsets.tolist(), text
    long = support.prose()[:150_000] + " ".join(TEXTS)
    assert native.encode(long) == home.encode(long)
    assert_decodes_alike(home, native, reference)
    roles = (native.bos_id, native.eos_id, native.pad_id, native.unk_id)
    expected = (home.bos_id(), home.eos_id(), home.pad_id(), home.unk_id())
    assert roles == tuple(None if id < 0 else id for id in expected)


def assert_decodes_alike(home, *ours):
    rng = random.Random(0)
    rare = [*range(8), home.piece_to_id("▁"), *home.encode("é漢🙂")]
    for _ in range(150):
        ids = [
            rng.choice(rare) if rng.random() < 0.6 else rng.randrange(len(home))
            for _ in range(rng.randint(0, 6))
        ]
        for tok in ours:
            assert tok.decode(ids) == home.decode(ids), ids
            stream = tok.decode_stream()
            assert "".join(map(stream.step, ids)) + stream.flush() == home.decode(ids), ids


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_trained_options(tmp_path, model_type, options):
    assert_same(tmp_path, trained_sentencepiece(model_type=model_type, **options))


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize("change", ["unused", "control", "ties", "unescaped"])
def test_edited_models(tmp_path, model_type, change):
    proto = model_proto(trained_sentencepiece(model_type=model_type))
    rng = random.Random(1)
    for piece in proto.pieces[3:]:
        if change == "ties":
            piece.score = rng.choice((0.0, -0.0, -1.0, -2.0, -3.0))
        elif change == "unescaped":
            piece.piece = piece.piece.replace("▁", " ")
        elif rng.random() < 0.2:
            piece.type = UNUSED if change == "unused" else CONTROL
    proto.normalizer_spec.escape_whitespaces = change != "unescaped"
    assert_same(tmp_path, proto.SerializeToString())


@pytest.mark.parametrize("name", ["xlmr", "t5", "mistral"])
def test_real_models(name):
    tok, home = real(name)
    texts = support.awkward_texts() + support.splices(500)
    # Twice, the second time from the word cache.
    for _ in range(2):
        assert tok.encode_batch(texts).tolist() == home.encode(texts, num_threads=1)
    for text in texts[:200]:
        ids = home.encode(text)
        assert tok.encode(text, max_length=5) == ids[:5], text
        assert tok.encode(text, max_length=5, truncation_side="left") == ids[-5:], text
    assert_decodes_alike(home, tok)


@pytest.mark.parametrize("name", ["xlmr", "t5", "mistral"])
def test_long_text_where_rounding_decides(name):
    tok, home = real(name)
    rng = random.Random(2)
    words = support.prose().split()[:40_000]
    for index in range(0, len(words), 9):
        words[index] = rng.choice("-.0=_a") * rng.randint(2, 24)
    text = " ".join(words)
    ids = home.encode(text)
    assert tok.encode(text) == tok.encode(text) == list(tok.encode_with_offsets(text).ids) == ids
    assert tok.encode(text, max_length=30_000) == ids[:30_000]
    assert tok.encode(text, max_length=300, truncation_side="left") == ids[-300:]
    assert tok.count(text) == len(ids)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["xlmr", "t5", "mistral"])
@pytest.mark.parametrize("corpus", support.CORPORA)
def test_corpora(name, corpus):
    tok, home = real(name)
    texts = samples.corpus(corpus)
    texts = [*texts, "\n".join(texts)[:1_500_000]]
    for text, ids in zip(texts, tok.encode_batch(texts), strict=True):
        assert ids.tolist() == home.encode(text)


def test_control_pieces_come_from_text_only_on_request(tmp_path, backend):
    tok = loaded(tmp_path, trained_sentencepiece(model_type="unigram"), backend)
    assert tok.eos_id not in tok.encode("a</s>")
    assert tok.encode("a</s>", parse_special=True) == [*tok.encode("a"), tok.eos_id]
    assert tok.encode("a", bos=True) == [tok.bos_id, *tok.encode("a")]


def test_the_scanner_equals_the_python_reader(monkeypatch):
    proto = model_proto(trained_sentencepiece(model_type="bpe", **OPTIONS["symbols"]))
    proto.pieces[400].piece = "long" * 50
    data = proto.SerializeToString()
    scanned = reader.read(data)
    for module in (reader, columns):
        monkeypatch.setattr(module, "HAS_CORE", False)
    assert reader.read(data) == scanned


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda p: setattr(p.trainer_spec, "model_type", 3), "model type 'word'"),
        (lambda p: setattr(p.trainer_spec, "model_type", 4), "model type 'char'"),
        (lambda p: setattr(p.trainer_spec, "byte_fallback", True), "256 byte pieces"),
        (lambda p: setattr(p.pieces[9], "piece", p.pieces[8].piece), "duplicate token"),
        (lambda p: setattr(p.pieces[9], "piece", ""), "piece 9 is empty"),
        (lambda p: setattr(p.pieces[9], "score", float("nan")), "score of token 9"),
        (lambda p: setattr(p.pieces[0], "type", CONTROL), "one unknown piece"),
        (lambda p: setattr(p.denormalizer_spec, "precompiled_charsmap", b"x"), "character map"),
        (
            lambda p: setattr(p.normalizer_spec, "precompiled_charsmap", b"\xff" * 9),
            "character map",
        ),
        (lambda p: p.ClearField("normalizer_spec"), "cut off"),
    ],
)
def test_refusals(tmp_path, backend, edit, cause):
    proto = model_proto(trained_sentencepiece(model_type="unigram"))
    edit(proto)
    with pytest.raises(piecemill.LoadError, match=f"m.model: .*{cause}"):
        loaded(tmp_path, proto.SerializeToString(), backend)


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_denormalization_rules(tmp_path, backend, model_type):
    rules = {
        "th": "þ",
        "the": "ye",
        "e t": "_",
        "é": "e",
        " a ": " one ",
        "]": "\\",
        "潮水": "tide",
    }
    points = [[" ".join(f"{ord(c):X}" for c in text) for text in row] for row in rules.items()]
    (tmp_path / "rules.tsv").write_text("".join("\t".join(row) + "\n" for row in points))
    options = {"denormalization_rule_tsv": str(tmp_path / "rules.tsv"), "byte_fallback": True}
    data = trained_sentencepiece(model_type=model_type, **options)
    home = sentencepiece.SentencePieceProcessor(model_proto=data)
    tok, rng = pickle.loads(pickle.dumps(loaded(tmp_path, data, backend))), random.Random(0)
    assert tok.decode(tok.encode("see the path")) == "se_he paþ"
    rows = home.encode([*support.OWN_TEXTS, support.prose()[:2000]])
    rows += [rng.choices(range(700), k=8) for _ in range(100)]
    assert tok.decode_batch(rows) == home.decode(rows)
    for ids in rows:
        stream = tok.decode_stream()
        assert "".join(map(stream.step, ids)) + stream.flush() == home.decode(ids)
    assert tok.decode_bytes(rows[2]) == home.decode(rows[2]).encode()
    with pytest.warns(piecemill.ConversionWarning, match="denormalization"):
        tok.save(tmp_path / "saved.json")
    proto = model_proto(data)
    proto.denormalizer_spec.add_dummy_prefix = True
    with pytest.raises(piecemill.LoadError, match="denormalization rules with whitespace"):
        loaded(tmp_path, proto.SerializeToString(), backend)


@pytest.mark.parametrize("ends", [{}, {"add_bos": True}, {"add_bos": True, "add_eos": True}])
def test_a_processor(ends):
    data = trained_sentencepiece(model_type="unigram")
    home = sentencepiece.SentencePieceProcessor(model_proto=data, **ends)
    assert piecemill.load(home).encode_batch(support.OWN_TEXTS).tolist() == home.encode(
        support.OWN_TEXTS
    )


def test_processors_that_are_refused():
    data = trained_sentencepiece(model_type="unigram")
    for option in ("reverse", "enable_sampling"):
        with pytest.raises(piecemill.LoadError, match=f"{option}=True"):
            piecemill.load(sentencepiece.SentencePieceProcessor(model_proto=data, **{option: True}))
    with pytest.raises(piecemill.LoadError, match="no model"):
        piecemill.load(sentencepiece.SentencePieceProcessor())


@pytest.mark.parametrize("name", ["xlmr", "t5"])
def test_near_ties_are_right_for_any_running_score(name):
    path, rng = samples.original_file(name), random.Random(0)
    tok, home = piecemill.load(path), sentencepiece.SentencePieceProcessor(str(path))
    rules = [sign * n for sign in "-=0.x潮" for n in (3, 5, 11, 23, 70)]
    words = [*rules * 20, *samples.prose()[:9000].split()]
    # The longest texts exceed the running score at which SentencePiece resets it to zero.
    for count in [*range(1, 200), *[900] * 20, *[15_000] * 3]:
        text = " ".join(rng.choices(words, k=count))
        assert tok.encode(text) == home.encode(text)
    assert tok.encode_with_offsets(text).ids.tolist() == home.encode(text)
