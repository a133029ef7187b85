"""The workloads and the published cells. A cell is a model, a corpus and a workload."""

from itertools import product
from typing import NamedTuple


class Workload(NamedTuple):
    characters: int  # The length of each text.
    rows: int | None  # Texts per call. 0 passes one str, and None a fifth of the corpus.
    caption: str
    call: str = ""  # The entrant's call that it times, if that has another name.
    limit: int | None = None  # How many characters of the corpus it uses.


class Cell(NamedTuple):
    model: str
    corpus: str
    workload: str

    def __str__(self) -> str:
        return " ".join(self)


WORKLOADS = {
    "query": Workload(64, 0, "64 characters to a list", "ids", 4_000_000),
    "passage": Workload(2000, 0, "One text of 2,000 characters"),
    "embed": Workload(300, 128, "128 texts of 300 to padded arrays"),
    "bulk": Workload(6000, None, "Megabytes of documents"),
    "cold": Workload(2000, 0, "Cold and again", "passage", 1_000_000),
    "again": Workload(6000, None, "Cold and again", "bulk"),
    "offsets": Workload(2000, 0, "Offsets"),
    "head": Workload(50_000, 0, "Stopping at max_length"),
    "decode": Workload(2000, 0, "Decoding", limit=4_000_000),
    "load": Workload(64, 0, "Import, load and first call"),
}
# These are averaged by family of models. The others are averaged by caption.
ENCODING = ["query", "passage", "embed", "bulk"]
CHARTED = ["passage", "embed"]
FAMILIES = {
    "xlmr": "Unigram",
    "t5": "Unigram",
    "mistral": "SentencePiece BPE",
    "minilm": "WordPiece",
    "llama3": "Byte BPE",
    "qwen": "Byte BPE",
    "gpt2": "Other byte BPE",
    "llama4": "Other byte BPE",
}
TITLES = {
    "xlmr": "XLM-R",
    "t5": "T5",
    "mistral": "Mistral",
    "minilm": "MiniLM",
    "llama3": "Llama 3",
    "qwen": "Qwen",
    "gpt2": "GPT-2",
    "llama4": "Llama 4",
    "english": "English",
    "cjk": "CJK",
}


def title(name: str) -> str:
    return TITLES.get(name, name)


def grid(models: list[str], corpora: list[str], workloads: list[str]) -> list[Cell]:
    return [Cell(*names) for names in dict.fromkeys(product(models, corpora, workloads))]


_PROSE = ["english", "multilingual", "cjk"]
PUBLISHED = [
    *grid(["xlmr", "t5", "mistral", "minilm"], _PROSE, ENCODING),
    *grid(["llama3", "qwen"], [*_PROSE, "code"], ENCODING),
    *grid(["gpt2", "llama4"], ["english", "code"], ["passage", "embed"]),
    *grid(["llama3", "qwen", "gpt2"], ["english"], ["cold", "again"]),
    *grid(["xlmr", "minilm", "llama3"], ["english", "cjk"], ["offsets", "head", "decode"]),
    *grid(["xlmr", "llama3"], ["english"], ["load"]),
]
