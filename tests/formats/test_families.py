"""Folders of CLIP, ALBERT, XLNet, DeBERTa-v3 and Gemma that have no tokenizer.json."""

import shutil

import pytest
import sentencepiece
import support
from format_files import write
from samples.folders import family_folder

import piecemill

SPECIAL = "a [MASK] b <mask> c<eod><|endoftext|> ``Don't'' (go)!"
TEXTS = [*support.awkward_texts(), *support.splices(100), support.prose()[:3000], SPECIAL]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("Albert", {}),
        ("Albert", {"do_lower_case": False, "keep_accents": True}),
        ("XLNet", {}),
        ("DebertaV2", {}),
        ("DebertaV2", {"do_lower_case": True, "split_by_punct": True}),
        ("CLIP", {}),
        ("CLIP", {"pad_token": "!"}),
    ],
)
def test_as_transformers(tmp_path, family, settings):
    transformers = pytest.importorskip("transformers")
    folder = family_folder(tmp_path, family, **settings)
    tok, home = piecemill.load(folder), transformers.AutoTokenizer.from_pretrained(folder)
    rows = home(TEXTS)["input_ids"]
    assert tok.encode_batch(TEXTS, parse_special=True).tolist() == rows
    assert piecemill.load(folder, backend="python").encode(SPECIAL, parse_special=True) == rows[-1]
    ours, theirs = tok.encode_with_offsets("a b", "c"), home.backend_tokenizer.encode("a b", "c")
    assert (list(ours.ids), list(ours.type_ids)) == (theirs.ids, theirs.type_ids)
    assert (tok.pad_id, tok.padding_side) == (home.pad_token_id, home.padding_side)
    assert tok.vocab == home.get_vocab()
    for ids in rows[2:7]:
        assert tok.decode(ids) == home.backend_tokenizer.decode(ids, skip_special_tokens=True)
    controls = set(home.all_special_ids) - {home.unk_token_id, home.pad_token_id}
    assert controls.isdisjoint(tok.encode(SPECIAL, add_special_tokens=False))


@pytest.mark.parametrize("listed", [False, True])
def test_gemma(tmp_path, backend, listed):
    folder = family_folder(tmp_path, "Gemma")
    home = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    if listed:
        rows = {id: {"content": home.id_to_piece(id), "normalized": False} for id in range(7, 19)}
        write(folder, tokenizer_config={"added_tokens_decoder": rows})
    tok = piecemill.load(folder, backend=backend)
    assert tok.encode_batch(TEXTS).tolist() == home.encode(TEXTS, add_bos=True)
    turn = "<start_of_turn>user\nHi  there<end_of_turn>\n"
    assert tok.encode(turn, parse_special=True) == home.encode(turn, add_bos=True)
    assert home.piece_to_id("<end_of_turn>") not in tok.encode(turn)
    assert (tok.bos_id, tok.eos_id, tok.pad_id, tok.padding_side) == (2, 1, 0, "left")


def test_clip_needs_its_configuration(tmp_path):
    folder = family_folder(tmp_path, "CLIP")
    for name in ("config.json", "tokenizer_config.json"):
        (folder / name).unlink()
    with pytest.raises(piecemill.LoadError, match="names CLIPTokenizer"):
        piecemill.load(folder)


@pytest.mark.exhaustive
def test_the_real_albert_equals_its_tokenizer_json(tmp_path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    for name in ("spiece.model", "config.json"):
        shutil.copy(hf_hub_download("albert/albert-base-v2", name), tmp_path)
    home = Tokenizer.from_file(hf_hub_download("albert/albert-base-v2", "tokenizer.json"))
    texts = ["In 1995, 2,000 men left.", *support.corpus_sample("english", 300, 2000)]
    expected = [encoding.ids for encoding in home.encode_batch(texts)]
    assert piecemill.load(tmp_path).encode_batch(texts, parse_special=True).tolist() == expected


@pytest.mark.parametrize("family", ["Gemma", "Llama", "T5"])
def test_the_unknown_token_decodes_as_in_transformers(tmp_path, backend, family):
    transformers = pytest.importorskip("transformers")
    folder = family_folder(tmp_path, "XLNet" if family == "T5" else "Gemma")
    (folder / "config.json").unlink()
    settings = {"tokenizer_class": f"{family}Tokenizer", "add_bos_token": False}
    write(folder, tokenizer_config=settings)
    tok = piecemill.load(folder, backend=backend)
    home = transformers.AutoTokenizer.from_pretrained(folder)
    ids = [tok.token_to_id("a"), tok.unk_id, tok.token_to_id("▁the")]
    for skip in (True, False):
        assert tok.decode(ids, skip_special_tokens=skip) == home.decode(ids, skip)
