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
        is_short = chunk.n_tokens < budget / 2
        # Only a heading, an item, a row or code can cut a chunk short, and these open lines.
        gap = text[chunk.end : chunk.end + 1000]
        assert not is_short or "\n" in gap[: len(gap) - len(gap.lstrip())], (chunk, budget, overlap)
    return chunks
