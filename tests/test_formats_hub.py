"""Hub ids, against a small stand-in for the Hub on this machine."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

import piecemill

COMMIT = "c" * 40
WORDS = {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "a": 1}}
REPOSITORIES = {
    "json": {"tokenizer.json": json.dumps({"model": WORDS}), "config.json": "{}"},
    "plain": {
        "vocab.txt": "[UNK]\n[CLS]\n[SEP]\na\n",
        "tokenizer_config.json": '{"do_lower_case": false}',
    },
    "weights": {"config.json": "{}"},
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        repo, _, revision, name = [*self.path.split("/")[2:], "", "", ""][:4]
        body = REPOSITORIES.get(repo, {}).get(name, "").encode()
        status, code = (200, "") if body else (404, "EntryNotFound")
        if repo not in REPOSITORIES:
            status, code = (403, "GatedRepo") if repo == "gated" else (401, "RepoNotFound")
        elif revision not in ("main", COMMIT):
            status, code = 404, "RevisionNotFound"
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, address = 0, f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("repo", "ids"), [("json", [0]), ("plain", [1, 0, 2])])
def test_a_model_is_fetched_once(hub, monkeypatch, repo, ids):
    assert piecemill.load(f"maker/{repo}").encode("A") == ids
    requests = hub.requests
    for revision in (None, COMMIT):
        assert piecemill.load(f"maker/{repo}", revision=revision).encode("A") == ids
    assert hub.requests == requests
    assert piecemill.load(f"maker/{repo}", revision="main").encode("A") == ids
    assert hub.requests > requests
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert piecemill.load(f"maker/{repo}", revision="main").encode("A") == ids


@pytest.mark.parametrize(
    ("repo", "revision", "error", "cause"),
    [
        ("absent", None, FileNotFoundError, "no such model"),
        ("json", "v9", FileNotFoundError, "no revision 'v9'"),
        ("gated", None, piecemill.LoadError, "gated"),
        ("weights", None, piecemill.LoadError, "no tokenizer files"),
    ],
)
def test_failures_are_told_apart(hub, repo, revision, error, cause):
    with pytest.raises(error, match=cause) as raised:
        piecemill.load(f"maker/{repo}", revision=revision)
    assert f"maker/{repo}" in str(raised.value)


def test_offline(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(piecemill.LoadError, match=r"maker/json: .*not in the cache.*offline"):
        piecemill.load("maker/json")


def test_a_hub_that_does_not_answer(hub, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waits to try again"))
    hub.shutdown()
    hub.server_close()
    with pytest.raises(piecemill.LoadError, match="cannot be reached"):
        piecemill.load("maker/json")
