"""Writes and reads rank, SentencePiece and GGUF files, with each format's own library if it can."""

import base64
import io
import json
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from samples.cache import MissingProgram
from samples.models import hub_file

# The types of a piece, which SentencePiece and GGUF number alike.
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
Piece = tuple[str, float, int]  # Text, score and type.

# Byte-level BPE writes a visible byte as its Latin-1 character, and maps the rest to U+0100 and up.
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_VISIBLE_FORMS = {byte: 0x100 + place for place, byte in enumerate(_INVISIBLE)}


def spelled(token: bytes) -> str:
    """The token as a byte-level vocabulary writes it."""
    return token.decode("latin-1").translate(_VISIBLE_FORMS)


BYTE_ALPHABET = spelled(bytes(range(256)))


def gpt2_ranks() -> dict[bytes, int]:
    vocab = json.loads(hub_file("gpt2", "vocab.json").read_bytes())
    del vocab["<|endoftext|>"]
    return {bytes(map(BYTE_ALPHABET.index, token)): id for token, id in vocab.items()}


def rank_file(ranks: dict[bytes, int]) -> bytes:
    return b"".join(b"%b %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())


def read_ranks(path: Path) -> dict[bytes, int]:
    rows = map(bytes.split, path.read_bytes().splitlines())
    return {base64.b64decode(token): int(rank) for token, rank in rows}


def train_sentencepiece(lines: Iterable[str], **options: Any) -> bytes:
    """The content of a .model file. The options are those of sentencepiece's trainer."""
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, minloglevel=2, num_threads=1, **options
    )
    return model.getvalue()


def model_proto(content: bytes) -> Any:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    return ModelProto.FromString(content)


def pieces_of(proto: Any) -> list[Piece]:
    return [(piece.piece, piece.score, piece.type) for piece in proto.pieces]


def write_gguf(
    path: Path,
    kind: str,
    tokens: list[str],
    architecture: str = "llama",
    name: str = "test",
    chat_templates: dict[str, str] | None = None,
    **values: Any,
) -> Path:
    """A file of metadata only. Each further keyword is a key under tokenizer.ggml."""
    import gguf

    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(name)
    writer.add_context_length(512)
    writer.add_tokenizer_model(kind)
    writer.add_token_list(tokens)
    if chat_templates:
        writer.add_chat_template([{"name": k, "template": v} for k, v in chat_templates.items()])
    add = {bool: writer.add_bool, int: writer.add_uint32, str: writer.add_string}
    for key, value in values.items():
        add.get(type(value), writer.add_array)(f"tokenizer.ggml.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def gguf_of_pieces(path: Path, kind: str, pieces: Iterable[Piece], **values: Any) -> Path:
    tokens, scores, types = map(list, zip(*pieces, strict=True))
    return write_gguf(path, kind, tokens, scores=scores, token_type=types, **values)


def bert_gguf(path: Path, tokens: list[str]) -> Path:
    """From the lines of a vocab.txt. GGUF marks the tokens that start a word, not the others."""
    marked = [t if t[0] + t[-1] == "[]" else t[2:] if t[:2] == "##" else f"▁{t}" for t in tokens]
    types = [CONTROL if t in ("[CLS]", "[SEP]", "[UNK]") else NORMAL for t in marked]
    return write_gguf(path, "bert", marked, architecture="bert", token_type=types)


def llama_tokenize(path: Path, text: str, parse_special: bool = True) -> list[int] | None:
    """llama.cpp's ids, or None if it cannot load the file."""
    if not (program := shutil.which("llama-tokenize")):
        raise MissingProgram("needs llama-tokenize, from conda-forge's llama.cpp, on the PATH")
    command = [program, "-m", str(path), "--ids", "--stdin", "--no-escape", "--log-disable"]
    command += [] if parse_special else ["--no-parse-special"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None
