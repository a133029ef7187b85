"""Model folders with no tokenizer.json, in the layouts of the families that piecemill reads.

Each vocabulary is trained or converted here, with the real model's special pieces and options.
"""

import json
import re
import string
from collections import Counter
from pathlib import Path
from typing import Any

from samples.files import BYTE_ALPHABET, model_proto, train_sentencepiece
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
    "T5": ("spiece.model", "t5", {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}),
    "XLMRoberta": ("sentencepiece.bpe.model", "xlm-roberta", {}),
    "Nllb": ("sentencepiece.bpe.model", "m2m_100", {"model_type": "bpe"}),
    "M2M100": ("sentencepiece.bpe.model", "m2m_100", {"model_type": "bpe"}),
    "Llama": (
        "tokenizer.model",
        "llama",
        {"model_type": "bpe", "byte_fallback": True}
        | {"normalization_rule_name": "identity", "remove_extra_whitespaces": False},
    ),
}
_PIECES["Gemma"][2]["user_defined_symbols"] += [
    *("\n" * size for size in range(1, 5)),
    *("▁" * size for size in range(2, 9)),
]
_FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]
# The model type and the special tokens.
_WORD_PIECES = {
    "Bert": ("bert", ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[QUESTION]"]),
    "MPNet": ("mpnet", [*_FAIRSEQ, "[UNK]", "<mask>"]),
}
_BYTE_LEVEL = {
    "GPT2": ("gpt2", ["<|endoftext|>"]),
    "Qwen2": ("qwen2", ["<|endoftext|>"]),
    "Roberta": ("roberta", [*_FAIRSEQ, "<mask>"]),
    "CLIP": ("clip", ["<|startoftext|>", "<|endoftext|>"]),
}
FAMILIES = [*_PIECES, *_WORD_PIECES, *_BYTE_LEVEL]


def _write_ids(folder: Path, tokens: list[str]) -> None:
    ids = {token: id for id, token in enumerate(dict.fromkeys(tokens))}
    (folder / "vocab.json").write_text(json.dumps(ids))


def _word_pieces(folder: Path, lines: list[str], specials: list[str]) -> None:
    words = Counter(re.findall(r"\w\w+", " ".join(lines)))
    letters = [*string.ascii_letters, *string.digits, *"éßæ潮"]
    tokens = [*specials, *string.punctuation, *letters, *(f"##{letter}" for letter in letters)]
    tokens += [word for word, _ in words.most_common(400)]
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens), "utf-8")


def _byte_level(folder: Path, lines: list[str], specials: list[str], suffix: str) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Whitespace()] if suffix else []
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    trainer = trainers.BpeTrainer(vocab_size=800, end_of_word_suffix=suffix, show_progress=False)
    tokenizer.train_from_iterator(map(str.lower, lines) if suffix else lines, trainer)
    merges = json.loads(tokenizer.to_str())["model"]["merges"]
    tokens = [*BYTE_ALPHABET, *(c + suffix for c in BYTE_ALPHABET), *map("".join, merges)]
    _write_ids(folder, [*specials, *tokens] if "<s>" in specials else [*tokens, *specials])
    rows = ["#version: 0.2", *map(" ".join, merges), ""]
    (folder / "merges.txt").write_text("\n".join(rows), "utf-8")


def family_folder(folder: Path, family: str, **settings: Any) -> Path:
    """Fill a folder for one of FAMILIES, which are the names of transformers' classes."""
    lines = prose()[:40_000].splitlines()
    if family in _WORD_PIECES:
        model_type, specials = _WORD_PIECES[family]
        _word_pieces(folder, lines, specials)
    elif family in _BYTE_LEVEL:
        model_type, specials = _BYTE_LEVEL[family]
        _byte_level(folder, lines, specials, "</w>" if family == "CLIP" else "")
    else:
        name, model_type, options = _PIECES[family]
        model = train_sentencepiece(lines, vocab_size=800, **options)
        (folder / name).write_bytes(model)
        if family == "M2M100":
            pieces = sorted(piece.piece for piece in model_proto(model).pieces)
            _write_ids(folder, [*_FAIRSEQ, *pieces, "madeupword0000"])
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    settings = {"tokenizer_class": f"{family}Tokenizer", **settings}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
