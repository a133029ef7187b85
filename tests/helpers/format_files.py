"""Small vocabulary files, and texts that reveal whether a file was read correctly."""

import json
import random
from functools import cache
from itertools import pairwise

import support
from samples.files import (
    BYTE_ALPHABET,
    CONTROL,
    NORMAL,
    gpt2_ranks,
    spelled,
    train_sentencepiece,
    write_gguf,
)

# Characters and strings that the various pre-tokenizer regexes treat differently.
FRAGMENTS = [
    *"aZéÉǅʰ漢ぁ한ก١Ⅳ²~`$+_-/'.,(|€…。！\u0301\u093e\u200d\u0378\U00016d43\x00\x1c\x7f",
    *" \t\n\r\x0b\x85\xa0\u2003\u2028\u3000",
    *["'s", "'LL", "'ſ", "  ", "    ", "\r\n", "ab", "AB", "1", "23", "4567", "the", " the"],
    *["<sentinel:1>", "IMGIMGABZ", "ա", "\U0001d400"],
]


def mixtures(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 12))) for _ in range(count)]


@cache
def trained_sentencepiece(**options):
    """A small, newly trained SentencePiece model, serialized."""
    lines = support.prose()[:40_000].splitlines() + support.OWN_TEXTS[2:6] * 5
    options = {key: list(v) if isinstance(v, tuple) else v for key, v in options.items()}
    return train_sentencepiece(lines, **{"vocab_size": 700, **options})


@cache
def small_ranks():
    """The first of GPT-2's tokens, as bytes."""
    return {token: rank for token, rank in gpt2_ranks().items() if rank < 3000}


@cache
def _byte_pairs():
    texts = [spelled(text.encode()) for text in FRAGMENTS]
    pairs = {(left[-1], right[0]) for left in texts for right in texts}
    pairs = sorted(pairs | {pair for text in texts for pair in pairwise(text)})
    random.Random(0).shuffle(pairs)
    return pairs


def revealing_gguf(path, **values):
    """Write a GGUF file whose ids reveal where the pre-tokenizer split a text.

    Any two adjacent bytes of a text from `mixtures` can merge, unless a split separates them.
    """
    pairs = _byte_pairs()
    # No merge makes "the", so it shows whether whole words are looked up first.
    tokens = ["<|cut|>", *BYTE_ALPHABET, *map("".join, pairs), "the"]
    types = [CONTROL] + [NORMAL] * (len(tokens) - 1)
    values = {"merges": [*map(" ".join, pairs)], "bos_token_id": 0, "token_type": types, **values}
    return write_gguf(path, "gpt2", tokens, **values)


def write(folder, **files):
    for name, value in files.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    return folder
