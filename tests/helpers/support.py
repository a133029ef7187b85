"""Real models and texts for the tests."""

import atexit
import json
import lzma
import random
import shutil
import tempfile
from functools import cache, lru_cache
from pathlib import Path

import pytest

import piecemill
from piecemill.formats.files import SETTINGS

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"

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
MODELS = [*HUB, "llama3", "llama4", "qwen", "mistral"]
# One of each family.
FAMILIES = ["xlmr", "t5", "gpt2", "minilm", "llama3", "mistral"]
CORPORA = ["english", "code", "multilingual", "cjk"]

# Model-written.
OWN_TEXTS = [
    "",
    " ",
    "The tide turns at 6:45, so they'll moor before it's dark.",
    "  two  spaces,\ta tab\r\nand\n\n  an indent \n",
    "Übermäßig große Äpfel – l'été à Besançon, Ωμέγα, ПРИВЕТ мир",
    "潮水六点四十五分转向，他们天黑前靠岸。港のカモメが鳴いている。항구의 갈매기",
    "เรือออกตอนเช้า नाव सुबह निकलेगी مرحباً بالعالم",
    "e\u0301 a\u0323\u0302 \u0301 \u1112\u1161\u11ab ﬁ ½ ｶﾞ ＡＢ ™️ İ",
    "👩‍🚀🇳🇴 🙂🙂\U00013000\U00013001",
    "a\x00b\x0b\x7fc\x85d\u00a0e\u200bf\ufeffg\ufffd",
    "<s>a</s> <mask> [CLS] [MASK]<unk><|endoftext|> ＜/s＞ <0x41> ▁x▁ ##y",
    "def f(x):\n    return x**2 + 1000000  # ====================\n",
    "HTTPServer's DON'T camelCase 'quoted' a/b\n/c 1234567 " + "z" * 120,
]


def shared(relative):
    """A file of the data that lies beside the checkout. Skips the test where there is none."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}")
    return path


@cache
def _scratch():
    folder = tempfile.mkdtemp(prefix="piecemill-tests-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def unpacked(relative):
    """An .xz file of the shared data, unpacked in a folder of its own."""
    path = shared(relative)
    target = _scratch() / path.name / path.stem
    target.parent.mkdir()
    target.write_bytes(lzma.decompress(path.read_bytes()))
    return target


@cache
def model_path(name):
    """The model's tokenizer.json, with its configuration files beside it."""
    if name not in HUB:
        return unpacked(f"vocabs/{name}.tokenizer.json.xz")
    from huggingface_hub import snapshot_download

    files = ["tokenizer.json", *SETTINGS]
    return Path(snapshot_download(HUB[name], allow_patterns=files)) / "tokenizer.json"


@lru_cache(16)
def load(name, backend="native"):
    return piecemill.load(model_path(name), backend=backend)


@lru_cache(8)
def oracle(name):
    """The model in `tokenizers`, with no stored truncation or padding. Leave it that way."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model_path(name)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


@cache
def awkward_texts():
    cases = SHARED / "cases" / "texts.jsonl"
    lines = cases.read_text("utf-8").splitlines() if cases.exists() else []
    return OWN_TEXTS + [json.loads(line)["text"] for line in lines]


def splices(count, seed=0, texts=None):
    """Random slices of the awkward texts, joined."""
    rng, texts = random.Random(seed), [text for text in texts or awkward_texts() if text]

    def piece():
        text = rng.choice(texts)
        start = rng.randrange(len(text))
        return text[start : start + rng.choice((1, 2, 5, 12, 60))]

    return ["".join(piece() for _ in range(rng.randint(1, 8))) for _ in range(count)]


@lru_cache(4)
def corpus(name):
    """The documents of a shared corpus."""
    with lzma.open(shared(f"corpora/{name}.jsonl.xz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def corpus_sample(name, count, size, seed=0):
    rng, documents = random.Random(seed), corpus(name)
    starts = ((text, rng.randrange(len(text) + 1)) for text in rng.choices(documents, k=count))
    return [text[max(0, start - size) : start] for text, start in starts]


@cache
def prose():
    """About 500 kB of English that ships with Python."""
    from pydoc_data.topics import topics

    return "\n".join(topics.values())


def from_json(folder, document, **options):
    """Load a tokenizer.json given as a string or as data."""
    path = folder / "tokenizer.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document), "utf-8")
    return piecemill.load(path, **options)


def unless_it_panics(call, argument):
    try:
        return call(argument)
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return None
