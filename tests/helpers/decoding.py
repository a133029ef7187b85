"""Compares decoding between the core, the reference, their streams and `tokenizers`."""

import json
from functools import partial

from msgspec.structs import replace
from support import unless_it_panics
from tokenizers import Tokenizer, decoders

import piecemill

# The Metaspace decoder of `tokenizers` deletes every "▁" in the first token, and ours deletes only
# a leading one. Running this step first makes theirs behave like ours.
INNER_MARKERS = {"type": "Replace", "pattern": {"Regex": r"(?<=[\s\S])▁"}, "content": " "}


def streamed(tok, prompt, ids, **options):
    stream = tok.decode_stream(prompt, **options)
    return "".join(map(stream.step, ids)) + stream.flush()


def _chain(steps):
    """Build these decoders in `tokenizers`, with the correction above."""
    adapted = []
    for step in steps:
        adapted += [INNER_MARKERS, step] if step["type"] == "Metaspace" else [step]
    chain = decoders.Sequence([])
    chain.__setstate__(json.dumps({"type": "Sequence", "decoders": adapted}).encode())
    return chain


def compare_decoders(native, reference, rows):
    """Assert that both engines decode alike. Each row is (ids, skip_special_tokens)."""
    bug_compatible = _bug_compatible(native), _bug_compatible(reference)
    for ids, skip in rows:
        options = {"skip_special_tokens": skip}
        whole = reference.decode(ids, **options)
        assert native.decode(ids, **options) == whole, ids
        assert native.decode_bytes(ids, **options) == reference.decode_bytes(ids, **options), ids
        assert streamed(native, (), ids, **options) == whole, ids
        assert bug_compatible[0].decode(ids, **options) == bug_compatible[1].decode(
            ids, **options
        ), ids


def compare_decoding_with_tokenizers(tok, document, rows):
    """Compare with `tokenizers`, skipping rows on which it panics. Returns the number compared."""
    theirs, bug_compatible, compared = (
        Tokenizer.from_str(json.dumps(document)),
        _bug_compatible(tok),
        0,
    )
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
        assert bug_compatible.decode(ids, skip_special_tokens=skip) == expected, ids
        tokens = [theirs.id_to_token(id) for id in ids if not (skip and id in specials)]
        if not any("\ufffd" in chain.decode(tokens) for chain in up_to_bytes):
            assert tok.decode(ids, skip_special_tokens=skip) == expected, ids
            assert streamed(tok, (), ids, skip_special_tokens=skip) == expected, ids
        compared += 1
    return compared


def _bug_compatible(tok):
    """A copy that turns a whole invalid run of byte tokens into U+FFFD, as `tokenizers` does."""
    spec = replace(tok.runtime.spec, spoils_byte_runs=True)
    return piecemill.Tokenizer(spec, backend=tok.backend)
