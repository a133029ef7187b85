"""Rank files give `tiktoken`'s ids."""

import random
from functools import cache

import pytest
import samples
import support
import tiktoken
from format_files import FRAGMENTS, mixtures, small_ranks
from samples.files import rank_file, read_ranks

import piecemill
from piecemill.spec import patterns

# The patterns, as `tiktoken` writes them.
R50K = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
NAMED = {**patterns.NAMED, "gpt2": R50K, "r50k": R50K, "p50k": R50K, "cl100k": CL100K}
REGEXES = [
    R50K,
    CL100K,
    CL100K.replace(r"|\s++$", ""),
    r"(?:a|\d){1,2}+\d|\w+\b|^\W|.$|(?s:.)",
    r"(?i:ab)|[[:alpha:]\xE9]+|[[:^punct:]]{2}?|\pN+|[^\w\s]|\u{2003}",
    r"\p{Han}+|[\p{L}&&[^\p{Han}]]+|\B\S",
]
TEXTS = support.OWN_TEXTS + mixtures(300)


@cache
def revealing_ranks():
    """GPT-2's first tokens, and a token for any two neighbours in `mixtures`."""
    pairs = sorted({a.encode()[-1:] + b.encode()[:1] for a in FRAGMENTS for b in FRAGMENTS})
    random.Random(0).shuffle(pairs)
    return {token: rank for rank, token in enumerate(dict.fromkeys([*pairs, *small_ranks()]))}


def home(ranks, pattern, specials=None):
    return tiktoken.Encoding(
        "test", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials or {}
    )


def loaded(folder, data, **options):
    (folder / "m.tiktoken").write_bytes(data)
    return piecemill.load(folder / "m.tiktoken", **options)


@pytest.mark.parametrize(("ours", "theirs"), [*NAMED.items(), *zip(REGEXES, REGEXES, strict=True)])
def test_patterns(tmp_path, backend, ours, theirs):
    tok = loaded(tmp_path, rank_file(revealing_ranks()), pattern=ours, backend=backend)
    expected = home(revealing_ranks(), theirs)
    for text in TEXTS:
        assert tok.encode(text) == expected.encode_ordinary(text), text


def test_special_tokens_gaps_and_order(tmp_path, backend):
    rows = [(token, rank + 2 * (rank >= 900)) for token, rank in small_ranks().items()]
    random.Random(0).shuffle(rows)
    ranks = dict(rows) | {b" unreachable": 3100}
    specials = {"<|endoftext|>": 900, "<|é|>": 4000}
    options = {"pattern": "gpt2", "special_tokens": specials, "backend": backend}
    tok, expected = loaded(tmp_path, rank_file(ranks), **options), home(ranks, R50K, specials)
    text = "an unreachable<|endoftext|> <|é|>漢"
    ids = expected.encode(text, allowed_special="all")
    assert tok.encode(text, parse_special=True) == ids
    assert tok.encode(text) == expected.encode_ordinary(text)
    assert tok.decode(ids[:-1], skip_special_tokens=False) == expected.decode(ids[:-1])
    assert (tok.eos_id, tok.vocab_size, tok.id_to_token(901)) == (900, 4001, None)


@cache
def llama3():
    path = samples.original_file("llama3")
    return piecemill.load(path, pattern="llama3"), home(read_ranks(path), patterns.LLAMA3)


def test_llama3():
    tok, expected = llama3()
    for text in support.awkward_texts() + support.splices(1000) + [support.prose()]:
        assert tok.encode(text) == expected.encode_ordinary(text), text


@pytest.mark.exhaustive
@pytest.mark.parametrize("corpus", support.CORPORA)
def test_corpora(corpus):
    tok, expected = llama3()
    for text in samples.corpus(corpus):
        assert tok.encode(text) == expected.encode_ordinary(text)


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        (b"", {"pattern": None}, "gpt2, r50k, p50k, cl100k, o200k, llama3, qwen2"),
        (b"", {"pattern": "cl101k"}, "unknown pattern 'cl101k'"),
        (b"", {"pattern": "(?m)^a"}, r"`\(\?m\)` is not supported"),
        (b"", {"pattern": "(a"}, "never closed"),
        (b"", {"special_tokens": {"<a>": 5}}, "duplicate id 5"),
        (b"enp6 7\n", {}, "duplicate id 7"),
        (b"IQ== 3000\n", {}, "duplicate token '!'"),
        (b"enp6 999999999\n", {}, "limit"),
        (b"enp", {}, "line 3001, 'enp', is cut off"),
        (b"enp 3000", {}, "not valid base64"),
    ],
)
def test_refusals(tmp_path, more, options, cause):
    with pytest.raises(piecemill.LoadError, match=f"m.tiktoken: .*{cause}"):
        loaded(tmp_path, rank_file(small_ranks()) + more, **{"pattern": "gpt2", **options})


def test_every_byte_needs_a_token(tmp_path):
    with pytest.raises(piecemill.LoadError, match="no token is the byte 0x00"):
        loaded(tmp_path, b"IQ== 0\n", pattern="gpt2")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"pattern": 5}, TypeError),
        ({"special_tokens": ["<a>"]}, TypeError),
        ({"special_tokens": {"<a>": "5"}}, TypeError),
        ({"special_tokens": {"<a>": -1}}, ValueError),
        ({"special_tokens": {"": 5000}}, ValueError),
    ],
)
def test_bad_arguments(tmp_path, options, error):
    with pytest.raises(error, match=r"pattern|special.token"):
        loaded(tmp_path, rank_file(small_ranks()), **{"pattern": "gpt2", **options})
