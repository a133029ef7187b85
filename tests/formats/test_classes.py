"""A folder gives the ids that its tokenizer class gives, or is refused with the class's name."""

import json
import shutil

import pytest
import sentencepiece
import support
from format_files import write
from samples.folders import family_folder

import piecemill

AutoTokenizer = pytest.importorskip("transformers").AutoTokenizer
TEXT = "The tide doesn't turn at 6:45."


def folder_with_json(folder, family, **settings):
    """Save a folder as transformers does by default, then apply these settings."""
    AutoTokenizer.from_pretrained(family_folder(folder, family)).save_pretrained(folder)
    stated = json.loads((folder / "tokenizer_config.json").read_bytes())
    return write(folder, tokenizer_config=stated | settings)


@pytest.mark.parametrize("has_json", [True, False])
@pytest.mark.parametrize(
    ("name", "language"), [("Nllb", "fra_Latn"), ("MBart", "de_DE"), ("MBart50", "de_DE")]
)
def test_the_language_code_is_that_of_src_lang(tmp_path, name, language, has_json):
    folder = family_folder(tmp_path, "Nllb" if name == "Nllb" else "XLMRoberta")
    settings = {"tokenizer_class": f"{name}Tokenizer"}
    if name == "Nllb":
        settings["additional_special_tokens"] = ["eng_Latn", language]
    write(folder, config={}, tokenizer_config=settings)
    if has_json:
        AutoTokenizer.from_pretrained(folder).backend_tokenizer.save(f"{folder}/tokenizer.json")
    tok = piecemill.load(write(folder, tokenizer_config=settings | {"src_lang": language}))
    assert tok.encode(TEXT) == AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert tok.encode(TEXT)[-1 if name == "MBart" else 0] == tok.token_to_id(language)
    assert tok.eos_id == tok.token_to_id("</s>")
    with pytest.raises(piecemill.LoadError, match="src_lang, 'xx'"):
        piecemill.load(write(folder, tokenizer_config=settings | {"src_lang": "xx"}))


@pytest.mark.parametrize("name", ["Nllb", "MBart50"])
def test_an_ordinary_added_token_needs_a_tokenizer_json(tmp_path, name):
    folder = family_folder(tmp_path, "Nllb" if name == "Nllb" else "XLMRoberta")
    settings = {"tokenizer_class": f"{name}Tokenizer"}
    if name == "Nllb":
        settings["additional_special_tokens"] = ["eng_Latn"]
    size = piecemill.load(write(folder, config={}, tokenizer_config=settings)).vocab_size
    theirs = AutoTokenizer.from_pretrained(folder)
    theirs.add_tokens(["COVID19"])
    theirs.save_pretrained(tmp_path / "saved")
    assert piecemill.load(tmp_path / "saved").encode("a COVID19") == theirs.encode("a COVID19")
    settings["added_tokens_decoder"] = {str(size - (name == "Nllb")): {"content": "COVID19"}}
    with pytest.raises(
        piecemill.LoadError, match=r"'COVID19', this folder needs a tokenizer\.json"
    ):
        piecemill.load(write(folder, tokenizer_config=settings))


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("eos", [True, False])
def test_add_bos_token_and_add_eos_token_overrule_the_file(tmp_path, bos, eos):
    """This is e5-mistral's layout. Version 5 ignores both settings, so it is no oracle here."""
    shutil.copy(support.model_path("mistral"), tmp_path / "tokenizer.json")
    settings = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": bos, "add_eos_token": eos}
    write(tmp_path, config={"model_type": "mistral"}, tokenizer_config=settings)
    body = support.oracle("mistral").encode(TEXT, add_special_tokens=False).ids
    assert piecemill.load(tmp_path).encode(TEXT) == [1] * bos + body + [2] * eos
    alone = piecemill.load(tmp_path / "tokenizer.json")
    assert alone.encode(TEXT) == support.oracle("mistral").encode(TEXT).ids


@pytest.mark.parametrize(
    ("versions", "lowers"), [(["4.0.0"], False), (["4.0.0", "99.0"], False), (["99.0"], True)]
)
def test_fast_tokenizer_files(tmp_path, versions, lowers):
    names = [f"tokenizer.{version}.json" for version in versions]
    folder = folder_with_json(
        tmp_path, "Bert", tokenizer_class="PreTrainedTokenizerFast", fast_tokenizer_files=names
    )
    document = json.loads((folder / "tokenizer.json").read_bytes())
    document["normalizer"]["lowercase"] = False
    write(folder, **{name.removesuffix(".json"): document for name in names})
    tok = piecemill.load(folder)
    assert tok.encode(TEXT) == AutoTokenizer.from_pretrained(folder).encode(TEXT)
    assert (tok.encode("A") == tok.encode("a")) == lowers


@pytest.mark.parametrize(
    ("config", "is_fixed"),
    [
        ({"model_type": "mistral"}, True),
        ({"model_type": "mistral", "transformers_version": "5.0.0"}, False),
        ({"model_type": "llama", "transformers_version": "4.50.0"}, False),
    ],
)
def test_fix_mistral_regex(tmp_path, config, is_fixed):
    shutil.copy(support.model_path("llama3"), tmp_path / "tokenizer.json")
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "fix_mistral_regex": True}
    ids = piecemill.load(write(tmp_path, config=config, tokenizer_config=settings)).encode(TEXT)
    assert ids == AutoTokenizer.from_pretrained(tmp_path).encode(TEXT)
    assert (ids != support.oracle("llama3").encode(TEXT).ids) == is_fixed


@pytest.mark.parametrize("version", ["v1", "v3", "v7m1"])
def test_mistrals_own_layout(tmp_path, version):
    model = family_folder(tmp_path, "Llama") / "tokenizer.model"
    (folder := tmp_path / "mistral").mkdir()
    shutil.copy(model, folder / f"tokenizer.model.{version}")
    expected = sentencepiece.SentencePieceProcessor(str(model)).encode(TEXT, add_bos=True)
    assert piecemill.load(write(folder, params={})).encode(TEXT) == expected


def test_a_limit_that_is_written_as_text(tmp_path):
    folder = folder_with_json(tmp_path, "Bert", model_max_length="512")
    assert piecemill.load(folder).model_max_length == 512
    write(folder, sentence_bert_config={"max_seq_length": "128"})
    assert piecemill.load(folder).model_max_length == 128


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}}, "BertJapanese"),
        ({"tokenizer_config": {"tokenizer_class": "RoFormerTokenizerFast"}}, "RoFormer"),
        ({"tokenizer_config": {}, "config": {"model_type": "siglip"}}, "Siglip"),
        ({"tokenizer_config": {"auto_map": {"AutoTokenizer": [None, "own.Fast"]}}}, "own.Fast"),
        ({"tokenizer_config": {"auto_map": ["own.Slow", None]}}, "own.Slow"),
    ],
)
def test_rules_in_python_are_refused_but_the_file_loads(tmp_path, files, name):
    expected = piecemill.load(folder_with_json(tmp_path, "Bert")).encode(TEXT)
    with pytest.raises(piecemill.LoadError, match=f"{name}.*Python code") as raised:
        piecemill.load(write(tmp_path, **files))
    path = str(tmp_path / "tokenizer.json")
    assert f"piecemill.load({path!r})" in str(raised.value)
    assert piecemill.load(path).encode(TEXT) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"config": {"model_type": "bert", "auto_map": {"AutoModel": "own.Model"}}},
        {"tokenizer_config": {"auto_map": {"AutoProcessor": "own.Processor"}}},
        {"tokenizer_config": {"tokenizer_class": "UnheardOfTokenizer"}},
    ],
)
def test_other_code_and_unknown_classes_are_no_reason_to_refuse(tmp_path, files):
    expected = piecemill.load(folder_with_json(tmp_path, "Bert")).encode(TEXT)
    assert piecemill.load(write(tmp_path, **files)).encode(TEXT) == expected
