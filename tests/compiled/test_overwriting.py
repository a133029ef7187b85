"""Calls notice that an open compiled file was written to, and never give another model's ids."""

import os
import pickle
import shutil

import pytest
from support import load

import piecemill

TEXT = "Hello strange worldliness"
CALLS = {
    "encode": lambda tok, _: tok.encode(TEXT),
    "count": lambda tok, _: tok.count(TEXT),
    "padded": lambda tok, _: tok([TEXT] * 500),
    "chunk": lambda tok, _: tok.chunk(TEXT, 2),
    "parse_special": lambda tok, _: tok.encode(TEXT, parse_special={"[SEP]"}),
    "decode": lambda tok, _: tok.decode([7592]),
    "decode_batch": lambda tok, _: tok.decode_batch([[7592], [2088]]),
    "decode_stream": lambda tok, _: tok.decode_stream(),
    "step": lambda _, earlier: earlier["stream"].step(7592),
    "flush": lambda _, earlier: earlier["stream"].flush(),
    "id_to_token": lambda tok, _: tok.id_to_token(7592),
    "vocab": lambda tok, _: tok.vocab,
    "token_bytes": lambda tok, _: tok.token_bytes,
    "with_tokens": lambda tok, _: tok.with_tokens(["<x>"]),
    "pickle": lambda tok, _: pickle.dumps(tok),
    "tokens": lambda _, earlier: earlier["encoding"].tokens,
    "derived": lambda _, earlier: earlier["derived"].decode([7592]),
}


def patch_the_middle(path, _):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xff" * 4096)
    os.utime(path, (0, 0))


CHANGES = {
    "copy": lambda path, other: shutil.copyfile(other, path),
    "empty": lambda path, _: os.truncate(path, 0),
    "halve": lambda path, _: os.truncate(path, path.stat().st_size // 2),
    "patch": patch_the_middle,
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    for name in ("minilm", "gpt2"):
        load(name).compile(folder / name)
    return folder


@pytest.fixture
def live(models, tmp_path):
    return shutil.copyfile(models / "minilm", tmp_path / "live.mill")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("call", CALLS)
def test_a_call_raises(call, change, live, models):
    tok = piecemill.load(live)
    earlier = {"derived": tok.with_eos("[MASK]"), "encoding": tok.encode_with_offsets(TEXT)}
    earlier["stream"] = tok.decode_stream()
    assert tok.decode(tok.encode(TEXT)) == TEXT.lower()
    CHANGES[change](live, models / "gpt2")
    with pytest.raises(OSError, match=r"live\.mill: the file was overwritten"):
        CALLS[call](tok, earlier)


def test_operations_that_keep_the_content_are_harmless(live, models):
    tok, expected = piecemill.load(live), load("minilm").encode(TEXT)
    for change in (
        lambda: os.utime(live, (0, 0)),
        lambda: shutil.copyfile(models / "minilm", live),
        lambda: load("gpt2").compile(live),
        live.unlink,
    ):
        change()
        assert tok.encode(TEXT) == expected


def test_the_reference_does_not_depend_on_the_file(live):
    tok = piecemill.load(live, backend="python")
    os.truncate(live, 0)
    assert tok.decode(tok.encode(TEXT)) == TEXT.lower()
