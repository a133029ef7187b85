"""Loading from a Hub cache that a partial download or an interrupted update left behind."""

import json
from itertools import repeat

import hub_stand_in
import pytest
from huggingface_hub import hf_hub_download

import piecemill
from tests.formats.test_hub import JSON, RIGHT, facts, hub, in_a_new_process, offline  # noqa: F401

CONFIG = {"tokenizer_class": "TokenizersBackend", "eos_token": "<end>", "added_tokens_decoder": {}}
CHAT = {
    "tokenizer.json": JSON["tokenizer.json"],
    "tokenizer_config.json": json.dumps(CONFIG),
    "special_tokens_map.json": '{"eos_token": "<end>"}',
    "config.json": "{}",
}
pytestmark = pytest.mark.parametrize("hub", ["hub"], indirect=True)


def download_only_the_tokenizer(server, files):
    server.repositories = {"chat": files}
    code = """from huggingface_hub import snapshot_download
snapshot_download("maker/chat", allow_patterns="tokenizer*")"""
    in_a_new_process(server, code)


def test_a_download_of_only_the_tokenizer_loads_offline(hub, offline):  # noqa: F811
    download_only_the_tokenizer(hub, CHAT)
    offline()
    assert piecemill.load("maker/chat").eos_id == 2


def test_a_file_that_matters_is_still_asked_for(hub, offline):  # noqa: F811
    download_only_the_tokenizer(hub, CHAT | {"sentence_bert_config.json": '{"max_seq_length": 7}'})
    offline()
    with pytest.raises(piecemill.LoadError, match=r"sentence_bert_config\.json is not in the"):
        piecemill.load("maker/chat")


def test_an_update_that_broke_off_leaves_the_older_commit(hub, offline, monkeypatch):  # noqa: F811
    assert facts("json") == RIGHT
    monkeypatch.setattr(hub_stand_in, "COMMIT", "d" * 40)
    hub.repositories = {"json": JSON | {"sentence_bert_config.json": '{"max_seq_length": 9}'}}
    hub.faults["tokenizer.json"] = repeat(500)
    assert facts("json", revision="main") == RIGHT
    offline()
    assert facts("json") == RIGHT
    offline(False)
    hub.faults.clear()
    assert piecemill.load("maker/json", revision="main").model_max_length == 9
    assert piecemill.load("maker/json").model_max_length == 9


def test_a_refused_load_does_not_spoil_the_cache(hub, offline):  # noqa: F811
    hf_hub_download("maker/usual", "tokenizer.json")
    offline()
    with pytest.raises(piecemill.LoadError, match=r"tokenizer_config\.json is not in the cache"):
        piecemill.load("maker/usual")
    offline(False)
    hf_hub_download("maker/usual", "tokenizer_config.json")
    offline()
    assert piecemill.load("maker/usual").eos_id == 2
