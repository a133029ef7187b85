"""Times every call at three sizes beside the library that it replaces, to find slow cases.

    python bench/interfaces.py [-t TEXT_FILE] MODEL...

Each figure is MB/s of text that the tokenizer has not seen, and then the lead over `tokenizers`,
where that can open the model.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pyarrow as pa
import tokenizers

import piecemill
from piecemill import compat

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

from samples import long_text

SIZES = {"50 B": 50, "5 kB": 5000, "5 MB": 5_000_000}
SECONDS = 0.05


def rows(text):
    return [text[start : start + 500] for start in range(0, len(text), 500)]


def stream(tok, ids):
    step = tok.decode_stream().step
    return [step(id) for id in ids]


def their_stream(tok, ids):
    step = tokenizers.decoders.DecodeStream(skip_special_tokens=True).step
    return [step(tok, id) for id in ids]


def calls(tok, adapter, theirs):
    """For each call: how its input is prepared, our call, and theirs."""
    one = (str, lambda text: theirs.encode(text).ids)
    many = (rows, lambda texts: [row.ids for row in theirs.encode_batch_fast(texts)])
    ids = (tok.encode, lambda ids: theirs.decode(ids))
    return {
        "encode": (tok.encode, *one),
        "encode_array": (tok.encode_array, *one),
        "count": (tok.count, *one),
        "left cut": (lambda text: tok.encode(text, max_length=512, truncation_side="left"), *one),
        "offsets": (tok.encode_with_offsets, str, lambda text: theirs.encode(text).offsets),
        "compat": (lambda text: adapter.encode(text).ids, *one),
        "encode_batch": (tok.encode_batch, *many),
        "padded": (tok, *many),
        "arrow": (tok.encode_batch, lambda text: pa.array(rows(text)), None),
        "compat batch": (lambda texts: [row.ids for row in adapter.encode_batch(texts)], *many),
        "chunk": (lambda text: tok.chunk(text, 256), str, None),
        "decode": (tok.decode, *ids),
        "compat decode": (lambda ids: adapter.decode(ids), *ids),
        "stream": (lambda ids: stream(tok, ids), tok.encode, lambda ids: their_stream(theirs, ids)),
    }


def speed(call, prepare, texts):
    inputs = [prepare(text) for text in texts]
    call(prepare("warm"))
    start, done = time.perf_counter(), 0
    while done < len(inputs) and time.perf_counter() - start < SECONDS:
        for item in inputs[done : done + 10]:
            call(item)
        done += 10
    seconds = time.perf_counter() - start
    return sum(len(text.encode()) for text in texts[:done]) / seconds / 1e6


def report(model, text):
    source = piecemill.load(model)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", piecemill.ConversionWarning)
        source.save(folder)
        saved = Path(folder, "tokenizer.json").read_text("utf-8")
    theirs = tokenizers.Tokenizer.from_str(saved)
    theirs.no_truncation()
    theirs.no_padding()
    warm, rest = text[: len(text) // 5], text[len(text) // 5 :]
    print(f"{model}\n{'':14}" + "".join(f"{name:>16}" for name in SIZES))
    for name in calls(source, None, theirs):
        tok, adapter = source.with_tokens([]), None
        tok.count(warm)
        if name.startswith("compat"):
            adapter = compat.Tokenizer.from_str(theirs.to_str())
            adapter.encode(warm)
        ours, prepare, their_call = calls(tok, adapter, theirs)[name]
        line, at = f"{name:14}", 0
        for size in SIZES.values():
            span = rest[at : at + max(size, 200_000)]
            texts = [span[start : start + size] for start in range(0, len(span), size)]
            at += len(span)
            mine = speed(ours, prepare, texts)
            sample = [text[:100_000] for text in texts]
            lead = f"{mine / speed(their_call, prepare, sample):.1f}x" if their_call else ""
            line += f"{mine:8.1f}{lead:>8}"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("-t", "--text", type=Path, help="a UTF-8 file, best of 7 MB or more")
    arguments = parser.parse_args()
    text = arguments.text.read_text("utf-8-sig") if arguments.text else long_text()
    for model in arguments.models:
        report(model, text)
