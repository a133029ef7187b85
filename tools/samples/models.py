"""Real models by short name: from the Hub, or from the Python packages of their authors."""

from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from samples.cache import SampleError, cached, digest, wheel

if TYPE_CHECKING:
    from tokenizers import Tokenizer

HUB = {
    "xlmr": "FacebookAI/xlm-roberta-base",
    "paraphrase": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "t5": "google-t5/t5-small",
    "flan": "google/flan-t5-small",
    "gpt2": "openai-community/gpt2",
    "roberta": "FacebookAI/roberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "whisper": "openai/whisper-tiny",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "bert": "google-bert/bert-base-uncased",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "marco": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
MISTRAL_COMMON = "mistral-common==1.13.1"
# The package, the vocabulary's place in its wheel, and the suffix that such a file usually has.
PACKAGED = {
    "llama3": ("llama-models==0.3.0", "llama_models/llama3/tokenizer.model", ".tiktoken"),
    "llama4": ("llama-models==0.3.0", "llama_models/llama4/tokenizer.model", ".tiktoken"),
    "qwen": ("qwen-agent==0.0.34", "qwen_agent/utils/qwen.tiktoken", ".tiktoken"),
    "mistral": (MISTRAL_COMMON, "mistral_common/data/tokenizer.model.v1", ".model"),
}
MODELS = [*HUB, *PACKAGED]
# The files that change how a tokenizer.json is used. A test compares this with piecemill's list.
SETTINGS = [
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "sentence_bert_config.json",
    "chat_template.jinja",
]
_ORIGINALS_ON_HUB = {"xlmr": "sentencepiece.bpe.model", "t5": "spiece.model"}
WITH_ORIGINAL = [*_ORIGINALS_ON_HUB, *PACKAGED]


@cache
def model_path(name: str) -> Path:
    """The model's tokenizer.json. A Hub model has its settings files beside it."""
    if name in HUB:
        from huggingface_hub import snapshot_download

        folder = snapshot_download(HUB[name], allow_patterns=["tokenizer.json", *SETTINGS])
        return Path(folder, "tokenizer.json")
    if name not in PACKAGED:
        raise SampleError(f"no sample model is named {name!r}; there are {', '.join(MODELS)}")

    def fill(folder: Path) -> None:
        from samples.converting import convert

        convert(name, original_file(name)).save(str(folder / "tokenizer.json"), pretty=False)

    recipe = Path(__file__).with_name("converting.py").read_bytes() + repr(PACKAGED[name]).encode()
    return cached(f"converted/{name}-{digest(recipe)}", fill) / "tokenizer.json"


@cache
def hub_file(name: str, file: str) -> Path:
    """Any file of a model in HUB."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(HUB[name], file))


def original_file(name: str) -> Path:
    """The SentencePiece .model or .tiktoken rank file that the model's authors published."""
    if name not in WITH_ORIGINAL:
        raise SampleError(f"{name!r} has no original file; {', '.join(WITH_ORIGINAL)} have")
    if name in HUB:
        return hub_file(name, _ORIGINALS_ON_HUB[name])
    return _packaged(name, *PACKAGED[name])


def tekken_file() -> Path:
    """Mistral NeMo's tekken.json."""
    return _packaged("tekken", MISTRAL_COMMON, "mistral_common/data/tekken_240718.json", ".json")


def _packaged(name: str, package: str, member: str, suffix: str) -> Path:
    def fill(folder: Path) -> None:
        with wheel(package) as archive:
            (folder / f"{name}{suffix}").write_bytes(archive.read(member))

    return cached(f"originals/{name}-{package.split('==')[1]}", fill) / f"{name}{suffix}"


@lru_cache(8)
def oracle(name: str) -> "Tokenizer":
    """The model in `tokenizers`, with no stored truncation or padding. Do not change it."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model_path(name)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
