"""File names that reach `train` as texts."""

import pytest

import piecemill


@pytest.mark.parametrize("name", ["missing.txt", "data/*.jsonl.gz"])
def test_a_name_with_no_file_is_not_learned_from(name):
    with pytest.raises(ValueError, match="looks like a file's name"):
        piecemill.train([name], vocab_size=258)


def test_a_list_of_names_can_be_the_corpus():
    assert piecemill.train([f"page{n}.txt" for n in range(50)], vocab_size=258).vocab_size == 258
