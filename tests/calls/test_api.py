"""The public calls, their defaults and their results."""

import gc
import inspect
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from support import HUB, from_json, load, model_path, oracle, prose, splices

import piecemill


def test_basic_use():
    assert piecemill.load(HUB["xlmr"]).encode("Hello world") == [0, 35378, 8999, 2]


@pytest.mark.parametrize(
    ("name", "roles", "limit"),
    [
        ("xlmr", (0, 2, 1, 3), 512),
        ("t5", (None, 1, 0, 2), 512),
        ("minilm", (101, 102, 0, 100), 256),
        ("gpt2", (50256, 50256, None, None), 1024),
        ("smollm2", (1, 2, 2, 0), 8192),
        ("mpnet", (0, 2, 1, 104), 384),
    ],
)
def test_roles_come_from_the_configuration(name, roles, limit):
    tok = load(name)
    assert (tok.bos_id, tok.eos_id, tok.pad_id, tok.unk_id) == roles
    assert tok.model_max_length == limit


def test_stored_truncation_and_padding_are_not_applied(backend):
    tok = load("minilm", backend)
    assert len(tok.encode("word " * 300)) == 302
    assert tok(["word"])["input_ids"].shape == (1, 3)


def test_special_tokens_are_read_only_when_asked(backend):
    tok, text = load("t5", backend), "a</s>b<pad>"
    assert {0, 1}.isdisjoint(tok.encode(text, add_special_tokens=False))
    assert {0, 1} <= set(tok.encode(text, add_special_tokens=False, parse_special=True))
    only_eos = tok.encode(text, add_special_tokens=False, parse_special={"</s>"})
    assert 1 in only_eos
    assert 0 not in only_eos
    assert tok.count(text, parse_special=True) == len(oracle("t5").encode(text).ids) - 1


def test_a_set_of_special_tokens_may_change_between_calls():
    tok, names = load("t5"), {"</s>"}
    assert 0 not in tok.encode("<pad>", parse_special=names)
    names.add("<pad>")
    assert 0 in tok.encode("<pad>", parse_special=names)


@pytest.mark.parametrize("name", ["minilm", "gpt2"])
@pytest.mark.parametrize("add", [True, False])
def test_bos_and_eos_can_be_forced(name, add, backend):
    tok = load(name, backend)
    body = tok.encode("Hello world", add_special_tokens=False)
    for bos in (True, False):
        for eos in (True, False):
            expected = [tok.bos_id] * bos + body + [tok.eos_id] * eos
            assert tok.encode("Hello world", add_special_tokens=add, bos=bos, eos=eos) == expected


def test_a_forced_bos_or_eos_is_not_doubled_by_the_text(backend):
    tok = load("minilm", backend)
    options = {"bos": True, "eos": True, "parse_special": True}
    assert tok.encode("[CLS] hi [SEP]", **options) == tok.encode("hi")
    assert tok.encode("[CLS] a b c d [SEP]", max_length=4, **options) == tok.encode("a b")


def test_a_forced_bos_or_eos_is_not_doubled_by_truncation(backend):
    tok = load("minilm", backend)
    options = {"bos": True, "eos": True, "parse_special": True, "max_length": 4}
    assert tok.encode("a [SEP] b c", **options) == tok.encode("a")
    assert tok.encode("a b [CLS] c", truncation_side="left", **options) == tok.encode("c")
    assert tok.encode("[CLS]" * 900 + "a b c [SEP][SEP]", **options) == tok.encode("a b")


def test_a_lone_file_takes_its_roles_from_customary_names(tmp_path):
    tok = from_json(tmp_path, model_path("gpt2").read_text("utf-8"))
    assert (tok.bos_id, tok.eos_id, tok.pad_id) == (None, 50256, None)


def test_every_call_gives_the_same_ids(backend):
    tok, texts = load("minilm", backend), splices(30)
    rows = [tok.encode(text, max_length=12) for text in texts]
    ragged = tok.encode_batch(iter(texts), max_length=12)
    assert (ragged.ids.dtype, ragged.bounds.dtype) == (np.int32, np.int64)
    assert ragged.tolist() == [row.tolist() for row in ragged] == rows
    assert (len(ragged), ragged[-1].tolist()) == (30, rows[-1])
    assert [tok.encode_array(text, max_length=12).tolist() for text in texts] == rows
    padded = tok(texts, max_length=12)
    masks = padded["attention_mask"].astype(bool)
    assert [
        ids[mask].tolist() for ids, mask in zip(padded["input_ids"], masks, strict=True)
    ] == rows
    counts = [len(tok.encode(text, add_special_tokens=False)) for text in texts]
    assert tok.count_batch(texts).tolist() == list(map(tok.count, texts)) == counts
    assert tok.decode_batch(ragged) == tok.decode_batch(padded["input_ids"])
    assert tok.decode_batch(ragged) == list(map(tok.decode, rows))


def test_padding(backend):
    tok = load("minilm", backend)
    arrays = tok(["a", "a b"], ["c", ""], padding_side="left", pad_to_multiple_of=6, dtype=np.int32)
    assert {key: array.tolist() for key, array in arrays.items()} == {
        "input_ids": [[0, 101, 1037, 102, 1039, 102], [0, 101, 1037, 1038, 102, 102]],
        "attention_mask": [[0, 1, 1, 1, 1, 1]] * 2,
        "token_type_ids": [[0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 0, 1]],
    }
    assert all(array.dtype == np.int32 for array in arrays.values())
    arrays = tok("a b", pad_to=5, pad_id=7, return_offsets=True)
    assert arrays["input_ids"].tolist() == [[101, 1037, 1038, 102, 7]]
    assert arrays["offset_mapping"].tolist() == [[[0, 0], [0, 1], [2, 3], [0, 0], [0, 0]]]
    assert tok([])["input_ids"].shape == (0, 0)


def test_type_ids_and_the_pad_token_follow_the_model():
    assert list(load("xlmr")(["a"])) == ["input_ids", "attention_mask"]
    arrays = load("gpt2")(["a", "a b"])
    assert list(arrays) == ["input_ids", "attention_mask"]
    assert arrays["input_ids"].tolist() == [[64, 50256], [64, 275]]


def test_one_query_goes_with_every_pair(backend):
    tok, pairs = load("minilm", backend), splices(20)
    expected = [tok.encode("what is it?", pair, max_length=15) for pair in pairs]
    assert tok.encode_batch("what is it?", pairs, max_length=15).tolist() == expected
    assert len(tok.encode_batch("what is it?", [])) == 0


@pytest.mark.parametrize("lengths", [(4000, 5000), (5000, 4000), (4000, 4000), (70, 5000)])
def test_truncating_a_pair_gives_the_spare_id_to_the_longer_text(lengths):
    first, second = "a " * lengths[0], "b " * lengths[1]
    ids = load("minilm").encode(first, second, max_length=64)
    assert ids.count(1037) == (31 if lengths[0] > lengths[1] else 30)
    assert len(ids) == 64


def test_encoding_fields(backend):
    encoding = load("minilm", backend).encode_with_offsets("Unlovely día", "ok")
    expected = oracle("minilm").encode("Unlovely día", "ok")
    assert (encoding.tokens, len(encoding)) == (expected.tokens, len(expected))
    assert encoding.sequence_ids == expected.sequence_ids


def test_offsets_after_deleted_leading_characters(backend):
    text = "\x01\x02river bank"
    start, end = load("t5", backend).encode_with_offsets(text).offsets[-2]
    assert text[start:end] == "bank"


def test_added_tokens_make_a_new_tokenizer(backend):
    tok = load("gpt2", backend)
    wider = tok.with_tokens(["Fähre", "Hello"]).with_tokens(["<go>"], special=True)
    assert (tok.vocab_size, wider.vocab_size, wider.backend) == (50257, 50259, backend)
    assert wider.encode("FähreHello<go>", parse_special=True) == [50257, 15496, 50258]
    assert 50258 not in wider.encode("<go>")
    assert wider.decode([50257, 50258]) == "Fähre"
    assert (wider.token_to_id("<go>"), wider.id_to_token(50257)) == (50258, "Fähre")
    assert (tok.token_to_id("Fähre"), tok.id_to_token(50257), tok.id_to_token(-1)) == (None,) * 3
    assert tok.vocab == oracle("gpt2").get_vocab()


def test_decoding_options(backend):
    tok = load("gpt2", backend)
    ids = tok.encode("🙂")
    assert tok.decode(ids[:1]) == "\ufffd"
    assert b"".join(tok.decode_bytes([id]) for id in ids) == "🙂".encode()
    assert tok.decode([-100, *ids, 10**30, 60000], unknown_ids="skip") == "🙂"
    for container in (tuple, iter, np.uint16, np.int32, lambda ids: np.repeat(ids, 2)[::2]):
        assert tok.decode(container(ids)) == "🙂"


@pytest.mark.parametrize("name", ["xlmr", "gpt2", "minilm"])
def test_ids_do_not_depend_on_threads_or_on_the_cache(name):
    texts = [prose(), *splices(2000), prose()[::-1]]
    expected = [encoding.ids for encoding in oracle(name).encode_batch_fast(texts)]
    for threads in (1, 2, 7):
        tok = piecemill.load(model_path(name), threads=threads)
        for _cold_then_warm in range(2):
            assert tok.encode_batch(texts, parse_special=True).tolist() == expected
        assert tok.encode(texts[0], parse_special=True) == expected[0]


def test_ids_stay_right_when_a_full_cache_is_cleared():
    tok, rng = piecemill.load(model_path("gpt2"), threads=1), np.random.default_rng(0)
    letters = rng.integers(97, 123, (150_000, 24), np.uint8)
    letters[:, 0] = letters[::2, 12] = 32
    text = letters.tobytes().decode()
    sample = text[:24_000]
    for start in range(0, len(text), 600_000):
        tok.count(text[start : start + 600_000])
        assert tok.encode(sample) == oracle("gpt2").encode(sample).ids


def test_fast_methods_look_ordinary_and_make_no_reference_cycle():
    tok = piecemill.load(model_path("minilm"))
    assert tok.encode.__doc__ == piecemill.Tokenizer.encode.__doc__
    assert next(iter(inspect.signature(tok.encode).parameters)) == "text"
    assert tok.encode(text="a", pair="b") == tok.encode("a", pair="b") == tok.encode("a", "b")
    gc.disable()
    try:
        engine = weakref.ref(tok.runtime.engine)
        del tok
        assert engine() is None
    finally:
        gc.enable()


def test_every_public_name_has_a_docstring():
    for name in piecemill.__all__:
        value = getattr(piecemill, name)
        assert value.__doc__, name
        owners = value.__mro__ if inspect.isclass(value) else ()
        ours = [owner for owner in owners if owner.__module__.startswith("piecemill")]
        members = [item for owner in ours for item in vars(owner).items()]
        for member, held in members:
            if not member.startswith("_") and (callable(held) or isinstance(held, property)):
                assert held.__doc__, f"{name}.{member}"


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_without_the_core_auto_warns_once_and_native_raises():
    code = """
import sys, warnings
sys.modules["piecemill._core"] = None
import piecemill
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    tok = piecemill.load(sys.argv[1])
    print(tok.backend, tok.with_tokens(["x y"]).encode("Hello"), tok.decode([7592]), len(seen))
piecemill.load(sys.argv[1], backend="native")
"""
    done = run_python(code, model_path("minilm"))
    assert done.stdout == "python [101, 7592, 102] hello 1\n"
    assert "piecemill._core" in done.stderr.splitlines()[-1]


def test_the_environment_chooses_the_instruction_set(monkeypatch):
    code = "from piecemill.base.core import HAS_CORE, core; print(core.instruction_set())"
    monkeypatch.setenv("PIECEMILL_SIMD", "scalar")
    assert run_python(code).stdout == "scalar\n"
    monkeypatch.setenv("PIECEMILL_SIMD", "mmx")
    failed = run_python("import piecemill, sys; piecemill.load(sys.argv[1])", model_path("minilm"))
    assert failed.returncode == 1
    assert "PIECEMILL_SIMD is 'mmx', but this CPU has scalar" in failed.stderr


def test_importing_is_light():
    code = "import piecemill, sys; print({'numpy', 'click', 'msgspec'} & set(sys.modules))"
    assert run_python(code).stdout == "set()\n"


def test_results_compare_by_value_and_pickle_without_the_vocabulary(backend):
    tok = load("minilm", backend)
    encoding = tok.encode_with_offsets("high tide", "now")
    data = pickle.dumps(encoding)
    assert len(data) < 2000
    assert pickle.loads(data) == encoding == tok.encode_with_offsets("high tide", "now")
    assert pickle.loads(data).tokens == ["[CLS]", "high", "tide", "[SEP]", "now", "[SEP]"]
    assert encoding != tok.encode_with_offsets("high  tide", "now")
    ragged = tok.encode_batch(["a b", "c"], add_special_tokens=False)
    assert pickle.loads(pickle.dumps(ragged)) == ragged
    assert ragged != tok.encode_batch(["a", "b c"], add_special_tokens=False)


def test_a_ragged_slices_as_a_list_does():
    tok, texts = load("minilm"), ["a b", "", "c", "d e f"]
    ragged = tok.encode_batch(texts)
    for rows in np.s_[:, 1:3, -2:, 3:1, 9:, ::2, ::-1, 0:3:-1]:
        assert ragged[rows] == tok.encode_batch(texts[rows])
        assert ragged[rows].tolist() == ragged.tolist()[rows]
