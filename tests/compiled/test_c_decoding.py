"""The C library's streams and token bytes equal Python's, for every kind of decoder."""

import random

import pytest
import random_tokenizers as make
from c_library import CStream, CTokenizer, Failure
from msgspec.structs import replace
from samples import original_file
from samples.folders import family_folder
from support import DATA, FAMILIES, OWN_TEXTS, from_json, load

import piecemill
from piecemill.spec import decoders as d
from piecemill.spec.component import Metaspace, Pattern, Replace

SWAP = Replace(Pattern("▁"), " ")
# Chains for which the core needs its general stream.
CHAINS = [
    (d.ByteFallback(), Metaspace()),
    (d.ByteFallback(), SWAP, d.Fuse(), d.Strip(" ", 1, 0)),
    (SWAP, d.ByteFallback(), d.Fuse(), d.Strip(" ", 2, 2)),
    (d.Fuse(), Metaspace()),
    (d.BPEDecoder("▁"),),
    (d.BPEDecoder(""),),
    (d.CTC("<unk>", "▁"),),
    (d.ByteFallback(), d.Fuse(), Replace(Pattern("o▁"), "_")),
]
# Whole and broken characters, U+FFFD itself, and a surrogate.
BYTES = " \nAé€😀\ufffd".encode() + b"\xff\xed\xa0"


def in_c(tok, folder):
    tok.compile(folder / "model.mill")
    return CTokenizer(folder / "model.mill")


def compare_streams(tok, ours, prompt, ids, skip):
    theirs = tok.decode_stream(prompt, skip_special_tokens=skip, unknown_ids="skip")
    fields = {"keep_special_tokens": not skip, "skip_unknown_ids": 1}
    stream, at_once = (CStream(ours, prompt, **fields) for _ in range(2))
    steps, expected = ([*map(each.step, ids), each.flush()] for each in (stream, theirs))
    text = at_once.step(*ids) + at_once.flush()
    assert text == "".join(steps) == "".join(expected), (prompt, ids)
    # Where Python's stream waits for the end, the C stream may return text earlier.
    assert tok.runtime.stream_rules.waits_for_end or steps == expected, (prompt, ids)
    if not prompt:
        assert text == tok.decode(ids, skip_special_tokens=skip, unknown_ids="skip")


def compare_at_random(tok, ours, choices, rounds):
    rng = random.Random(0)
    for _ in range(rounds):
        # With few different ids, runs of skipped and empty tokens are common.
        few = rng.sample(choices, min(len(choices), rng.choice((3, 6, 100))))
        prompt, ids = (rng.choices(few, k=rng.randrange(9)) for _ in range(2))
        compare_streams(tok, ours, rng.choice([[], prompt]), ids, rng.random() < 0.7)


def compare_on_texts(tok, ours):
    rng, table = random.Random(0), tok.token_bytes
    for text in OWN_TEXTS:
        ids = tok.encode(text, parse_special=True)
        for cut in range(len(ids) + 1):
            compare_streams(tok, ours, ids[:cut], ids[cut : cut + 12], rng.random() < 0.5)
    every = range(tok.vocab_size)
    for id in {*every[:1000], *every[-300:], *every[::37]}:
        assert ours.token_bytes(id) == table[id], id


@pytest.mark.parametrize("name", [*FAMILIES, "mistral.model", "CLIP"])
def test_real_models(name, tmp_path):
    if name in FAMILIES:
        tok = load(name)
    else:
        is_clip = name == "CLIP"
        tok = piecemill.load(family_folder(tmp_path, name) if is_clip else original_file("mistral"))
    compare_on_texts(tok, in_c(tok, tmp_path))


@pytest.mark.parametrize("kind", ["unigram", "wordpiece"])
def test_files_that_an_earlier_release_compiled(kind):
    tok = piecemill.load(DATA / f"layout-1-{kind}.json")
    ours = CTokenizer(DATA / f"layout-1-{kind}.mill")
    compare_on_texts(tok, ours)
    assert ours.ragged(OWN_TEXTS)[1] == tok.encode_batch(OWN_TEXTS).ids.tolist()


def test_mistral_one_id_at_a_time(tmp_path):
    tok = load("mistral")
    stream = CStream(in_c(tok, tmp_path))  # It outlives its tokenizer, which is closed here.
    steps = [*map(stream.step, tok.encode("Hello big world\U00013000")), stream.flush()]
    assert steps[-8:] == ["Hello", " big", " world", "", "", "", "\U00013000", ""]
    assert not any(steps[:-8])


@pytest.mark.parametrize("chain", CHAINS, ids=range(len(CHAINS)))
def test_unusual_decoders(chain, tmp_path):
    tok = piecemill.Tokenizer(replace(load("mistral").runtime.spec, decoders=chain))
    tokens = ["▁", "▁▁", "▁go", "é", "<s>", "<unk>", *(f"<0x{byte:02X}>" for byte in BYTES)]
    compare_at_random(tok, in_c(tok, tmp_path), [-100, *map(tok.token_to_id, tokens)], 600)


@pytest.mark.parametrize("seed", range(60))
def test_random_decoders(seed, tmp_path):
    tok = from_json(tmp_path, make.document(random.Random(seed)))
    ours, every = in_c(tok, tmp_path), range(tok.vocab_size)
    compare_at_random(tok, ours, [-1, *every], 40)
    try:
        expected = tok.token_bytes
    except ValueError:
        with pytest.raises(Failure, match="no bytes of its own"):
            [*map(ours.token_bytes, every)]
    else:
        assert tuple(map(ours.token_bytes, every)) == expected


def test_a_refused_step_takes_none_of_its_ids(tmp_path):
    tok = load("gpt2")
    ours, (first, last) = in_c(tok, tmp_path), tok.encode("🙂")
    stream = CStream(ours, [first])
    with pytest.raises(Failure, match="the id -5 "):
        stream.step(last, -5)
    assert [stream.step(), stream.step(last, first), stream.flush()] == ["", "🙂", "\ufffd"]


def test_tokens_without_bytes(tmp_path):
    model = {"type": "WordLevel", "vocab": {"a": 0, "##c": 2}, "unk_token": "a"}
    swallowing = {"type": "Replace", "pattern": {"Regex": ".##"}, "content": ""}
    decoder = {"type": "Sequence", "decoders": [{"type": "Fuse"}, swallowing]}
    ours = in_c(from_json(tmp_path, {"model": model, "decoder": decoder}), tmp_path)
    assert [ours.token_bytes(0), ours.token_bytes(1)] == [b"a", b""]
    with pytest.raises(Failure, match="the token with the id 2 has no bytes of its own"):
        ours.token_bytes(2)
    for id in (-1, 3):
        assert ours.token_bytes(id, skip_unknown_ids=1) == b""
        with pytest.raises(Failure, match=f"the id {id} is not in the vocabulary"):
            ours.token_bytes(id)
