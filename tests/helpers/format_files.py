"""Vocabulary files that the tests write, and the libraries that say what they mean."""

import base64
import io
import json
import random
import shutil
import subprocess
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
import support

from piecemill.spec.component import BYTE_ALPHABET

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
# What split patterns tell apart.
FRAGMENTS = [
    *"aZéÉǅʰ漢ぁ한ก١Ⅳ²~`$+_-/'.,(|€…。！\u0301\u093e\u200d\u0378\U00016d43\x00\x1c\x7f",
    *" \t\n\r\x0b\x85\xa0\u2003\u2028\u3000",
    *["'s", "'LL", "'ſ", "  ", "    ", "\r\n", "ab", "AB", "1", "23", "4567", "the", " the"],
    *["<sentinel:1>", "IMGIMGABZ", "ա", "\U0001d400"],
]


def mixtures(count, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 12))) for _ in range(count)]


@cache
def hub_file(model, name):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(support.HUB[model], name))


@cache
def trained_sentencepiece(**options):
    """The bytes of a small model."""
    import sentencepiece

    lines = support.prose()[:40_000].splitlines() + support.OWN_TEXTS[2:6] * 5
    options = {key: list(v) if isinstance(v, tuple) else v for key, v in options.items()}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        minloglevel=2,
        num_threads=1,
        **{"vocab_size": 700, **options},
    )
    return model.getvalue()


def model_proto(data):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    return ModelProto.FromString(data)


@cache
def small_ranks():
    """The first of GPT-2's tokens, as bytes."""
    vocab = json.loads(hub_file("gpt2", "vocab.json").read_bytes())
    return {bytes(map(BYTE_ALPHABET.index, token)): id for token, id in vocab.items() if id < 3000}


def rank_file(ranks):
    return b"".join(b"%b %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())


def write_gguf(
    path, kind, tokens, architecture="llama", name="test", chat_templates=None, **values
):
    """A file of metadata only. Each keyword is a key under tokenizer.ggml."""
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


def gguf_of_pieces(path, kind, pieces, **values):
    """`pieces` are rows of text, score and type."""
    tokens, scores, types = map(list, zip(*pieces, strict=True))
    return write_gguf(path, kind, tokens, scores=scores, token_type=types, **values)


def pieces_of(proto):
    return [(piece.piece, piece.score, piece.type) for piece in proto.pieces]


@cache
def _byte_pairs():
    spelled = ["".join(BYTE_ALPHABET[byte] for byte in text.encode()) for text in FRAGMENTS]
    pairs = {(left[-1], right[0]) for left in spelled for right in spelled}
    pairs = sorted(pairs | {pair for text in spelled for pair in pairwise(text)})
    random.Random(0).shuffle(pairs)
    return pairs


def revealing_gguf(path, **values):
    """Any two neighbours in `mixtures` can merge, so the ids show where the text was cut."""
    pairs = _byte_pairs()
    # No merge makes "the", so it shows whether whole words are looked up first.
    tokens = ["<|cut|>", *BYTE_ALPHABET, *map("".join, pairs), "the"]
    types = [CONTROL] + [NORMAL] * (len(tokens) - 1)
    values = {"merges": [*map(" ".join, pairs)], "bos_token_id": 0, "token_type": types, **values}
    return write_gguf(path, "gpt2", tokens, **values)


def llama_tokenize(path, text, parse_special=True):
    """llama.cpp's ids, or None if it cannot load the file. Skips where it is not installed."""
    if not (program := shutil.which("llama-tokenize")):
        pytest.skip("needs llama-tokenize, from conda-forge's llama.cpp, on the PATH")
    command = [program, "-m", path, "--ids", "--stdin", "--no-escape", "--log-disable"]
    command += [] if parse_special else ["--no-parse-special"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else None


def write(folder, **files):
    for name, value in files.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    return folder
