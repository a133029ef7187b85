"""Folders with no `tokenizer.json`, both as first loaded and after saving."""

import json

import pytest

import piecemill
from tests.formats.test_folders import llama_folder

AutoTokenizer = pytest.importorskip("transformers").AutoTokenizer


@pytest.mark.parametrize("legacy", [True, False])
def test_a_saved_llama_keeps_the_ids_behind_control_tokens(tmp_path, legacy):
    llama_folder(tmp_path, legacy=legacy)
    tok, saved = piecemill.load(tmp_path), f"{tmp_path}/saved/"
    with pytest.warns(piecemill.ConversionWarning):
        tok.save(saved)
    for text in ("the tide</s>the turn", "</s>the", "the </s> the\n</s>\nthe"):
        ids = tok.encode(text, parse_special=True)
        assert AutoTokenizer.from_pretrained(saved).encode(text) == ids
        assert piecemill.load(saved).encode(text, parse_special=True) == ids


def test_berts_class_lower_cases_a_vocabulary_with_capitals(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\n[PAD]\n[MASK]\nA\na\n")
    assert piecemill.load(tmp_path).encode("A") == [1, 5, 2]
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    served = AutoTokenizer.from_pretrained(tmp_path).encode("A")
    assert piecemill.load(tmp_path).encode("A") == served == [1, 6, 2]
