import json
import random

import pytest
from support import FAMILIES, from_json, load, model_path, prose
from tokenizers import Tokenizer

FIELDS = ("ids", "offsets", "word_ids", "special_tokens_mask")


def plain(values):
    values = values.tolist() if hasattr(values, "tolist") else values
    return [tuple(value) if isinstance(value, list) else value for value in values]


def compare(tok, theirs, rounds):
    rng, several = random.Random(0), 0
    theirs.no_padding()

    def passage():
        start = rng.randrange(100_000)
        return prose()[start : start + rng.choice((0, 15, 60, 300))] + rng.choice(("", " 港の🙂"))

    for _ in range(rounds):
        text, pair = passage(), rng.choice((None, passage(), passage()))
        strategies = ["longest_first", "only_first", "only_second"][: 2 if pair is None else 3]
        strategy, side = rng.choice(strategies), rng.choice(("right", "left"))
        length, stride, add = rng.randint(14, 50), rng.randint(0, 4), rng.random() < 0.8
        theirs.enable_truncation(length, stride=stride, strategy=strategy, direction=side)
        options = {"truncation": strategy, "truncation_side": side, "add_special_tokens": add}
        options |= {"max_length": length, "stride": stride}
        try:
            first = theirs.encode(text, pair, add_special_tokens=add)
        except BaseException as error:  # A stride that is too large is a panic there.
            fault = "stride" if "stride" in str(error) else "too short"
            with pytest.raises(ValueError, match=fault):
                tok.windows(text, pair, **options)
            continue
        windows = tok.windows(text, pair, **options)
        several += len(windows) > 1
        for ours, expected in zip(windows, [first, *first.overflowing], strict=True):
            for field in FIELDS:
                assert plain(getattr(ours, field)) == getattr(expected, field), (field, options)
        assert windows[0].ids.tolist() == first.ids
    assert several > rounds // 6


@pytest.mark.parametrize("name", [*FAMILIES, "roberta"])
def test_windows_equal_those_of_tokenizers(name):
    compare(load(name), Tokenizer.from_file(str(model_path(name))), 150)


def test_a_window_opens_with_its_prefix_space(tmp_path, backend):
    document = json.loads(model_path("roberta").read_text("utf-8"))
    document["post_processor"]["add_prefix_space"] = True
    theirs = Tokenizer.from_str(json.dumps(document))
    compare(from_json(tmp_path, document, backend=backend), theirs, 60)


def test_a_template_may_put_the_second_text_first(tmp_path, backend):
    document = json.loads(model_path("minilm").read_text("utf-8"))
    pair = document["post_processor"]["pair"]
    pair[1], pair[3] = pair[3], pair[1]
    theirs = Tokenizer.from_str(json.dumps(document))
    compare(from_json(tmp_path, document, backend=backend), theirs, 60)


def test_every_window_has_the_question_and_no_token_is_lost(backend):
    tok, context = load("minilm", backend), prose()[:3000]
    question = tok.encode("What is asserted?")
    windows = tok.windows("What is asserted?", context, max_length=40, stride=7)
    seen = []
    for window in windows:
        assert window.ids[: len(question)].tolist() == question
        assert window.type_ids.tolist() == [int(i >= len(question)) for i in range(len(window))]
        seen += window.ids[len(question) + (7 if seen else 0) : -1].tolist()
    assert seen == tok.encode(context, add_special_tokens=False)


@pytest.mark.parametrize(
    ("texts", "options", "error", "message"),
    [
        (["a"], {"max_length": 0}, ValueError, "max_length must be at least 1"),
        (["a"], {"max_length": 2}, ValueError, "special tokens alone fill it"),
        (["a"], {"max_length": 8, "stride": 6}, ValueError, "stride is 6.* only 6 tokens"),
        (["a"], {"max_length": 8, "stride": -1}, ValueError, "stride must be at least 0"),
        (["a b", "c d e f g"], {"max_length": 8, "stride": 3}, ValueError, "only 3 tokens"),
        (["a", "b"], {"max_length": 4}, ValueError, "no room for both texts"),
        (["a " * 99_999] * 2, {"max_length": 7, "stride": 1}, ValueError, "total size"),
        ([None], {"max_length": 8}, TypeError, "text must be a str"),
        (["a", "\ud800"], {"max_length": 8}, ValueError, "pair has a lone surrogate"),
    ],
)
def test_errors_name_the_cause(texts, options, error, message):
    with pytest.raises(error, match=message):
        load("minilm").windows(*texts, **options)
