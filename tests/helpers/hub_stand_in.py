"""A mock Hugging Face Hub on loopback, which can fail as the real one and its mirrors do."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self, repositories):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.address = repositories, f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # A mirror's 404 has none of the Hub's headers.
        self.is_mirror, self.lists = False, True
        # If a token is set, every model is gated and needs that token.
        self.token = None
        # Maps a file's name, or "*", to an iterator of the faults for its next requests. A fault is
        # an HTTP status, "drop", "cut" or "hang".
        self.faults = {}
        self.closing, self.hanging = threading.Event(), 0


def _bytes(text):
    return text.encode() if isinstance(text, str) else text


def _hash(text):
    return hashlib.sha1(_bytes(text)).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        _, repo, kind, revision, name = [
            *path.removeprefix("/api/models")[1:].split("/", 4),
            *[""] * 4,
        ][:5]
        files = hub.repositories.get(repo)
        self.fault = next(hub.faults.get(name) or hub.faults.get("*") or iter(()), None)
        if self.fault == "hang":
            hub.hanging += 1
            hub.closing.wait(600)
            hub.hanging -= 1
        if self.fault in ("drop", "hang"):
            return
        if isinstance(self.fault, int):
            self.answer(self.fault)
        elif files is None:
            self.answer(404, code="RepoNotFound")
        elif hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(403, code="GatedRepo")
        elif revision not in ("", "main", COMMIT):
            self.answer(404, code="RevisionNotFound")
        elif kind != "resolve":
            self.listing(repo, files, kind, name)
        elif name in files:
            self.answer(200, files[name])
        else:
            self.answer(404, code="EntryNotFound")

    do_HEAD = do_GET

    def listing(self, repo, files, kind, folder):
        rows = [
            {"type": "file", "path": name, "size": len(_bytes(text)), "oid": _hash(text)}
            for name, text in files.items()
            if name.startswith(folder)
        ]
        info = {"id": f"maker/{repo}", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        if self.server.lists:
            self.answer(200, json.dumps(rows if kind == "tree" else info))
        else:
            self.answer(404)

    def answer(self, status, text="", code=None):
        body = _bytes(text)
        self.send_response(status)
        if status == 200 or (code and not (status == 404 and self.server.is_mirror)):
            self.send_header("X-Error-Code", code or "")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{_hash(text)}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if self.fault == "cut" else body)

    def log_message(self, *_):
        pass
