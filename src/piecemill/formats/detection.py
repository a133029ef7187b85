"""Recognizes a file's format from its first bytes, because file names are unreliable."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from piecemill.formats.files import check_not_failed_download

_HEAD = 4096
# A regex for the first bytes of each format. They are tried in order.
_BEGINNINGS = {
    "gguf": rb"GGUF",
    "tekken": rb'\s*\{.*("token_bytes"\s*:\s*"|"num_vocab_tokens"\s*:|"token_str"\s*:\s*")',
    "json": rb'\s*\{\s*("|\Z)',
    # The protobuf tags of the first piece, of its text and of its score.
    "sentencepiece": rb"\n.\n.[^\x15]{1,100}\x15",
    "tiktoken": rb"\s*([A-Za-z0-9+/=]{4})+[ \t]+\d+[ \t]*(\r|\n|\Z)",
}
_BY_ENDING = {".gguf": "gguf", ".json": "json", ".tiktoken": "tiktoken", ".txt": "vocab.txt"}


def format_of(path: Path) -> str:
    """The name of the format. The file's suffix counts only if its first bytes match no format."""
    if path.exists() and not path.is_file():
        raise ValueError("this is not a regular file")
    with path.open("rb") as file:
        head = file.read(_HEAD).removeprefix(codecs.BOM_UTF8)
    check_not_failed_download(head, path)
    for kind, beginning in _BEGINNINGS.items():
        if re.match(beginning, head, re.DOTALL):
            return kind
    ending = path.suffix.lower()
    if ending in (".model", ".spm") and head.startswith(b"\n"):
        return "sentencepiece"
    if ending not in _BY_ENDING:
        raise ValueError(
            "this is not a tokenizer.json, a SentencePiece model, a tiktoken rank file, GGUF, "
            "a tekken.json, a vocab.txt or a vocab.json"
        )
    return _BY_ENDING[ending]
