"""Damaged files load and work, or raise LoadError, quickly and in little memory."""

import random
import runpy
import tracemalloc

import pytest
from support import ROOT

FUZZER = runpy.run_path(str(ROOT / "tools" / "fuzz_formats.py"))
LENGTHS = [b"\xff" * 8, b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff\x0f", b"\0\0\0\x01", b"\x80", b"\0"]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        # Most of a character map is zeros that nothing reads.
        busy = [at for at in range(1, len(data)) if any(data[max(1, at - 3) : at + 1])]
        at, size = rng.choice(busy or [1]), rng.randint(1, 12)
        new = rng.choice([rng.choice(LENGTHS), rng.randbytes(1), bytes([rng.randrange(12)])])
        match rng.randrange(7):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = data[at : at + size]
            case _:
                data[at : at + len(new)] = new
    return bytes(data)


@pytest.mark.parametrize("number", range(len(FUZZER["seeds"]())))
def test_mutations(tmp_path, number):
    seed, rng = FUZZER["seeds"]()[number], random.Random(number)
    assert FUZZER["check"](seed, tmp_path)
    inputs = [mutated(seed, rng) for _ in range(100)]
    tracemalloc.start()
    try:
        loaded = [FUZZER["check"](data, tmp_path) for data in inputs[:15]]
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
    assert not all(loaded + [FUZZER["check"](data, tmp_path) for data in inputs[15:]])
