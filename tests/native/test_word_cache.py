"""Ids stay right while threads fill the shared word cache, and while its tables are replaced."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import from_json, model_path, oracle

import piecemill

LETTERS = "abcdefghijklmnop"


def spelling_tokenizer(folder):
    """Each letter has an id of its own, so that the right ids of any word are plain to see."""
    pieces = ["[UNK]", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    model = {
        "type": "WordPiece",
        "vocab": {piece: id for id, piece in enumerate(pieces)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 200,
    }
    return from_json(folder, {"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}})


def spelled(text):
    """The ids of `spelling_tokenizer`, as bytes."""
    capitals = LETTERS.upper()
    ids = bytes.maketrans((capitals + LETTERS).encode(), bytes(range(1, 33)))
    return text.title().encode().translate(ids, b" ")


def random_words(rng, count, sizes):
    letters = rng.randbytes(count * max(sizes)).translate((LETTERS * 16).encode()).decode()
    starts = range(0, len(letters), max(sizes))
    return [letters[at : at + size] for at, size in zip(starts, rng.choices(sizes, k=count))]  # noqa: B905


@pytest.mark.parametrize(
    ("count", "sizes"),
    [
        pytest.param(600_000, [1, 3, 4, 5, 6, 7, 8, 9, 15], id="short words"),
        pytest.param(40_000, [16, 17, 31, 32, 33, 126, 127, 128, 129], id="long words"),
    ],
)
def test_threads_overfill_the_cache(count, sizes, tmp_path):
    tok, words = spelling_tokenizer(tmp_path), random_words(random.Random(0), count, sizes)
    texts = [" ".join(words[at : at + 500]) for at in range(0, count, 500)]

    # All the threads meet each word at about the same time, and then meet it again.
    def work(method):
        for first in range(0, len(texts), 20):
            some = texts[first : first + 20] * 2
            ids = tok.encode_batch(some).ids if method == "batch" else method(" ".join(some))
            assert ids.astype("u1").tobytes() == spelled(" ".join(some))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, ["batch", "batch", tok.encode_array]))


def test_words_that_start_alike_and_share_a_line(tmp_path):
    tok, rng = spelling_tokenizer(tmp_path), random.Random(0)
    text = " ".join("abcdefgh" + end for end in random_words(rng, 30_000, range(9)))
    for _ in range(3):
        assert bytes(tok.encode(text)) == spelled(text)


@pytest.mark.parametrize("name", ["xlmr", "gpt2"])
def test_real_models_in_threads_while_the_cache_grows(name):
    tok, rng = piecemill.load(model_path(name)), random.Random(0)
    words = random_words(rng, 45_000, [4, 5, 7, 12, 20])
    texts = [" ".join(words[at : at + 50]) + " ------ \0\0 é" for at in range(0, len(words), 50)]
    expected = [row.ids for row in oracle(name).encode_batch(texts)]
    with ThreadPoolExecutor(3) as pool:
        for rows in pool.map(tok.encode_batch, [texts] * 6):
            assert rows.tolist() == expected


def test_a_token_that_is_not_text_stands_for_no_word(tmp_path):
    """In the byte-level alphabet, ÿ is the byte 0xFF."""
    vocab = {"a": 0, "b": 1, "ÿ": 2, "bÿ": 3, "abÿ": 4}
    model = {"type": "BPE", "vocab": vocab, "merges": ["b ÿ", "a bÿ"]}
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    assert from_json(tmp_path, {"model": model, "pre_tokenizer": split}).encode("ab") == [0, 1]


@pytest.mark.parametrize("name", ["xlmr", "gpt2", "minilm", "mistral"])
def test_the_words_that_the_cache_starts_with(name):
    home = oracle(name)
    words = home.decode_batch([[id] for id in range(0, 17_000, 3)])
    texts = [f"{word} {word}" for word in words]
    rows = piecemill.load(model_path(name)).encode_batch(texts, parse_special=True)
    assert rows.tolist() == [row.ids for row in home.encode_batch(texts)]
