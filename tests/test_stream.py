"""A stream gives what `decode` adds after the prompt."""

import random

import pytest
from format_files import hub_file
from support import FAMILIES, load, splices

import piecemill


def streamed(tok, prompt, ids, **options):
    stream = tok.decode_stream(prompt, **options)
    return "".join(map(stream.step, ids)) + stream.flush()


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
    stream, sizes = tok.decode_stream(), []
    decode = stream._decode
    stream._decode = lambda ids: sizes.append(len(ids)) or decode(ids)
    assert "".join(map(stream.step, ids)) + stream.flush() == tok.decode(ids)
    assert max(sizes) < 10
