"""`max_length` stops early inside a text without spaces, and gives the whole text's first ids."""

import random

import pytest
import random_tokenizers as make
from samples import gguf_file, original_file
from support import corpus_sample, from_json, load, model_path, oracle, splices

import piecemill
from piecemill.calls.options import Options

SOURCES = {
    "xlmr": lambda: model_path("xlmr"),
    "t5": lambda: model_path("t5"),
    "mistral": lambda: model_path("mistral"),
    "xlmr.model": lambda: original_file("xlmr"),
    "mistral.model": lambda: original_file("mistral"),
    "mistral.gguf": lambda: gguf_file("mistral"),
}


def unspaced(texts):
    return "".join("".join(texts).split())


def check_limits(tok, text, limits):
    for parse in (True, False):
        options = {"add_special_tokens": False, "parse_special": parse}
        whole = tok.encode_with_offsets(text, **options)
        for limit in limits:
            assert tok.encode(text, max_length=limit, **options) == whole.ids[:limit].tolist()
            cut = tok.encode_with_offsets(text, max_length=limit, **options)
            assert cut.offsets.tolist() == whole.offsets[:limit].tolist()


@pytest.mark.parametrize("name", SOURCES)
def test_real_models(name):
    tok, rng = piecemill.load(SOURCES[name]()), random.Random(0)
    for seed in range(4):
        for texts in (corpus_sample("cjk", 30, 400, seed), splices(200, seed)):
            check_limits(tok, unspaced(texts), rng.sample(range(1, 600), 10))
            assert check_every_stop(tok, unspaced(texts)[:400]) > 100
    for unit in ("的", "-", "\U00013000", "<unk>", "a\u0301", "▁"):
        check_limits(tok, unit * 5000, [1, 2, 50])
        check_every_stop(tok, f"潮水{unit * 40}转向{unit}" * 2)


@pytest.mark.parametrize("name", ["xlmr", "mistral"])
@pytest.mark.parametrize("limit", [8, 512, 8192])
def test_the_rest_of_unspaced_chinese_is_not_read(name, limit):
    text = "潮水六点四十五分转向，他们天黑前靠岸。" * 8000
    expected = oracle(name).encode(text, add_special_tokens=False).ids[:limit]
    # Reading a lone surrogate is an error.
    assert (
        load(name).encode(text + "\ud800", max_length=limit, add_special_tokens=False) == expected
    )


def check_every_stop(tok, text):
    """Returns the number of stops that gave any ids."""
    stops = 0
    for parse in (True, False):
        encoder, _ = tok.runtime.bind(False, Options(parse_special=parse))
        try:
            all_ids, all_marks = encoder.encode_cut(text, [], False)
        except ValueError:
            continue  # The model cannot encode the text.
        for ids, marks in encoder.encode_to_stops(text):
            assert all_ids.startswith(ids), ascii(text)
            assert all_marks.startswith(marks), ascii(text)
            stops += bool(ids)
    return stops


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_pipelines(first, tmp_path):
    stops = 0
    for seed in range(first, first + 100):
        rng = random.Random(seed)
        tok = from_json(tmp_path, make.document(rng))
        for _ in range(4):
            text = "".join(make.text(rng) for _ in range(10))
            stops += check_every_stop(tok, text) + check_every_stop(tok, unspaced(text))
    assert stops > 1000
