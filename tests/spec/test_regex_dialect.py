"""Translated patterns match what Oniguruma matches in `tokenizers`, in PCRE2 and `regex`."""

# Lists of regex fragments read better as spaced strings.
# ruff: noqa: SIM905

import random
import re
import subprocess
import sys
from itertools import chain

import pytest
import regex
from tokenizers import Regex, decoders

from piecemill.reference.matching import matches
from piecemill.spec import patterns
from piecemill.spec.component import Pattern
from piecemill.spec.regex_dialect import translate
from piecemill.spec.regex_dialect.writer import CATEGORIES

MARK = "█"
ALPHABET = [
    *"aaabbAsStTkK  \n\n\r\t112'.-_]$/",
    *"ſ\u212aßﬆéİı²٣中あ한ǅʰ\u0301\u180e\x85\xa0\x1c\u200d😀。\U00010d50",
    *["'s", "'LL", "1234", "ss", "\r\n"],
]
_NOT_HAN = r"&&[^\p{Han}]]"
REAL = [
    *dict.fromkeys(patterns.NAMED.values()),
    *patterns.DEEPSEEK3,
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    " ?[^(\\s|[.,!?…。，、।۔،])]+",
    r"[\p{P}\$\+<=>\^~\|`]+",
    r"\s?[!-/:-~！-／：-～‘-‟　-。]+|\s+$",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++|\s++$",
    rf"[\p{{Han}}]+|[\p{{Lu}}\p{{Lt}}\p{{M}}{_NOT_HAN}*[\p{{Ll}}\p{{Lo}}{_NOT_HAN}+(?i:'s|'t)?",
    r"\p{N}{1,3}(?=(?:\p{N}{3})*\b)",
    r"(?=(\d{3})+(?!\d))",
    r"((?=[\p{L}])([^a-z]))*((?=[\p{L}])([^A-Z]))+",
    r"(IMGIMG)((A|B|C|D|E|F|G|H|I){1,4})Z|([\t\n]|    |  )",
    r"(?<!\A)\s{2,}|[\n\r\t]| {2,}|[[:punct:]]",
    r"(?<=^|\s|a$|\b12)\W",
    "(?x) a b # comment\n | \\  [ ]",
]
ATOMS = [
    *"aaabbsStkK 1'-]}{é中.ſ",
    *r"\s \S \d \D \w \W \h \H \n \. \x41 \u00e9 \x{4e2d} \R \N \O \0 \e {,} {a}".split(),
    *r"\p{L} \p{Lu} \P{Ll} \p{^N} \p{Han} \p{Word} \p{Punct} \p{ lower } (?#x)".split(),
    *r"^ $ \A \z \Z \b \B (?i) (?m) (?-i) (?x)".split(),
]
ITEMS = [
    *"abksA-^ .$&]ſ",
    *r"a-z A-Z 0-9 !-- \s \S \w \W \d \n \b \] \p{L} \P{N} \p{Han} && [^a] [ab] [^\s]".split(),
    *["[:alpha:]", "[:punct:]", "[:^space:]", "[:upper:]", "[:word:]"],
]
GROUPS = ["(", "(?:", "(?:", "(?i:", "(?i:", "(?m:", "(?>", "(?=", "(?!", "(?<=", "(?<!", "(?<n>"]
REPEATS = ["?", "*", "+", "??", "*?", "+?", "?+", "*+", "++", "{2}", "{1,2}", "{,2}", "{2,}", "{0}"]


@pytest.fixture(params=["python", "pcre2"])
def build(request):
    """Returns a function that translates and compiles a pattern for one regex engine."""
    if request.param == "python":
        return lambda pattern: regex.compile(translate(pattern, "python"))
    pcre2 = pytest.importorskip("pcre2")

    def build_pcre2(pattern):
        # This binding turns `\x{...}` off.
        text = translate(pattern, "pcre2")
        return pcre2.compile(re.sub(r"\\x\{(\w+)\}", lambda m: chr(int(m[1], 16)), text))

    return build_pcre2


def marked(compiled, text):
    edges = [0, *chain.from_iterable(matches(compiled, text)), len(text)]
    return MARK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def assert_same(source, compiled, texts):
    home = decoders.Replace(Regex(source), MARK)
    for text in texts:
        assert marked(compiled, text) == home.decode([text]), (source, text)


def random_texts(rng, count):
    return ["".join(rng.choices(ALPHABET, k=rng.randint(0, 12))) for _ in range(count)]


def random_pattern(rng, depth=0):
    def term():
        kind = rng.random()
        if kind < 0.2 and depth < 2:
            atom = rng.choice(GROUPS) + random_pattern(rng, depth + 1) + ")"
        elif kind < 0.4:
            atom = rng.choice(["[", "[^"]) + "".join(rng.choices(ITEMS, k=rng.randint(1, 3))) + "]"
        else:
            atom = rng.choice(ATOMS)
        return atom + "".join(rng.choices(REPEATS, k=rng.choice([0, 0, 0, 0, 1, 1, 1, 2])))

    options = range(rng.choice([1, 1, 2]))
    return "|".join("".join(term() for _ in range(rng.randint(1, 3))) for _ in options)


def check_random_patterns(build, seeds):
    translated = 0
    for seed in seeds:
        rng = random.Random(seed)
        source = random_pattern(rng)
        try:
            translate(Pattern(regex=source), "pcre2")
        except ValueError:
            continue
        assert_same(source, build(Pattern(regex=source)), random_texts(rng, 25))
        translated += 1
    assert translated > len(seeds) // 3


@pytest.mark.parametrize("source", REAL, ids=range(len(REAL)))
def test_patterns_of_real_models(build, source):
    assert_same(source, build(Pattern(regex=source)), random_texts(random.Random(0), 300))


def test_random_patterns(build):
    check_random_patterns(build, range(300))


@pytest.mark.exhaustive
def test_many_random_patterns(build):
    check_random_patterns(build, range(300, 4000))


@pytest.mark.exhaustive
def test_classes_on_every_code_point(build):
    every = "".join(map(chr, chain(range(0xD800), range(0xE000, 0x110000))))
    names = chain.from_iterable(CATEGORIES.values())
    classes = [r"\s", r"\w", r"[\w]", "[[:punct:]]", *(rf"\p{{{name}}}" for name in names)]
    for source in classes:
        assert_same(source + "{1,500}", build(Pattern(regex=source + "{1,500}")), [every])


def test_a_string_is_literal(build):
    text = "a.[b]\\ (é)+\n😀$"
    assert marked(build(Pattern(string=text)), f"x{text}ax") == f"x{MARK}ax"


def test_unicode_15_has_no_letters_of_16(build):
    text = "a\U00010d50b"
    assert marked(build(Pattern(regex=patterns.O200K)), text) == MARK * 2
    assert marked(build(Pattern(regex=r"\p{L}+")), text) == MARK
    older = build(Pattern(regex=r"\p{L}+", unicode="15.1"))
    assert marked(older, text) == f"{MARK}\U00010d50{MARK}"
    older = build(Pattern(regex=patterns.O200K, unicode="15.1"))
    assert list(matches(older, "\U00010d50\U00010d50b")) == [(0, 2), (2, 3)]


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (r"(a)\1", r"`\1`"),
        (r"\X", r"`\X`"),
        (r"\G", r"`\G`"),
        (r"\xff", "raw byte"),
        (r"\x{d800}", "U+D800"),
        (r"\p{Nothing}", r"\p{Nothing}"),
        ("(?~a)", "`(?~`"),
        ("(?W)a", "`(?W`"),
        ("(?i)ss", "'ss'"),
        ("(?i)[ß]", "ß"),
        ("(?<=a+)b", "look-behind"),
        ("(?<=a?b$)", "anchor in a look-behind"),
        ("(a*)*", "can match nothing"),
        ("a{3,1}", "reversed"),
        ("(a{1000}){1000}", "65,535"),
        ("*a", "nothing to repeat"),
        ("[b-a]", "range"),
        ("[[:nothing:]]", "POSIX"),
        ("[a", "ends inside"),
        ("a\\", "ends inside"),
        ("(a", "never closed"),
        ("a)", "closes nothing"),
        ("(" * 5000, "nesting"),
        ("[" * 5000, "nesting"),
        ("a" + "{1}" * 5000, "nesting"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize("target", ["python", "pcre2"])
def test_refusals_name_the_construct(source, named, target):
    with pytest.raises(ValueError, match=re.escape(named)):
        translate(Pattern(regex=source), target)


def test_translating_does_not_import_regex():
    program = (
        "import sys; from piecemill.spec.regex_dialect import translate;"
        "from piecemill.spec.component import Pattern;"
        "import piecemill.reference.decode; translate(Pattern(regex='(?i)a\\\\w'), 'pcre2');"
        "sys.exit('regex' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
