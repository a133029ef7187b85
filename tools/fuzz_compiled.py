"""A coverage-guided fuzzer for compiled files that are damaged but have valid checksums.

    pip install atheris
    python tools/fuzz_compiled.py -max_total_time=60 [CORPUS_FOLDER] [libFuzzer's other arguments]

An input picks a seed file and lists changes to it. The result must be a LoadError, or a tokenizer
whose calls all return or raise ValueError. The test suite runs `check` on seeded inputs.
"""

from __future__ import annotations

import base64
import json
import random
import struct
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest import mock

import fuzz_formats
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

SEEDS = 256
HEADER = struct.Struct("<8s7Q")
_CHANGE = struct.Struct("<IBBI")
_NUMBERS = [0, 1, 2, 0x80, 0xFF, 0x100, 2**21 - 1, 2**21, 2**22 - 1, 2**31, 2**32 - 1]


def sums(data: bytes) -> bytes:
    totals = np.frombuffer(data, "<u4").cumsum(dtype=np.uint64)
    return struct.pack("<QQ", totals[-1], totals.sum())


def with_right_sums(data: bytes) -> bytes:
    return data[:16] + sums(data[32:]) + data[32:]


@cache
def seed(number: int, folder: Path) -> tuple[bytes, list[np.ndarray]]:
    """A compiled file, and groups of indexes of the 32-bit words in it that are worth changing."""
    import random_splits
    import random_tokenizers

    import piecemill

    rng, source = random.Random(number), folder / "seed.json"
    if number % 16 == 0:
        source = folder / "seed.model"
        source.write_bytes(
            fuzz_formats.sentencepiece(1 + number // 16 % 2, fuzz_formats.charsmap())
        )
    else:
        # A real character map would be most of the file.
        small = base64.b64encode(fuzz_formats.charsmap()).decode()
        with mock.patch.object(random_tokenizers, "charsmap", return_value=small):
            document = random_tokenizers.document(rng)
        if number % 16 < 3:
            document["pre_tokenizer"]["pretokenizers"] = random_splits.chain(rng)
        source.write_text(json.dumps(document))
    try:
        piecemill.load(source).compile(folder / "seed.mill")
    except piecemill.LoadError:
        return seed(number + SEEDS, folder)
    data = (folder / "seed.mill").read_bytes()
    words, tables = np.frombuffer(data, "<u4"), HEADER.unpack_from(data)[-1] // 4
    # Long runs of the same value are a table's empty slots, so they are skipped.
    busy = np.flatnonzero((words != np.roll(words, 2)) | (words != np.roll(words, -5)))
    small_numbers = busy[(busy >= tables) & (words[busy] < 16)]
    return data, [busy[(busy >= 8) & (busy < tables)], small_numbers, *[busy[busy >= tables]] * 3]


def damaged(changes: bytes, folder: Path) -> bytes:
    data, regions = seed((changes or b"\0")[0], folder)
    words = np.frombuffer(data, "<u4").copy()
    for at in range(1, min(len(changes), 200) - _CHANGE.size + 1, _CHANGE.size):
        place, region, how, value = _CHANGE.unpack_from(changes, at)
        places = regions[region % len(regions)]
        old = int(words[index := places[place % len(places)]])
        byte = 8 * (value >> 8 & 3)
        words[index] = (
            0xFFFFFFFF
            & [
                value,
                _NUMBERS[value % len(_NUMBERS)],
                old ^ 1 << value % 32,
                old + value % 5 - 2,
                old & ~(0xFF << byte) | (value & 0xFF) << byte,
                int(words[places[(place + value % 16 - 8) % len(places)]]),
            ][how % 6]
        )
    # The tables start with the checksum of the spec that they were built from.
    tables = HEADER.unpack_from(data)[-1] // 4
    words[tables : tables + 4] = np.frombuffer(sums(words[16:tables].tobytes()), "<u4")
    return with_right_sums(words.tobytes())


def check(changes: bytes, folder: Path) -> bool:
    """Whether the changed file opens. Raises if it neither works nor is refused properly."""
    import random_tokenizers

    import piecemill

    path = folder / "damaged.mill"
    data = damaged(changes, folder)
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    try:
        tok = piecemill.load(path, threads=1)
    except piecemill.LoadError:
        return False
    rng = random.Random(changes[:1])
    texts = [random_tokenizers.text(rng, most) for most in (5, 30, 30, 400)]
    texts += [fuzz_formats.TEXT, "a" * 600, "".join(random_tokenizers.ATOMS)]
    ids = list(range(min(tok.vocab_size, 600)))
    calls = [
        lambda: tok.encode_batch(texts),
        lambda: tok(texts, texts, max_length=40, truncation_side="left", return_offsets=True),
        lambda: [tok.encode_with_offsets(text, parse_special=True).tokens for text in texts],
        lambda: tok.encode(texts[3] * 3, max_length=30),
        lambda: tok.sample(texts[3], seed=0),
        lambda: tok.nbest(texts[1], 3),
        lambda: tok.decode(ids, unknown_ids="skip", skip_special_tokens=False),
        lambda: list(map(tok.decode_stream(ids[:3], unknown_ids="skip").step, ids[::-7])),
    ]
    for call in calls:
        with suppress(ValueError):
            call()
    return True


def main() -> None:
    """Run libFuzzer. Only the core is instrumented."""
    import atheris

    with tempfile.TemporaryDirectory() as work:
        atheris.Setup(
            [*sys.argv, "-len_control=0", "-max_len=64"], lambda data: check(data, Path(work))
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
