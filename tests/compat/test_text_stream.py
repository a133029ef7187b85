"""The decoding stream for vLLM returns the same text as that of `tokenizers`, at every step."""

import json
import random

import pytest
import random_tokenizers as make
import tokenizers
from support import FAMILIES, load, model_path, oracle, splices
from tokenizers.decoders import DecodeStream

from piecemill.compat import Tokenizer
from piecemill.compat.tokenizers.decoding import TextStream, TextStreams


def streams_of(document):
    runtime = Tokenizer(document)._tables.engine.tok.runtime
    return TextStreams(runtime.spec, runtime.decoder.decode)


def said(stream, tokenizer, ids):
    texts = []
    for id in ids:
        try:
            texts.append(stream.step(tokenizer, id))
        except Exception as error:
            return [*texts, str(error)[:26]]
    return texts


@pytest.mark.parametrize("name", FAMILIES)
def test_every_step(name):
    theirs, rng = oracle(name), random.Random(0)
    shared = streams_of(model_path(name).read_bytes())
    size, specials = theirs.get_vocab_size(), list(theirs.get_added_tokens_decoder())
    for text in splices(400):
        ids, skip = theirs.encode(text).ids, rng.random() < 0.5
        cut = rng.randint(0, len(ids))
        prompt, ids = ids[:cut], ids[cut:]
        if rng.random() < 0.2:
            prompt += rng.choices(specials, k=rng.randrange(40))
        if rng.random() < 0.3:
            ids = rng.choices([*rng.sample(range(300), 9), *rng.sample(range(size), 4), size], k=12)
        expected = said(DecodeStream(prompt, skip), theirs, ids)
        assert said(TextStream(shared, prompt, skip), None, ids) == expected, (prompt, ids, skip)


def test_random_chains_of_decoders():
    tokens = ["a", "b", "▁", "▁a", " ", "##a", "a</w>", ".", "Ġ", "Ã", "©", "<0xC3>", "<0xA9>"]
    tokens += ["<0x20>", "<0x41>"]
    vocab = {token: id for id, token in enumerate(tokens)}
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "a"}
    for seed in range(200):
        rng = random.Random(seed)
        steps = [make.decoder(rng) for _ in range(rng.randint(1, 4))]
        document = json.dumps({"model": model, "decoder": {"type": "Sequence", "decoders": steps}})
        shared, theirs = streams_of(document.encode()), tokenizers.Tokenizer.from_str(document)
        for _ in range(20):
            prompt, ids = (rng.choices(range(len(tokens)), k=rng.randrange(9)) for _ in range(2))
            expected = said(DecodeStream(prompt, True), theirs, ids)
            assert said(TextStream(shared, prompt, True), None, ids) == expected, (steps, ids)


def test_only_the_end_of_a_long_prompt_is_read():
    theirs, sizes = oracle("gpt2"), []

    def decode(ids, skip, _):
        sizes.append(len(ids))
        return theirs.decode(ids, skip)

    ids = theirs.encode(" high tide").ids
    stream = TextStream(TextStreams(load("gpt2").runtime.spec, decode), ids * 50_000, True)
    assert said(stream, None, ids * 20) == [" high", " tide"] * 20
    assert max(sizes) < 10
