"""Model folders with no tokenizer.json, in the layouts of families that the Hub may not serve.

Each vocabulary is trained or converted here, with the real model's special pieces and options.
"""

import json
from pathlib import Path
from typing import Any

from samples.files import BYTE_ALPHABET, train_sentencepiece
from samples.texts import prose

_SIGNS = ["(", ")", '"', "-", ".", "–", "£", "€"]
# The file's name, the model type, and the options of sentencepiece's trainer.
_PIECES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "Albert": (
        "spiece.model",
        "albert",
        {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "user_defined_symbols": _SIGNS}
        | {"control_symbols": ["[CLS]", "[SEP]", "[MASK]"]},
    ),
    "XLNet": (
        "spiece.model",
        "xlnet",
        {"control_symbols": ["<cls>", "<sep>", "<pad>", "<mask>", "<eod>"]}
        | {"user_defined_symbols": ["<eop>", *_SIGNS]},
    ),
    "DebertaV2": (
        "spm.model",
        "deberta-v2",
        {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "byte_fallback": True}
        | {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"},
    ),
    "Gemma": (
        "tokenizer.model",
        "gemma",
        {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "bos_piece": "<bos>"}
        | {"eos_piece": "<eos>", "model_type": "bpe", "byte_fallback": True}
        | {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
        | {"add_dummy_prefix": False, "split_digits": True}
        | {"user_defined_symbols": ["<mask>", "<start_of_turn>", "<end_of_turn>", "<b>"]},
    ),
}
_PIECES["Gemma"][2]["user_defined_symbols"] += [
    *("\n" * size for size in range(1, 5)),
    *("▁" * size for size in range(2, 9)),
]
FAMILIES = [*_PIECES, "CLIP"]


def _clip(folder: Path, lines: list[str]) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    trainer = trainers.BpeTrainer(vocab_size=800, end_of_word_suffix="</w>", show_progress=False)
    tokenizer.train_from_iterator(map(str.lower, lines), trainer)
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    tokens = [*BYTE_ALPHABET, *(f"{c}</w>" for c in BYTE_ALPHABET), *map("".join, merges)]
    tokens = [*dict.fromkeys(tokens), "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
    rows = ["#version: 0.2", *map(" ".join, merges), ""]
    (folder / "merges.txt").write_text("\n".join(rows), "utf-8")


def family_folder(folder: Path, family: str, **settings: Any) -> Path:
    """Fill a folder for one of FAMILIES, which are the names of transformers' classes."""
    lines, model_type = prose()[:40_000].splitlines(), "clip"
    if family == "CLIP":
        _clip(folder, lines)
    else:
        name, model_type, options = _PIECES[family]
        (folder / name).write_bytes(train_sentencepiece(lines, vocab_size=800, **options))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    settings = {"tokenizer_class": f"{family}Tokenizer", **settings}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
