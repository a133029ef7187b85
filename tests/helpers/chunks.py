"""What `chunk` promises."""

from itertools import pairwise


def check(tok, text, budget, overlap=0):
    """The chunks, having checked all that is promised of them."""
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
        assert chunk.n_tokens >= budget / 2, (chunk, budget, overlap)
    return chunks
