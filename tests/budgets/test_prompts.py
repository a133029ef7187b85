import random

import pytest
import tokenizers
from support import FAMILIES, awkward_texts, corpus_sample, from_json, load, oracle, prose

from piecemill import PromptGenerator

# Model-written.
CJK = "潮水六点四十五分转向，他们天黑前靠岸。港のカモメが鳴いている。渡轮中午出发，请带上外套。"
SHORT = "one two three four five six seven eight nine ten"


def their_ids(name, text):
    ids = oracle(name).encode(text, add_special_tokens=False).ids
    added = oracle(name).get_added_tokens_decoder()
    assert not any(added[id].special for id in set(ids) & added.keys())
    assert ids == load(name).encode(text, add_special_tokens=False)
    return ids


def generator(name, kind):
    if name == "t5" and kind == "cjk":
        pytest.skip("T5 has no CJK")
    texts = {"default": None, "short": SHORT, "cjk": CJK, "awkward": " ".join(awkward_texts())}
    text = (
        texts[kind]
        if kind in texts
        else "\n".join(corpus_sample(kind.removeprefix("corpus-"), 40, 1500))
    )
    return PromptGenerator(load(name), text)


KINDS = ["default", "short", "cjk", "awkward", "corpus-cjk", "corpus-code"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_prompts_are_exact(name, kind):
    gen = generator(name, kind)
    for n in [*range(1, 60), 550, 3001]:
        assert len(their_ids(name, gen.prompt(n))) == n


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FAMILIES)
def test_equal_hash_ids_give_equal_blocks_and_others_differ(name, kind):
    gen, rng, blocks = generator(name, kind), random.Random(0), {}
    assert len(their_ids(name, gen.from_blocks(range(10), 5120))) == 5120
    for _ in range(25):
        hash_ids = rng.choices(range(30), k=rng.randint(1, 6))
        n = len(hash_ids) * 16 - rng.randrange(16)
        ids = their_ids(name, gen.from_blocks(hash_ids, n, block_size=16))
        assert len(ids) == n
        for index, hash_id in enumerate(hash_ids[: n // 16]):
            block = tuple(ids[index * 16 : index * 16 + 16])
            assert blocks.setdefault(hash_id, block) == block
    assert len(set(blocks.values())) == len(blocks)


def test_blocks_do_not_depend_on_earlier_calls():
    tok = load("gpt2")
    one, other = PromptGenerator(tok), PromptGenerator(tok)
    one.from_blocks([7, 2**63], 600)
    one.prompt(5)
    whole = one.from_blocks([1, 7], 1024)
    assert whole == other.from_blocks([1, 7], 1024)
    assert whole.startswith(other.from_blocks([1, 7], 700))
    assert whole != PromptGenerator(tok, seed=1).from_blocks([1, 7], 1024)


def test_joins_hold_where_tokens_span_spaces(tmp_path, backend):
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    text = " ".join(prose()[:20_000].split())
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=400, show_progress=False)
    theirs.train_from_iterator(text.split("."), trainer)
    gen = PromptGenerator(from_json(tmp_path, theirs.to_str(), backend=backend), text + " .")
    long, short = (theirs.encode(gen.from_blocks(range(n), n * 16, 16)).ids for n in (12, 5))
    assert (len(long), long[:80]) == (192, short)


def test_a_model_may_lack_the_space(tmp_path, backend):
    vocab = {token: id for id, token in enumerate(["<unk>", *sorted(set(CJK))])}
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [], unk_token="<unk>"))
    gen = PromptGenerator(from_json(tmp_path, theirs.to_str(), backend=backend), CJK)
    for text in (gen.prompt(100), gen.from_blocks(range(7), 100, 16)):
        assert (len(text), set(text) - set(CJK)) == (100, set())


def test_starts_are_not_reused_until_all_have_been(backend):
    gen = PromptGenerator(load("minilm", backend), SHORT)
    rounds = [[gen.prompt(25) for _ in range(10)] for _ in range(2)]
    assert rounds[0] != rounds[1]
    for prompts in rounds:
        assert sorted(prompt.split()[0] for prompt in prompts) == sorted(SHORT.split())
        assert all(prompt in f"{SHORT} " * 4 for prompt in prompts)


def test_prompts_are_seeded_distinct_and_survive_stripping():
    gens = [PromptGenerator(load("gpt2"), seed=seed) for seed in (0, 0, 1)]
    first, same, other = ([gen.prompt(100) for _ in range(500)] for gen in gens)
    assert first == same != other
    assert len(set(first)) == 500
    assert all(prompt == prompt.strip() for prompt in first)


def test_any_count_is_reached_where_every_character_has_four_tokens():
    gen = PromptGenerator(load("gpt2"), "\U00013000" * 50)
    for n in range(1, 20):
        assert len(their_ids("gpt2", gen.prompt(n))) == n


def test_words_with_unknown_or_special_tokens_are_left_out(backend):
    gen = PromptGenerator(load("t5", backend), "one {two} three </s> four 港 five")
    assert sorted(gen.prompt(4).split(" ")) == ["five", "four", "one", "three"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda gen: gen.prompt(0), ValueError, "n_tokens must be at least 1"),
        (lambda gen: gen.prompt(10**8), ValueError, "length in characters"),
        (lambda gen: gen.from_blocks([1], 1025), ValueError, "need 3 hash_ids, not 1"),
        (lambda gen: gen.from_blocks([1, 2], 512), ValueError, "need 1 hash_ids, not 2"),
        (lambda gen: gen.from_blocks([1], 1, 0), ValueError, "block_size must be at least 1"),
        (lambda gen: gen.from_blocks(["1"], 1), TypeError, "item 0 of hash_ids"),
        (lambda gen: gen.from_blocks(range(11), 11, 1), ValueError, "left for hash id 10"),
        (lambda _: PromptGenerator(load("t5"), " \n"), ValueError, "corpus is empty"),
        (lambda _: PromptGenerator(load("t5"), CJK), ValueError, "cannot encode the corpus"),
        (lambda _: PromptGenerator(load("minilm"), "\0"), ValueError, "cannot encode the corpus"),
        (lambda _: PromptGenerator(load("t5"), b"a"), TypeError, "corpus_text must be a str"),
        (lambda _: PromptGenerator("gpt2"), TypeError, "tok must come from piecemill.load"),
        (lambda _: PromptGenerator(load("xlmr"), "潮").prompt(1), ValueError, "exactly 1"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(PromptGenerator(load("minilm"), SHORT))
