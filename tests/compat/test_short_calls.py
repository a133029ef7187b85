"""Short accelerated calls with words or overflow windows, and an encoding's alignment tables."""

import random

import numpy as np
import pytest
import tokenizers
from accelerated import QUIET, assert_same, both
from adapters import FAILS, alignments, outcome, sample_texts
from support import model_path

from piecemill import compat

pytestmark = QUIET


def compare_calls(name, rounds, **loading):
    (fast, original), sped_up = both(name, **loading), 0
    for seed in range(rounds):
        rng = random.Random(seed)
        sides, words = rng.choices(("right", "left"), k=2), rng.random() < 0.5
        for tok in (fast, original):
            tok.padding_side, tok.truncation_side = sides
        texts = [text.split(" ") if words else text for text in sample_texts(6, seed)]
        count = rng.randint(1, 3)
        shapes = [texts[:1], texts[:2], [texts[:count]], [texts[:count], texts[-count:]]]
        arguments = rng.choice(shapes)
        options = {
            "is_split_into_words": words,
            "truncation": rng.choice((True, True, "only_second")),
            "max_length": rng.choice((16, 32, 200)),
            "stride": rng.choice((0, 2)),
            "padding": rng.choice((False, True, "max_length")),
            "pad_to_multiple_of": rng.choice((None, 8)),
            "return_tensors": rng.choice((None, None, "np")),
            "return_overflowing_tokens": rng.random() < 0.6,
            "return_offsets_mapping": rng.random() < 0.6,
            "return_token_type_ids": True,
            "return_length": rng.random() < 0.3,
        }
        if (expected := outcome(original, *arguments, **options)) is not FAILS:
            got = fast(*arguments, **options)
            sped_up += isinstance(got[0], compat.Encoding)
            assert_same(got, expected)
            assert alignments(got[-1]) == alignments(expected[-1]), seed
    assert sped_up > rounds / 3


def test_a_few_words_or_windows():
    compare_calls("minilm", 40)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["minilm", "roberta", "t5"])
def test_many_calls_of_a_few_words_or_windows(name):
    compare_calls(name, 400, **({"add_prefix_space": True} if name == "roberta" else {}))


def test_alignments_follow_changes_in_place():
    def answers(library):
        tok = library.Tokenizer.from_file(str(model_path("minilm")))
        tok.no_padding()
        row = tok.encode("Unmoored ferries drift", "at slack water")
        yield alignments(row)
        row.pad(20, direction="left")
        yield alignments(row)
        row.truncate(12)
        yield alignments(row)
        row.set_sequence_id(1)
        yield alignments(row)
        parts = [tok.encode("a longer tideway"), tok.encode("ebb", add_special_tokens=False)]
        for part in parts:
            part.truncate(len(part) - (part is parts[0]))
        yield alignments(library.Encoding.merge(parts[::-1], False))

    assert list(answers(compat)) == list(answers(tokenizers))


def test_an_index_is_checked_after_the_tables_are_built():
    row = compat.Tokenizer.from_file(model_path("minilm")).encode("high tide")
    for method in (row.char_to_token, row.char_to_word, row.word_to_tokens, row.word_to_chars):
        assert method(np.int64(1), np.int64(0)) == method(1) is not None
        for arguments in ((-1,), (1, -1), (1.0,), (1, 0.0)):
            with pytest.raises((TypeError, ValueError), match="an index"):
                method(*arguments)
