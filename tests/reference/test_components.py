"""The core, the reference and `tokenizers` agree on random pipelines of every component."""

import json
import random

import pytest
import random_tokenizers as make
from decoding import compare_decoders, compare_decoding_with_tokenizers
from support import from_json, unless_it_panics
from tokenizers import Tokenizer

from piecemill.calls.options import Options
from piecemill.reference.normalize import normalize_all
from piecemill.spec.added_texts import matched_texts


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except ValueError:
        return ValueError


def aligned(tok, text, **options):
    encoding = tok.encode_with_offsets(text, **options)
    return encoding.ids.tolist(), encoding.word_ids, list(map(tuple, encoding.offsets.tolist()))


def compare_back_ends(native, reference, rng):
    texts = [make.text(rng) for _ in range(20)] + [make.text(rng, 400)]
    for text in texts:
        for parse in (True, False):
            expected = outcome(aligned, reference, text, parse_special=parse)
            assert outcome(aligned, native, text, parse_special=parse) == expected, ascii(text)
            ids = expected if expected is ValueError else expected[0]
            assert outcome(native.encode, text, parse_special=parse) == ids, ascii(text)
            if expected is not ValueError:
                options = {"parse_special": parse, "max_length": rng.randint(3, 60)}
                cut = aligned(reference, text, **options)
                assert aligned(native, text, **options) == cut, ascii(text)
        ours, theirs = (
            tok.runtime.bind(False, Options(parse_special=True))[0] for tok in (native, reference)
        )
        assert ours.words(text) == theirs.words(text), ascii(text)


def inserts_at_the_start(document):
    steps = document["normalizer"]["normalizers"][:-1]
    return any(
        s.get("pattern", {}).get("Regex") in make.EMPTY_REGEXES and s["content"] for s in steps
    )


def compare_with_tokenizers(tok, document, rng):
    theirs, model = unless_it_panics(Tokenizer.from_str, json.dumps(document)), document["model"]
    matched = matched_texts(tok.runtime.spec, normalize_all)
    if "" in matched or len(set(matched)) < len(matched):
        return  # `tokenizers` then follows the order of a hash table.
    if inserts_at_the_start(document):
        return  # `tokenizers` may then repeat the text that an empty match put at the start.
    affixed = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    offsets_differ = "Precompiled" in str(document["normalizer"]) or (
        affixed and model.get("byte_fallback")
    )
    compared = 2 if offsets_differ else 3
    for text in (make.text(rng) for _ in range(20)):
        if not theirs or (expected := unless_it_panics(theirs.encode, text)) is None:
            continue
        expected = (expected.ids, expected.word_ids, expected.offsets)
        assert aligned(tok, text, parse_special=True)[:compared] == expected[:compared], ascii(text)


def check(seed, folder):
    rng = random.Random(seed)
    document = make.document(rng)
    native, reference = (from_json(folder, document, backend=b) for b in ("native", "python"))
    compare_back_ends(native, reference, rng)
    ids = range(native.vocab_size)
    rows = [(rng.choices(ids, k=rng.randrange(8)), rng.random() < 0.5) for _ in range(15)]
    compare_with_tokenizers(native, document, rng)
    # Ids at random are mostly byte tokens, where a vocabulary has those.
    encoded = (outcome(native.encode, make.text(rng), parse_special=True) for _ in range(6))
    rows += [(ids, rng.random() < 0.5) for ids in encoded if ids is not ValueError]
    compare_decoders(native, reference, rows)
    if inserts_at_the_start(document) or not unless_it_panics(
        Tokenizer.from_str, json.dumps(document)
    ):
        # `tokenizers` then garbles its added tokens, and no decoder needs a normalizer.
        document["normalizer"] = None
        native = from_json(folder, document)
    assert compare_decoding_with_tokenizers(native, document, rows) >= len(rows) / 2


# In the last three, the unknown token's own text fuses with an unknown letter.
@pytest.mark.parametrize("seed", [*range(300), 467, 1364, 1641])
def test_random_pipeline(seed, tmp_path):
    check(seed, tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(300, 3000))
def test_many_more_random_pipelines(seed, tmp_path):
    check(seed, tmp_path)
