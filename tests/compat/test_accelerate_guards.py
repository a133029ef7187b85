"""`piecemill.accelerate` never changes an id, whatever the tokenizer has been through.

`tokenizers` stores added tokens differently before 0.23, so run this on transformers 4.57 too.
"""

import copy
import inspect
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers
from support import model_path
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

import piecemill
from piecemill import compat
from piecemill.integrations.tokenizers import watching

transformers = pytest.importorskip("transformers")

from accelerated import HAS_EARLY_TOKENIZERS, IS_VERSION_4, QUIET  # noqa: E402

pytestmark = QUIET
WORDS = ["COVID19", "covid19", "Covid", "Fähre", "fahre", "<X>", "<x>", "ﬁn", "a b", "ID1", "b"]
NORMALIZERS = [
    normalizers.BertNormalizer,
    normalizers.Lowercase,
    normalizers.NFKC,
    lambda: normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
    lambda: normalizers.Sequence([]) if HAS_EARLY_TOKENIZERS else None,
]


def pretrained(name):
    return transformers.AutoTokenizer.from_pretrained(model_path(name).parent)


def letters(normalizer=None):
    alphabet = ["?", *sorted(set("".join(WORDS) + "".join(WORDS).swapcase() + "▁"))]
    vocab = {letter: id for id, letter in enumerate(alphabet)}
    backend = Tokenizer(models.BPE(vocab, [], unk_token="?"))
    if normalizer is not None:
        backend.normalizer = normalizer
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)


def unaccelerated(tok):
    """A plain copy with the same backend, since two may break ties of added tokens differently."""
    twin = copy.copy(tok)
    del twin._piecemill
    return twin


def is_sped_up_and_right(fast, texts):
    """The first call with a new value of `split_special_tokens` may run the original code."""
    sped_up, original = [], unaccelerated(fast)
    for split in (False, True):
        first, expected, second = (
            tok(texts, split_special_tokens=split) for tok in (fast, original, fast)
        )
        assert not isinstance(expected[0], compat.Encoding)
        assert first.data == expected.data == second.data
        sped_up.append(isinstance(second[0], compat.Encoding))
    ids = list(fast.backend_tokenizer.get_added_tokens_decoder())
    assert fast.decode([1, *ids], True) == original.decode([1, *ids], True)
    return all(sped_up)


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("name", ["bert", "t5", "modernbert"])
def test_added_tokens_that_the_normalizer_changes(name, early):
    tok, added = pretrained(name), ["COVID19", "Covid19", "Fa\u0308hre", "ﬁn", "東京"]
    tok.add_tokens(added if early else [])
    piecemill.accelerate(tok).add_tokens([] if early else added)
    assert is_sped_up_and_right(tok, [*added, "a covid19 Fähre, xCOVID19x fin 東 京"])
    assert tok.encode("COVID19", add_special_tokens=False)[0] >= tok.vocab_size


def test_letters_that_an_old_tokenizers_does_not_know():
    tok = piecemill.accelerate(pretrained("roberta"))
    for letter in "\U00011f04\U00031350\U0002ebf0\ua7cb\U00010d50\U00016ea0":
        is_sped_up_and_right(tok, ["tide", f"a{letter}'s {letter}1"])
    assert is_sped_up_and_right(tok, ["é's 潮水 👩\U00020000"])


def change_at_random(tok, rng, adders):
    backend, roll, word = tok.backend_tokenizer, rng.random(), rng.choice(WORDS)
    flags = {name: rng.random() < 0.2 for name in ("lstrip", "rstrip", "single_word")}
    if roll < 0.3:
        tok.add_tokens([word])
    elif roll < 0.45:
        tok.add_special_tokens({"mask_token": word})
    elif roll < 0.75:
        token = AddedToken(word, normalized=rng.random() < 0.5, **flags)
        rng.choice(adders())([token])
    elif roll < 0.8:
        adders()[0]([])
    elif isinstance(backend.normalizer, normalizers.BertNormalizer):
        backend.normalizer.lowercase ^= True
    else:
        backend.normalizer = rng.choice(NORMALIZERS)()


def configure_at_random(backend, rng):
    """Give the backend random settings, such as a program or an earlier call may leave."""
    length = rng.randrange(6)
    strategy = rng.choice(("longest_first", "only_first", "only_second"))
    side = rng.choice(("left", "right"))
    backend.enable_truncation(length, stride=length // 2, strategy=strategy, direction=side)
    if rng.random() < 0.5:
        backend.enable_padding(length=9, pad_id=1, direction=rng.choice(("left", "right")))
    backend.encode_special_tokens = rng.random() < 0.5


def adders_of(backend, bound_early):
    """Returns a function that gives the two methods that add tokens."""
    names = ("add_tokens", "add_special_tokens")
    if not bound_early:
        return lambda: [getattr(backend, name) for name in names]
    # These are what a program gets before the first `accelerate` of the process.
    methods = [inspect.unwrap(getattr(Tokenizer, name)).__get__(backend) for name in names]
    watching.bound_changes.cache_clear()
    return lambda: methods


@pytest.mark.filterwarnings("ignore:piecemill cannot speed")
@pytest.mark.parametrize(
    ("earlier_changes", "bound_early", "least"), [(0, False, 0.9), (4, False, 0.7), (0, True, 0.25)]
)
def test_random_histories(earlier_changes, bound_early, least):
    spellings = [spell(word) for word in WORDS for spell in (str, str.upper, str.lower)]
    sped_up = []
    for seed in range(40):
        rng = random.Random(seed)
        tok = letters(rng.choice(NORMALIZERS)())
        adders = adders_of(tok.backend_tokenizer, bound_early)
        for _ in range(earlier_changes):
            change_at_random(tok, rng, adders)
        piecemill.accelerate(tok)
        for _ in range(4):
            for _ in range(rng.randint(1, 3)):
                change_at_random(tok, rng, adders)
            if rng.random() < 0.7:
                configure_at_random(tok.backend_tokenizer, rng)
            mixed = [rng.choice(("", " ")).join(rng.sample(spellings, 4)) for _ in range(20)]
            sped_up.append(is_sped_up_and_right(tok, spellings + mixed))
    del adders
    watching.bound_changes.cache_clear()
    # A change that bypassed the wrappers may be impossible to follow. The original code then runs.
    assert sum(sped_up) > least * len(sped_up)


def test_a_token_that_normalizes_to_nothing_runs_the_original_code():
    fast = piecemill.accelerate(letters(normalizers.BertNormalizer()))
    fast.add_tokens(["\x01"])
    with pytest.warns(RuntimeWarning, match="normalizes to nothing"):
        assert not is_sped_up_and_right(fast, ["covid"])


@pytest.mark.skipif(HAS_EARLY_TOKENIZERS, reason="it keeps its cached words after training")
def test_training_a_shared_model_through_another_tokenizer_is_followed():
    fast = piecemill.accelerate(letters())
    before, other = fast.encode("covid"), Tokenizer(fast.backend_tokenizer.model)
    other.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(special_tokens=["?"], show_progress=False)
    other.train_from_iterator(["covid"], trainer)
    assert is_sped_up_and_right(fast, ["covid"])
    assert fast.encode("covid") != before


def test_a_state_that_the_tokenizer_does_not_show_fails_the_self_check():
    tok = letters(normalizers.BertNormalizer())
    tok.add_tokens(["COVID19"])
    tok.backend_tokenizer.normalizer.lowercase = False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        piecemill.accelerate(tok)
    is_hidden = tuple(map(int, tokenizers.__version__.split(".")[:2])) < (0, 23)
    assert ["self-check" in str(warning.message) for warning in caught] == [True] * is_hidden
    assert is_sped_up_and_right(tok, ["COVID19 covid19"]) != is_hidden
    tok.add_tokens(["Covid"])
    assert is_sped_up_and_right(tok, ["COVID19 covid19"])


@pytest.mark.filterwarnings("ignore:piecemill cannot speed")
def test_an_addition_that_changes_no_listing_is_checked_too():
    tok = letters()
    tok.add_tokens(["<X>"])
    tok.add_special_tokens({"mask_token": "<X>"})
    tok.backend_tokenizer.normalizer = normalizers.Lowercase()
    piecemill.accelerate(tok).backend_tokenizer.add_tokens([])
    assert tok.encode("<x>") == unaccelerated(tok).encode("<x>")


def run(program):
    """Run a program in a new process with an unaccelerated `tok`, and return its output."""
    start = """
import os, sys, warnings
sys.modules["torch"] = None
import piecemill
from tokenizers import Tokenizer, models, processors
from transformers import PreTrainedTokenizerFast as Fast
backend = Tokenizer(models.WordLevel({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3}, "[UNK]"))
backend.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
tok = Fast(tokenizer_object=backend, clean_up_tokenization_spaces=False)
warnings.filterwarnings("always", "piecemill")
warnings.showwarning = lambda message, *_: print(message)
"""
    return subprocess.check_output([sys.executable, "-c", start + program], text=True).splitlines()


def test_every_rebuild_is_checked_against_the_code_of_transformers():
    lines = run("""
import functools
name = "_batch_encode_plus" if "_batch_encode_plus" in vars(Fast) else "_encode_plus"
released = getattr(Fast, name)
@functools.wraps(released)
def later_release(self, text, *more, **options):
    text = {"'<new>'": "a", "['<new>']": ["a"]}.get(repr(text), text)
    return released(self, text, *more, **options)
setattr(Fast, name, later_release)
print(type(piecemill.accelerate(tok)("a")[0]).__module__)
tok.add_tokens(["<new>"])
print(tok.encode("<new>"))
tok.backend_tokenizer.post_processor = processors.Sequence([])
print(tok.encode("<new>"))
""")
    assert lines[::2] == ["piecemill.compat.tokenizers.encoding", "[1, 3, 2]", "[3]"]
    assert all("self-check" in line and "<new>" in line for line in lines[1::2])


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_self_check_leaves_the_thread_pool_of_tokenizers_unstarted():
    before, after = run("""
import numpy
os.environ["RAYON_NUM_THREADS"] = "64"
print(len(os.listdir("/proc/self/task")))
piecemill.accelerate(tok)
print(len(os.listdir("/proc/self/task")))
""")
    assert int(after) < int(before) + 64


def test_the_self_check_leaves_no_trace():
    tok = letters()
    tok.model_max_length, backend = 2, tok.backend_tokenizer
    backend.enable_truncation(7, stride=1, direction="left")
    backend.enable_padding(length=9, pad_token="?")
    backend.encode_special_tokens = True
    before = backend.to_str()
    assert isinstance(piecemill.accelerate(tok)("b")[0], compat.Encoding)
    assert (backend.to_str(), backend.encode_special_tokens) == (before, True)
    assert not tok.deprecation_warnings


@pytest.mark.parametrize("pads", [False, True])
def test_no_setting_of_the_backend_is_written_even_for_a_moment(pads, monkeypatch):
    tok = letters(normalizers.Lowercase())
    tok.add_tokens(["Covid", "COVID"])
    backend, written = tok.backend_tokenizer, []
    backend.enable_truncation(3, stride=1)
    if pads:
        backend.enable_padding(length=9)

    def spy(name, method):
        def spying(self, *arguments, **options):
            if self is backend:
                written.append(name)
            return method(self, *arguments, **options)

        return spying

    with monkeypatch.context() as patch:
        for name in ("enable_truncation", "no_truncation", "enable_padding", "no_padding"):
            patch.setattr(Tokenizer, name, spy(name, getattr(Tokenizer, name)))
        split = Tokenizer.encode_special_tokens
        spied = property(split.__get__, spy("encode_special_tokens", split.__set__))
        patch.setattr(Tokenizer, "encode_special_tokens", spied)
        piecemill.accelerate(tok).add_tokens(["<X>"])
        got = tok(["covid <x> b", "b"])
        tok.decode(got.input_ids[0])
    assert written == []
    assert isinstance(got[0], compat.Encoding)
    assert got.data == unaccelerated(tok)(["covid <x> b", "b"]).data


@pytest.mark.filterwarnings("ignore:piecemill cannot speed")
def test_a_slow_call_on_one_tokenizer_does_not_stall_another():
    started, finish = threading.Event(), threading.Event()

    class Waiting:
        def normalize(self, text):
            started.set()
            finish.wait()

    slow, other = (piecemill.accelerate(letters(normalizers.NFKC())) for _ in range(2))
    slow.backend_tokenizer.normalizer = normalizers.Normalizer.custom(Waiting())

    def use_the_other():
        other.add_tokens(["Covid"])
        other(["b", ("b", "b")])  # A batch that mixes texts and pairs runs the original code.
        return is_sped_up_and_right(piecemill.accelerate(letters()), ["b"])

    with ThreadPoolExecutor(2) as pool:
        pool.submit(slow, "b")
        try:
            assert started.wait(60)
            assert pool.submit(use_the_other).result(60)
        finally:
            finish.set()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("add = backend.add_tokens", "add(['b'])"),
        ("add = functools.partial(backend.add_special_tokens, ['b'])", "add()"),
        ("add = Tokenizer.add_tokens", "add(backend, ['b'])"),
        ("add = backend.add_tokens; gc.freeze()", "add(['b'])"),
        ("restore = backend.__setstate__", "restore(changed.__getstate__())"),
        ("", "Tokenizer.model.__set__(backend, changed.model)"),
    ],
)
def test_a_change_that_avoids_the_wrapped_names_is_followed(before, after):
    lines = run(f"""
import functools, gc
backend = tok.backend_tokenizer
changed = Tokenizer(models.WordLevel(backend.get_vocab() | dict(b=4), "[UNK]"))
{before}
print(piecemill.accelerate(tok).encode("b", add_special_tokens=False))
{after}
print(tok.encode("b", add_special_tokens=False), type(tok("b")[0]) is piecemill.compat.Encoding)
""")
    assert lines == ["[0]", "[4] True"]


@pytest.mark.parametrize("value", [True, ["unhashable"]])
def test_an_unknown_option_runs_the_original_code(value):
    fast = piecemill.accelerate(letters())
    if IS_VERSION_4:
        with pytest.raises(TypeError, match="reverse"):
            fast("covid", reverse=value)
        return
    with pytest.warns(RuntimeWarning, match="does not know the option reverse"):
        got = fast("covid", reverse=value)
    assert isinstance(got[0], tokenizers.Encoding)
    assert got.data == unaccelerated(fast)("covid", reverse=value).data
    assert is_sped_up_and_right(fast, ["covid"])
