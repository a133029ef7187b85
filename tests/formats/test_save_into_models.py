"""After a save into a model's folder, every library that reads it gets the saved tokenizer.

These tests hold for transformers 4.57, whose slow classes they then cover, and for version 5.
"""

import json
import shutil
import warnings

import pytest
import support
from click.testing import CliRunner
from commands import run
from format_files import write
from samples import hub_file, original_file
from samples.models import tekken_file

import piecemill
from piecemill.cli import commands
from piecemill.formats.folder.class_table import forced_class, table
from piecemill.formats.saving import class_choice
from piecemill.formats.saving.destination import check_takes_new_vocabulary

transformers = pytest.importorskip("transformers")

GREEK = ["Βρέχει στο λιμάνι και οι βάρκες μένουν δεμένες."] * 9
TEXTS = [*support.OWN_TEXTS[2:7], GREEK[0], "In  2024 cafe\u0301", " a  b ", "x = f(1234)\n"]
# The slow classes have their own rules for whitespace, whatever is saved.
PLAIN = [support.OWN_TEXTS[2], GREEK[0], "In 2024"]
ON_HUB = {
    "gpt2": ["merges.txt", "vocab.json"],
    "roberta": ["merges.txt", "vocab.json"],
    "minilm": ["vocab.txt"],
    "t5": ["spiece.model"],
    "xlmr": ["sentencepiece.bpe.model"],
}
PACKAGED = {
    "mistral": ("mistral", "LlamaTokenizer", "tokenizer.model"),
    "llama3": ("llama", "PreTrainedTokenizerFast", "tokenizer.model"),
    "qwen": ("qwen2", "Qwen2TokenizerFast", "qwen.tiktoken"),
}


def model_folder(folder, name):
    """Fill the folder as the model's authors do. Returns its other vocabulary files' names."""
    source = support.model_path(name)
    shutil.copyfile(source, folder / "tokenizer.json")
    if name in PACKAGED:
        model_type, stated, file = PACKAGED[name]
        shutil.copyfile(original_file(name), folder / file)
        write(
            folder, config={"model_type": model_type}, tokenizer_config={"tokenizer_class": stated}
        )
        return [file]
    for path in [*source.parent.glob("*config.json"), *(hub_file(name, f) for f in ON_HUB[name])]:
        shutil.copyfile(path, folder / path.name)
    return ON_HUB[name]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read(path):
    return json.loads(path.read_bytes())


def assert_readers_agree(tok, folder, more=()):
    texts = [*TEXTS, *more]
    expected = tok.encode_batch(texts, parse_special=True).tolist()
    assert piecemill.load(folder).encode_batch(texts, parse_special=True).tolist() == expected
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fast = transformers.AutoTokenizer.from_pretrained(folder)
        slow = transformers.AutoTokenizer.from_pretrained(folder, use_fast=False)
    assert [fast.encode(text) for text in texts] == expected
    for text in (*PLAIN, *more):
        assert slow.encode(text) == tok.encode(text, parse_special=True)


def assert_refused(tok, target, cause):
    folder = target if target.is_dir() else target.parent
    before = contents(folder)
    with pytest.raises(ValueError, match=f"cannot save into .*{cause}"):
        tok.save(target)
    assert contents(folder) == before


def extended(tok):
    return piecemill.train(GREEK, extend=tok, vocab_size=tok.vocab_size + 5)


def trained(**options):
    texts = [support.prose()[:9000], "In 2024 " * 99]
    return piecemill.train(texts, vocab_size=400, special_tokens=["<|endoftext|>"], **options)


@pytest.mark.parametrize("name", [*ON_HUB, *PACKAGED])
def test_vocabulary_files_that_still_agree_stay(tmp_path, name):
    others = model_folder(tmp_path, name)
    before = [(tmp_path / file).read_bytes() for file in others]
    tok = piecemill.load(tmp_path).with_tokens(["<new>"], special=True)
    tok.save(tmp_path)
    assert [(tmp_path / file).read_bytes() for file in others] == before
    assert_readers_agree(tok, tmp_path, ["a<new>b"])


@pytest.mark.parametrize("name", [*ON_HUB, *PACKAGED])
def test_a_new_vocabulary_is_refused_until_the_old_files_are_gone(tmp_path, name):
    others = model_folder(tmp_path, name)
    old = piecemill.load(tmp_path)
    tok = trained() if name in ("minilm", "t5", "xlmr") else extended(old)
    for target in (tmp_path, tmp_path / "tokenizer.json"):
        assert_refused(tok, target, ".*".join(others))
    with pytest.raises(ValueError, match=others[0]):
        check_takes_new_vocabulary(tmp_path)
    for file in others:
        (tmp_path / file).unlink()
    check_takes_new_vocabulary(tmp_path)
    tok.save(tmp_path)
    assert_readers_agree(tok, tmp_path)


@pytest.mark.filterwarnings("ignore::piecemill.ConversionWarning")
@pytest.mark.parametrize("file", ["tekken.json", "tokenizer.model.v3"])
def test_mistrals_own_files_cannot_take_added_tokens(tmp_path, file):
    source = tekken_file() if file == "tekken.json" else original_file("mistral")
    tok = piecemill.load(shutil.copyfile(source, tmp_path / file))
    tok.save(tmp_path)
    assert_refused(tok.with_tokens(["<new>"]), tmp_path, f"{file} .*lacks 1 of the tokens")


def test_a_file_that_was_already_out_of_date_is_refused(tmp_path):
    tok = extended(support.load("mistral"))
    tok.save(tmp_path)
    shutil.copyfile(original_file("mistral"), tmp_path / "tokenizer.model")
    assert_refused(tok, tmp_path, "tokenizer.model")


def test_other_merges_for_the_same_tokens_are_refused(tmp_path):
    model_folder(tmp_path, "gpt2")
    head, first, second, rest = (tmp_path / "merges.txt").read_bytes().split(b"\n", 3)
    (tmp_path / "merges.txt").write_bytes(b"\r\n".join([head, first, second, rest]))
    support.load("gpt2").save(tmp_path)
    (tmp_path / "merges.txt").write_bytes(b"\n".join([head, second, first, rest]))
    assert_refused(support.load("gpt2"), tmp_path, "merges are different")


def test_other_scores_for_the_same_pieces_are_refused(tmp_path):
    document = read(support.model_path("t5"))
    document["model"]["vocab"][500][1] -= 1
    tok = support.from_json(tmp_path, document)
    model_folder(tmp_path, "t5")
    assert_refused(tok, tmp_path, "scores are different")


def test_a_file_that_cannot_be_compared_blocks_only_a_new_vocabulary(tmp_path):
    (tok := trained()).save(tmp_path)
    (tmp_path / "tokenizer.model").write_text("version https://git-lfs.github.com/spec/v1\n")
    tok.with_tokens(["<new>"]).save(tmp_path)
    assert_refused(extended(tok), tmp_path, "cannot be compared")


def test_unrelated_files_in_a_working_folder_do_not_count(tmp_path):
    (tmp_path / "vocab.txt").write_text("tide\nharbour\n")
    (tmp_path / "config.json").write_text("[1]")
    for tok in (trained(), extended(trained())):
        tok.save(tmp_path / "tokenizer.json")
        assert read(tmp_path / "tokenizer.json")["model"]["vocab"] == tok.vocab


def test_a_lone_file_is_refused_where_the_settings_would_overrule_it(tmp_path):
    trained().save(tmp_path)
    extended(trained()).save(tmp_path / "tokenizer.json")
    other = piecemill.train(GREEK, vocab_size=270, special_tokens=["<a>"])
    assert_refused(other, tmp_path / "tokenizer.json", "Give the folder's name")


def test_a_lone_file_is_refused_where_the_settings_would_undo_its_new_steps(tmp_path):
    model_folder(tmp_path, "roberta")
    file = tmp_path / "tokenizer.json"
    document = read(file)
    document["pre_tokenizer"]["add_prefix_space"] = True
    (tmp_path / "edited").mkdir()
    spaced = support.from_json(tmp_path / "edited", document)
    assert_refused(spaced, file, "Give the folder's name")
    piecemill.load(file).with_tokens(["COVID19"]).save(file)
    assert piecemill.load(tmp_path).token_to_id("COVID19") == 50265
    spaced.save(tmp_path)
    assert piecemill.load(tmp_path).encode("Hi") == spaced.encode("Hi") == [0, 12289, 2]


@pytest.mark.parametrize("model_type", list(filter(forced_class, table().model_types)))
def test_a_model_type_that_forces_its_class(tmp_path, model_type):
    assert_refused(trained(), write(tmp_path, config={"model_type": model_type}), model_type)


@pytest.mark.parametrize(
    "model_type", ["qwen2", "qwen3_5", "hyperclovax_vision_v2", "qwen3", "bert"]
)
def test_a_tokenizer_that_the_model_type_allows(tmp_path, model_type):
    if model_type == "qwen3_5":
        tok = trained(pattern=class_choice.QWEN3_5, normalization="nfc")
    elif model_type == "hyperclovax_vision_v2":
        tok = support.load("gpt2")
    else:
        tok = trained(pattern="qwen2", normalization="nfc") if model_type == "qwen2" else trained()
    tok.save(write(tmp_path, config={"model_type": model_type}))
    assert_readers_agree(tok, tmp_path)


def test_a_forced_class_does_not_ignore_merges(tmp_path):
    trained(pattern="qwen2", normalization="nfc").save(tmp_path)
    document = read(tmp_path / "tokenizer.json")
    document["model"]["vocab"]["harbour"], document["model"]["ignore_merges"] = 400, True
    tok = support.from_json(tmp_path, document)
    assert_refused(tok, write(tmp_path, config={"model_type": "qwen2"}), "qwen2")


def test_the_forced_classes_are_those_of_transformers():
    from transformers.models.auto import tokenization_auto as auto

    types = getattr(auto, "MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS", ())
    classes = {name: auto.TOKENIZER_MAPPING_NAMES[name] for name in types}
    forced = {name: own for name, own in classes.items() if own != "TokenizersBackend"}
    ours = {name: own for name in table().model_types if (own := forced_class(name))}
    assert forced == (ours if transformers.__version__ >= "5" else {})


@pytest.mark.parametrize(
    "settings",
    [
        {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]},
        {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None], "AutoProcessor": "own.Processor"}},
        {"auto_map": ["own.Tokenizer", None]},
        {"tokenizer_class": "TokenizersBackend"},
        {"tokenizer_file": None, "from_slow": True, "split_special_tokens": True},
    ],
)
def test_settings_that_point_to_another_tokenizer_are_removed(tmp_path, settings):
    (old := trained()).save(tmp_path)
    shutil.copyfile(tmp_path / "tokenizer.json", tmp_path / "tokenizer.4.0.0.json")
    code = {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}
    write(tmp_path, tokenizer_config=settings, config={"model_type": "llama", **code})
    (tok := extended(old)).save(tmp_path)
    assert_readers_agree(tok, tmp_path, ["a<|endoftext|>"])
    kept = {"AutoProcessor": "own.Processor"} if "AutoProcessor" in str(settings) else None
    assert read(tmp_path / "tokenizer_config.json").get("auto_map") == kept


def test_what_llama_cpps_converter_reads(tmp_path):
    gguf = pytest.importorskip("gguf")
    older = {"added_tokens": {"<old>": 400}, "special_tokens_map": {"eos_token": "<old>"}}
    tok = trained().with_tokens(["<new>"])
    tok.save(write(tmp_path, tokenizer_config={"add_bos_token": True}, **older))
    assert read(tmp_path / "added_tokens.json") == {"<new>": 400}
    assert read(tmp_path / "special_tokens_map.json") == {"eos_token": "<|endoftext|>"}
    theirs = gguf.SpecialVocab(tmp_path)
    assert theirs.special_token_ids == {"eos": tok.eos_id}
    assert theirs.add_special_token == {"bos": False, "eos": False}


def test_the_settings_of_sentence_transformers(tmp_path):
    own = {"do_lower_case": True, "tokenizer_args": {"add_eos_token": True, "revision": "a"}}
    (tok := trained()).save(
        write(tmp_path, sentence_bert_config=own | {"tokenizer_name_or_path": "a"})
    )
    expected = {"do_lower_case": False, "tokenizer_args": {"revision": "a"}}
    assert read(tmp_path / "sentence_bert_config.json") == expected
    # They belong to the model, so they are kept when its tokenizer is saved again.
    tok.save(write(tmp_path, sentence_bert_config=own))
    assert read(tmp_path / "sentence_bert_config.json") == own


def test_a_sentence_model_whose_tokenizer_is_in_a_subfolder(tmp_path):
    (tok := trained()).save(f"{tmp_path}/0_Transformer/")
    (tmp_path / "modules.json").write_text('[{"path": "0_Transformer"}]')
    tok.save(tmp_path)
    assert_refused(extended(tok), tmp_path, "0_Transformer")


NAMES = "x.model X.GGUF x.tiktoken x.spm x.mill tokenizer.model.v3 vocab.txt vocab.json tekken.json"


@pytest.mark.parametrize("name", [*NAMES.split(), "tokenizer_config.json", "t.json.gz"])
def test_json_is_not_written_under_another_formats_name(tmp_path, name):
    with pytest.raises(ValueError, match="this name stands for"):
        trained().save(tmp_path / name)
    done = CliRunner().invoke(
        commands, ["convert", str(support.model_path("gpt2")), f"{tmp_path}/{name}"]
    )
    assert done.exit_code != 0
    assert not contents(tmp_path)


@pytest.mark.parametrize("name", ["tok", "tok.v2", "t.json.bak", "my.model.json", "x.model/"])
def test_names_that_imply_no_format_are_written(tmp_path, name):
    (tok := trained()).save(f"{tmp_path}/{name}")
    assert piecemill.load(tmp_path / name).vocab == tok.vocab


@pytest.mark.parametrize(("output", "cause"), [("", "vocab.txt"), ("x.gguf", "GGUF")])
def test_train_refuses_its_output_before_it_reads_the_input(tmp_path, output, cause):
    (tmp_path / "vocab.txt").write_text("[UNK]\na\n")
    (text := tmp_path / "input.jsonl").write_text("not JSON")
    assert cause in run("train", text, "--vocab-size", "300", "-o", tmp_path / output).failure()
