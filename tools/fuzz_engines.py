"""Coverage-guided fuzzing of the core against the reference. `tools/sanitize fuzz` runs it.

An input's first byte picks one of 256 random tokenizers, the second the options, and the rest is
the text.
"""

import json
import random
import sys
from functools import cache
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))

import random_tokenizers

from piecemill import Tokenizer
from piecemill.formats.json import tokenizer_json


@cache
def engines(seed):
    spec = tokenizer_json.read(json.dumps(random_tokenizers.document(random.Random(seed))).encode())
    return Tokenizer(spec, backend="native"), Tokenizer(spec, backend="python")


def results(tok, text, options):
    try:
        encoding = tok.encode_with_offsets(text, **options)
    except ValueError:
        return None
    ids = tok.encode(text, **options)
    return ids, encoding.ids.tolist(), encoding.offsets.tolist(), encoding.word_ids, tok.decode(ids)


def compare(data):
    if len(data) < 2:
        return
    # Bytes that are not UTF-8 become the characters that the random vocabularies are made of.
    atoms = random_tokenizers.ATOMS
    replacements = {0xDC80 + byte: atoms[byte % len(atoms)] for byte in range(128)}
    text = data[2:].decode(errors="surrogateescape").translate(replacements)
    options = {"parse_special": bool(data[1] & 1), "max_length": (data[1] >> 1) + 2}
    if data[1] > 127:
        del options["max_length"]
    native, reference = (results(tok, text, options) for tok in engines(data[0]))
    # The core stops at `max_length`, so it may never reach the text on which the reference fails.
    if native != reference and not (reference is None and "max_length" in options):
        raise AssertionError(f"seed {data[0]}, {options}, {text!a}:\n{native}\n{reference}")


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-max_len=400", "-len_control=10"], compare)
    atheris.Fuzz()
