"""An OpenAI-style embedding server: FastAPI, ONNX Runtime and piecemill.

    pip install fastapi onnxruntime uvicorn
    python examples/embedding_server.py --port 8000

It listens on loopback only. `POST /v1/embeddings` takes OpenAI's request, plus `truncate`.
"""

import base64
import time
from typing import Any, Literal

import click
import numpy as np
import onnxruntime
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from huggingface_hub import hf_hub_download
from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator
from starlette.exceptions import HTTPException

import piecemill

MODEL = "Xenova/all-MiniLM-L6-v2"
# MODEL is an ONNX export of this model. Only the original's files give the limit of 256 tokens.
TOKENIZER = "sentence-transformers/all-MiniLM-L6-v2"
MOST_INPUTS = 2048
MOST_BODY_BYTES = 16 << 20
# Attention's memory grows with the number of rows times the square of their length.
ROWS_PER_RUN = 32


class EmbeddingRequest(BaseModel):
    """OpenAI's request, plus `truncate`."""

    model_config = ConfigDict(extra="forbid")

    input: list[str] = Field(min_length=1, max_length=MOST_INPUTS)
    model: str = MODEL
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None
    user: str | None = None
    truncate: StrictBool = False

    @field_validator("input", mode="before")
    @classmethod
    def as_texts(cls, given: Any) -> Any:
        """Refuse token ids, because clients that send them use another model's vocabulary."""
        if isinstance(given, list) and given and isinstance(given[0], int | list):
            raise ValueError(
                "send text, not token ids; in LangChain, set check_embedding_ctx_length=False"
            )
        return [given] if isinstance(given, str) else given


class Embedder:
    """One tokenizer and one session, which all request threads share."""

    def __init__(self) -> None:
        self.tok = piecemill.load(TOKENIZER)
        self.session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
        self.dimensions = self.session.get_outputs()[0].shape[-1]

    def tokenize(self, texts: list[str], truncate: bool) -> dict[str, np.ndarray]:
        """The model's input. Raises ValueError for a text that is malformed or too long."""
        limit = self.tok.model_max_length
        # One id past the limit shows that a text is too long, without reading the rest of it.
        # As in sentence-transformers, "[SEP]" in a text is that token, or the vectors would differ.
        batch = self.tok(texts, max_length=limit if truncate else limit + 1, parse_special=True)
        too_long = np.flatnonzero(batch["attention_mask"].sum(axis=1) > limit)
        if len(too_long):
            row = too_long[0]
            count = len(self.tok.encode_array(texts[row], parse_special=True))
            raise ValueError(
                f"input {row} has {count} tokens, and the model "
                f'takes {limit}; shorten it, or send "truncate": true'
            )
        return batch

    def embed(self, batch: dict[str, np.ndarray]) -> np.ndarray:
        """Each row's mean token vector, normalized to unit length."""
        lengths = batch["attention_mask"].sum(axis=1)
        vectors = np.empty((len(lengths), self.dimensions), "<f4")
        # Rows of similar length run together, so that little work is spent on padding.
        order = np.argsort(lengths)
        for start in range(0, len(order), ROWS_PER_RUN):
            rows = order[start : start + ROWS_PER_RUN]
            feed = {name: array[rows, : lengths[rows].max()] for name, array in batch.items()}
            states = self.session.run(None, feed)[0]
            vectors[rows] = states.sum(axis=1, where=feed["attention_mask"][..., None] == 1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def refusal(status: int, message: str) -> JSONResponse:
    """An error in the shape that OpenAI's clients expect."""
    # The message may quote a lone surrogate from the request.
    message = message.encode(errors="backslashreplace").decode()
    return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, status)


def create_app() -> FastAPI:
    """Load the model and build the application."""
    app, embedder = FastAPI(title="piecemill embeddings"), Embedder()

    @app.middleware("http")
    async def limit_body(request: Request, call_next: Any) -> Any:
        if "transfer-encoding" in request.headers:
            return refusal(411, "the request needs a Content-Length")
        if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
            return refusal(413, f"the request is larger than {MOST_BODY_BYTES:,} bytes")
        return await call_next(request)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return refusal(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
        return refusal(400, "; ".join(faults))

    # Not async: FastAPI runs it on a pool of threads, and both stages release the GIL.
    @app.post("/v1/embeddings")
    def embeddings(request: EmbeddingRequest) -> JSONResponse:
        if request.model not in (MODEL, MODEL.partition("/")[2]):
            return refusal(404, f"this server has only the model {MODEL}")
        if request.dimensions not in (None, embedder.dimensions):
            return refusal(400, f"this model gives only {embedder.dimensions} dimensions")
        texts = request.input
        if "" in texts:
            return refusal(400, f"input {texts.index('')} is an empty string")
        started = time.perf_counter()
        try:
            batch = embedder.tokenize(texts, request.truncate)
        except ValueError as error:
            return refusal(400, str(error))
        tokenized = time.perf_counter()
        vectors = embedder.embed(batch)
        timing = (
            f"tokenize;dur={(tokenized - started) * 1e3:.3f}, "
            f"model;dur={(time.perf_counter() - tokenized) * 1e3:.3f}"
        )
        if request.encoding_format == "base64":
            rows = [base64.b64encode(vector).decode() for vector in vectors]
        else:
            rows = vectors.tolist()
        data = [{"object": "embedding", "index": i, "embedding": row} for i, row in enumerate(rows)]
        tokens = int(batch["attention_mask"].sum())
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        body = {"object": "list", "data": data, "model": MODEL, "usage": usage}
        return JSONResponse(body, headers={"Server-Timing": timing})

    return app


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def main(port: int) -> None:
    """Serve /v1/embeddings on 127.0.0.1. Port 0 picks a free port."""
    uvicorn.run(create_app(), host="127.0.0.1", port=port)


if __name__ == "__main__":
    main()
