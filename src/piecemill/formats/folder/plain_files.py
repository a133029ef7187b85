"""Reads the plain vocabulary files: `vocab.txt`, and `vocab.json` with `merges.txt`."""

from __future__ import annotations

from pathlib import Path

import msgspec
import numpy as np

from piecemill.formats.files import blaming, read_bytes
from piecemill.formats.json import vocab_columns
from piecemill.spec.component import BYTE_ALPHABET
from piecemill.spec.models import BPE, Vocab

# A complete vocabulary may fall this far short, because models pad their size and add tokens by
# hand.
_SLACK = 500
# The characters that `tokenizers` trims from the end of a line, with Rust's `trim_end`.
_WHITESPACE = (
    "\t\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def _text(path: Path) -> str:
    try:
        text = read_bytes(path).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is cut off or is not UTF-8") from None
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_word_pieces(path: Path, model_size: object) -> Vocab:
    """Read a `vocab.txt`, in which a token's id is its line number. The last duplicate wins."""
    with blaming(path):
        text = _text(path)
        lines = text.rstrip("\n" + _WHITESPACE) + "\n"
        if any(space in lines for space in _WHITESPACE):
            lines = "\n".join(line.rstrip(_WHITESPACE) for line in lines.split("\n"))
        data = b"\n" + lines.encode()
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        size = len(breaks) - 1
        if not text.endswith("\n") and isinstance(model_size, int) and size < model_size - _SLACK:
            raise ValueError(
                f"the file is cut off: it stops within line {size:,}, "
                f"and config.json has a vocab_size of {model_size:,}"
            )
        bounds = (breaks - np.arange(size + 1)).astype("<u4")
        return Vocab(data.replace(b"\n", b""), bounds.tobytes(), bytes(size))


def read_byte_level(vocab_path: Path, merges_path: Path, suffix: str = "") -> BPE:
    """Read a byte-level BPE model. `suffix` is its end-of-word suffix, if it has one."""
    with blaming(vocab_path):
        vocab = vocab_columns.read_vocab(read_bytes(vocab_path))
        if not suffix and b"</w>" in vocab.blob and vocab.find(["a</w>"]):
            raise ValueError(
                "its words end in </w>, which is supported only if a tokenizer_config.json "
                "beside it names CLIPTokenizer"
            )
        if not vocab.find([BYTE_ALPHABET[ord(" ")] + suffix]):
            like = "CLIP" if suffix else "GPT-2"
            raise ValueError(f"this is not a byte-level vocabulary, such as {like}'s")
    with blaming(merges_path):
        lines = _text(merges_path).split("\n")
        lines = list(filter(None, lines[lines[0].startswith("#version") :]))
        merges = vocab_columns.read_merges(msgspec.json.encode(lines), vocab, "")
        _check_complete(vocab, merges)
        return BPE(vocab=vocab, merges=merges, end_of_word_suffix=suffix)


def _check_complete(vocab: Vocab, merges: bytes) -> None:
    """Detect a merges.txt that was cut at a line break, which leaves tokens without a merge."""
    made = np.bincount(np.frombuffer(merges, "<i4")[2::3], minlength=len(vocab))
    if len(vocab) - np.count_nonzero(made) < len(BYTE_ALPHABET) + _SLACK:
        return
    tokens = vocab.tokens()
    known = set(tokens)
    unmade = [
        token
        for id, token in enumerate(tokens)
        if token
        and not made[id]
        and any(token[:cut] in known and token[cut:] in known for cut in range(1, len(token)))
    ]
    if len(unmade) >= _SLACK:
        raise ValueError(
            f"the file is cut off: no merge makes {unmade[0]!r} or {len(unmade) - 1:,} other tokens"
        )
