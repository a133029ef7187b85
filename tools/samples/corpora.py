"""Corpora, as shuffled documents of about 6,000 characters.

A full corpus has 6 to 20 MB: `code` is this Python's standard library, and the others come from
Debian's packages, which take minutes to fetch. A small corpus takes seconds on any system.
"""

import json
import random
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from samples import debian, translations
from samples.cache import SampleError, cached, digest
from samples.texts import prose

CORPORA = ["english", "code", "multilingual", "cjk"]
DOCUMENT_CHARACTERS = 6000
CORPUS_BYTES = 20_000_000


def corpus_path(name: str) -> Path:
    """The corpus as JSON Lines, with each document under "text"."""
    _check(name)
    if name == "code":
        folder = cached(f"corpora/python-{digest(sys.version.encode())}", _write_code)
    else:
        folder = cached("corpora/debian", lambda to: _write_each(to, debian.prose()))
    return folder / f"{name}.jsonl"


@lru_cache(4)
def corpus(name: str) -> list[str]:
    """The corpus's documents."""
    return _read(corpus_path(name))


@lru_cache(4)
def small_corpus(name: str) -> list[str]:
    """Documents of the same kind as `corpus`, from Python's help and Django's translations."""
    _check(name)
    if name == "code":
        return corpus(name)[:300]
    if name == "english":
        return list(_cut([prose()]))
    source = translations.DJANGO.replace("==", "-")
    folder = cached(f"corpora/{source}", lambda to: _write_each(to, translations.prose()))
    return _read(folder / f"{name}.jsonl")


def long_text(separator: str = "\n") -> str:
    """Megabytes of text on any system: the English corpus, or without apt the code."""
    return separator.join(corpus("english" if debian.has_apt() else "code"))


def _check(name: str) -> None:
    if name not in CORPORA:
        raise SampleError(f"no sample corpus is named {name!r}; there are {', '.join(CORPORA)}")


def _read(path: Path) -> list[str]:
    return [json.loads(line)["text"] for line in path.read_bytes().splitlines()]


def _write_code(folder: Path) -> None:
    stdlib = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in debian.files(stdlib, "*.py") if "site-packages" not in path.parts]
    _write(folder / "code.jsonl", map(debian.read, paths))


def _write_each(folder: Path, corpora: dict[str, list[str]]) -> None:
    for name, texts in corpora.items():
        _write(folder / f"{name}.jsonl", texts)


def _write(path: Path, texts: Iterable[str]) -> None:
    documents = list(dict.fromkeys(_cut(texts)))
    if not documents:
        raise SampleError(f"the sources of the {path.stem} corpus hold no text on this system")
    random.Random(0).shuffle(documents)
    total = 0
    with path.open("w", encoding="utf-8") as out:
        for document in documents:
            if total > CORPUS_BYTES:
                break
            total += len(document.encode())
            out.write(json.dumps({"text": document}, ensure_ascii=False) + "\n")


def _cut(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        document = ""
        for line in text.splitlines(keepends=True):
            document += line
            if len(document) > DOCUMENT_CHARACTERS:
                yield document
                document = ""
        if len(document) > 40:
            yield document
