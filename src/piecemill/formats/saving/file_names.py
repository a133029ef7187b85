"""Keeps a tokenizer from being written under a name that suggests another format."""

from __future__ import annotations

import re
from pathlib import Path

_PROMISES = {
    r".*\.(model(\.v\d+(m\d+)?)?|spm)": "a SentencePiece model",
    r".*\.(gguf|ggml)": "a GGUF file",
    r".*\.tiktoken": "a tiktoken rank file",
    r".*\.mill": "a compiled vocabulary, which `compile` writes",
    r".*tekken.*\.json": "Mistral's tekken format",
    r"(vocab|encoder)\.json": "a plain table of tokens and ids",
    r"(.*_config|config|added_tokens|special_tokens_map)\.json": "a model's settings",
    r".*\.(txt|vocab|bpe|codes)": "a plain list of tokens or merges",
    r".*\.(gz|xz|zst|bz2|zip|tar|tgz)": "a compressed file or an archive",
    r".*\.(bin|pt|pth|pkl|pickle|npy|npz|onnx|safetensors|parquet|arrow|pb)": "a binary format",
    r".*\.(csv|tsv|toml|xml|jinja)": "another text format",
}


def promised_format(path: Path) -> str | None:
    """The format that a file's name suggests, or None if it could be a `tokenizer.json`."""
    name = path.name.lower()
    return next((kind for form, kind in _PROMISES.items() if re.fullmatch(form, name)), None)


def check_json_name(path: Path) -> None:
    """Refuse to write a `tokenizer.json` under the name of another format."""
    if promised := promised_format(path):
        raise ValueError(
            f"{path}: this name stands for {promised}, but the tokenizer.json format would be "
            "written. Use a name such as tokenizer.json, or a folder's name with a slash at its end"
        )


def check_compiled_name(path: Path) -> None:
    """Refuse to write a compiled file under a name that may belong to one of a model's files."""
    suffix = path.suffix.lower()
    promised = "a JSON file" if suffix == ".json" else promised_format(path)
    if promised and suffix not in (".mill", ".bin"):
        raise ValueError(
            f"{path}: this name stands for {promised}, but a compiled vocabulary would be written. "
            "Use a name such as model.mill"
        )
