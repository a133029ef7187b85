"""Long random chains of decoders, on tokens chosen to hit their edge cases."""

import random

import pytest
import random_tokenizers as make
from decoding import compare_decoders, compare_decoding_with_tokenizers
from samples.files import spelled
from support import from_json

TOKENS = [
    *["<unk>", "a", "b", "ab", "aa", "bb", "xy", "1", "23", "é", "中", "😀", "\ufffd", "\n", "|"],
    *[" ", "  ", " a ", "▁", "▁▁", "▁a", "a▁", "▁a▁b", " ▁", "##", "##a", "####", "#"],
    *["</w>", "a</w>", "</w>a</w>", "</", "w>", ".", " .", "n't", "'", "'s", "do", "not", "do not"],
    *["<0x", "41>", "<0x4g>", "<0x+A>", "<0xc3>", "##<0x41>", "▁<0xA9>", "<0xC3></w>"],
    *(f"<0x{byte:02X}>" for byte in dict.fromkeys(b"\0 a#\xff\xed\xa0" + "é▁😀".encode())),
    *map(spelled, [b" ", b" a", b"\xa9", b"\xc3", b"\xe2\x96", b"\x81", b"\xf0\x9f", b"\xed\xa0"]),
    # Around the length up to which the core keeps a token in its table.
    "a▁b " * 6,
    *("c" * length for length in (14, 15, 16, 17)),
]
ADDED = [("<s>", True), ("<unk>", True), ("▁中 文", False)]


def step(rng):
    ends = {"start": rng.randrange(3), "stop": rng.randrange(3)}
    pattern = rng.choice([{"String": s} for s in ("\ufffd", "#", "aa")] + [{"Regex": ".$"}])
    # No step inserts a letter such as "é": in an added token, we decode that differently by design.
    return rng.choice(
        [
            *(make.decoder(rng) for _ in range(8)),
            {"type": "ByteFallback"},
            {"type": "Strip", "content": rng.choice(" a▁é")} | ends,
            {"type": "Replace", "pattern": pattern, "content": rng.choice(["", "ж", "<0xE2>"])},
        ]
    )


def check(seeds, folder):
    vocab = {token: id for id, token in enumerate(dict.fromkeys(TOKENS))}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": 0, "content": text, "special": special} | flags for text, special in ADDED]
    model, compared = {"type": "WordLevel", "vocab": vocab, "unk_token": "<unk>"}, 0
    for seed in seeds:
        rng = random.Random(seed)
        steps = [step(rng) for _ in range(rng.randint(1, 7))]
        decoder = {"type": "Sequence", "decoders": steps}
        document = {"model": model, "added_tokens": added, "decoder": decoder}
        native, reference = (from_json(folder, document, backend=b) for b in ("native", "python"))
        rows = []
        for _ in range(25):
            # Draw from few ids, so that they repeat and byte tokens are adjacent.
            at = rng.randrange(native.vocab_size)
            few = [*range(native.vocab_size)[at : at + 6], *rng.sample(range(native.vocab_size), 3)]
            rows.append((rng.choices(few, k=rng.randrange(10)), rng.random() < 0.5))
        try:
            compare_decoders(native, reference, rows)
            compared += compare_decoding_with_tokenizers(native, document, rows)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {steps}") from error
    # `tokenizers` panics on some ids.
    assert compared > 20 * len(seeds)


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_random_chains(first, tmp_path):
    check(range(first, first + 100), tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(300, 6300, 500))
def test_many_more_random_chains(first, tmp_path):
    check(range(first, first + 500), tmp_path)
