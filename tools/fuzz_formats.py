"""A coverage-guided fuzzer for the file readers and the character-map parser.

    pip install atheris
    python tools/fuzz_formats.py -max_total_time=60 [CORPUS_FOLDER] [libFuzzer's other arguments]

An input's first byte picks the format of the rest. The file must load, encode and decode, or raise
LoadError. The test suite runs the same `check` on seeded mutations of `seeds()`.
"""

from __future__ import annotations

import base64
import json
import struct
import sys
import tempfile
from pathlib import Path

TEXT = "ab abc  é漢\n<s>▁<0x41> Ａ"
_NAMES = ("m.model", "m.gguf", "m.tiktoken", "tokenizer.json", "vocab.txt", "merges.txt")
_CHARSMAP = len(_NAMES)
_TOKENS = ["<unk>", "<s>", "</s>", "▁", "a", "b", "c", "ab", "▁ab", "Ġ", "é"]
_TYPES = [2, 3, 3, 1, 1, 1, 4, 1, 1, 5, 1]


def _field(number: int, data: bytes) -> bytes:
    size = bytes([len(data)] if len(data) < 128 else [len(data) & 127 | 128, len(data) >> 7])
    return bytes([number << 3 | 2]) + size + data


def charsmap() -> bytes:
    """Maps "b" to "é"."""
    units = [0] * 256
    units[0], units[1 ^ 98], units[3] = 1 << 10, (1 ^ 98 ^ 3) << 10 | 256 | 98, 1 << 31
    return struct.pack("<I256I", 1024, *units) + "é\0".encode()


def sentencepiece(model_type: int, charsmap: bytes) -> bytes:
    pieces = (
        _field(1, _field(1, token.encode()) + struct.pack("<BfBB", 0x15, -id, 0x18, _TYPES[id]))
        for id, token in enumerate(_TOKENS)
    )
    return b"".join(pieces) + _field(2, bytes([0x18, model_type])) + _field(3, _field(2, charsmap))


def _gguf(kind: str) -> bytes:
    def string(text: str) -> bytes:
        return struct.pack("<Q", len(text.encode())) + text.encode()

    def strings(texts: list[str]) -> bytes:
        return struct.pack("<IIQ", 9, 8, len(texts)) + b"".join(map(string, texts))

    size, mapping = len(_TOKENS), charsmap() if kind == "t5" else b""
    values = {
        "model": struct.pack("<I", 8) + string(kind),
        "pre": struct.pack("<I", 8) + string("llama3"),
        "tokens": strings(_TOKENS),
        "merges": strings(["a b"] * (101 if kind == "gpt2" else 1)),
        "scores": struct.pack(f"<IIQ{size}f", 9, 6, size, *range(0, -size, -1)),
        "token_type": struct.pack(f"<IIQ{size}i", 9, 5, size, *_TYPES),
        "precompiled_charsmap": struct.pack("<IIQ", 9, 0, len(mapping)) + mapping,
        "bos_token_id": struct.pack("<II", 4, 1),
        "seperator_token_id": struct.pack("<II", 4, 2),
        "unknown_token_id": struct.pack("<II", 4, 0),
    }
    body = b"".join(string(f"tokenizer.ggml.{key}") + value for key, value in values.items())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(values)) + body


def _json(model: dict[str, object], charsmap: bytes = b"") -> bytes:
    precompiled = base64.b64encode(charsmap).decode()
    document = {
        "added_tokens": [{"id": 1, "content": "<s>", "special": True}],
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": precompiled},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": r"\s?\p{L}+"}},
        "decoder": {"type": "Metaspace"},
        "model": model,
    }
    return json.dumps(document).encode()


def seeds() -> list[bytes]:
    """Small inputs that load, of every kind."""
    ids = {token: id for id, token in enumerate(_TOKENS)}
    scored = [[token, -1.5e-1 * id] for token, id in ids.items()]
    ranks = [*(bytes([byte]) for byte in range(256)), b"ab"]
    kinds = [
        [sentencepiece(1, b""), sentencepiece(2, b"")],
        [_gguf(kind) for kind in ("llama", "gpt2", "bert", "t5")],
        [b"".join(b"%b %d\n" % (base64.b64encode(t), rank) for rank, t in enumerate(ranks))],
        [
            _json({"type": "Unigram", "unk_id": 0, "vocab": scored}),
            _json({"type": "BPE", "vocab": ids, "merges": ["a b", ["▁", "ab"]]}),
        ],
        [b"[UNK]\n[CLS]\n[SEP]\na\n##b\n"],
        ["#version: 0.2\na b\n▁ ab\n".encode()],
        [charsmap()],
    ]
    return [bytes([kind]) + data for kind, files in enumerate(kinds) for data in files]


def check(data: bytes, folder: Path) -> bool:
    """Whether the input loads. Raises if it neither works nor is refused properly."""
    kind, data = (data or b"\0")[0] % (_CHARSMAP + 1), data[1:]
    if kind != _CHARSMAP:
        return _check_file(folder, _NAMES[kind], data)
    model = {"type": "WordLevel", "unk_token": "a", "vocab": {"a": 0}}
    by_grapheme = _check_file(folder, "tokenizer.json", _json(model, data))
    return _check_file(folder, "m.model", sentencepiece(1, data[:16_000])) and by_grapheme


def _check_file(folder: Path, name: str, data: bytes) -> bool:
    import piecemill

    (folder / name).write_bytes(data)
    if name == "merges.txt":
        (folder / "vocab.json").write_text(json.dumps({t: id for id, t in enumerate(_TOKENS)}))
    results = []
    for backend in ("native", "python"):
        try:
            pattern = "gpt2" if name == "m.tiktoken" else None
            tok = piecemill.load(folder / name, backend=backend, threads=1, pattern=pattern)
            ids = tok.encode(TEXT, parse_special=True)
            results.append((ids, tok.decode(ids, unknown_ids="skip")))
        except ValueError as error:
            # Two more errors are fine: the file has another format, or cannot encode the text.
            expected = ("only for tiktoken", "no unknown token")
            if not isinstance(error, piecemill.LoadError) and not any(
                cause in str(error) for cause in expected
            ):
                raise
    if len(results) == 2 and results[0] != results[1]:
        raise AssertionError(f"the engines disagree: {results}")
    return bool(results)


def main() -> None:
    """Run libFuzzer, with the seeds as one more corpus folder."""
    import atheris

    with atheris.instrument_imports(include=["piecemill"]), tempfile.TemporaryDirectory() as work:
        corpus = Path(work, "corpus")
        corpus.mkdir()
        # Readers are imported on use, so running the seeds is what instruments them.
        for number, seed in enumerate(seeds()):
            check(seed, Path(work))
            (corpus / str(number)).write_bytes(seed)
        replaying = any(Path(argument).is_file() for argument in sys.argv[1:])
        arguments = sys.argv if replaying else [*sys.argv, str(corpus)]
        atheris.Setup(arguments, lambda data: check(data, Path(work)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
