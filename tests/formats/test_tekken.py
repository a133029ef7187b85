"""`tekken.json` gives mistral-common's ids."""

import json
import subprocess
import sys
from base64 import b64decode
from functools import cache

import pytest
import support
import tiktoken
from format_files import mixtures
from samples.cache import installed
from samples.models import MISTRAL_COMMON, tekken_file

import piecemill

TEXTS = support.awkward_texts() + mixtures(200) + ["<s>[INST] hi [/INST]<SPECIAL_20>"]
HOME = """
import json, sys
sys.path.insert(0, sys.argv[1])
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
home = Tekkenizer.from_file(sys.argv[2])
rows = [home.encode(text, True, True) for text in json.load(sys.stdin)]
names = [*map(home.id_to_piece, range(home.num_special_tokens))]
json.dump([rows, [*map(home.decode, rows)], names, home.n_words], sys.stdout)
"""


@cache
def real():
    return json.loads(tekken_file().read_bytes())


def small(folder, config=(), **parts):
    """The real file's first tokens."""
    sizes = {"default_vocab_size": 3000, "default_num_special_tokens": 30}
    config = real()["config"] | sizes | dict(config)
    document = {"config": config, "vocab": real()["vocab"][:3500], **parts}
    (folder / "tekken.json").write_text(json.dumps(document))
    return folder / "tekken.json"


def listed(*names):
    return [{"rank": id, "token_str": name, "is_control": True} for id, name in enumerate(names)]


@pytest.mark.clients
@pytest.mark.parametrize("newer", [False, True])
def test_as_mistral_common(tmp_path, newer):
    specials = listed("<unk>", "<s>", "</s>", "[THINK]", "<pad>")
    path = small(tmp_path, {"version": "v13"}, special_tokens=specials) if newer else tekken_file()
    texts = TEXTS + [
        text for kind in support.CORPORA for text in support.corpus_sample(kind, 200, 3000)
    ]
    command = [sys.executable, "-c", HOME, installed(MISTRAL_COMMON), path]
    done = subprocess.run(command, input=json.dumps(texts).encode(), stdout=subprocess.PIPE)
    rows, decoded, names, size = json.loads(done.stdout)
    tok = piecemill.load(path)
    assert tok.encode_batch(texts, bos=True, eos=True).tolist() == rows
    assert tok.decode_batch(rows) == decoded
    assert ([*map(tok.id_to_token, range(len(names)))], tok.vocab_size) == (names, size)


def test_ids_are_tiktokens_behind_the_special_ones(tmp_path, backend):
    ranks = {b64decode(row["token_bytes"]): row["rank"] for row in real()["vocab"][:2970]}
    pattern = real()["config"]["pattern"]
    home = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    tok = piecemill.load(small(tmp_path), backend=backend)
    for text in TEXTS:
        assert tok.encode(text) == [id + 30 for id in home.encode(text)], text
        assert tok.decode(tok.encode(text, bos=True)) == text
    assert tok.encode("[INST]<SPECIAL_29>", parse_special=True) == [3, 29]
    assert (tok.unk_id, tok.bos_id, tok.eos_id, tok.pad_id, tok.vocab_size) == (0, 1, 2, 11, 3000)


def test_a_folder_opens_texts_with_bos(tmp_path):
    path = small(tmp_path, {"version": "v13"}, special_tokens=listed("<unk>", "<s>", "[THINK]"))
    ids = piecemill.load(path).encode("a[THINK]", parse_special=True)
    assert ids == [30 + ord("a"), 2]
    assert piecemill.load(tmp_path).encode("a[THINK]", parse_special=True) == [1, *ids]


@pytest.mark.parametrize(
    ("config", "parts", "cause"),
    [
        ({"version": "v13"}, {}, "special_tokens is missing"),
        ({"version": "new"}, {}, "config.version"),
        ({"default_vocab_size": 9000}, {}, "asks for 9,000 ids"),
        ({"default_num_special_tokens": 5}, {}, "20 special tokens, and ids for only 5"),
        ({}, {"special_tokens": listed("<s>", "<s>")}, "duplicate token '<s>'"),
        ({}, {"special_tokens": listed("<s>", "</s>")[::-1]}, "entry 0 of special_tokens"),
        ({}, {"vocab": [{"rank": 0, "token_bytes": "A"}]}, r"tekken file.*base64.*vocab\[0\]"),
    ],
)
def test_refusals(tmp_path, config, parts, cause):
    with pytest.raises(piecemill.LoadError, match=f"tekken.json: .*{cause}"):
        piecemill.load(small(tmp_path, config, **parts))
