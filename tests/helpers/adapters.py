"""Helpers for testing the two Hugging Face adapters, `accelerate` and `compat.Tokenizer`."""

import random

from support import OWN_TEXTS, prose, splices

# `tokenizers` gives wrong offsets after characters that a normalizer deletes, so the sample texts
# leave those characters out.
_DELETED = dict.fromkeys([*range(9), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F])
COLUMNS = [
    "ids",
    "type_ids",
    "tokens",
    "word_ids",
    "offsets",
    "special_tokens_mask",
    "attention_mask",
    "sequence_ids",
    "n_sequences",
]


def sample_texts(count, seed):
    """Prose and awkward text, from empty to a few dozen tokens long."""
    rng = random.Random(seed)
    starts = (rng.randrange(len(prose())) for _ in range(count))
    plain = [prose()[start : start + rng.choice((0, 5, 30, 120))] for start in starts]
    awkward = [text.translate(_DELETED) for text in splices(count, seed, OWN_TEXTS)]
    return rng.sample(plain + awkward, count)


def shown(encoding, depth=2):
    """Every field of an Encoding, as a dict to compare. `depth` limits nested `overflowing`."""
    columns = {name: getattr(encoding, name) for name in COLUMNS} | {"len": len(encoding)}
    if depth:
        columns["overflowing"] = [shown(part, depth - 1) for part in encoding.overflowing]
    return columns


def alignments(encoding):
    """The results of an Encoding's alignment methods, for indices both in and out of range."""
    by_token = (encoding.token_to_chars, encoding.token_to_word, encoding.token_to_sequence)
    by_text = (
        encoding.word_to_tokens,
        encoding.word_to_chars,
        encoding.char_to_token,
        encoding.char_to_word,
    )
    return [method(index) for method in by_token for index in range(len(encoding) + 2)] + [
        method(index, text) for method in by_text for text in (0, 1) for index in range(0, 24, 2)
    ]


FAILS = "fails"


def outcome(function, *arguments, **options):
    """The function's result, or FAILS if it raises an exception or `tokenizers` panics."""
    try:
        return function(*arguments, **options)
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        return FAILS
