"""`token_bytes`: what each token adds in the middle of a text."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import random_tokenizers as make
import tiktoken.load
from samples import original_file
from sentencepiece import SentencePieceProcessor
from support import FAMILIES, from_json, load, oracle, splices

import piecemill

TOKENS = ["a", "▁b", "##c", "d</w>", "Ġe", "<0xC3>", "<0xA9>", "|", "<pad>", " f ", ".", "Ã"]


def small(folder, *steps, backend="native", vocab=None):
    vocab = vocab or {token: id for id, token in enumerate(TOKENS)}
    decoder = {"type": "Sequence", "decoders": steps} if steps else None
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "a"}
    return from_json(folder, {"model": model, "decoder": decoder}, backend=backend)


def replacing(pattern, content):
    return {"type": "Replace", "pattern": pattern, "content": content}


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
FUSE = {"type": "Fuse"}
LLAMA = [replacing({"String": "▁"}, " "), {"type": "ByteFallback"}, FUSE]
LLAMA += [{"type": "Strip", "content": " ", "start": 1, "stop": 0}]
CTC = {"type": "CTC", "pad_token": "<pad>", "word_delimiter_token": "|", "cleanup": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
WORD_PIECE = {"type": "WordPiece", "prefix": "##", "cleanup": True}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([], {"a": b" a", "▁b": " ▁b".encode()}),
        ([METASPACE], {"a": b"a", "▁b": b" b"}),
        ([WORD_PIECE], {"a": b" a", "##c": b"c", ".": b"."}),
        ([{"type": "BPEDecoder", "suffix": "</w>"}], {"a": b"a", "d</w>": b"d "}),
        ([BYTE_LEVEL], {"Ġe": b" e", "Ã": b"\xc3", "▁b": "▁b".encode()}),
        ([FUSE, BYTE_LEVEL], {"Ġe": b" e", "Ã": b"\xc3"}),
        (LLAMA, {"▁b": b" b", "<0xC3>": b"\xc3", "<0xA9>": b"\xa9", " f ": b" f "}),
        ([CTC], {"a": b"a", "|": b" ", "<pad>": b""}),
        ([{"type": "Strip", "content": " ", "start": 1, "stop": 1}], {" f ": b"f"}),
        ([FUSE, {"type": "Strip", "content": " ", "start": 1, "stop": 1}], {" f ": b" f "}),
    ],
)
def test_each_kind_of_decoder(steps, expected, tmp_path, backend):
    table = small(tmp_path, *steps, backend=backend).token_bytes
    assert {token: table[TOKENS.index(token)] for token in expected} == expected


def test_random_chains_of_decoders(tmp_path):
    compared = 0
    for seed in range(150):
        rng = random.Random(seed)
        steps = [make.decoder(rng) for _ in range(rng.randint(1, 3))]
        tok = small(tmp_path, *steps)
        if tok.runtime.stream_rules.waits_for_end and '"Regex"' in json.dumps(steps):
            continue  # A pattern over the joined text may leave a token no bytes of its own.
        assert tok.token_bytes == small(tmp_path, *steps, backend="python").token_bytes, steps
        if tok.runtime.stream_rules.looks_only_back:
            ids = rng.choices(range(len(TOKENS)), k=12)
            added = b"".join(tok.token_bytes[id] for id in [*ids, 0])
            assert tok.decode_bytes([0, *ids, 0]) == tok.decode_bytes([0]) + added, steps
            compared += 1
    assert compared > 40


@pytest.mark.parametrize("name", FAMILIES)
def test_joined_token_bytes_equal_what_tokenizers_decodes(name):
    tok, theirs = load(name), oracle(name)
    assert len(tok.token_bytes) == tok.vocab_size
    assert tok.token_bytes is tok.token_bytes
    opening = tok.encode("go", add_special_tokens=False)
    for text in splices(100):
        ids = tok.encode(text, parse_special=True)
        added = b"".join(tok.token_bytes[id] for id in ids).decode()
        assert "go" + added == theirs.decode(opening + ids, skip_special_tokens=False), text


def test_every_token_of_a_rank_file():
    ranks = tiktoken.load.load_tiktoken_bpe(str(original_file("llama3")))
    assert load("llama3").token_bytes[: len(ranks)] == tuple(sorted(ranks, key=ranks.get))


def test_every_piece_of_a_sentencepiece_model(backend):
    path = original_file("mistral")
    home = SentencePieceProcessor(model_file=str(path))
    word, table = home.piece_to_id("a"), piecemill.load(path, backend=backend).token_bytes
    assert table[1:3] == (b"<s>", b"</s>")
    assert table[3:259] == tuple(bytes([byte]) for byte in range(256))
    for id in (0, *range(259, len(home))):
        assert b"a" + table[id] == home.decode([word, id]).encode()


def test_gaps_and_added_tokens(tmp_path, backend):
    tok = small(tmp_path, BYTE_LEVEL, backend=backend, vocab={"a": 0, "Ġb": 2})
    assert tok.token_bytes == (b"a", b"", b" b")
    more = tok.with_tokens(["Fähre"]).with_tokens(["<end>"], special=True)
    assert more.token_bytes[more.token_to_id("Fähre")] == "Fähre".encode()
    assert [more.token_bytes[id] for id in more.control_ids] == [b"<end>"]


def test_a_token_that_deletes_its_neighbours_text_is_refused(tmp_path, backend):
    tok = small(tmp_path, FUSE, replacing({"Regex": ".##"}, ""), backend=backend)
    with pytest.raises(ValueError, match="the token '##c' has no bytes of its own"):
        _ = tok.token_bytes


class ForGuidance(SimpleNamespace):
    def __call__(self, text):
        return self.encode(text, add_special_tokens=False)


@pytest.mark.parametrize("name", ["smollm2", "mistral"])
def test_any_tokens_that_llguidance_allows_decode_to_the_schema(name):
    llguidance = pytest.importorskip("llguidance")
    tok, rng = load(name), random.Random(0)
    end = tok.token_to_id("</s>" if name == "mistral" else "<|im_end|>")
    ours = ForGuidance(tokens=list(tok.token_bytes), special_token_ids=tok.control_ids)
    vars(ours).update(encode=tok.encode, eos_token_id=end, bos_token_id=None)
    vocabulary = llguidance.LLTokenizer(llguidance.TokenizerWrapper(ours), slices=[])
    # No token is forced, since a model with a prefix space encodes a part of a text wrongly.
    grammar = '%llguidance {"no_forcing": true}\nstart: %json '
    choices = ["high tide", "Fähre \U00013000"]
    grammar += json.dumps({"type": "array", "items": {"enum": choices}, "minItems": 2})
    for _ in range(10):
        matcher, stream, text = llguidance.LLMatcher(vocabulary, grammar), tok.decode_stream(), ""
        while not matcher.is_stopped():
            mask = matcher.compute_logit_bias()
            allowed = np.frombuffer(mask, np.uint8).nonzero()[0].tolist()
            id = rng.choice(allowed)
            assert matcher.consume_token(id)
            text += stream.step(id)
        items = json.loads(text + stream.flush())
        assert len(items) >= 2
        assert set(items) <= set(choices)
