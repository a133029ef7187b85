"""GGUF files give llama.cpp's ids.

The comparisons with `llama-tokenize` need it on the PATH. LLAMA_CPP_MODELS may name the `models`
folder of llama.cpp's source, for its own test vocabularies.
"""

import os
import re
import struct
import tracemalloc
from pathlib import Path

import pytest
import support
from format_files import mixtures, revealing_gguf, trained_sentencepiece
from samples import gguf_file, hub_file
from samples.files import (
    CONTROL,
    NORMAL,
    UNKNOWN,
    USER_DEFINED,
    bert_gguf,
    gguf_of_pieces,
    llama_tokenize,
    model_proto,
    pieces_of,
    write_gguf,
)
from samples.gguf_models import WITH_GGUF

import piecemill
from piecemill.formats import gguf
from piecemill.formats.gguf import metadata
from piecemill.formats.gguf.splits import RULES

MODELS = Path(os.getenv("LLAMA_CPP_MODELS", "no such folder"))
TEXTS = support.OWN_TEXTS + mixtures(150)
# llama.cpp has changed these pre-tokenizers since build 9222. Each now splits as its value does.
CHANGED = {"glm4": "llama3", "pixtral": "tekken"}
UNCHANGED = [name for name in RULES if name not in CHANGED]
ONE_NAME_EACH = sorted({RULES[name]: name for name in reversed(UNCHANGED)}.values())


def assert_expected_ids(tok, texts, ids):
    separator = "\n__ggml_vocab_test__\n"
    texts = texts.read_bytes().decode().removesuffix(separator).split(separator)
    rows = [[*map(int, line.split())] for line in ids.read_text().splitlines()]
    assert tok.encode_batch(texts, add_special_tokens=False).tolist() == rows


def assert_as_llama_cpp(path, texts, cut, reference=True):
    """Join the texts with the special token `cut`, so that one run encodes each separately."""
    text, tok = cut.join(texts), piecemill.load(path)
    if reference:
        plain = piecemill.load(path, backend="python").encode_with_offsets(text, parse_special=True)
        ours = tok.encode_with_offsets(text, parse_special=True)
        assert tok.encode(text, parse_special=True) == list(ours.ids) == list(plain.ids)
        assert ours.offsets.tolist() == plain.offsets.tolist()
    if (expected := llama_tokenize(path, text)) is None:
        pytest.skip("this llama-tokenize cannot load the file")
    # Unlike llama.cpp's library, the program adds EOS only where it adds BOS.
    opens = tok.encode("")[:1] == [tok.bos_id]
    assert tok.encode(text, parse_special=True, add_special_tokens=opens) == expected


def real_texts():
    return [text for name in support.CORPORA for text in support.corpus_sample(name, 40, 2000)]


@pytest.mark.parametrize(
    ("name", "pre"),
    [
        *((name, None) for name in WITH_GGUF),
        *(("gpt2", pre) for pre in ("falcon", "deepseek-coder", "deepseek-v3", "tekken", "gpt-4o")),
    ],
)
def test_real_vocabularies(name, pre):
    path = gguf_file(name, pre)
    added = piecemill.load(path).runtime.spec.added_tokens
    cut = next(
        token.content for token in added if token.special and "unk" not in token.content.lower()
    )
    texts = support.awkward_texts() + real_texts() + support.splices(500)
    assert_as_llama_cpp(path, texts, cut, reference=False)


@pytest.mark.parametrize("name", WITH_GGUF)
def test_plain_text_gets_the_ids_of_the_models_own_file(name):
    """Needs no llama.cpp. In a run of punctuation, the two files may break a tie differently."""
    texts = [
        " ".join(re.findall(r"\w+[.,]?", text))
        for text in support.corpus_sample("english", 40, 500)
    ]
    expected = support.oracle(name).encode_batch(texts, add_special_tokens=False)
    rows = piecemill.load(gguf_file(name)).encode_batch(texts, add_special_tokens=False)
    assert rows.tolist() == [encoding.ids for encoding in expected]


@pytest.mark.exhaustive
@pytest.mark.parametrize("path", sorted(MODELS.glob("*.gguf")), ids=lambda path: path.stem)
def test_further_vocabularies(path):
    tok = piecemill.load(path)
    if path.with_suffix(".gguf.inp").exists():
        assert_expected_ids(tok, path.with_suffix(".gguf.inp"), path.with_suffix(".gguf.out"))
    assert_as_llama_cpp(path, real_texts() + support.splices(500), "\n", reference=False)


@pytest.mark.parametrize("name", ONE_NAME_EACH)
def test_pre_tokenizers(tmp_path, name):
    path = revealing_gguf(tmp_path / "m.gguf", pre=name)
    assert_as_llama_cpp(path, [*mixtures(150), "the", "1" * 20, " " * 530 + "a"], "<|cut|>")


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", UNCHANGED)
def test_every_pre_tokenizer_name(tmp_path, name):
    path = revealing_gguf(tmp_path / "m.gguf", pre=name)
    assert_as_llama_cpp(path, ["the", *mixtures(1000, 1)], "<|cut|>", reference=False)


@pytest.mark.parametrize(("name", "twin"), CHANGED.items())
def test_names_that_have_changed(tmp_path, name, twin):
    ours, theirs = (
        revealing_gguf(tmp_path / f"{pre}.gguf", pre=pre, add_bos_token=False)
        for pre in (name, twin)
    )
    # Build 9222 does not yet treat a combining mark as a letter.
    text = re.sub("[\u0301\u093e]", "", "<|cut|>".join(["the", *mixtures(300)]))
    assert piecemill.load(ours).encode(text, parse_special=True) == llama_tokenize(theirs, text)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("deepseek-v3", ["123", "4", " ", "~ab", "é", "漢"]),
        ("afmoe", ["a", "1", "234", " ", "漢"]),
        ("superbpe", ["a ", "12", "345", "678"]),
        ("kimi-k2", ["漢漢", "aB's", " "]),
        ("gpt-4o", ["Éa", "B", "\u0301a"]),
        ("pixtral", ["1", "2", "e\u0301a", "B", "'s"]),
        ("tekken-num3", ["1", "234", "a", "12"]),
    ],
)
def test_known_cuts(tmp_path, name, words):
    tok = piecemill.load(revealing_gguf(tmp_path / "m.gguf", pre=name, add_bos_token=False))
    text = "".join(words)
    encoding, spans = tok.encode_with_offsets(text), {}
    for word, (start, end) in zip(encoding.word_ids, encoding.offsets.tolist(), strict=True):
        spans[word] = (spans.get(word, (start,))[0], end)
    assert [text[start:end] for start, end in spans.values()] == words


def llama_pieces():
    options = {"byte_fallback": True, "normalization_rule_name": "identity"}
    pieces = pieces_of(model_proto(trained_sentencepiece(model_type="bpe", **options)))
    users = ["ab", "bcd", "<|end|>", "<|user|>", "<|channel|>", "<PRE>", "<|endoftext|>"]
    return [row for row in pieces if row[0] not in users] + [(t, 0.0, USER_DEFINED) for t in users]


@pytest.mark.parametrize(
    "values", [{}, {"add_space_prefix": False, "add_eos_token": True}, {"name": "Phi-3-mini"}]
)
def test_llama_kind(tmp_path, values):
    path = gguf_of_pieces(tmp_path / "m.gguf", "llama", llama_pieces(), **values)
    marked = "abcd <|user|> \n\xa0x<|end|> <s> <PRE> <|channel|> <|endoftext|> y"
    assert_as_llama_cpp(path, [*TEXTS, marked], "<s>")
    assert piecemill.load(path).encode(marked) == llama_tokenize(path, marked, parse_special=False)


@pytest.mark.parametrize("prefix", [True, False])
@pytest.mark.parametrize("collapse", [True, False])
def test_t5_kind(tmp_path, prefix, collapse):
    proto = model_proto(hub_file("t5", "spiece.model").read_bytes())
    path = gguf_of_pieces(
        tmp_path / "m.gguf",
        "t5",
        [*pieces_of(proto)[:4000], ("<user>", 0.0, USER_DEFINED)],
        architecture="t5",
        add_space_prefix=prefix,
        remove_extra_whitespaces=collapse,
        precompiled_charsmap=proto.normalizer_spec.precompiled_charsmap,
    )
    assert_as_llama_cpp(path, [*TEXTS, " a<user> b ＜user＞", "-" * 50], "<pad>")
    assert piecemill.load(path).encode("") == [1]


def test_xlm_roberta(tmp_path):
    data = hub_file("xlmr", "sentencepiece.bpe.model").read_bytes()
    proto = model_proto(data)
    head = [("<s>", CONTROL), ("<pad>", CONTROL), ("</s>", CONTROL), ("<unk>", UNKNOWN)]
    path = gguf_of_pieces(
        tmp_path / "m.gguf",
        "t5",
        [(text, 0.0, type) for text, type in head] + pieces_of(proto)[3:60_000],
        architecture="bert",
        add_space_prefix=True,
        remove_extra_whitespaces=True,
        precompiled_charsmap=proto.normalizer_spec.precompiled_charsmap,
        add_bos_token=True,
        bos_token_id=0,
        padding_token_id=1,
        eos_token_id=2,
        unknown_token_id=3,
    )
    tok = piecemill.load(path)
    assert tok.encode("Hello world") == [0, 35378, 8999, 2]
    assert (tok.bos_id, tok.pad_id, tok.eos_id, tok.unk_id) == (0, 1, 2, 3)
    assert tok.decode(tok.encode("Hello world")) == "Hello world"
    assert tok.model_max_length == 512
    texts = [*support.awkward_texts(), support.prose()[:100_000]]
    assert_as_llama_cpp(path, texts, "<pad>", reference=False)


@pytest.mark.parametrize("more", [[], ["##▁", "##q▁q", "##\u166d"]])
def test_bert_kind(tmp_path, more):
    tokens = hub_file("bert", "vocab.txt").read_text("utf-8").split("\n")[:-1]
    path = bert_gguf(tmp_path / "m.gguf", tokens[:3000] + tokens[29_600:] + more)
    assert_as_llama_cpp(path, [*TEXTS, "a▁b ▁a a▁ aq▁q ǅa a\u166da a≠a"], "[SEP]")


@pytest.mark.exhaustive
@pytest.mark.parametrize("lacking", ["▁", "▁\u166d\U000111c9\uffff"])
def test_bert_kind_on_every_character(tmp_path, lacking):
    characters = [chr(point) for point in range(1, 0x30000) if not 0xD800 <= point < 0xE000]
    characters += ["\U000e0001", "\U000e0100", "\U000f0000", "\U0010ffff"]
    pieces = [c for c in characters if c not in lacking]
    tokens = ["[PAD]", *(f"[{n}]" for n in range(99)), "[UNK]", "[CLS]", "[SEP]"]
    path = bert_gguf(tmp_path / "m.gguf", tokens + pieces + [f"##{c}" for c in pieces])
    assert_as_llama_cpp(path, [f"a{c}a" for c in characters], " ", reference=False)


@pytest.mark.parametrize(("kind", "pre"), [("gemma4", ""), ("gpt2", "sarvam-moe")])
@pytest.mark.parametrize("spanning", [[], ["a \n"]])
def test_merges_on_characters(tmp_path, kind, pre, spanning):
    merges = [*spanning, "\n \n", "\n\n \n", "▁ a", "a b", "▁a b"]
    tokens = ["<bos>", *"ab▁\n", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [merge.replace(" ", "") for merge in merges]
    values = {"merges": merges, "token_type": [CONTROL] + [NORMAL] * (len(tokens) - 1)}
    path = write_gguf(tmp_path / "m.gguf", kind, tokens, pre=pre, bos_token_id=0, **values)
    tok, text = piecemill.load(path), "a\n\n\n ab\n\n\n\n\né"
    assert tok.decode(tok.encode(text)) == text
    assert_as_llama_cpp(path, [*TEXTS, text], "<bos>")


def test_a_repeated_merge_keeps_its_first_rank(tmp_path):
    tokens, merges = ["a", "b", "c", "ab", "bc"], ["a b", "b c", "a b"]
    path = write_gguf(tmp_path / "m.gguf", "gpt2", tokens, pre="gpt-2", merges=merges)
    assert piecemill.load(path).encode("abc") == [3, 2]


def test_only_the_metadata_is_read(tmp_path):
    path = revealing_gguf(tmp_path / "m.gguf", pre="gpt-2")
    expected = piecemill.load(path).encode("the tide")
    os.truncate(path, 2**30)
    tracemalloc.start()
    try:
        assert piecemill.load(path).encode("the tide") == expected
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_the_scanner_equals_the_python_reader(tmp_path, monkeypatch):
    path = revealing_gguf(tmp_path / "m.gguf", pre="qwen2")
    with path.open("rb") as file:
        scanned = gguf.read(file)
        monkeypatch.setattr(metadata, "_WINDOW", 100)
        assert gguf.read(file) == scanned
        monkeypatch.setattr(metadata, "HAS_CORE", False)
        assert gguf.read(file) == scanned


@pytest.mark.parametrize(
    ("kind", "values", "cause"),
    [
        ("gpt2", {"pre": "gpt-17", "merges": ["a b"]}, "pre-tokenizer 'gpt-17'"),
        ("gpt2", {"pre": "gpt-2"}, "no tokenizer.ggml.merges"),
        ("gpt2", {"pre": "gpt-2", "merges": ["a x"]}, "unknown token 'x'"),
        ("gemma4", {"merges": ["a b"]}, "BOS"),
        ("rwkv", {}, "kind 'rwkv'"),
        ("llama", {"scores": [0.5]}, "fewer scores"),
        ("llama", {"add_bos_token": "yes"}, "add_bos_token has the wrong type"),
        ("t5", {"normalizer.nfc": True}, "normalizer.nfc"),
        ("t5", {"precompiled_charsmap": b"\xff" * 9}, "character map"),
    ],
)
def test_refusals(tmp_path, kind, values, cause):
    path = write_gguf(tmp_path / "m.gguf", kind, ["a", "b", "ab"], **values)
    with pytest.raises(piecemill.LoadError, match=f"m.gguf: .*{cause}"):
        piecemill.load(path)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (struct.pack("<IQQ", 1, 0, 0), "version 1"),
        (struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (struct.pack("<IQQ", 3, 0, 0), "no tokenizer"),
        (struct.pack("<IQQ", 3, 0, 2**63), "past its end"),
        (struct.pack("<IQQQ", 3, 0, 1, 2**27), "limit"),
        (struct.pack("<IQQQIIQ", 3, 0, 1, 0, 9, 8, 2**24), "limit"),
    ],
)
def test_bad_headers_of_large_files(tmp_path, head, cause):
    (path := tmp_path / "m.gguf").write_bytes(b"GGUF" + head)
    os.truncate(path, 2**28)
    with pytest.raises(piecemill.LoadError, match=cause):
        piecemill.load(path)
