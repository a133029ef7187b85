"""Texts that make naive tokenizers quadratic. The benchmarks use them too."""

import base64
import random


def hard_text(kind, size):
    """About `size` bytes of UTF-8."""
    rng = random.Random(0)
    if kind == "letter":
        return "a" * size
    if kind == "spaces":
        return " " * size
    if kind == "marks":
        return "e" + "".join(map(chr, rng.choices(range(0x300, 0x340), k=size // 2)))
    if kind == "base64":
        return base64.b64encode(rng.randbytes(size * 3 // 4)).decode()
    return "".join(map(chr, rng.choices(range(0x4E00, 0x6000), k=size // 3)))


KINDS = ["letter", "spaces", "marks", "base64", "chinese"]
