"""Builds a small folder for each class, with the vocabulary files that its models publish."""

import json
import shutil
from pathlib import Path
from typing import Any

from samples.folders import family_folder

from folder_sweep.versions import Versions

# For each of `samples.folders.FAMILIES`, the classes that read its files, without "Tokenizer".
_USERS = {
    "Bert": """Bert ConvBert DistilBert DPRContextEncoder DPRQuestionEncoder DPRReader Electra
        Funnel LayoutLM LayoutLMv2 Lxmert MobileBert Realm RetriBert Splinter SqueezeBert""",
    "MPNet": "MPNet",
    "GPT2": "GPT2 Bloom CodeGen Cohere GPTNeoX Nougat Whisper Parakeet Esmc PreTrained",
    "Qwen2": "Qwen2 Qwen3_5",
    "Roberta": "Roberta Bart Blenderbot Deberta LayoutLMv3 LED Longformer Luke MarkupLM Mvp",
    "CLIP": "CLIP Herbert OpenAIGPT",
    "T5": "T5 MT5 Lasr Pegasus Udop VideoPrism",
    "XLMRoberta": "XLMRoberta Barthez Camembert LayoutXLM MBart MBart50 MLuke XGLM",
    "Nllb": "Nllb Reformer SeamlessM4T",
    "M2M100": "M2M100",
    "Llama": "Llama CodeLlama",
    "Gemma": "Gemma Ergo Siglip2 Tipsv2",
    "Albert": "Albert BigBird FNet RemBert",
    "XLNet": "XLNet",
    "DebertaV2": "DebertaV2",
}
FAMILY_OF = {f"{user}Tokenizer": family for family, row in _USERS.items() for user in row.split()}
# The settings that a class cannot do without, and that its published folders have.
REQUIRED: dict[str, dict[str, Any]] = {
    "MarkupLMTokenizer": {"tags_dict": {"html": 0}},
    "M2M100Tokenizer": {
        "language_codes": "wmt21",
        "additional_special_tokens": [
            f"__{code}__" for code in ["en", "ha", "is", "ja", "cs", "ru", "zh", "de"]
        ],
    },
    "SeamlessM4TTokenizer": {"additional_special_tokens": ["__eng__", "__fra__", "__deu__"]},
}
_ENTITIES = {"[PAD]": 0, "[UNK]": 1, "[MASK]": 2, "[MASK2]": 3}


def build(versions: Versions, names: list[str], old_names: set[str]) -> Path:
    """Build a folder for each class, with a `tokenizer.json` from 4.57 if possible."""
    root = versions.scratch / "layouts"
    for family in _USERS:
        (root / family).mkdir(parents=True)
        family_folder(root / family, family)
        for name in ("config.json", "tokenizer_config.json"):
            (root / family / name).unlink()
    for name in names:
        shutil.copytree(root / FAMILY_OF.get(name, "Bert"), root / name)
        if "Luke" in name:
            (root / name / "entity_vocab.json").write_text(json.dumps(_ENTITIES))
    versions.on_old(convert, root, names)
    # 4.57 has Nougat's class, but cannot convert a vocabulary for it.
    versions.on_new(convert, root, [*FAMILY_OF.keys() - old_names, "NougatTokenizer"])
    return root


def convert(root: Path, names: list[str]) -> None:
    """Write the `tokenizer.json` of each class, or that of a class with the same vocabulary."""
    for name in names:
        family = FAMILY_OF.get(name, "Bert")
        own = _converted(root / name, name) if name in FAMILY_OF else None
        file = own or _converted(root / name, f"{family}Tokenizer".replace("M2M100", "Nllb"))
        if family == "M2M100":
            # That class reads nothing of this file but the added tokens, so NLLB's must go.
            file = {**(file or {}), "added_tokens": []}
        (root / name / "tokenizer.json").write_text(json.dumps(file))


def _converted(folder: Path, name: str) -> dict[str, Any] | None:
    from transformers import AutoTokenizer

    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps({"tokenizer_class": name} | REQUIRED.get(name, {})))
    try:
        backend = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        backend.encode("a ☃")
        return json.loads(backend.to_str()) | {"padding": None, "truncation": None}
    except Exception:
        return None
    finally:
        config.unlink()


def document(root: Path, name: str) -> dict[str, Any]:
    """The contents of a class's `tokenizer.json`."""
    return json.loads((root / name / "tokenizer.json").read_bytes())


def variant(folder: Path, root: Path, name: str, files: dict[str, Any]) -> Path:
    """Make a folder like that of a class, with these JSON files. None leaves a file out."""
    folder.mkdir(parents=True)
    for path in (root / name).iterdir():
        if path.name not in files:
            (folder / path.name).symlink_to(path)
    for file, content in files.items():
        if content is not None:
            (folder / file).write_text(json.dumps(content))
    return folder


def with_other_post_processor(file: dict[str, Any]) -> dict[str, Any]:
    """The file with a post-processor that no class builds."""
    names = {"x": {"id": "x", "ids": [11], "tokens": ["x"]}}
    mark = {"SpecialToken": {"id": "x", "type_id": 0}}
    first, second = ({"Sequence": {"id": id, "type_id": 0}} for id in "AB")
    post_processor = {
        "single": [first, mark],
        "pair": [first, mark, second],
        "special_tokens": names,
    }
    return file | {"post_processor": {"type": "TemplateProcessing", **post_processor}}


def byte_level(adds: bool, in_sequence: bool = False) -> dict[str, Any]:
    """A byte-level pre-tokenizer, alone or behind one that isolates digits."""
    step = {"type": "ByteLevel", "add_prefix_space": adds, "trim_offsets": True, "use_regex": True}
    digits = {"type": "Digits", "individual_digits": True}
    return {"type": "Sequence", "pretokenizers": [digits, step]} if in_sequence else step
