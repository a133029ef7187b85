"""The example server, started as its docstring says and called with the `openai` client."""

import http.client
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from huggingface_hub import hf_hub_download
from support import ROOT, oracle

# These have no release for the oldest or the newest Python that piecemill supports.
pytest.importorskip("transformers")
onnxruntime = pytest.importorskip("onnxruntime")

MODEL = "Xenova/all-MiniLM-L6-v2"
SERVER = ROOT / "examples" / "embedding_server.py"


@pytest.fixture(scope="module")
def port():
    command = [sys.executable, SERVER, "--port", "0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as server:
        try:
            log = ""
            for line in server.stderr:
                log += line
                if address := re.search(r"running on http://(.+):(\d+)", line):
                    break
            else:
                pytest.fail(f"the server did not start:\n{log}")
            assert address[1] == "127.0.0.1"
            yield int(address[2])
        finally:
            server.kill()


@pytest.fixture(scope="module")
def embed(port):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"http://127.0.0.1:{port}/v1"
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0, http_client=direct) as client:
        yield lambda input, **more: client.embeddings.create(input=input, **{"model": MODEL} | more)


@pytest.fixture(scope="module")
def expected():
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))

    def vector(text):
        ids = np.array([oracle("minilm").encode(text).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feed)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return vector


@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_embeddings_and_usage(embed, expected, encoding):
    texts = ["Übermäßig große Äpfel 潮水", " ", *("tide " * (n * 7 % 11 + 1) for n in range(38))]
    reply = embed(texts, **encoding)
    assert [row.index for row in reply.data] == list(range(40))
    got = [row.embedding for row in reply.data]
    np.testing.assert_allclose(got, [expected(text) for text in texts], atol=1e-5)
    tokens = sum(len(oracle("minilm").encode(text)) for text in texts)
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (tokens, tokens)


def test_long_input_is_refused_unless_truncation_is_asked_for(embed):
    fits = embed("tide " * 254)
    assert fits.usage.total_tokens == 256
    with pytest.raises(openai.BadRequestError, match="input 1 has 257 tokens, and the model takes"):
        embed(["short", "tide " * 255])
    cut = embed("tide " * 100_000, extra_body={"truncate": True})
    assert cut.usage.total_tokens == 256
    np.testing.assert_allclose(cut.data[0].embedding, fits.data[0].embedding, atol=1e-6)


def test_special_tokens_are_read_as_sentence_transformers_reads_them(embed, expected):
    reply = embed("a [SEP] b [PAD]")
    assert reply.usage.total_tokens == 6
    np.testing.assert_allclose(reply.data[0].embedding, expected("a [SEP] b [PAD]"), atol=1e-5)


def test_a_null_encoding_format_means_floats(embed, expected):
    reply = embed("tide", encoding_format="float", extra_body={"encoding_format": None})
    np.testing.assert_allclose(reply.data[0].embedding, expected("tide"), atol=1e-5)


def test_concurrent_requests(embed, expected):
    texts = [f"request {n} " * n for n in range(1, 17)]
    with ThreadPoolExecutor(8) as pool:
        got = [reply.data[0].embedding for reply in pool.map(embed, texts)]
    np.testing.assert_allclose(got, [expected(text) for text in texts], atol=1e-5)


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        ('{"input": []}', {}, 400, "at least 1"),
        ('{"input": ""}', {}, 400, "input 0 is an empty string"),
        ('{"input": ["a", ""]}', {}, 400, "input 1 is an empty string"),
        ('{"input": [[1, 2]]}', {}, 400, "not token ids; in LangChain"),
        ('{"input": [1, 2]}', {}, 400, "not token ids"),
        ('{"input": ["a", null]}', {}, 400, "valid string"),
        ('{"input": ["a", "\\ud800"]}', {}, 400, "surrogate|unicode"),
        ('{"input": "a", "truncation": true}', {}, 400, "truncation"),
        ('{"input": "a", "dimensions": 8}', {}, 400, "384 dimensions"),
        ('{"input": "a", "model": "other"}', {}, 404, MODEL),
        ('{"input": ', {}, 400, "JSON"),
        (b'{"input": "\xff"}', {}, 400, "parsing the body"),
        (json.dumps({"input": ["a"] * 2049}), {}, 400, "at most 2048"),
        (None, {"Content-Length": str(1 << 30)}, 413, "larger than"),
    ],
    ids=range(14),
)
def test_bad_requests_get_a_reason(port, body, headers, status, message):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        headers = {"Content-Type": "application/json", **headers}
        connection.request("POST", "/v1/embeddings", body, headers)
        reply = connection.getresponse()
        assert reply.status == status
        assert re.search(message, json.load(reply)["error"]["message"])
    finally:
        connection.close()
