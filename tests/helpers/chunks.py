"""Checks the guarantees of `Tokenizer.chunk`."""

from itertools import pairwise


def check(tok, text, budget, overlap=0):
    """Chunk a text, assert every guarantee, and return the chunks."""
    chunks, covered = tok.chunk(text, budget, overlap), 0
    for chunk in chunks:
        assert chunk.text == text[chunk.start : chunk.end]
        assert tok.count(chunk.text) == chunk.n_tokens <= budget
        assert not text[covered : chunk.start].strip()
        assert text[covered : chunk.end].strip()
        assert tok.count(text[chunk.start : covered]) <= overlap
        covered = chunk.end
    assert not text[covered:].strip()
    for chunk, following in pairwise(chunks):
        assert chunk.start < following.start
        is_short = chunk.n_tokens < budget / 2
        # A chunk may be short only before a heading, list item, table row, code block or function,
        # each of which starts on a new line, or before a tag.
        gap = text[chunk.end : chunk.end + 1000]
        is_before_block = "\n" in gap[: len(gap) - len(gap.lstrip())] or gap.lstrip()[:1] == "<"
        assert not is_short or is_before_block, (chunk, budget, overlap)
    return chunks
