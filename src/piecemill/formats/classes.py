"""What the name of a transformers class says about a folder, in both versions 4.57 and 5.27."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

BERT = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
ROBERTA = {"bos": "<s>", "eos": "</s>", "sep": "</s>", "cls": "<s>", "unk": "<unk>"}
ROBERTA |= {"pad": "<pad>", "mask": "<mask>"}
MPNET = ROBERTA | {"unk": "[UNK]"}
GPT2 = dict.fromkeys(("unk", "bos", "eos"), "<|endoftext|>")
QWEN2 = dict.fromkeys(("unk", "pad", "eos"), "<|endoftext|>")
T5 = {"eos": "</s>", "unk": "<unk>", "pad": "<pad>"}
LLAMA = {"bos": "<s>", "eos": "</s>", "unk": "<unk>"}
GEMMA = {"bos": "<bos>", "eos": "<eos>", "unk": "<unk>", "pad": "<pad>"}
CLIP = QWEN2 | {"bos": "<|startoftext|>"}
DEBERTA_V2 = BERT | {"bos": "[CLS]", "eos": "[SEP]"}
ALBERT = DEBERTA_V2 | {"unk": "<unk>", "pad": "<pad>"}
XLNET = ROBERTA | {"sep": "<sep>", "cls": "<cls>"}


class Group(NamedTuple):
    """Classes that treat a folder alike."""

    # Their names less "Tokenizer", and the model types that use them unless told otherwise.
    classes: str = ""
    model_types: str = ""
    # The special tokens, by role, where the configuration names none.
    tokens: Mapping[str, str] = {}
    # The step of a `tokenizer.json` that they set up anew from the configuration.
    rebuilds: Literal["BertNormalizer", "ByteLevel", "Metaspace"] | None = None
    # The model types with which they pad on the left. "" stands for a folder that names none.
    pads_left: tuple[str, ...] = ()


GROUPS = {
    "BERT": Group(
        "Bert DistilBert Electra MobileBert SqueezeBert ConvBert LayoutLM Lxmert",
        "bert distilbert electra mobilebert squeezebert convbert layoutlm lxmert nomic_bert",
        BERT,
        "BertNormalizer",
    ),
    "MPNet": Group("MPNet", "mpnet", MPNET, "BertNormalizer"),
    "DPR": Group("DPRContextEncoder DPRQuestionEncoder DPRReader", "dpr", BERT, "BertNormalizer"),
    "Funnel": Group("Funnel", "funnel", {}, "BertNormalizer"),
    "GPT-2": Group("GPT2", "gpt2 gpt_neo gptj opt", GPT2, "ByteLevel"),
    "GPT-NeoX": Group("GPTNeoX CodeGen Whisper", "gpt_neox codegen whisper", GPT2, "ByteLevel"),
    "RoBERTa": Group(
        "Roberta Bart Longformer LED", "roberta bart longformer led", ROBERTA, "ByteLevel"
    ),
    "DeBERTa": Group("Deberta", "deberta", BERT, "ByteLevel"),
    "Qwen2": Group("Qwen2", "qwen2 qwen2_moe qwen3 qwen3_moe", QWEN2),
    "T5": Group("T5", "t5 longt5", T5),
    "XLM-R": Group("XLMRoberta", "xlm-roberta xlm-roberta-xl", ROBERTA),
    "Llama": Group("Llama", "llama mistral mixtral", LLAMA, "Metaspace", ("", "llama")),
    "Code Llama": Group("CodeLlama", "", LLAMA, None, ("", "llama")),
    "Gemma": Group(
        "Gemma",
        "gemma gemma2 gemma3 gemma3_text",
        GEMMA,
        None,
        ("", "gemma", "gemma2", "gemma3", "gemma3_text"),
    ),
    "Cohere": Group("Cohere", "cohere cohere2", {}, None, ("", "cohere", "cohere2")),
    "XLNet": Group("XLNet", "xlnet", XLNET, None, ("", "xlnet")),
    "ALBERT": Group("Albert", "albert", ALBERT),
    "DeBERTa-v3": Group("DebertaV2", "deberta-v2", DEBERTA_V2),
    "CLIP": Group("CLIP", "clip clip_text_model", CLIP),
}

# The groups whose models may take `token_type_ids`.
_TYPED = ("BERT", "DPR", "Funnel", "DeBERTa", "XLNet", "ALBERT", "DeBERTa-v3")


def lacks_type_ids(tokenizer_class: str, model_type: str) -> bool:
    """Whether transformers gives no `token_type_ids`, whatever the template has."""
    name = group_name(tokenizer_class, model_type)
    return name not in (None, *_TYPED) or _short_name(tokenizer_class) == "DistilBert"


def _short_name(tokenizer_class: str) -> str:
    return tokenizer_class.removesuffix("Fast").removesuffix("Tokenizer")


def group_name(tokenizer_class: str, model_type: str) -> str | None:
    """The group of the class, or if none is stated, of the model type."""
    for name, group in GROUPS.items():
        if _short_name(tokenizer_class) in group.classes.split():
            return name
        if not tokenizer_class and model_type in group.model_types.split():
            return name
    return None
