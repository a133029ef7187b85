"""Decoding compared among the core, the reference, their streams and `tokenizers`."""

import json
from functools import partial

from msgspec.structs import replace
from support import unless_it_panics
from tokenizers import Tokenizer, decoders

import piecemill

# `tokenizers` deletes every marker of the first token, where we delete only one that opens it.
INNER_MARKERS = {"type": "Replace", "pattern": {"Regex": r"(?<=[\s\S])▁"}, "content": " "}


def streamed(tok, prompt, ids, **options):
    stream = tok.decode_stream(prompt, **options)
    return "".join(map(stream.step, ids)) + stream.flush()


def _chain(steps):
    """The decoders in `tokenizers`."""
    adapted = []
    for step in steps:
        adapted += [INNER_MARKERS, step] if step["type"] == "Metaspace" else [step]
    chain = decoders.Sequence([])
    chain.__setstate__(json.dumps({"type": "Sequence", "decoders": adapted}).encode())
    return chain


def compare_decoders(native, reference, rows):
    """Each row is ids, and whether to skip special tokens."""
    spoiling = _spoiling(native), _spoiling(reference)
    for ids, skip in rows:
        options = {"skip_special_tokens": skip}
        whole = reference.decode(ids, **options)
        assert native.decode(ids, **options) == whole, ids
        assert native.decode_bytes(ids, **options) == reference.decode_bytes(ids, **options), ids
        assert streamed(native, (), ids, **options) == whole, ids
        assert spoiling[0].decode(ids, **options) == spoiling[1].decode(ids, **options), ids


def compare_decoding_with_tokenizers(tok, document, rows):
    """Returns how many rows were compared, as `tokenizers` panics on some."""
    theirs, spoiling, compared = Tokenizer.from_str(json.dumps(document)), _spoiling(tok), 0
    steps = document["decoder"]["decoders"] if document["decoder"] else []
    if steps:
        theirs.decoder = _chain(steps)
    up_to_bytes = [
        _chain(steps[: at + 1]) for at, step in enumerate(steps) if step["type"] == "ByteFallback"
    ]
    specials = {id: t.content for id, t in theirs.get_added_tokens_decoder().items() if t.special}
    # `tokenizers` fails to skip a special token whose text its normalizer changes.
    missed = {id for id, content in specials.items() if theirs.id_to_token(id) != content}
    for ids, skip in rows:
        kept = [id for id in ids if not (skip and id in missed)]
        expected = unless_it_panics(partial(theirs.decode, skip_special_tokens=skip), kept)
        if expected is None:
            continue
        assert spoiling.decode(ids, skip_special_tokens=skip) == expected, ids
        tokens = [theirs.id_to_token(id) for id in ids if not (skip and id in specials)]
        if not any("\ufffd" in chain.decode(tokens) for chain in up_to_bytes):
            assert tok.decode(ids, skip_special_tokens=skip) == expected, ids
            assert streamed(tok, (), ids, skip_special_tokens=skip) == expected, ids
        compared += 1
    return compared


def _spoiling(tok):
    """The tokenizer that reads a broken run of byte tokens as `tokenizers` does."""
    spec = replace(tok.runtime.spec, spoils_byte_runs=True)
    return piecemill.Tokenizer(spec, backend=tok.backend)
