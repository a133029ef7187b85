"""Real vocabularies as GGUF files, laid out as llama.cpp's converter lays them out."""

import json
from pathlib import Path

from samples import files
from samples.cache import cached, digest
from samples.models import hub_file, model_path, original_file

# llama.cpp's name for the pre-tokenizer of each byte-level model.
PRE_TOKENIZERS = {
    "gpt2": "gpt-2",
    "smollm2": "smollm",
    "llama3": "llama-bpe",
    "llama4": "llama4",
    "qwen": "qwen2",
}
WITH_GGUF = ["mistral", "t5", "bert", *PRE_TOKENIZERS]


def gguf_file(name: str, pre: str | None = None) -> Path:
    """A model of WITH_GGUF. `pre` gives a byte-level one the pre-tokenizer of another model."""
    recipe = Path(__file__).read_bytes() + Path(files.__file__).read_bytes()
    source = digest(recipe + str(model_path(name)).encode())
    folder = cached(f"gguf/{name}-{pre or 'own'}-{source}", lambda to: _write(to, name, pre))
    return folder / f"{name}.gguf"


def _write(folder: Path, name: str, pre: str | None) -> None:
    path = folder / f"{name}.gguf"
    if name == "bert":
        files.bert_gguf(path, hub_file(name, "vocab.txt").read_text("utf-8").split("\n")[:-1])
    elif name in PRE_TOKENIZERS:
        _write_byte_level(
            path, json.loads(model_path(name).read_bytes()), pre or PRE_TOKENIZERS[name]
        )
    elif name == "mistral":
        proto = files.model_proto(original_file(name).read_bytes())
        files.gguf_of_pieces(path, "llama", files.pieces_of(proto))
    else:
        proto = files.model_proto(original_file(name).read_bytes())
        files.gguf_of_pieces(
            path,
            "t5",
            files.pieces_of(proto),
            architecture="t5",
            precompiled_charsmap=proto.normalizer_spec.precompiled_charsmap,
            add_space_prefix=True,
            remove_extra_whitespaces=True,
        )


def _write_byte_level(path: Path, document: dict, pre: str) -> None:
    added = {token["content"]: token["id"] for token in document["added_tokens"]}
    ids, merges = document["model"]["vocab"] | added, document["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    files.write_gguf(
        path,
        "gpt2",
        tokens,
        pre=pre,
        merges=[pair if isinstance(pair, str) else " ".join(pair) for pair in merges],
        token_type=[files.CONTROL if token in added else files.NORMAL for token in tokens],
        bos_token_id=min(added.values()),
        eos_token_id=max(added.values()),
    )
