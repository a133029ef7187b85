"""Texts that need no download."""

import base64
import random
from functools import cache

HARD_KINDS = ["letter", "spaces", "marks", "base64", "chinese"]


@cache
def prose() -> str:
    """About 500 kB of English that ships with Python."""
    from pydoc_data.topics import topics

    return "\n".join(topics.values())


def hard_text(kind: str, size: int) -> str:
    """About `size` bytes of UTF-8 that make a naive tokenizer quadratic."""
    rng = random.Random(0)
    match kind:
        case "letter":
            return "a" * size
        case "spaces":
            return " " * size
        case "marks":
            return "e" + "".join(map(chr, rng.choices(range(0x300, 0x340), k=size // 2)))
        case "base64":
            return base64.b64encode(rng.randbytes(size * 3 // 4)).decode()
        case "chinese":
            return "".join(map(chr, rng.choices(range(0x4E00, 0x6000), k=size // 3)))
    raise ValueError(f"no hard text is named {kind!r}; there are {', '.join(HARD_KINDS)}")
