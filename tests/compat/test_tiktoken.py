"""OpenAI's encodings by name, and our replacement for `tiktoken`, beside the real library."""

import copy
import pickle
import random
import sys

import numpy as np
import pytest
import support
import tiktoken
from commands import run
from format_files import mixtures, small_ranks
from samples.encodings import tiktoken_cache
from tiktoken_ext import openai_public

import piecemill
from piecemill.compat import tiktoken as ours

END, TWINS = "<|endoftext|>", ("<|endofprompt|>", "<|reserved_200018|>")
FRAGMENTS = [END, *TWINS, "<|start|>", "<|", "|>", "<", " a", "\ud83d", "\udc4d", "é", "\n"]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tiktoken_cache()))


@pytest.fixture(scope="module")
def harmony():
    """o200k_harmony with fewer ranks, in tiktoken and in the drop-in replacement."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: small_ranks())
        arguments = openai_public.o200k_harmony()
    return tiktoken.Encoding(**arguments), ours.Encoding(**arguments)


def outcome(method, *arguments, **options):
    try:
        result = method(*arguments, **options)
    except Exception as error:
        return type(error), str(error)
    return (result.dtype, result.tolist()) if isinstance(result, np.ndarray) else result


@pytest.mark.parametrize("name", ["p50k_edit", "cl100k_base"])
def test_names(name):
    home, encoding = tiktoken.get_encoding(name), ours.get_encoding(name)
    texts = [*support.awkward_texts(), *mixtures(200), " ".join(home.special_tokens_set)]
    expected = [home.encode(text, allowed_special="all") for text in texts]
    assert encoding.encode_batch(texts, allowed_special="all") == expected
    assert encoding.encode_ordinary_batch(texts) == [*map(home.encode_ordinary, texts)]
    assert encoding.decode_batch(expected) == texts
    assert "_original" not in vars(encoding._core_bpe), "tiktoken did the work"
    tok = piecemill.load(name)
    assert tok.encode_batch(texts, parse_special=True).tolist() == expected
    assert (tok.vocab_size, tok.eos_id) == (home.n_vocab, home.eot_token)
    assert pickle.loads(pickle.dumps(encoding)) is encoding is ours.get_encoding(name)


def test_the_command_line_takes_a_name():
    assert run("encode", "-m", "p50k_edit", "hello world").out.split() == ["31373", "995"]


def test_the_module():
    assert ours.encoding_for_model("gpt-4") is ours.get_encoding("cl100k_base")
    assert isinstance(ours.get_encoding("cl100k_base"), tiktoken.Encoding)
    assert ours.model.MODEL_TO_ENCODING is tiktoken.model.MODEL_TO_ENCODING
    for function in ("get_encoding", "encoding_for_model"):
        for name in ("no such", None):
            assert outcome(getattr(ours, function), name) == outcome(
                getattr(tiktoken, function), name
            )


def test_names_that_cannot_be_loaded(monkeypatch, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"encodings are .*cl100k_base"):
        piecemill.load("cl101k_base")
    with pytest.raises(ValueError, match="only for tiktoken rank files"):
        piecemill.load("cl100k_base", pattern="gpt2")

    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", unreachable)
    monkeypatch.setattr(tiktoken.registry, "ENCODINGS", {})
    with pytest.raises(piecemill.LoadError, match=r"o200k_base: .*TIKTOKEN_CACHE_DIR.*no route"):
        piecemill.load("o200k_base")
    monkeypatch.setitem(sys.modules, "tiktoken", None)
    with pytest.raises(ImportError, match=r"piecemill\[tiktoken\]"):
        piecemill.load("o200k_base")
    monkeypatch.chdir(tmp_path)
    support.load("minilm").save("o200k_base/")
    assert piecemill.load("o200k_base").vocab_size == support.load("minilm").vocab_size


def test_special_tokens_that_share_an_id(harmony, backend, tmp_path):
    home, text = harmony[0], f"a{TWINS[0]}b{TWINS[1]}<|start|>"
    tok = piecemill.load(home, backend=backend)
    for each in (tok, tok.with_tokens(["<new>"]), pickle.loads(pickle.dumps(tok))):
        assert each.encode(text, parse_special=True) == home.encode(text, allowed_special="all")
        assert each.encode(text) == home.encode_ordinary(text)
        assert each.decode([200018], skip_special_tokens=False) == TWINS[0]
        for twin in TWINS:
            assert [each.token_to_id(twin)] == each.encode(twin, parse_special={twin}) == [200018]
    assert tok.eos_id == home.eot_token
    with pytest.warns(piecemill.ConversionWarning, match="reserved_200018"):
        tok.save(tmp_path / "saved.json")
    assert piecemill.load(tmp_path / "saved.json").encode(TWINS[0], parse_special=True) == [200018]


def test_encoding_gives_the_same_results_and_errors(harmony):
    rng = random.Random(0)
    allowed = ["all", set(), {END}, frozenset({END, "<|no such|>"}), {TWINS[0]}, {*TWINS}, [END]]
    disallowed = ["all", (), {END}, [" a"], None]
    for _ in range(700):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(5)))
        text = rng.choice([text] * 30 + [None, b"a", ["a"]])
        options = {
            "allowed_special": rng.choice(allowed),
            "disallowed_special": rng.choice(disallowed),
        }
        options = {key: value for key, value in options.items() if rng.random() < 0.7}
        for name in ("encode", "encode_to_numpy"):
            theirs, mine = (outcome(getattr(each, name), text, **options) for each in harmony)
            assert mine == theirs, (name, text, options)
        theirs, mine = (outcome(each.encode_ordinary, text) for each in harmony)
        assert mine == theirs


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(
            (name, [ids])
            for name in ("decode", "decode_bytes", "decode_tokens_bytes", "decode_with_offsets")
            for ids in ([], (64, 199999), np.array([64, 65]), [127], [5000], [-1], [1.5], "a", None)
        ),
        *(("decode_single_token_bytes", [id]) for id in (np.int64(64), 200018, -1, 64.0, [64])),
        ("decode", [[127], "strict"]),
        ("decode_batch", [[[64], [127]]]),
        ("decode_bytes_batch", [[[64], [5000]]]),
        ("encode_batch", [["a", END]]),
        ("encode_ordinary_batch", [["a\ud83d", END]]),
        ("encode_single_token", [END]),
        ("encode_single_token", ["no such token"]),
        ("token_byte_values", []),
        ("is_special_token", [199999]),
    ],
)
def test_other_methods(harmony, name, arguments):
    theirs, mine = (outcome(getattr(each, name), *arguments) for each in harmony)
    assert mine == theirs


@pytest.mark.parametrize("specials", [{}, {"[a]": 3000, "the": 3001}])
def test_an_encoding_of_ones_own(specials):
    arguments = {"pat_str": r"\w+|\S", "mergeable_ranks": small_ranks(), "special_tokens": specials}
    home, encoding = tiktoken.Encoding("own", **arguments), ours.Encoding("own", **arguments)
    for each in (encoding, copy.deepcopy(encoding), pickle.loads(pickle.dumps(encoding))):
        for text in ("", "a [a] b", "in the end", "tide turns"):
            for options in ({}, {"allowed_special": "all"}, {"disallowed_special": ()}):
                assert outcome(each.encode, text, **options) == outcome(
                    home.encode, text, **options
                )
    with pytest.raises(AssertionError):
        ours.Encoding("own", **arguments, explicit_n_vocab=5)


def test_broken_characters_decode_alike(harmony):
    rng, home = random.Random(0), harmony[0]
    ids = [
        home.encode_single_token(bytes([byte]))
        for byte in b"a\x80\x90\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4"
    ]
    rows = [rng.choices([*ids, home.eot_token], k=rng.randrange(6)) for _ in range(1000)]
    assert harmony[1].decode_batch(rows) == [*map(home.decode, rows)]


def test_special_tokens_that_overlap():
    rng = random.Random(0)

    def spelling(most):
        return "".join(rng.choices("<|a", k=rng.randint(1, most)))

    for opening in ["", "<", "<|"] * 4:
        specials = {opening + spelling(3): 3000 + id for id in range(4)}
        arguments = {"pat_str": r"\w+|\S", "mergeable_ranks": small_ranks()}
        both = [m.Encoding("own", **arguments, special_tokens=specials) for m in (tiktoken, ours)]
        for _ in range(100):
            allowed = rng.choice(["all", {text for text in specials if rng.random() < 0.5}])
            options = {"allowed_special": allowed, "disallowed_special": rng.choice(["all", ()])}
            text = spelling(8)
            theirs, mine = (outcome(each.encode, text, **options) for each in both)
            # Of two tokens that start alike, tiktoken's error names either.
            assert mine == theirs or mine[0] is theirs[0] is ValueError, (specials, text, options)


def test_saving_a_special_token_that_is_also_a_word(tmp_path):
    arguments = {"pat_str": r"\w+|\S", "mergeable_ranks": small_ranks()}
    tok = piecemill.load(tiktoken.Encoding("own", **arguments, special_tokens={"the": 3000}))
    with pytest.warns(piecemill.ConversionWarning, match="'the', which has two ids"):
        tok.save(tmp_path / "saved.json")
