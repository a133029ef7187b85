"""Properties that hold for any text, checked with Hypothesis."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import FAMILIES, awkward_texts, load, oracle
from tokenizers.decoders import DecodeStream

# Every run tries the same examples, with no deadline that a busy machine could miss.
repeatable = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
fragments = st.sampled_from([" ", "  ", "\n", "'s", *(text[:30] for text in awkward_texts())])
texts = st.lists(st.text(max_size=12) | fragments, max_size=8).map("".join)
families = pytest.mark.parametrize("name", FAMILIES)


@families
@repeatable
@given(text=texts, pair=st.none() | texts)
def test_ids_equal_those_of_tokenizers(name, text, pair):
    assert load(name).encode(text, pair, parse_special=True) == oracle(name).encode(text, pair).ids


@pytest.mark.parametrize("name", ["gpt2", "llama3"])
@repeatable
@given(text=texts)
def test_a_byte_level_model_loses_nothing(name, text):
    ids = load(name).encode(text)
    assert load(name).decode(ids) == text
    assert load(name).decode_bytes(ids) == text.encode()


@families
@repeatable
@given(batch=st.lists(texts, max_size=5))
def test_a_batch_is_its_texts_one_by_one(name, batch):
    tok = load(name)
    rows = [tok.encode(text) for text in batch]
    assert tok.encode_batch(batch).tolist() == rows
    assert tok.count_batch(batch).tolist() == [len(row) - len(tok.encode("")) for row in rows]


@families
@repeatable
@given(text=texts, skip=st.booleans())
def test_a_stream_returns_the_text_of_tokenizers_and_never_later(name, text, skip):
    ours, theirs = load(name).decode_stream(skip_special_tokens=skip), DecodeStream(None, skip)
    ids, said, expected = oracle(name).encode(text).ids, "", ""
    for id in ids:
        said += ours.step(id)
        expected += theirs.step(oracle(name), id) or ""
        assert said.startswith(expected)
    assert said + ours.flush() == oracle(name).decode(ids, skip)


@families
@repeatable
@given(text=texts, limit=st.integers(1, 40))
def test_max_length_keeps_one_end_of_the_ids(name, text, limit):
    tok, options = load(name), {"add_special_tokens": False, "max_length": limit}
    ids = tok.encode(text, add_special_tokens=False)
    assert tok.encode(text, **options) == ids[:limit]
    assert tok.encode(text, **options, truncation_side="left") == ids[-limit:]


@families
@repeatable
@given(text=texts, budget=st.integers(20, 50))  # One character can take that many.
def test_a_truncated_text_is_a_prefix_or_suffix_that_fits(name, text, budget):
    tok = load(name)
    head, tail = (tok.truncate(text, budget, side) for side in ("right", "left"))
    assert text.startswith(head)
    assert text.endswith(tail)
    assert max(tok.count(head), tok.count(tail)) <= budget
    assert (head == text) == (tail == text) == (tok.count(text) <= budget)
