"""`piecemill.accelerate` beside an untouched `transformers` tokenizer."""

import copy
import gc
import pickle
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import pytest

pytest.importorskip("transformers")

import transformers
from accelerated import (
    HAS_EARLY_TOKENIZERS,
    IS_VERSION_4,
    QUIET,
    Bert,
    assert_same,
    both,
    comparable,
    plain,
)
from adapters import FAILS, alignments, outcome, sample_texts
from support import HUB, model_path, prose
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

import piecemill
from piecemill import compat
from piecemill.integrations.transformers import accelerator
from piecemill.integrations.transformers import chat as chat_hook

pytestmark = QUIET
TEXT = "The Tide turns at six </s> [SEP] Mooring <new> -----------"


def is_sped_up(tok):
    return isinstance(tok("tide").encodings[0], compat.Encoding)


OPTIONS = {
    "add_special_tokens": (False,),
    "padding": (True, True, "longest", "max_length", "do_not_pad"),
    "truncation": (True, True, True, "only_first", "only_second", False),
    "stride": (0, 2),
    "pad_to_multiple_of": (4,),
    "padding_side": ("left", "right"),
    "return_tensors": ("np",),
    "return_token_type_ids": (True, False),
    "return_attention_mask": (True, False),
    "return_overflowing_tokens": (True,),
    "return_special_tokens_mask": (True,),
    "return_offsets_mapping": (True,),
    "return_length": (True,),
    "split_special_tokens": (True,),
}
COMMON = ("padding", "truncation", "return_tensors")


def random_call(rng, seed):
    options = {
        name: rng.choice(values)
        for name, values in OPTIONS.items()
        if rng.random() < (0.65 if name in COMMON else 0.2)
    }
    options["max_length"] = rng.choice((None, 1, 12, 16, 17, 32))
    if options.get("padding") == "max_length":
        options["max_length"] = options["max_length"] or 20
    texts = sample_texts(6, seed)
    if rng.random() < 0.2:
        options["is_split_into_words"] = True
        texts = [text.split(" ") for text in texts]
    first, second = texts[:3], texts[3:]
    shapes = [first[:1], texts[:2], [first], [tuple(first)], [first, second]]
    return rng.choice([*shapes, [list(zip(first, second, strict=True))]]), options


def compare(fast, original, rounds):
    compared = 0
    for seed in range(rounds):
        rng = random.Random(seed)
        sides = rng.choices(("right", "right", "left"), k=2)
        for tok in (fast, original):
            tok.padding_side, tok.truncation_side = sides
        texts, options = random_call(rng, seed)
        expected = outcome(original, *texts, **options)
        if expected is FAILS:
            with pytest.raises(
                Exception,
                match=r"stride|Truncation|tensor|padding_side|add_prefix_space|must be of type",
            ):
                fast(*texts, **options)
            continue
        got = fast(*texts, **options)
        assert isinstance(got[0], compat.Encoding), (seed, "ran the original code")
        assert_same(got, expected)
        assert alignments(got[0]) == alignments(expected[0])
        compared += 1
    assert compared > rounds / 2


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("name", ["xlmr", "t5", "minilm", "roberta", "smollm2"])
def test_a_matrix_of_options(name):
    fast, original = both(name)
    assert type(fast) is type(original)
    compare(fast, original, rounds=150)
    # Ties between runs of dashes or zeros depend on the last bit of the scores.
    ties = [unit * count for unit in "-0.=" for count in range(1, 60)]
    assert fast(ties).data == original(ties).data


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("name", HUB)
def test_a_large_matrix_of_options(name):
    fast, original = both(name)
    for tok in (fast, original):
        tok.pad_token = tok.pad_token or tok.eos_token
    compare(fast, original, rounds=800)


def test_the_other_methods():
    fast, original = both("smollm2")
    chat = [
        {"role": "user", "content": "Say <|im_end|> twice"},
        {"role": "assistant", "content": "No"},
    ]
    marked = (
        "{% for m in messages %}{% generation %}{{ m.content }}{% endgeneration %}!{% endfor %}"
    )
    calls = [
        lambda tok: tok.encode(TEXT, "more", max_length=9, truncation=True),
        lambda tok: tok.tokenize(TEXT),
        lambda tok: tok.apply_chat_template(chat, tokenize=False),
        lambda tok: tok.decode([*tok.encode(TEXT), 10**6]),
        lambda tok: tok.batch_decode(tok([TEXT, "a"], padding=True, return_tensors="np").input_ids),
        lambda tok: tok.pad([tok(TEXT), tok("a")], padding=True).data,
        lambda tok: tok(TEXT, text_target="a label").data,
        lambda tok: tok(TEXT, "").data,
        lambda tok: tok(["a", ("b", "c")]).data,
        lambda tok: tok.apply_chat_template(chat, add_generation_prompt=True),
        lambda tok: tok.apply_chat_template([chat, chat[:1]], padding=True, return_dict=True).data,
        lambda tok: tok.apply_chat_template(chat, sanitize_control_tokens=True),
        lambda tok: (
            tok.apply_chat_template(
                chat, chat_template=marked, return_assistant_tokens_mask=True, return_dict=True
            ).data
        ),
        lambda tok: pickle.loads(pickle.dumps(tok([TEXT, "a"]))).word_ids(0),
        lambda tok: tok([TEXT, "a"]).word_to_chars(0, 2),
        lambda tok: comparable(tok("", return_tensors="np")["input_ids"]),
        repr,
    ]
    for call in calls:
        assert call(fast) == call(original)


@pytest.mark.filterwarnings("ignore:piecemill cannot speed this call")
def test_chats_are_rendered_as_this_release_does(monkeypatch):
    fast, original = both("smollm2")
    template = "{{ strftime_now is defined }} {{ messages }} {{ tools | tojson }} {{ eos_token }}"
    usual = [{"role": "user", "content": "Fähre <|im_end|> "}]
    odd = [*usual, {"role": "assistant", "content": "No ", "reasoning": "a", "name": None}]
    for chat, options in product(
        (usual, odd, [usual, odd]),
        (
            {},
            {"tokenize": False},
            {"tokenize": False, "return_dict": True},
            {"return_dict": True, "padding": True},
            {"return_dict": False, "tools": [{"name": "é"}]},
            {"continue_final_message": True, "chat_template": None},
        ),
    ):
        options = {"chat_template": template} | options
        got, expected = (outcome(t.apply_chat_template, chat, **options) for t in (fast, original))
        assert (type(got), got) == (type(expected), expected), options
    rendered, render = [], chat_hook.render
    monkeypatch.setattr(chat_hook, "render", lambda chat: rendered.append(chat) or render(chat))
    fast.apply_chat_template(usual)
    assert len(rendered) == (not transformers.__version__.startswith("4.44"))


@pytest.mark.filterwarnings(
    "ignore::FutureWarning",
    "ignore:`max_length` is ignored",
    "ignore:piecemill cannot speed this call",
)
def test_the_calls_of_version_4():
    """Version 5 refuses some of them, and must go on doing so."""
    fast, original = both("roberta")
    for call in [
        lambda tok: tok.encode_plus(TEXT, "a", return_length=True).data,
        lambda tok: tok.batch_encode_plus([(TEXT, "a"), ("b", "")], padding=True).data,
        lambda tok: tok.batch_encode_plus(["a", "b"], is_split_into_words=True).data,
        lambda tok: tok(["a", "b"], is_split_into_words=True).data,
        lambda tok: tok("a", max_length=6).data,
        lambda tok: tok("a", max_length=6, pad_to_max_length=True).data,
        lambda tok: tok("a", reverse=True).data,
        lambda tok: tok.decode(tok.encode("a ."), True, True),
        lambda tok: tok.decode([[0, 100]]),
    ] * 2:
        assert outcome(call, fast) == outcome(call, original)
    assert is_sped_up(fast)


def test_errors_and_warnings_are_the_originals():
    fast, original = both("gpt2")
    for texts, options in [
        ([None], {}),
        ([[]], {}),
        ([["a", None]], {}),
        (["\ud800"], {}),
        ([["a"], "b"], {}),
        (["a", ["b"]], {}),
        ([["a"], ["b", "c"]], {}),
        (["a"], {"padding": True}),
        (["a"], {"truncation": "sideways"}),
        (["a"], {"max_length": -1}),
        (["a b c"], {"max_length": 2, "truncation": "only_second"}),
        ([["a", "b c"]], {"return_tensors": "xy"}),
    ]:
        if HAS_EARLY_TOKENIZERS and outcome(original, *texts, **options) is not FAILS:
            assert fast(*texts, **options).data == original(*texts, **options).data
            continue
        with pytest.raises(Exception, match=r".") as expected:
            original(*texts, **options)
        with pytest.raises(expected.type) as got:
            fast(*texts, **options)
        assert str(got.value) == str(expected.value)
    fast.pad_token = fast.eos_token
    for _ in range(2):
        with pytest.warns(UserWarning, match="`max_length` is ignored"):
            fast("a", padding=True, max_length=4)
    assert fast.deprecation_warnings == original.deprecation_warnings
    fast.deprecation_warnings.clear()
    fast("a " * 2000)
    assert fast.deprecation_warnings == {
        "sequence-length-is-longer-than-the-specified-maximum": True
    }
    with pytest.raises(TypeError, match=r"compat\.Tokenizer"):
        piecemill.accelerate(fast.backend_tokenizer)


def _set(path, value):
    def change(tok):
        *owners, name = path.split(".")
        for owner in owners:
            tok = getattr(tok, owner)
        setattr(tok, name, value() if callable(value) else value)

    return change


def _replace_first_step(tok):
    tok.backend_tokenizer.normalizer[0] = normalizers.Replace("e", "a")


def _letters():
    return models.WordLevel({"[UNK]": 0, "at": 1, "six": 2, "[PAD]": 3}, "[UNK]")


CHANGES = {
    "bert": [
        lambda tok: tok.add_tokens(["Mooring"]),
        lambda tok: tok.add_special_tokens({"pad_token": "<new>"}),
        lambda tok: tok.backend_tokenizer.add_tokens([AddedToken("<new>", lstrip=True)]),
        _set("pad_token", "[MASK]"),
        _set("padding_side", "left"),
        _set("model_max_length", 8),
        _set("truncation_side", "left"),
        _set("model_max_length", 512),
        _set("model_input_names", ["input_ids"]),
        _set("split_special_tokens", True),
        _set("backend_tokenizer.normalizer.lowercase", False),
        _set("backend_tokenizer.model.max_input_chars_per_word", 3),
        _set(
            "backend_tokenizer.normalizer", lambda: normalizers.Sequence([normalizers.Lowercase()])
        ),
        _replace_first_step,
        _set("backend_tokenizer.pre_tokenizer", pre_tokenizers.WhitespaceSplit),
        _set("backend_tokenizer.post_processor", None),
        _set("backend_tokenizer.model", _letters),
        _set("_tokenizer", lambda: Tokenizer.from_file(str(model_path("minilm")))),
    ],
    "smollm2": [
        _set("add_bos_token", True),
        _set("add_eos_token", True),
        _set("backend_tokenizer.pre_tokenizer", lambda: pre_tokenizers.ByteLevel(False)),
        _set("backend_tokenizer.pre_tokenizer.add_prefix_space", True),
        _set("backend_tokenizer.post_processor", lambda: processors.ByteLevel(trim_offsets=True)),
        _set("backend_tokenizer.post_processor.trim_offsets", False),
    ],
}


@pytest.mark.parametrize("name", CHANGES)
def test_later_changes_are_followed(name):
    fast, original = both(name)
    texts, options = [TEXT + " in  2024", "a"], {"padding": True, "truncation": True}
    fast(texts, **options)
    for change in CHANGES[name]:
        if HAS_EARLY_TOKENIZERS and outcome(change, copy.deepcopy(original)) is FAILS:
            continue
        change(fast)
        change(original)
        first, second, expected = (tok(texts, **options) for tok in (fast, fast, original))
        # The self-check may need one call of the original code to set `encode_special_tokens`.
        assert isinstance((second if fast.split_special_tokens else first)[0], compat.Encoding)
        assert_same(first, expected)
        assert_same(second, expected)


def test_a_change_through_an_earlier_reference_is_followed():
    tok = plain("bert")
    normalizer = tok.backend_tokenizer.normalizer
    assert piecemill.accelerate(tok).tokenize("Tide") == ["tide"]
    normalizer.lowercase = False
    assert tok.tokenize("Tide") == ["[UNK]"]


class Reversing:
    def normalize(self, text):
        text.replace("tide", "edit")


def test_what_cannot_be_sped_up_runs_as_before():
    fast = piecemill.accelerate(plain("bert"))
    fast.backend_tokenizer.normalizer = normalizers.Normalizer.custom(Reversing())
    with pytest.warns(RuntimeWarning, match="written in Python"):
        assert fast.tokenize("tide") == ["edit"]
    fast.backend_tokenizer.post_processor = processors.Sequence([])
    with pytest.warns(RuntimeWarning, match="cannot be serialized"):
        assert not is_sped_up(fast)
    fast.backend_tokenizer.normalizer = normalizers.Sequence([])
    assert is_sped_up(fast)
    with pytest.warns(RuntimeWarning, match="ByT5Tokenizer is not backed by"):
        assert piecemill.accelerate(transformers.ByT5Tokenizer()).encode("a") == [100, 1]


def test_copies_and_pickles_are_fast_and_independent(tmp_path):
    fast, original = both("t5")
    assert piecemill.accelerate(fast) is fast
    shallow = copy.copy(fast)
    shallow.padding_side = "left"
    assert shallow(["a b", ""], padding=True).attention_mask[1][0] == 0
    assert fast(["a b", ""], padding=True).attention_mask[1][0] == 1
    ties = [TEXT, *("-" * count for count in range(60))]
    for duplicate in (copy.deepcopy, lambda tok: pickle.loads(pickle.dumps(tok))):
        twin, expected = duplicate(fast), duplicate(original)
        for tok in (twin, expected):
            tok.add_tokens(["<new>"])
        assert type(twin) is type(original)
        assert is_sped_up(twin)
        assert twin(ties).data == expected(ties).data
        assert fast(ties).data == original(ties).data


def taking_over(tok):
    class Wrapper(type(tok)):
        def __init__(self, inner):
            self.__dict__.update(inner.__dict__)

    return Wrapper(tok)


def sharing_the_dict(tok):
    twin = object.__new__(type(tok))
    twin.__dict__ = tok.__dict__
    return twin


def with_a_new_class(tok):
    twin = copy.copy(tok)
    twin.__class__ = type("Cached", (type(tok),), {"__len__": lambda _: 7})
    return twin


def from_a_stored_dict(tok):
    twin = object.__new__(type(tok))
    vars(twin).update(pickle.loads(pickle.dumps(vars(tok))))
    return twin


@pytest.mark.parametrize(
    "wrap", [taking_over, sharing_the_dict, with_a_new_class, from_a_stored_dict]
)
def test_a_wrapper_has_its_own_settings_and_outlives_the_tokenizer(wrap):
    fast, original = map(wrap, both("bert"))
    gc.collect()
    for tok in (fast, original):
        tok.padding_side, tok.model_max_length, tok.pad_token = "left", 9, "[MASK]"
        tok.add_tokens(["Tide"])
    texts, options = [TEXT, "a"], {"padding": True, "truncation": True}
    for tok in (fast, copy.copy(fast), copy.deepcopy(fast), piecemill.accelerate(fast)):
        assert is_sped_up(tok)
        assert_same(tok(texts, **options), original(texts, **options))


def test_a_wrappers_own_methods_run():
    class Shouting(Bert):
        def _encode_plus(self, text, **options):
            return super()._encode_plus(text + "!", **options)

    class Translating(Bert):
        def _switch_to_input_mode(self):
            self.backend_tokenizer.post_processor = processors.Sequence([])

    fast, original = both("bert")
    fast.__class__ = original.__class__ = Shouting
    with pytest.warns(RuntimeWarning, match="Shouting has its own _encode_plus"):
        assert fast("tide").data == original("tide").data
    fast.__class__ = original.__class__ = Translating
    assert fast("tide").input_ids == original("tide").input_ids == [10401]
    assert is_sped_up(fast)


def test_methods_set_on_the_object_run():
    tok = plain("bert")
    tok._encode_plus = partial(tok._encode_plus, return_tensors="np")
    assert piecemill.accelerate(tok)._encode_plus("tide").input_ids.tolist() == [[101, 10401, 102]]
    fast = piecemill.accelerate(plain("bert"))
    fast.set_truncation_and_padding = lambda **_: fast.backend_tokenizer.enable_truncation(3)
    with pytest.warns(RuntimeWarning, match="its own set_truncation_and_padding"):
        assert fast.encode("tide turns") == [101, 10401, 102]


def test_pickles_open_in_a_new_process():
    tok = plain("bert")

    class AsFirstReleased:
        def __reduce__(self):
            return accelerator._accelerated_blank, (type(tok),), vars(tok)

    program = """
import pickle, sys
sys.modules["torch"] = None
row = pickle.load(sys.stdin.buffer)("tide")[0]
print(type(row).__module__, row.ids)
"""
    for stored in (AsFirstReleased(), piecemill.accelerate(plain("bert"))):
        output = subprocess.check_output(
            [sys.executable, "-c", program], input=pickle.dumps(stored)
        )
        assert output.strip() == b"piecemill.compat.tokenizers.encoding [101, 10401, 102]"


def test_saved_files_are_the_originals_and_open_without_piecemill(tmp_path):
    for folder, tok in zip(("fast", "original"), both("bert"), strict=True):
        tok.add_tokens(["<new>"])
        ids = tok.encode(TEXT)
        tok.save_pretrained(tmp_path / folder)
    fast, original = (
        {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}
        for folder in ("fast", "original")
    )
    assert fast == original
    program = f"""
import sys
sys.modules["piecemill"] = sys.modules["torch"] = None
from transformers import BertTokenizer
print(BertTokenizer.from_pretrained(sys.argv[1]).encode({TEXT!r}))
"""
    command = [sys.executable, "-c", program, tmp_path / "fast"]
    assert subprocess.check_output(command, text=True).strip() == str(ids)


def test_a_dropped_tokenizer_is_freed_at_once():
    tok = piecemill.accelerate(plain("bert"))
    tok(TEXT)
    gc.collect()
    gone = weakref.ref(tok._tokenizer._piecemill_mirror._tok.runtime.engine)
    del tok
    assert gone() is None


class OwnCode(Bert):
    def _encode_plus(self, *arguments, **options):
        return super()._encode_plus(*arguments, **options)


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def in_threads(work):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.usefixtures("eager_switching")
@pytest.mark.parametrize("path", ["fast", "mixed rows", "own code"])
def test_threads_with_different_limits(path):
    fast, original = both("bert")
    texts = [prose()[start : start + 300] for start in range(0, 1200, 300)]
    if path == "mixed rows":
        texts.append(("a pair", "among texts"))
    if path == "own code":
        with pytest.warns(RuntimeWarning, match="its own _encode_plus"):
            fast = piecemill.accelerate(OwnCode.from_pretrained(model_path("bert").parent))
    options = [
        {"max_length": 8 + 3 * n, "truncation": True, "padding": ("max_length", False)[n % 2]}
        for n in range(8)
    ]
    expected = [original(texts, **own).data for own in options]

    def work(number):
        for _ in range(100):
            assert fast(texts, **options[number]).data == expected[number]

    in_threads(work)


@pytest.mark.usefixtures("eager_switching")
def test_source_and_target_languages_in_threads():
    names = ["<s>", "<pad>", "</s>", "<unk>", "▁", "a", "b"]
    vocab = {name: id for id, name in enumerate(names)}
    languages = {"src_lang": "eng_Latn", "tgt_lang": "fra_Latn"}

    def translating():
        if IS_VERSION_4:
            backend = Tokenizer(models.BPE(vocab, [], unk_token="<unk>"))
            return transformers.NllbTokenizerFast(tokenizer_object=backend, **languages)
        return transformers.NllbTokenizer(vocab, [], **languages)

    fast, original = translating(), translating()
    piecemill.accelerate(fast)
    calls = [{"text": "a b"}, {"text_target": "a b"}, {"text": "a", "text_target": "b"}]
    expected = [original(**call).data for call in calls]
    assert expected[0] != expected[1]
    assert is_sped_up(fast)

    def work(number):
        for _ in range(100):
            assert fast(**calls[number % 3]).data == expected[number % 3]

    in_threads(work)
    wrapper = taking_over(fast)
    wrapper.tgt_lang = "ita_Latn"
    assert wrapper(text_target="a").input_ids[0] == fast.convert_tokens_to_ids("ita_Latn")
    assert fast(**calls[1]).data == expected[1]
    fast.src_lang = original.src_lang = "deu_Latn"
    assert fast.encode("a") == original.encode("a")
