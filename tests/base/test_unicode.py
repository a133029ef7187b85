"""The Unicode tables, as the reference uses them, equal those inside `tokenizers`.

The quick run tries the code points around every boundary in a table. The exhaustive run tries all.
"""

import random
from itertools import chain

import numpy as np
import pytest
from samples.files import model_proto, train_sentencepiece
from tokenizers import Regex, normalizers, pre_tokenizers

from piecemill.base import unicode
from piecemill.base.unicode.sets import CharacterSet
from piecemill.reference.charsmap import Mapper
from piecemill.reference.normalize import normalizer
from piecemill.reference.split import pre_tokenizer
from piecemill.reference.text import Text
from piecemill.spec import normalizers as n
from piecemill.spec import pre_tokenizers as p
from piecemill.spec.regex_dialect.writer import CATEGORIES


@pytest.fixture(
    params=[False, pytest.param(True, marks=pytest.mark.exhaustive)], ids=["edges", "all"]
)
def probes(request):
    """Returns a function from the boundaries in a table to the characters to try."""

    def characters(*edges):
        points = np.concatenate([np.arange(256), *map(np.ravel, edges)])
        near = np.arange(0x110000) if request.param else np.unique(points[:, None] + [-1, 0, 1])
        return [chr(c) for c in near.tolist() if 0 <= c < 0xD800 or 0xE000 <= c < 0x110000]

    return characters


def batches(template, characters):
    for start in range(0, len(characters), 2000):
        yield "".join(template.replace("@", c) for c in characters[start : start + 2000])


def assert_normalizes_alike(ours, home, texts):
    normalize = normalizer([ours])
    for text in texts:
        assert normalize(Text.original(text)).string == home.normalize_str(text)


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms(probes, form):
    edges = unicode.mapping("compatibility")[0], unicode.classes("combining_class")[:, :2]
    characters = probes(*edges, [0x1100, 0x1112, 0x1161, 0x11A7, 0x11C2, 0xAC00, 0xD7A3])
    texts = batches(" @\u0334", characters)
    assert_normalizes_alike(getattr(n, form)(), getattr(normalizers, form)(), texts)


def test_marks_sort_and_compose():
    rng = random.Random(0)
    rows = unicode.classes("combining_class").tolist()
    marks = [chr(point) for first, last, _ in rows for point in range(first, last + 1)]
    pairs = [chr(a) + rng.choice(["", *marks]) + chr(b) for a, b, _ in unicode.compositions()]
    jamo = rng.choices("\u1100\u1112\u1161\u1175\u11a7\u11a8\u11c2가각\u0301", k=3000)
    texts = ["".join(rng.sample(marks, len(marks))), "".join(pairs), "".join(jamo)]
    assert_normalizes_alike(n.NFC(), normalizers.NFC(), texts)


@pytest.mark.parametrize(
    ("name", "tables"),
    [
        ("Lowercase", []),
        ("StripAccents", ["combining_mark"]),
        ("Nmt", ["nmt_deleted", "nmt_space"]),
        ("BertNormalizer", ["bert_control", "bert_chinese", "bert_mark", "whitespace"]),
    ],
)
def test_normalizers(probes, name, tables):
    characters = probes(unicode.mapping("lowercase")[0], *map(unicode.ranges, tables))
    texts = batches("@", characters)
    assert_normalizes_alike(getattr(n, name)(), getattr(normalizers, name)(), texts)


@pytest.mark.parametrize(
    ("ours", "home", "table"),
    [
        (p.BertPreTokenizer(), pre_tokenizers.BertPreTokenizer(), "punctuation"),
        (p.WhitespaceSplit(), pre_tokenizers.WhitespaceSplit(), "whitespace"),
        (p.Whitespace(), pre_tokenizers.Whitespace(), "word"),
        (p.Digits(True), pre_tokenizers.Digits(True), "numeric"),
        (p.UnicodeScripts(), pre_tokenizers.UnicodeScripts(), "script"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pre_tokenizers(probes, ours, home, table):
    edges = unicode.classes(table)[:, :2] if table == "script" else unicode.ranges(table)
    characters, split = probes(edges), pre_tokenizer([ours])
    for text in chain(batches("@", characters), batches("a@", characters)):
        expected = [word for word, _ in home.pre_tokenize_str(text)]
        assert [word.string for word in split(Text.original(text))] == expected


def test_regex_classes(probes):
    names = chain(CATEGORIES, *CATEGORIES.values())
    atoms = {name: rf"\p{{{name}}}" for name in names} | {"p:han": r"\p{Han}", "p:word": r"[\w]"}
    atoms |= {"whitespace": r"\s", "bare_word": r"\w", "posix_punct": "[[:punct:]]"}
    for name, atom in atoms.items():
        text = "".join(probes(unicode.ranges(name)))
        others = normalizers.Replace(Regex(rf"(?:(?!{atom})\O){{1,1000}}"), "")
        points = np.frombuffer(text.encode("utf-32-le"), "<u4")
        members = points[CharacterSet.of(unicode.ranges(name)).holds(points)]
        assert members.tobytes().decode("utf-32-le") == others.normalize_str(text), name


@pytest.fixture(scope="module")
def revealing_map(tmp_path_factory):
    """A character map that exposes graphemes: it drops the marks of any that these letters open."""
    rules = tmp_path_factory.mktemp("charsmap") / "rules.tsv"
    rules.write_text("".join(f"{ord(c):X}\t58\n" for c in "a\r©क\u1100\u1161\u11a8"))
    model = train_sentencepiece(["b c"], model_type="char", normalization_rule_tsv=str(rules))
    return model_proto(model).normalizer_spec.precompiled_charsmap


@pytest.mark.parametrize(
    "template",
    [
        "a@\n@a\u0300\n\r@\n",
        "\u0600@\u0600a\u0300\n@\u200d©\u0300\n©@\u200d©\u0300\n©@©\u0300\n",
        "@\u094dक\u0300\nक@क\u0300\nक\u094d@क\u0300\n",
        "@\u1100\u0300\n@\u1161\u0300\n@\u11a8\u0300\n",
    ],
    ids=["marks", "emoji", "conjuncts", "hangul"],
)
def test_graphemes(probes, revealing_map, template):
    texts = batches(template, probes(unicode.classes("grapheme")[:, :2]))
    home = normalizers.Precompiled(revealing_map)
    assert_normalizes_alike(n.Precompiled(revealing_map), home, texts)


def test_a_damaged_character_map_is_refused_or_harmless(revealing_map):
    rng, refused = random.Random(0), 0
    for _ in range(500):
        blob = bytearray(revealing_map[: rng.choice([None, rng.randrange(1, len(revealing_map))])])
        for _ in range(20):
            blob[rng.randrange(len(blob))] = rng.randrange(256)
        try:
            charsmap = Mapper(bytes(blob))
        except ValueError as error:
            refused += "character map is malformed" in str(error)
        else:
            text = charsmap.by_grapheme(Text.original("a\r©क\u1100 b"))
            assert len(text.string) == len(text.origins)
    assert refused > 250


def test_unicode_15_lacks_what_16_added():
    def size(name, version):
        return sum(last - first + 1 for first, last in unicode.ranges(name, version).tolist())

    assert size("Cn", "15.1") - size("Cn", "16.0") == 5185
    assert 0x10D50 in CharacterSet.of(unicode.ranges("L"))
    assert 0x10D50 not in CharacterSet.of(unicode.ranges("L", "15.1"))
    with pytest.raises(ValueError, match="Unicode 3"):
        unicode.ranges("L", "3")


def test_set_algebra():
    rng = random.Random(0)

    def sample():
        rows = [(a := rng.randrange(30), a + rng.randrange(5)) for _ in range(rng.randrange(5))]
        return CharacterSet.of(rows), {c for first, last in rows for c in range(first, last + 1)}

    for _ in range(300):
        (a, plain_a), (b, plain_b) = sample(), sample()
        pairs = (a | b, plain_a | plain_b), (a & b, plain_a & plain_b), (a - b, plain_a - plain_b)
        for ours, expected in pairs:
            assert {c for first, last in ours.ranges() for c in range(first, last + 1)} == expected
        assert a.covers(b.ranges()) == (plain_b <= plain_a)
