"""Real models and texts for the tests."""

import json
import random
from functools import cache, lru_cache
from pathlib import Path

# These are re-exported, so that a test imports a model's path, our tokenizer and the oracle (the
# library whose ids are the right answer) from one place.
from samples import CORPORA as CORPORA
from samples import HUB as HUB
from samples import MODELS as MODELS
from samples import model_path, small_corpus
from samples import oracle as oracle
from samples import prose as prose

import piecemill

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"

# One model from each family of tokenizers.
FAMILIES = ["xlmr", "t5", "gpt2", "minilm", "llama3", "mistral"]

# These texts were written by a language model.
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


@lru_cache(16)
def load(name, backend="native"):
    return piecemill.load(model_path(name), backend=backend)


@cache
def awkward_texts():
    lines = (DATA / "texts.jsonl").read_bytes().splitlines()
    return OWN_TEXTS + [json.loads(line)["text"] for line in lines]


def splices(count, seed=0, texts=None):
    """Random slices of the awkward texts, joined."""
    rng, texts = random.Random(seed), [text for text in texts or awkward_texts() if text]

    def piece():
        text = rng.choice(texts)
        start = rng.randrange(len(text))
        return text[start : start + rng.choice((1, 2, 5, 12, 60))]

    return ["".join(piece() for _ in range(rng.randint(1, 8))) for _ in range(count)]


def corpus_sample(name, count, size, seed=0):
    rng, documents = random.Random(seed), small_corpus(name)
    starts = ((text, rng.randrange(len(text) + 1)) for text in rng.choices(documents, k=count))
    return [text[max(0, start - size) : start] for text, start in starts]


def from_json(folder, document, **options):
    """Load a tokenizer.json given as a string or as data."""
    path = folder / "tokenizer.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document), "utf-8")
    return piecemill.load(path, **options)


def unless_it_panics(call, argument):
    """The call's result, or None if the Rust code of `tokenizers` panics."""
    try:
        return call(argument)
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        return None
