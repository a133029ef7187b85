"""A decoding stream returns the part of `decode`'s text that follows the prompt."""

import itertools
import random

import pytest
from decoding import streamed
from msgspec.structs import replace
from samples import hub_file, original_file
from sentencepiece import SentencePieceProcessor
from support import FAMILIES, from_json, load, model_path, oracle, splices

import piecemill
from piecemill.calls.stream import GeneralStream
from piecemill.spec.component import Pattern, Replace


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("skip", [True, False])
def test_a_stream_joins_up_to_decode(name, skip):
    tok, rng = load(name), random.Random(0)
    for text in splices(300):
        ids = tok.encode(text, parse_special=True)
        if rng.random() < 0.3:
            ids = rng.choices(range(rng.choice((300, tok.vocab_size))), k=10)
        whole = tok.decode(ids, skip_special_tokens=skip)
        assert streamed(tok, (), ids, skip_special_tokens=skip) == whole, ids
        cut = rng.randint(0, len(ids))
        before = tok.decode(ids[:cut], skip_special_tokens=skip)
        if whole.startswith(before) and not before.endswith("\ufffd"):
            added = streamed(tok, ids[:cut], ids[cut:], skip_special_tokens=skip)
            assert before + added == whole, (ids, cut)


@pytest.mark.parametrize("name", ["gpt2", "mistral"])
def test_a_prompt_that_ends_inside_a_character(name):
    tok = load(name)
    ids = tok.encode("go\U00013000\U00013001 on", add_special_tokens=False)
    assert streamed(tok, ids[:-3], ids[-3:]) == "\U00013001 on"


def test_text_comes_as_soon_as_it_is_whole(backend):
    tok = load("gpt2", backend)
    stream = tok.decode_stream(unknown_ids="skip")
    ids = [*tok.encode("Hello 🙂"), -100]
    assert [stream.step(id) for id in ids][-3:] == ["Hello", " 🙂", ""]
    first, last = tok.encode("🙂")
    assert [stream.step(first), stream.step(last), stream.flush()] == ["", "🙂", ""]


@pytest.mark.parametrize("name", ["t5", "mistral", "spiece.model"])
def test_opening_spaces_are_not_decoded_again_at_each_step(name):
    tok = piecemill.load(hub_file("t5", name)) if name.endswith(".model") else load(name)
    ids = [tok.token_to_id("▁")] * 300 + tok.encode("high tide")
    runtime, sizes = tok.runtime, []
    stream = GeneralStream(runtime.stream_rules, runtime.decoder, (), True, False)
    decode = stream._decode
    stream._decode = lambda ids: sizes.append(len(ids)) or decode(ids)
    assert "".join(map(stream.step, ids)) + stream.flush() == tok.decode(ids)
    assert max(sizes) < 10


@pytest.mark.parametrize("name", ["mistral", "mistral.model"])
def test_a_byte_fallback_character_comes_once_it_is_whole(name, backend):
    path = original_file("mistral") if name.endswith(".model") else model_path(name)
    tok, rng = piecemill.load(path, backend=backend), random.Random(0)
    home = SentencePieceProcessor(model_file=str(original_file("mistral")))
    word, byte = tok.token_to_id("▁go"), tok.token_to_id("<0x00>")
    stream = tok.decode_stream([word])
    said = [stream.step(byte + value) for value in "\n\n€".encode() + b"\xe2\xe2\x82\n\xff"]
    assert said == ["\n", "\n", "", "", "€", "", "\ufffd", "", "\ufffd\ufffd\n", "\ufffd"]
    choices = [word, *(byte + value for value in "\nA€é😀".encode() + b"\xff\xed\xa0")]
    for _ in range(1500):
        ids = rng.choices(choices, k=rng.randrange(9))
        assert streamed(tok, (), ids) == tok.decode(ids) == home.decode(ids), ids


def test_compat_replaces_a_whole_run_of_invalid_bytes_as_tokenizers_does():
    tok = load("mistral")
    ids = [tok.token_to_id(f"<0x{value:02X}>") for value in b"A\xe2\n"]
    assert tok.decode(ids) == "A\ufffd\n"
    adapter = piecemill.compat.Tokenizer.from_file(str(model_path("mistral")))
    assert adapter.decode(ids) == oracle("mistral").decode(ids) == "\ufffd" * 3


def test_a_stream_that_waits_for_the_end_does_not_repeat_a_broken_prompt(backend):
    spec = load("gpt2").runtime.spec
    rewriting = (*spec.decoders, Replace(Pattern("tide"), "flood"))
    tok = piecemill.Tokenizer(replace(spec, decoders=rewriting), backend=backend)
    ids = tok.encode("go\U00013000 tide")
    assert streamed(tok, ids[:2], ids[2:]) == "\U00013000 flood"


@pytest.mark.parametrize("suffix", ["##", ""])
def test_a_token_that_overlaps_the_suffix(suffix, tmp_path, backend):
    tokens = ["a##", "###", "b##", "#", "####", "c##d"]
    model = {"type": "WordLevel", "vocab": {t: id for id, t in enumerate(tokens)}, "unk_token": "#"}
    document = {"model": model, "decoder": {"type": "BPEDecoder", "suffix": suffix}}
    tok = from_json(tmp_path, document, backend=backend)
    for ids in itertools.product(range(len(tokens)), repeat=3):
        assert streamed(tok, (), ids) == tok.decode(ids), ids
