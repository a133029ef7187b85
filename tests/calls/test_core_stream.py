"""The core's decoding stream returns the same text as Python's `GeneralStream`, at every step."""

import inspect
import random
from unittest import mock

import numpy as np
import pytest
import random_tokenizers as make
from msgspec.structs import replace
from support import FAMILIES, OWN_TEXTS, from_json, load

import piecemill
from piecemill.calls.stream import GeneralStream
from piecemill.spec import decoders
from piecemill.spec.component import Pattern, Replace

FALLBACK = (Replace(Pattern("▁"), " "), decoders.ByteFallback())
CHAINS = [
    FALLBACK,
    (*FALLBACK, decoders.Fuse()),
    *((*FALLBACK, decoders.Fuse(), decoders.Strip(" ", count, 0)) for count in (1, 3)),
    *((decoders.SentencePiece(strip, " ⁇ "),) for strip in ("every", "first", "none")),
]
# Whole and broken characters, U+FFFD itself, a surrogate, and overlong forms.
BYTES = " \nAé€😀\ufffd".encode() + b"\xff\xed\xa0\xe0\xc0\xf4"


def compare(tok, reference, prompt, ids, skip):
    stream = tok.decode_stream(prompt, skip_special_tokens=skip, unknown_ids="skip")
    runtime = reference.runtime
    general = GeneralStream(runtime.stream_rules, runtime.decoder, prompt, skip, True)
    said, expected = ([*map(s.step, ids), s.flush()] for s in (stream, general))
    assert said == expected, (prompt, ids, skip)
    return not isinstance(stream._state, GeneralStream)


def compare_at_random(tok, choices, rounds):
    reference, rng = piecemill.Tokenizer(tok.runtime.spec, backend="python"), random.Random(0)
    used_the_core = True
    for _ in range(rounds):
        # With few different ids, runs of skipped and empty tokens are common.
        few = rng.sample(choices, min(len(choices), rng.choice((3, 6, 100))))
        prompt, ids = (rng.choices(few, k=rng.randrange(9)) for _ in range(2))
        used_the_core &= compare(tok, reference, prompt, ids, rng.random() < 0.7)
    return used_the_core


@pytest.mark.parametrize("name", FAMILIES)
def test_real_text_cut_anywhere(name):
    tok, reference, rng = load(name), load(name, "python"), random.Random(0)
    for text in OWN_TEXTS:
        ids = tok.encode(text, parse_special=True)
        for cut in range(len(ids) + 1):
            assert compare(tok, reference, ids[:cut], ids[cut : cut + 8], rng.random() < 0.5)


@pytest.mark.parametrize("chain", CHAINS, ids=range(len(CHAINS)))
def test_byte_tokens(chain):
    tok = piecemill.Tokenizer(replace(load("mistral").runtime.spec, decoders=chain))
    tokens = ["▁", "▁▁", "▁go", "é", "<s>", "<unk>", *(f"<0x{byte:02X}>" for byte in BYTES)]
    assert compare_at_random(tok, [-100, *map(tok.token_to_id, tokens)], 2500)


def test_tokens_that_hold_parts_of_characters():
    tok = load("gpt2")
    texts = {id: tok.decode_bytes([id]) for id in range(tok.vocab_size)}
    broken = [id for id, data in texts.items() if "\ufffd" in data.decode(errors="replace")]
    alone = [id for id, data in texts.items() if len(data) == 1 and data in BYTES]
    assert compare_at_random(tok, [-100, tok.eos_id, *alone], 2500)
    assert compare_at_random(tok, broken, 1500)


@pytest.mark.parametrize("seed", range(100))
def test_random_decoders(seed, tmp_path):
    tok = from_json(tmp_path, make.document(random.Random(seed)))
    compare_at_random(tok, range(-1, tok.vocab_size), 30)


@pytest.mark.parametrize("container", [list, tuple, iter, np.array])
def test_an_unknown_id_anywhere_in_a_long_prompt_is_refused(container, backend):
    tok = load("minilm", backend)
    ids = tok.encode("high tide") * 300
    assert tok.decode_stream(container(ids)).step(ids[1]) == " high"
    for unknown in (-100, tok.vocab_size, 2**40):
        with pytest.raises(ValueError, match=f"the id {unknown} "):
            tok.decode_stream(container([*ids, unknown, *ids]))


def test_a_refused_step_changes_nothing(backend):
    tok = load("gpt2", backend)
    first, last = tok.encode("🙂")
    stream = tok.decode_stream()
    assert isinstance(stream, piecemill.DecodeStream)
    assert stream.step(np.int64(first)) == ""
    for unknown in (-1, tok.vocab_size, 2**70):
        with pytest.raises(ValueError, match=f"the id {unknown} "):
            stream.step(unknown)
    with pytest.raises(TypeError, match="must be an int, not float"):
        stream.step(1.0)
    assert stream.step(id=last) == "🙂"


def test_a_stream_outlives_its_tokenizer():
    tok = piecemill.Tokenizer(load("minilm").runtime.spec)
    ids, state = tok.encode("high tide"), tok.decode_stream()._state
    del tok
    assert "".join(map(state.step, ids)) == "high tide"


def test_a_token_whose_text_an_earlier_stream_cached():
    tok = piecemill.Tokenizer(load("gpt2").runtime.spec)
    (word,), (first, _) = tok.encode(" high"), tok.encode("🙂")
    for _ in range(2):
        said = map(tok.decode_stream([word]).step, [word, first, word, word])
        assert list(said) == [" high", "", "\ufffd high", " high"]


def test_step_is_an_ordinary_method():
    stream = load("minilm").decode_stream()
    assert list(inspect.signature(stream.step).parameters) == ["id"]
    assert "next id" in stream.step.__doc__
    for arguments in ((), (2152, 2152)):
        with pytest.raises(TypeError, match="argument"):
            stream.step(*arguments)
    with mock.patch.object(piecemill.DecodeStream, "step", return_value="patched"):
        assert stream.step(2152) == "patched"
    assert stream.step(2152) == "high"
