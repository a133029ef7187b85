import random

import pytest
from support import FAMILIES, awkward_texts, load, oracle, prose, splices


def longest(tok, text, budget, side):
    """By trying every token boundary."""
    if tok.count(text) <= budget:
        return text
    offsets = tok.encode_with_offsets(text, add_special_tokens=False).offsets.tolist()
    slices = [text[:end] if side == "right" else text[start:] for start, end in offsets]
    counts = tok.count_batch(slices)
    return max((s for s, n in zip(slices, counts, strict=True) if n <= budget), key=len, default="")


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_slice_is_the_longest_that_fits(name, side):
    tok, rng = load(name), random.Random(1)
    passages = [prose()[start : start + 1500] for start in range(0, 400_000, 20_000)]
    for text in [*awkward_texts(), *splices(300), *passages]:
        text, budget = text[:1500], rng.choice((1, 2, 3, 5, 9, 30))
        expected = longest(tok, text, budget, side)
        try:
            cut = tok.truncate(text, budget, side)
        except ValueError:
            assert not expected
            assert tok.count(text[0 if side == "right" else -1]) > budget
            continue
        assert cut == expected or (cut and not expected), (text, budget)
        assert text.startswith(cut) if side == "right" else text.endswith(cut)
        assert tok.count(cut) <= budget


@pytest.mark.parametrize("name", FAMILIES)
def test_tokenizers_counts_the_same(name):
    for budget in (7, 100, 3000):
        for side in ("right", "left"):
            cut = load(name).truncate(prose(), budget, side)
            assert budget - 2 <= len(oracle(name).encode(cut, add_special_tokens=False)) <= budget


def test_the_original_spelling_is_kept(backend):
    tok = load("minilm", backend)
    assert tok.truncate("Héllo,  WORLD \x00again and again", 3) == "Héllo,  WORLD"
    assert tok.truncate("Héllo,  WORLD again", 3, side="left") == ",  WORLD again"
    assert tok.truncate(" fits ", 10**30) == " fits "
    assert tok.truncate("", 1) == ""


def test_a_character_is_never_split(backend):
    tok = load("gpt2", backend)
    assert tok.count("🙂") == 2
    assert tok.truncate("🙂🙂🙂", 5) == tok.truncate("🙂🙂🙂", 5, "left") == "🙂🙂"


def test_only_the_kept_end_is_read():
    tok, text = load("xlmr"), prose()[:20_000]
    assert tok.truncate(text + "\ud800", 50) == tok.truncate(text, 50)
    assert tok.truncate("\ud800" + text, 50, "left") == tok.truncate(text, 50, "left")


def test_text_with_few_tokens_is_read_far_enough():
    text = "one" + " " * 50_000 + "z" * 50_000 + " two three"
    assert load("minilm").truncate(text, 3) == text.removesuffix(" three")
    assert load("minilm").truncate(text, 3, "left") == text[50_003:]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("a", 0), ValueError, "max_tokens must be at least 1, not 0"),
        (("a", 1.5), TypeError, "max_tokens must be an int"),
        (("a", 1, "up"), ValueError, "side must be one of"),
        ((None, 1), TypeError, "text must be a str"),
        (("a🙂", 1, "left"), ValueError, r"U\+1F642\) at position 1 alone has 2 tokens"),
        (("a " * 900 + "\udc00", 5, "left"), ValueError, "surrogate.* position 1800"),
    ],
)
def test_errors_name_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        load("gpt2").truncate(*arguments)
