"""Loading by Hub id, from a mock Hub on loopback."""

import json
import os
import subprocess
import sys
import threading
import time
from base64 import b64encode
from itertools import repeat

import pytest
from format_files import write
from hub_stand_in import COMMIT, Hub
from huggingface_hub import HfApi, constants, file_download, hf_hub_download, hf_hub_url, utils
from samples.folders import family_folder

import piecemill

WORDS = {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "a": 1, "<end>": 2}}
# Each file changes something that `facts` shows.
SETTINGS = {
    "tokenizer_config.json": '{"padding_side": "left", "do_lower_case": false}',
    "special_tokens_map.json": '{"pad_token": "<end>"}',
    "added_tokens.json": '{"<think>": 3}',
    "sentence_bert_config.json": '{"max_seq_length": 7}',
    "chat_template.jinja": "<think>",
    "additional_chat_templates/rag.jinja": "documents",
}
JSON = {"tokenizer.json": json.dumps({"added_tokens": [], "model": WORDS}), **SETTINGS}
REPOSITORIES = {
    "json": JSON,
    "plain": {"vocab.txt": "[UNK]\na\n<end>\n<think>\n[CLS]\n[SEP]\n", **SETTINGS},
    "nested": {f"text/small/{name}": text for name, text in JSON.items()} | {"config.json": "{}"},
    "bare": {"tokenizer.json": JSON["tokenizer.json"]},
    "usual": {
        "tokenizer.json": JSON["tokenizer.json"],
        "tokenizer_config.json": '{"tokenizer_class": "TokenizersBackend", "eos_token": "<end>"}',
        "config.json": "{}",
    },
    "older": {"vocab.txt": "[UNK]\n[CLS]\n[SEP]\na\n", "config.json": '{"model_type": "bert"}'},
    "weights": {"config.json": "{}"},
    "speech": {"vocab.json": '{"A": 0}', "config.json": '{"model_type": "wav2vec2"}'},
    "bytes": {"tokenizer_config.json": '{"tokenizer_class": "ByT5Tokenizer"}'},
    "custom": {"tokenizer_config.json": '{"auto_map": {"AutoTokenizer": ["own.Rules", null]}}'},
}
RIGHT = ("left", 2, 3, 7, {"default": "<think>", "rag": "documents"})


def facts(repo, **options):
    tok = piecemill.load(f"maker/{repo}", **options)
    think = tok.token_to_id("<think>")
    return tok.padding_side, tok.pad_id, think, tok.model_max_length, tok.chat_template


@pytest.fixture(params=["hub", "mirror"])
def hub(request, tmp_path, monkeypatch):
    with Hub(REPOSITORIES) as server:
        server.is_mirror = request.param == "mirror"
        server.lists = not server.is_mirror
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Older releases of huggingface_hub keep a copy of the template here.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        assert hf_hub_url("maker/json", "config.json").startswith("http://127.0.0.1:")
        assert HfApi().endpoint == server.address
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "ours"))
        monkeypatch.setattr(time, "sleep", lambda _: None)  # Between huggingface_hub's tries.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def offline(monkeypatch):
    # Before release 1.0, huggingface_hub reads the setting only when it makes a session.
    reset_sessions = getattr(utils, "reset_sessions", lambda: None)

    def switch(on=True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", on)
        reset_sessions()

    yield switch
    reset_sessions()


def in_a_new_process(hub, code, **more):
    env = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    env |= {"HF_ENDPOINT": hub.address, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=env | more, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("repo", ["json", "plain"])
def test_a_model_is_fetched_once(hub, offline, repo):
    assert facts(repo) == RIGHT
    hub.requests.clear()
    assert facts(repo) == facts(repo, revision=COMMIT) == RIGHT
    assert not hub.requests
    assert facts(repo, revision="main") == RIGHT
    assert len(hub.requests) == 2 or not hub.lists
    offline()
    assert facts(repo) == facts(repo, revision="main") == RIGHT


def test_a_whole_model_needs_no_other_library(hub):
    assert piecemill.load("maker/bare").encode("a") == [1]
    code = """import piecemill, sys
print(piecemill.load("maker/bare").encode("a"), {"huggingface_hub", "jinja2"} & set(sys.modules))"""
    assert in_a_new_process(hub, code) == "[1] set()"


@pytest.mark.parametrize("fault", [500, 403, "drop", "cut"])
@pytest.mark.parametrize(
    ("repo", "name"), [*(("json", name) for name in JSON), ("plain", "added_tokens.json")]
)
def test_a_download_that_broke_off_is_never_used(hub, offline, repo, name, fault):
    hub.faults[name] = repeat(fault)
    for is_offline in (False, False, True):
        offline(is_offline)
        with pytest.raises(piecemill.LoadError, match=f"maker/{repo}: .*not in the cache"):
            facts(repo)
    hub.faults.clear()
    offline(False)
    assert facts(repo) == RIGHT


@pytest.mark.parametrize(
    ("repo", "vocabulary"), [("json", "tokenizer.json"), ("plain", "vocab.txt")]
)
def test_a_vocabulary_alone_is_not_the_model(hub, offline, repo, vocabulary):
    hf_hub_download(f"maker/{repo}", vocabulary)
    hub.faults["chat_template.jinja"] = repeat(500)
    for is_offline in (True, False, True):
        offline(is_offline)
        with pytest.raises(piecemill.LoadError, match="not in the cache"):
            facts(repo)
    hub.faults.clear()
    offline(False)
    assert facts(repo) == RIGHT


@pytest.mark.parametrize("faults", [["drop"], [503], [None, "cut"]], ids=str)
def test_a_passing_fault_is_retried(hub, faults):
    hub.faults = {name: iter(faults) for name in ("tokenizer_config.json", "tokenizer.json")}
    assert facts("json") == RIGHT


def test_a_request_that_times_out_is_made_again(hub):
    hub.faults["tokenizer_config.json"] = iter(["hang"])
    code = "import piecemill; print(piecemill.load('maker/json').padding_side)"
    assert in_a_new_process(hub, code, HF_HUB_ETAG_TIMEOUT="1") == "left"
    assert hub.hanging == 1


@pytest.mark.parametrize("repo", ["usual", "older"])
def test_a_cache_that_transformers_filled(hub, offline, repo):
    pytest.importorskip("transformers")
    code = f"""from transformers import AutoTokenizer
tok = AutoTokenizer.from_pretrained("maker/{repo}")
print([tok.encode("a"), tok.eos_token_id or tok.sep_token_id])"""
    expected = json.loads(in_a_new_process(hub, code))

    def check():
        tok = piecemill.load(f"maker/{repo}")
        assert [tok.encode("a"), tok.eos_id] == expected

    offline()
    check()
    offline(False)
    for fault in ("drop", 503):
        hub.faults["*"] = repeat(fault)
        check()
    hub.faults, hub.token = {}, "gated"
    check()


def test_a_cache_that_hf_download_filled(hub, offline):
    hub.lists = True
    code = """from huggingface_hub import snapshot_download
for repo in ("json", "bare"): snapshot_download("maker/" + repo)
snapshot_download("maker/plain", ignore_patterns="chat_template.jinja")"""
    in_a_new_process(hub, code)
    hub.requests.clear()
    assert facts("json") == RIGHT
    assert piecemill.load("maker/bare").encode("a") == [1]
    assert not hub.requests
    offline()
    with pytest.raises(piecemill.LoadError, match=r"chat_template\.jinja is not in the cache"):
        facts("plain")
    offline(False)
    assert facts("plain") == RIGHT


def test_what_another_program_left_out_is_fetched(hub):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        hf_hub_download("maker/json", name)
    # If a mirror briefly lacks the whole model, its files must not be recorded as absent.
    hub.faults["*"] = repeat(404)
    assert facts("json")[0] == "left"
    hub.faults = {"sentence_bert_config.json": repeat(500)}
    with pytest.raises(piecemill.LoadError, match=r"sentence_bert_config\.json .*status 500"):
        facts("json")
    hub.faults.clear()
    assert facts("json") == RIGHT


@pytest.mark.parametrize("name", JSON)
def test_one_transient_404_loses_no_file(hub, name):
    hub.faults[name] = iter([404])
    assert facts("json") == RIGHT


def test_a_persistent_404_is_refused_or_corrected_by_a_refresh(hub):
    hub.faults["chat_template.jinja"] = repeat(404)
    if hub.lists:
        with pytest.raises(piecemill.LoadError, match=r"chat_template\.jinja .*status 404"):
            facts("json")
    else:
        assert facts("json") != RIGHT
    hub.faults.clear()
    assert facts("json", revision="main") == facts("json") == RIGHT


def test_a_refresh_corrects_a_wrong_no_exist_marker_in_the_shared_cache(hub, tmp_path):
    assert facts("json") == RIGHT
    root = tmp_path / "cache" / "models--maker--json"
    (root / "snapshots" / COMMIT / "chat_template.jinja").unlink()
    (root / ".no_exist" / COMMIT).mkdir(parents=True, exist_ok=True)
    (root / ".no_exist" / COMMIT / "chat_template.jinja").touch()
    assert facts("json", revision="main") == RIGHT


def test_only_huggingface_hub_writes_to_its_cache(hub, tmp_path):
    code = f"""import piecemill, sys, traceback
def watch(event, arguments):
    writes = event in ("os.mkdir", "os.rename", "os.remove", "os.utime")
    writes |= event == "open" and bool(arguments[2] & 3)
    if writes and {str(tmp_path / "cache")!r} in str(arguments[0]):
        callers = [frame.filename for frame in traceback.extract_stack()]
        print(any("huggingface_hub" in caller for caller in callers))
sys.addaudithook(watch)
from huggingface_hub import hf_hub_download
hf_hub_download("maker/usual", "tokenizer.json")
for repo in ("usual", "plain"):
    piecemill.load("maker/" + repo), piecemill.load("maker/" + repo, revision="main")"""
    assert set(in_a_new_process(hub, code).split()) == {"True"}


def test_a_gated_model(hub):
    hub.token = "stand-in"
    with pytest.raises(piecemill.LoadError, match=r"maker/json: .*gated"):
        facts("json")
    assert facts("json", token="stand-in") == RIGHT
    assert facts("json") == facts("json", revision="main", token=False) == RIGHT


def test_subfolder_and_cache_dir(hub, tmp_path):
    place = {"subfolder": "text/small/", "cache_dir": tmp_path / "own"}
    assert facts("nested", **place) == RIGHT
    hub.requests.clear()
    assert facts("nested", **place) == RIGHT
    assert not hub.requests
    assert not (tmp_path / "cache").exists()
    (folder,) = (tmp_path / "own").glob("*/snapshots/*")
    assert piecemill.load(folder, subfolder="text/small").model_max_length == 7


@pytest.mark.parametrize(
    ("repo", "options", "error", "cause"),
    [
        ("absent", {}, FileNotFoundError, "no such model"),
        ("json", {"revision": "v9"}, FileNotFoundError, "no revision 'v9'"),
        ("json", {"subfolder": "other"}, FileNotFoundError, "folder 'other'"),
        ("weights", {}, piecemill.LoadError, "no tokenizer files"),
    ],
)
def test_failures_are_told_apart(hub, repo, options, error, cause):
    with pytest.raises(error, match=cause) as raised:
        piecemill.load(f"maker/{repo}", **options)
    assert f"maker/{repo}" in str(raised.value)


@pytest.mark.parametrize(
    ("repo", "name"),
    [("speech", "Wav2Vec2CTCTokenizer"), ("bytes", "ByT5Tokenizer"), ("custom", "own.Rules")],
)
def test_python_rules_are_refused_by_name_even_without_a_usual_vocabulary(hub, repo, name):
    for _ in ("empty cache", "filled cache"):
        with pytest.raises(piecemill.LoadError, match=f"'{name}'.*Python code"):
            facts(repo)


def test_no_hub_and_no_cache(hub, offline):
    hub.faults["*"] = repeat("drop")
    with pytest.raises(piecemill.LoadError, match="cannot be reached"):
        facts("json")
    offline()
    with pytest.raises(piecemill.LoadError, match=r"maker/json: .*not in the cache.*offline"):
        facts("json")


def test_a_model_with_only_a_tekken_json(hub):
    vocab = [{"rank": id, "token_bytes": b64encode(bytes([id])).decode()} for id in range(256)]
    config = {"pattern": ".", "default_vocab_size": 276, "default_num_special_tokens": 20}
    document = json.dumps({"config": config | {"version": "v3"}, "vocab": vocab})
    hub.repositories = {"tekken": {"tekken.json": document, "params.json": "{}"}}
    assert piecemill.load("maker/tekken").encode("a") == [1, 20 + ord("a")]
    hub.requests.clear()
    assert piecemill.load("maker/tekken").eos_id == 2
    assert not hub.requests


@pytest.mark.parametrize("layout", ["fast_tokenizer_files", "mistral", "m2m100"])
def test_the_files_that_a_layout_needs_are_fetched(hub, tmp_path, layout):
    (folder := tmp_path / "model").mkdir()
    if layout == "fast_tokenizer_files":
        newer = {"added_tokens": [], "model": WORDS | {"vocab": {"?": 0, "b": 1, "a": 2}}}
        settings = {"fast_tokenizer_files": ["tokenizer.4.0.json"]}
        write(folder, tokenizer_config=settings, **{"tokenizer.4.0": newer})
    else:
        family_folder(folder, "Llama" if layout == "mistral" else "M2M100")
    if layout == "mistral":
        (folder / "tokenizer.model").rename(folder / "tokenizer.model.v3")
        for path in folder.glob("*.json"):
            path.unlink()
    else:
        # transformers does not read this one.
        (folder / "tokenizer.json").write_text(JSON["tokenizer.json"])
    hub.repositories = {"model": {path.name: path.read_bytes() for path in folder.iterdir()}}
    expected = piecemill.load(folder).encode("a")
    assert piecemill.load("maker/model").encode("a") == expected != [1]
    hub.requests.clear()
    assert piecemill.load("maker/model").encode("a") == expected
    assert not hub.requests


def test_a_refusal_says_how_to_load_the_file_alone(hub):
    settings = '{"tokenizer_class": "BertJapaneseTokenizer"}'
    hub.repositories = {"mecab": JSON | {"tokenizer_config.json": settings}}
    advice = r"load\(huggingface_hub.hf_hub_download\('maker/mecab', 'tokenizer.json'\)\)"
    with pytest.raises(piecemill.LoadError, match=f"BertJapaneseTokenizer.*{advice}"):
        piecemill.load("maker/mecab")
    assert piecemill.load(hf_hub_download("maker/mecab", "tokenizer.json")).encode("a") == [1]
