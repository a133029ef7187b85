"""A chain of pre-tokenizers, run as one automaton, splits as the reference and `tokenizers` do."""

import json
import random

import pytest
import random_splits as make
from support import awkward_texts, from_json, unless_it_panics
from tokenizers import Tokenizer

import piecemill
from piecemill.base.core import core
from piecemill.calls.options import Options
from piecemill.formats.gguf.splits import RULES
from piecemill.native.split import SPELL_BYTES, fuse
from piecemill.spec import Spec
from piecemill.spec.models import Vocab, WordLevel
from tests.native.test_cuts import check_every_cut

# One name for each of llama.cpp's chains.
GGUF = list({rules.steps: name for name, rules in RULES.items()}.values())


def aligned(tok, text, **options):
    encoding = tok.encode_with_offsets(text, **options)
    return encoding.ids.tolist(), encoding.word_ids, list(map(tuple, encoding.offsets.tolist()))


def words(tok, text):
    return tok.runtime.bind(False, Options())[0].words(text)


def is_one_pass(tok):
    first, *rest = fuse(tok.runtime.spec.pre_tokenizers)
    return isinstance(first, core.Splitter) and rest in ([], [SPELL_BYTES])


def compare(steps, texts, folder):
    """Compare all three on the texts, and return the native tokenizer."""
    document = make.document(steps)
    native, reference = (from_json(folder, document, backend=b) for b in ("native", "python"))
    theirs = Tokenizer.from_str(json.dumps(document))
    for text in texts:
        expected, case = unless_it_panics(theirs.encode, text), (steps, ascii(text))
        if expected is None:
            continue  # Oniguruma gave up backtracking.
        assert aligned(native, text) == (expected.ids, expected.word_ids, expected.offsets), case
        assert native.encode(text) == expected.ids, case
        assert native.encode(text, max_length=9) == expected.ids[:9], case
        assert words(native, text) == words(reference, text), case
    return native


def check_random_chains(seeds, folder):
    one_pass = cuts = 0
    for seed in seeds:
        rng = random.Random(seed)
        tok = compare(make.chain(rng), [make.text(rng) for _ in range(15)], folder)
        one_pass += is_one_pass(tok)
        cuts += sum(check_every_cut(tok, make.text(rng, 20)[:80], rng) for _ in range(6))
    assert one_pass > len(seeds) / 2
    assert cuts > 10 * len(seeds)


def test_random_chains(instruction_set, tmp_path):
    first = 50 * core.instruction_sets().index(instruction_set)
    check_random_chains(range(first, first + 50), tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(1000, 9000, 200))
def test_many_more_random_chains(first, tmp_path):
    check_random_chains(range(first, first + 200), tmp_path)


@pytest.mark.parametrize("behavior", make.BEHAVIORS)
@pytest.mark.parametrize("invert", [False, True])
def test_random_regexes(behavior, invert, tmp_path):
    rng = random.Random(f"{behavior} {invert}")
    for source in ["", "a*", r"\b", "|a", "a|", *(make.regex(rng) for _ in range(25))]:
        steps = [make.split({"Regex": source}, behavior, invert)]
        compare(steps, [make.text(rng, 20) for _ in range(12)], tmp_path)


@pytest.mark.parametrize("name", make.PUBLISHED)
def test_published_chains(name, instruction_set, tmp_path):
    rng = random.Random(name)
    texts = [*awkward_texts(), *(make.text(rng) for _ in range(150))]
    tok = compare(make.PUBLISHED[name], texts, tmp_path)
    assert is_one_pass(tok)
    assert sum(check_every_cut(tok, text[:100], rng) for text in texts[-60:]) > 100


@pytest.mark.parametrize("name", GGUF)
def test_chains_of_llama_cpp(name):
    model, rng = WordLevel(vocab=Vocab.from_tokens("?"), unk_id=0), random.Random(name)
    spec = Spec(model=model, pre_tokenizers=RULES[name].splits())
    native, reference = (piecemill.Tokenizer(spec, backend=b) for b in ("native", "python"))
    for text in (make.text(rng) for _ in range(150)):
        assert words(native, text) == words(reference, text), ascii(text)
    # Jais 2 counts spaces up to 512.
    assert is_one_pass(native) == (name != "jais-2")
    cuts = sum(check_every_cut(native, make.text(rng)[:100], rng) for _ in range(30))
    assert cuts > 0 or name == "jais-2"


@pytest.mark.parametrize("source", [r"\S+\s*", r"\s*\S+", r"[^\n]+|\n+", r"\w+|[^\w\s]+"])
def test_plain_text_can_be_cut_into_chunks(source, tmp_path):
    tok = from_json(tmp_path, make.document([make.split({"Regex": source})]))
    assert check_every_cut(tok, "The tide turns.\nWe sail at six.\n" * 3, random.Random(0)) >= 4


@pytest.mark.parametrize("source", [r"\O{5}", "(?:a{3})+(?!a)", r"\p{N}{1,3}(?=(?:\p{N}{3})*\b)"])
def test_lanes_that_guess_the_wrong_state_are_corrected(source, instruction_set, tmp_path):
    # These count from one end of a run, so no lane can tell its state from the text near it.
    sizes = [*range(1, 130), 1000, 14_999, 15_000, 15_001, 15_030]
    texts = [unit * size for unit in "a1" for size in sizes if size < 2000 or unit == "a"]
    steps = [make.split({"Regex": source})]
    assert is_one_pass(compare(steps, [*texts, "中" * 10_001], tmp_path))


@pytest.mark.parametrize(
    ("source", "unit", "word"),
    [
        (r"\s*x|\s", " ", 1),
        (r"(?:a|aa)+b|a{2}", "a", 2),
        (r"(?:a+)+b|a", "a", 1),
        (r"\d{1,3}(?=(?:\d{3})*\b)", "1", 3),
        (r"\s*[\r\n]+|\s+(?!\S)|a", " ", 1_200_000),
    ],
)
def test_text_on_which_backtracking_would_never_end(source, unit, word, tmp_path):
    tok, size = from_json(tmp_path, make.document([make.split({"Regex": source})])), 1_200_000
    offsets = tok.encode_with_offsets(unit * size).offsets
    assert offsets[:, 1].tolist() == list(range(word, size + 1, word))


@pytest.mark.parametrize(
    "pattern",
    [
        {"Regex": "(?<=ab)a"},
        {"Regex": r"[ab]{20}a"},
        {"Regex": "a{1,3000}"},
        {"Regex": "a{1,400}"},
        {"String": "".join(map(chr, range(0x4E00, 0x4F00)))},
    ],
    ids=["look-behind", "right states", "nodes", "left states", "symbols"],
)
@pytest.mark.parametrize("place", range(3))
def test_a_step_that_fits_no_automaton_runs_separately(pattern, place, tmp_path):
    steps = [{"type": "Punctuation", "behavior": "Contiguous"}, make.byte_level(use_regex=True)]
    steps.insert(place, make.split(pattern))
    rng = random.Random(place)
    texts = [make.text(rng) + "".join(rng.choices("ab", k=60)) for _ in range(20)]
    tok = compare(steps, [*texts, "a" * 3500 + pattern.get("String", "")], tmp_path)
    # After ByteLevel no character of the string can occur, so it needs no symbols.
    assert is_one_pass(tok) == ("String" in pattern and place == 2)


def test_a_chain_longer_than_one_automaton_takes(tmp_path):
    steps = [make.split({"String": atom}, "MergedWithNext") for atom in make.ATOMS]
    rng = random.Random(0)
    compare(steps, [make.text(rng) for _ in range(30)], tmp_path)


@pytest.mark.parametrize("name", make.PUBLISHED)
def test_threads_share_one_text(name, tmp_path):
    document, text = make.document(make.PUBLISHED[name]), " ".join(awkward_texts()) * 100
    tok = from_json(tmp_path, document, threads=4)
    assert tok.encode(text) == Tokenizer.from_str(json.dumps(document)).encode(text).ids


def test_words_that_end_inside_a_character_are_sampled_and_learned_from(tmp_path):
    document, text = make.document(make.PUBLISHED["Falcon"]), "über вода 从中从 übel вот 从" * 9
    results = []
    for backend in ("native", "python"):
        tok = from_json(tmp_path, document, backend=backend)
        grown = piecemill.train([text], extend=tok, vocab_size=tok.vocab_size + 5, backend=backend)
        results.append((tok.sample(text, dropout=0.3, seed=1), grown.encode(text)))
    assert results[0] == results[1]
