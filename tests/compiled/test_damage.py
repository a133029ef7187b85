"""A damaged or untrusted compiled file is either refused or safe to use."""

import random
import struct

import fuzz_compiled
import msgspec
import pytest
from fuzz_compiled import HEADER, sums, with_right_sums
from msgspec.structs import replace
from support import DATA

import piecemill
from piecemill.formats import pickled
from piecemill.spec import AddedToken, PostProcessor, Roles, Slot
from piecemill.spec.normalizers import Lowercase


@pytest.fixture
def good(tmp_path):
    piecemill.load(DATA / "layout-1-unigram.mill").compile(tmp_path / "good")
    return (tmp_path / "good").read_bytes()


def refusal(data, folder, **options):
    (folder / "bad.mill").unlink(missing_ok=True)
    (folder / "bad.mill").write_bytes(data)
    with pytest.raises(piecemill.LoadError, match=r"bad\.mill") as caught:
        piecemill.load(folder / "bad.mill", **options)
    return str(caught.value)


def test_cut_or_changed_anywhere(good, tmp_path):
    rng = random.Random(0)
    for at in [*range(80), *rng.sample(range(len(good)), 200), len(good) - 1]:
        assert at < 64 or "cut short" in refusal(good[:at], tmp_path)
        refusal(good[:at], tmp_path)
        refusal(good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :], tmp_path)
    assert "too long" in refusal(good + b"\n", tmp_path)
    assert "line ends" in refusal(good.replace(b"\n", b"\r\n"), tmp_path)
    assert "newer piecemill" in refusal(good[:8] + b"\2" + good[9:], tmp_path)


@pytest.mark.parametrize("at", [40, 56])
@pytest.mark.parametrize("value", [0, 1, 2**32, 2**64 - 64])
def test_a_header_that_lies(good, at, value, tmp_path):
    refusal(with_right_sums(good[:at] + struct.pack("<Q", value) + good[at + 8 :]), tmp_path)


def with_spec(data, spec, forged=True):
    """Replace a file's spec. If `forged`, the tables claim to have been built from the new spec."""
    mark, version, _, _, _, _, layout, start = HEADER.unpack_from(data)
    dumped = pickled.dump(spec)
    padded = dumped + bytes(-len(dumped) % 64)
    size = 64 + len(padded) + len(data) - start
    header = HEADER.pack(mark, version, 0, 0, size, len(dumped), layout, 64 + len(padded))
    claim = sums(padded) if forged else data[start : start + 16]
    return with_right_sums(header + padded + claim + data[start + 16 :])


def test_a_spec_that_is_inconsistent(good, tmp_path, backend):
    spec = piecemill.load(tmp_path / "good").runtime.spec
    (tmp_path / "same").write_bytes(with_spec(good, spec))
    assert piecemill.load(tmp_path / "same").runtime.spec == spec
    model, vocab = spec.model, spec.model.vocab
    vocabs = [
        replace(vocab, blob=b"\xff" * len(vocab.blob)),
        replace(vocab, blob=b""),
        replace(vocab, bounds=bytes(vocab.bounds)[::-1]),
        replace(vocab, kinds=b""),
    ]
    models = [replace(model, scores=b""), replace(model, unk_id=-5), replace(model, vocab=None)]
    changes = [{"model": other} for other in models + [replace(model, vocab=v) for v in vocabs]]
    changes += [
        {"post_processor": PostProcessor(single=(Slot(-1), Slot(-1)))},
        {"post_processor": PostProcessor(single=(Slot(-1, 2**40),))},
        {"added_tokens": (AddedToken(-1, "a"),)},
        {"roles": Roles(bos=2**40)},
        {"model": msgspec.Raw(b"\x01")},
    ]
    for change in changes:
        refusal(with_spec(good, replace(spec, **change)), tmp_path, backend=backend)


def test_another_models_tables(good, tmp_path):
    other = piecemill.load(DATA / "layout-1-wordpiece.mill").runtime.spec
    assert "not those of its spec" in refusal(with_spec(good, other), tmp_path)
    edited = replace(piecemill.load(tmp_path / "good").runtime.spec, normalizers=(Lowercase(),))
    assert "not those of its spec" in refusal(with_spec(good, edited, forged=False), tmp_path)
    (tmp_path / "forged").write_bytes(with_spec(good, edited))
    piecemill.load(tmp_path / "forged").compile(tmp_path / "cleaned")
    assert piecemill.load(tmp_path / "cleaned").encode("TIDE") == piecemill.Tokenizer(
        edited
    ).encode("tide")


def test_scores_that_disagree_with_their_float32_copies(tmp_path):
    data = fuzz_compiled.seed(0, tmp_path)[0]
    at = data.rindex(struct.pack("<3f", -3, -4, -5))
    (tmp_path / "odd").write_bytes(
        with_right_sums(data[:at] + struct.pack("<3f", *[2e5] * 3) + data[at + 12 :])
    )
    row = piecemill.load(tmp_path / "odd").encode_with_offsets("a b ab 漢 ba " * 200)
    assert row.offsets[-1][1] == 2399


@pytest.mark.parametrize("first", range(0, 48, 16))
def test_changes_with_the_right_checksum(first, tmp_path):
    rng, opened = random.Random(first), []
    for number in range(first, first + 16):
        assert fuzz_compiled.check(bytes([number]), tmp_path)
        inputs = (bytes([number]) + rng.randbytes(rng.choice([10, 30])) for _ in range(25))
        opened += [fuzz_compiled.check(changes, tmp_path) for changes in inputs]
    assert 0.05 < sum(opened) / len(opened) < 0.95
