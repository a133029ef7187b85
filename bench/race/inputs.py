"""Converts models and corpora, the samples or a user's own, to files that every library reads."""

import gzip
import json
import lzma
import shutil
import sys
import zlib
from importlib.util import find_spec
from pathlib import Path

import samples
from errors import RaceError
from peers import ORACLE, installed
from samples.cache import cached, digest
from samples.models import PACKAGED, WITH_ORIGINAL

# Enough for every workload to have inputs to warm up on and others to time.
LEAST_CHARACTERS = 200_000
# A smaller corpus is encoded in a few milliseconds, which is too short to time reliably.
STEADY_BYTES = 2_000_000
# Some models read these as special tokens, and the peers differ over them.
SPECIAL = ["<s>", "</s>", "<unk>", "<pad>", "<mask>", "[MASK]", "[PAD]", "[SEP]", "[CLS]", "[UNK]"]
DECOMPRESS = {".gz": gzip.decompress, ".xz": lzma.decompress}


def model_file(model: str) -> Path:
    """A tokenizer.json without its stored truncation and padding, which the peers would apply.

    A sample's .model or rank file lies beside it, for the peers that read only those.
    """
    source = _find_model(model)
    content, stem = source.read_bytes(), model if model in samples.MODELS else "tokenizer"

    def fill(folder: Path) -> None:
        try:
            plain = json.loads(content) | {"truncation": None, "padding": None}
        except (ValueError, TypeError):
            plain = {}
        if "model" not in plain:
            raise RaceError(f"{source} is not a tokenizer.json, the one format that peers share")
        (folder / f"{stem}.json").write_text(json.dumps(plain, ensure_ascii=False), "utf-8")
        if model in WITH_ORIGINAL:
            original = samples.original_file(model)
            shutil.copyfile(original, folder / f"{stem}{original.suffix}")

    return cached(f"race/models/{stem}-{digest(content)}", fill) / f"{stem}.json"


def corpus_file(corpus: str, field: str) -> Path:
    """The corpus as one UTF-8 text. `field` holds the text in a user's JSON Lines."""
    if corpus in samples.CORPORA:
        source, field = _sample_corpus(corpus), "text"
    elif not (source := Path(corpus)).is_file():
        raise RaceError(f"the corpus {corpus} is not a file, nor {', '.join(samples.CORPORA)}")
    content = source.read_bytes()

    def fill(folder: Path) -> None:
        text = _text(source, content, field)
        for special in SPECIAL:
            text = text.replace(special, "")
        if len(text) < LEAST_CHARACTERS:
            raise RaceError(
                f"{source} has {len(text):,} characters, and needs {LEAST_CHARACTERS:,}"
            )
        (folder / "text").write_bytes(text.encode())

    reading = f"{source.suffixes}{field}".encode()
    try:
        path = cached(f"race/corpora/{digest(reading + content)}", fill) / "text"
    except (UnicodeError, EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise RaceError(f"{source} cannot be read as UTF-8 text: {error}") from None
    if path.stat().st_size < STEADY_BYTES:
        print(f"{source} is under {STEADY_BYTES / 1e6:g} MB, so expect noise", file=sys.stderr)
    return path


def _find_model(model: str) -> Path:
    if model in PACKAGED:
        # These convert the vocabulary, and a plain install of piecemill has neither.
        for module, peer in (("tokenizers", ORACLE), ("sentencepiece", "sentencepiece")):
            if not find_spec(module):
                sys.path.append(str(installed(peer)))
    if model in samples.MODELS:
        return samples.model_path(model)
    path = Path(model, "tokenizer.json") if Path(model).is_dir() else Path(model)
    if path.is_file():
        return path
    if path.suffix == ".json" or path.is_absolute() or model.startswith("."):
        raise RaceError(f"there is no file {path}")

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "tokenizer.json"))
    except Exception as error:  # The Hub's client has no common base class for errors.
        raise RaceError(
            f"the model {model} is not a sample's name, a file or a folder, "
            f"and the Hub gave no tokenizer.json for it: {error}"
        ) from None


def _sample_corpus(name: str) -> Path:
    try:
        return samples.corpus_path(name)
    except samples.MissingProgram as error:
        raise RaceError(
            f"{error}. Pass `-c code`, which needs only Python, or `-c FILE...` with your own "
            f"text or JSON Lines files of at least {LEAST_CHARACTERS:,} characters each"
        ) from None


def _text(path: Path, content: bytes, field: str) -> str:
    suffix = path.suffix
    if suffix in DECOMPRESS:
        content, suffix = DECOMPRESS[suffix](content), path.with_suffix("").suffix
    text = content.decode("utf-8-sig")
    if suffix not in (".jsonl", ".ndjson"):
        return text
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(_field(line, field, f"{path}, line {n}") for n, line in lines if line.strip())


def _field(line: str, field: str, place: str) -> str:
    try:
        record = json.loads(line)
    except ValueError as error:
        raise RaceError(f"{place} is not JSON: {error}") from None
    if not isinstance(record, dict) or not isinstance(record.get(field), str):
        raise RaceError(f"{place} has no string under {field!r}; --field names another key")
    return record[field]
