"""Folders with no tokenizer.json give their model's ids."""

import shutil

import pytest
import sentencepiece
import support
from format_files import trained_sentencepiece, write
from samples import hub_file

import piecemill

TEXTS = support.OWN_TEXTS + support.splices(150)
VOCABULARIES = {
    "bert": ["vocab.txt"],
    "mbert": ["vocab.txt"],
    "minilm": ["vocab.txt"],
    "mpnet": ["vocab.txt"],
    "gpt2": ["vocab.json", "merges.txt"],
    "roberta": ["vocab.json", "merges.txt"],
    "smollm2": ["vocab.json", "merges.txt"],
    "whisper": ["vocab.json", "merges.txt"],
    "t5": ["spiece.model"],
    "flan": ["spiece.model"],
    "xlmr": ["sentencepiece.bpe.model"],
}


def folder_of(tmp_path, name, configs="*.json"):
    for file in VOCABULARIES[name]:
        shutil.copy(hub_file(name, file), tmp_path)
    for path in support.model_path(name).parent.glob(configs):
        if path.name != "tokenizer.json":
            shutil.copy(path, tmp_path)
    return tmp_path


def roles(tok):
    return tok.bos_id, tok.eos_id, tok.pad_id, tok.unk_id, tok.model_max_length


@pytest.mark.parametrize("name", ["bert", "mbert", "minilm", "mpnet", "gpt2", "roberta"])
def test_plain_vocabularies_equal_the_tokenizer_json(tmp_path, name):
    tok, home = piecemill.load(folder_of(tmp_path, name)), support.oracle(name)
    # Only MPNet's tokenizer.json makes <unk> special.
    for text in (text for text in TEXTS if name != "mpnet" or "<unk>" not in text):
        ours, theirs = (
            tok.encode_with_offsets(text, "b", parse_special=True),
            home.encode(text, "b"),
        )
        assert (list(ours.ids), list(ours.type_ids)) == (theirs.ids, theirs.type_ids), text
        assert tok.decode(theirs.ids) == support.load(name).decode(theirs.ids)
    assert roles(tok)[:3] == roles(support.load(name))[:3]
    assert tok.model_max_length == support.load(name).model_max_length


@pytest.mark.parametrize("name", ["bert", "mbert", "gpt2"])
def test_vocabulary_files_alone(tmp_path, name):
    folder, text = folder_of(tmp_path, name, configs="none"), support.OWN_TEXTS[4]
    for source in (folder, *(folder / file for file in VOCABULARIES[name])):
        assert piecemill.load(source).encode(text) == support.oracle(name).encode(text).ids


def test_xlm_roberta(tmp_path):
    tok = piecemill.load(folder_of(tmp_path, "xlmr", configs="config.json"))
    assert tok.encode("Hello world") == [0, 35378, 8999, 2]
    assert tok.vocab == support.load("xlmr").vocab
    assert roles(tok) == (0, 2, 1, 3, None)
    text = "a <mask> b</s>"
    assert tok.encode(text, "c", parse_special=True) == support.oracle("xlmr").encode(text, "c").ids
    home = sentencepiece.SentencePieceProcessor(str(tmp_path / "sentencepiece.bpe.model"))
    for text in TEXTS:
        assert tok.encode(text) == [0, *(id + 1 if id else 3 for id in home.encode(text)), 2]
    (tmp_path / "config.json").unlink()
    with pytest.raises(piecemill.LoadError, match=r"renumber.*config\.json"):
        piecemill.load(tmp_path)


@pytest.mark.parametrize("name", ["t5", "flan"])
def test_t5(tmp_path, name):
    tok = piecemill.load(folder_of(tmp_path, name))
    assert tok.vocab == support.load(name).vocab
    assert roles(tok) == roles(support.load(name))
    text = "The<extra_id_0> turns<extra_id_99>"
    ours, theirs = tok.encode_with_offsets(text, "b", parse_special=True), support.oracle(name)
    assert list(ours.ids) == theirs.encode(text, "b").ids
    assert list(ours.type_ids) == theirs.encode(text, "b").type_ids
    home = sentencepiece.SentencePieceProcessor(str(tmp_path / "spiece.model"))
    assert tok.encode_batch(TEXTS).tolist() == [[*home.encode(text), 1] for text in TEXTS]


def llama_folder(folder, **settings):
    data = trained_sentencepiece(
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
    )
    (folder / "tokenizer.model").write_bytes(data)
    write(folder, config={"model_type": "llama"}, tokenizer_config=settings)
    return sentencepiece.SentencePieceProcessor(model_proto=data)


@pytest.mark.parametrize("legacy", [True, False])
def test_llama(tmp_path, backend, legacy):
    home = llama_folder(tmp_path, legacy=legacy, add_eos_token=True)
    tok = piecemill.load(write(tmp_path, added_tokens={"<|user|>": 705}), backend=backend)
    # Unless `legacy` is on, a space at the start of the text serves as the prefix.
    texts = [text for text in TEXTS if legacy or not text.startswith((" ", "▁"))]
    assert tok.encode_batch(texts).tolist() == [[1, *home.encode(text), 2] for text in texts]
    assert (tok.encode(" the") == tok.encode("the")) != legacy
    the, behind = home.encode("the"), "the" if legacy else " the"
    for token, id in (("<|user|>", 705), ("</s>", 2)):
        text = f"{token}{behind}{token}"
        assert tok.encode(text, parse_special=True) == [1, id, *the, id, 2]
        assert list(tok.encode_with_offsets(text, parse_special=True).ids) == [1, id, *the, id, 2]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bert", {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False}),
        ("gpt2", {"add_prefix_space": True, "add_bos_token": True, "pad_token": "<pad>"}),
        ("gpt2", {"tokenizer_class": "Qwen2Tokenizer", "additional_special_tokens": ["<a>"]}),
        (
            "roberta",
            {
                "mask_token": {"__type": "AddedToken", "content": "<mask>", "rstrip": True},
                "added_tokens_decoder": {"50265": {"content": "turns", "lstrip": True}},
            },
        ),
    ],
)
def test_settings_as_in_transformers(tmp_path, name, settings):
    transformers = pytest.importorskip("transformers")
    folder = write(folder_of(tmp_path, name), tokenizer_config=settings)
    tok, home = piecemill.load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    for text in [*support.OWN_TEXTS, "a<pad> <a> b"]:
        assert tok.encode(text, parse_special=True) == home.encode(text), text
    assert tok.pad_id == home.pad_token_id


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("smollm2", {}, "'GPT2Tokenizer' with the model type 'llama'"),
        ("whisper", {}, "'WhisperTokenizer'"),
        ("t5", {"config": {"model_type": "pegasus"}}, "'pegasus'"),
        ("t5", {"config": {"model_type": "xlm-roberta"}}, "not those of the XLM-R family"),
        ("t5", {"config": {"model_type": "bert"}}, "vocab.txt file is missing"),
        ("bert", {"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}}, "Japanese"),
        ("bert", {"tokenizer_config": {"do_lower_case": "no"}}, "config.json: do_lower_case"),
        ("bert", {"tokenizer_config": {"never_split": ["a.b"]}}, "never_split"),
        ("bert", {"tokenizer_config": {"unk_token": 5}}, "tokenizer_config.json"),
        ("bert", {"added_tokens": {"<new>": 5}}, "added_tokens.json: duplicate id 5"),
        ("gpt2", {"vocab": {"Ġ": 0, "a": 1, "b": 1, "c": 2}}, "vocab.json: duplicate id 1"),
        ("gpt2", {"vocab": {"Ġ": 0}}, "merges.txt: merge 1.*unknown token"),
    ],
)
def test_refusals(tmp_path, name, files, cause):
    with pytest.raises(piecemill.LoadError, match=cause):
        piecemill.load(
            write(folder_of(tmp_path, name, "config.json" if files else "*.json"), **files)
        )


@pytest.mark.parametrize("missing", ["vocab.json", "merges.txt"])
def test_a_missing_companion(tmp_path, missing):
    (folder_of(tmp_path, "gpt2") / missing).unlink()
    with pytest.raises(piecemill.LoadError, match=f"companion {missing} is missing"):
        piecemill.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "more"), [("gpt2", "merges.txt", b""), ("bert", "vocab.txt", b"half")]
)
def test_a_cut_off_file_that_still_parses(tmp_path, name, file, more):
    path = folder_of(tmp_path, name) / file
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:20_000]) + more)
    with pytest.raises(piecemill.LoadError, match=f"{file}: .*cut off"):
        piecemill.load(tmp_path)
