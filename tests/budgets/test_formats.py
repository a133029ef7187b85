"""Budgets on models that come from other files than tokenizer.json."""

from functools import lru_cache

import numpy as np
import pytest
from chunks import check
from samples import gguf_file, original_file
from support import awkward_texts, prose

import piecemill
from piecemill import PromptGenerator, Segment

SOURCES = {
    "t5.model": lambda: original_file("t5"),
    "xlmr.model": lambda: original_file("xlmr"),
    "mistral.model": lambda: original_file("mistral"),
    "llama3.tiktoken": lambda: original_file("llama3"),
    "llama.gguf": lambda: gguf_file("mistral"),
    "bert.gguf": lambda: gguf_file("bert"),
    "falcon.gguf": lambda: gguf_file("gpt2", pre="falcon"),
}
pytestmark = pytest.mark.parametrize("name", SOURCES)


@lru_cache(None)
def load(name):
    options = {"pattern": "llama3", "special_tokens": {"<|eot|>": 128000}}
    return piecemill.load(SOURCES[name](), **(options if "tiktoken" in name else {}))


def test_chunks_and_slices_fit(name):
    tok, text = load(name), " ".join(awkward_texts()) + prose()[:30_000]
    for budget, overlap in ((24, 0), (200, 30)):
        check(tok, text, budget, overlap)
        for side in ("right", "left"):
            assert budget - 4 <= tok.count(tok.truncate(text, budget, side)) <= budget


def test_prompts_and_blocks_are_exact(name):
    tok = load(name)
    gen = PromptGenerator(tok)
    for n in [*range(1, 30), 550, 100_000]:
        ids = tok.encode(gen.prompt(n), add_special_tokens=False, parse_special=True)
        assert (len(ids), tok.unk_id in ids) == (n, False)
    long, short = (
        tok.encode(gen.from_blocks(hash_ids, len(hash_ids) * 512), add_special_tokens=False)
        for hash_ids in (range(250), [249, 0])
    )
    assert len(long) == 250 * 512
    assert short == long[-512:] + long[:512]
    # Far into a prompt, rounding must not have changed any block.
    backwards = tok.encode(gen.from_blocks(range(249, -1, -1), len(long)), add_special_tokens=False)
    assert np.array_equal(np.reshape(backwards, (250, 512))[::-1], np.reshape(long, (250, 512)))


def test_special_tokens_are_read_only_where_asked(name):
    tok = load(name)
    special = next(t for t in tok.runtime.spec.added_tokens if t.special and t.id != tok.unk_id)
    segments = [Segment(special.content, 0, True), Segment(f" a {special.content} b")]
    sample = tok.encode_segments(segments, add_special_tokens=False)
    assert (sample.input_ids[0], sample.labels[0]) == (special.id, -100)
    assert special.id not in sample.input_ids[1:]
    assert sample.labels[1:] == sample.input_ids[1:]
