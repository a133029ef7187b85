"""Each library's fastest public call for each workload.

An entrant, named as in peers.py, takes the path of a tokenizer.json and returns {workload: call}
for the workloads that it supports. `ids` returns list[int] without special tokens; the `query`
workload times it.
If you find a faster public call of a peer, that call is the one to beat.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

LIMIT = 512
Call = Callable[[Any], Any]
Calls = dict[str, Call]
Arrays = tuple[np.ndarray, np.ndarray]


def padded(flat: Any, lengths: Any) -> Arrays:
    """Model-ready arrays from flat ids, the way a careful NumPy user would make them."""
    lengths = np.asarray(lengths, np.int64)
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = flat
    return ids[:, :LIMIT], mask[:, :LIMIT].astype(np.int64)


def padded_rows(rows: list[list[int]]) -> Arrays:
    flat = []
    for row in rows:
        flat += row
    return padded(np.array(flat, np.int64), [len(row) for row in rows])


def padded_buffers(ids: bytes, bounds: bytes) -> Arrays:
    return padded(np.frombuffer(ids, np.uint32), np.diff(np.frombuffer(bounds, np.int64)))


def truncating(tok: Any, encode: Call) -> Call:
    """For libraries whose truncation is a setting of the tokenizer."""

    def head(s: str) -> Any:
        tok.enable_truncation(LIMIT)
        ids = encode(s)
        tok.no_truncation()
        return ids

    return head


def piecemill(path: str) -> Calls:
    """Parses special tokens, to do the same work as the peers do by default."""
    import piecemill

    tok = piecemill.load(path, backend="native")
    return {
        "ids": lambda s: tok.encode(s, add_special_tokens=False, parse_special=True),
        "passage": lambda s: tok.encode_array(s, parse_special=True),
        "embed": lambda b: tok(b, max_length=LIMIT, parse_special=True),
        "bulk": lambda b: tok.encode_batch(b, parse_special=True),
        "offsets": lambda s: tok.encode_with_offsets(s, parse_special=True).offsets,
        "head": lambda s: tok.encode_array(s, max_length=LIMIT, parse_special=True),
        "decode": lambda ids: tok.decode(ids),
    }


def hf023(path: str) -> Calls:
    from tokenizers import Tokenizer

    tok = Tokenizer.from_file(path)
    return {
        "ids": lambda s: tok.encode(s, add_special_tokens=False).ids,
        "passage": lambda s: tok.encode_batch_fast([s]),
        "embed": lambda b: padded_rows([e.ids for e in tok.encode_batch_fast(b)]),
        "bulk": lambda b: tok.encode_batch_fast(b),
        "offsets": lambda s: tok.encode(s).offsets,
        "head": truncating(tok, lambda s: tok.encode_batch_fast([s])),
        "decode": lambda ids: tok.decode(ids),
    }


def hf1(path: str) -> Calls:
    from tokenizers import Tokenizer, Truncation

    tok, cut = Tokenizer.from_file(path).compile(), Truncation(LIMIT)

    def embed(batch: list[str]) -> Arrays:
        rows = [np.from_dlpack(e.ids_dlpack) for e in tok.encode_batch(batch, truncation=cut)]
        return padded(np.concatenate(rows), [len(row) for row in rows])

    return {
        "ids": lambda s: tok.encode(s, add_special_tokens=False).ids,
        "passage": lambda s: tok.encode(s),
        "embed": embed,
        "bulk": lambda b: tok.encode_batch(b),
        "head": lambda s: tok.encode(s, truncation=cut),
        "decode": lambda ids: tok.decode(ids),
    }


def gigatoken(path: str) -> Calls:
    import gigatoken

    tok = gigatoken.Tokenizer(path)
    core = tok.backend

    def embed(batch: list[str]) -> Arrays:
        ids, lengths = tok.encode_batch_padded(batch, 0, max_length=LIMIT, truncate=True)
        return ids.astype(np.int64), (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int64)

    return {
        "ids": lambda s: core.encode(s).tolist(),
        "passage": lambda s: core.encode(s),
        "embed": embed,
        "bulk": lambda b: tok.encode_batch(b),
        "head": lambda s: core.encode(s)[:LIMIT],
        "decode": lambda ids: core.decode(ids).decode("utf-8", "replace"),
    }


def nanotoken(path: str) -> Calls:
    import nanotoken

    tok = nanotoken.Tokenizer(path)
    return {
        "ids": lambda s: tok.encode(s, add_special_tokens=False).tolist(),
        "passage": lambda s: tok.encode(s),
        "embed": lambda b: tok.encode_batch_padded(b, max_length=LIMIT),
        "bulk": lambda b: tok.encode_batch(b),
        "head": lambda s: tok.encode(s)[:LIMIT],
        "decode": lambda ids: tok.decode(ids),
    }


def tokie(path: str) -> Calls:
    import tokie

    tok = tokie.Tokenizer.from_json(path)
    return {
        "ids": lambda s: tok.encode(s, False).ids,
        "passage": lambda s: tok.encode(s),
        "embed": lambda b: padded(*tok.encode_batch_flat(b)),
        "bulk": lambda b: tok.encode_batch_flat(b),
        "head": truncating(tok, tok.encode),
        "decode": lambda ids: tok.decode(ids),
    }


def flat_buffer_calls(tok: Any) -> Calls:
    return {
        "ids": lambda s: tok.encode(s).ids,
        "passage": lambda s: tok.encode(s),
        "embed": lambda b: padded_buffers(*tok.encode_batch_flat(b, True)),
        "bulk": lambda b: tok.encode_batch_flat(b, True),
        "head": truncating(tok, tok.encode),
        "decode": lambda ids: tok.decode(ids),
    }


def fastokens(path: str) -> Calls:
    import fastokens

    return flat_buffer_calls(fastokens.Tokenizer.from_file(path))


def snaptokens(path: str) -> Calls:
    import snaptokens

    return flat_buffer_calls(snaptokens.Tokenizer.from_file(path))


def splintr(path: str) -> Calls:
    import splintr

    tok = splintr.from_json(path)
    return {
        "ids": lambda s: tok.encode_raw(s),
        "passage": lambda s: tok.encode_flat(s),
        "embed": lambda b: padded_buffers(*tok.encode_batch_flat(b)),
        "bulk": lambda b: tok.encode_batch_flat(b),
        "head": lambda s: tok.encode_flat(s)[: 4 * LIMIT],
        "decode": lambda ids: tok.decode_lossy(ids),
    }


def iree(path: str) -> Calls:
    from iree.tokenizer import Tokenizer

    tok = Tokenizer.from_file(path)
    return {
        "ids": lambda s: tok.encode(s),
        "passage": lambda s: tok.encode_to_array(s, True),
        "embed": lambda b: padded(*tok.encode_batch_to_array(b, True)),
        "bulk": lambda b: tok.encode_batch_to_array(b, True),
        "offsets": lambda s: tok.encode_rich(s).offsets,  # bytes, not characters
        "head": lambda s: tok.encode_to_array(s, True)[:LIMIT],
        "decode": lambda ids: tok.decode(ids),
    }


def model2vec(path: str) -> Calls:
    """Adds no special tokens, and drops the unknown one."""
    from model2vec_rs import Tokenizer

    tok = Tokenizer.from_file(path)
    if tok.backend == "tokenizers":
        raise ValueError("it hands this model to tokenizers")

    def embed(batch: list[str]) -> Arrays:
        ids, bounds = tok.tokenize(batch, LIMIT)
        return padded(ids, np.diff(bounds))

    return {
        "ids": lambda s: tok.tokenize(s)[0].tolist(),
        "passage": tok.tokenize,
        "embed": embed,
        "bulk": tok.tokenize,
    }


def sentencepiece(path: str) -> Calls:
    """Reads the .model beside the JSON. XLM-R adds 1 to its ids, except for <unk>."""
    from sentencepiece import SentencePieceProcessor

    tok = SentencePieceProcessor(model_file=str(Path(path).with_suffix(".model")))
    calls = {
        "ids": lambda s: tok.encode(s),
        "passage": lambda s: tok.encode(s, return_type="numpy"),
        "embed": lambda b: padded_rows(tok.encode(b)),
        "bulk": lambda b: tok.encode(b, return_type="numpy"),
        "offsets": lambda s: tok.encode(s, return_type="offset_mapping"),
        "head": lambda s: tok.encode(s, return_type="numpy")[:LIMIT],
        "decode": lambda ids: tok.decode(ids),
    }
    if Path(path).stem == "xlmr":
        calls["comparable"] = lambda s: [i + 1 if i else 3 for i in tok.encode(s)]
    return calls


def tiktoken(path: str) -> Calls:
    import tiktoken
    from tiktoken.load import load_tiktoken_bpe

    ranks = load_tiktoken_bpe(str(Path(path).with_suffix(".tiktoken")))
    split = json.loads(Path(path).read_text())["pre_tokenizer"]["pretokenizers"][0]
    tok = tiktoken.Encoding(
        "", pat_str=split["pattern"]["Regex"], mergeable_ranks=ranks, special_tokens={}
    )
    return {
        "ids": lambda s: tok.encode_ordinary(s),
        "passage": lambda s: tok.encode_to_numpy(s, disallowed_special=()),
        "embed": lambda b: padded_rows([tok.encode_ordinary(s) for s in b]),
        "bulk": lambda b: tok.encode_ordinary_batch(b),
        "head": lambda s: tok.encode_to_numpy(s, disallowed_special=())[:LIMIT],
        "decode": lambda ids: tok.decode(ids),
    }
