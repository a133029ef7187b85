"""Each hand-written scanner splits text exactly as the regex that it replaces."""

import random

import pytest
from support import awkward_texts

from piecemill import Tokenizer
from piecemill.calls.options import Options
from piecemill.native import scanners
from piecemill.spec import Spec, patterns
from piecemill.spec.component import Pattern
from piecemill.spec.models import Vocab, WordLevel
from piecemill.spec.pre_tokenizers import Split

ATOMS = [
    *"aaeElLsSdtrvAZ''''     \n\n\r\t//!.-_11223",
    *"éÉǅʰ中あア・゠゛ー\u3099\u3040\u0301ſ٣²\u00a0\u3000\u2028",
    *"\x00\x1c\u200d。€😀𝐀𝟘\U00011f50\U00011de0\U00010d50",
    *("'ll", "'RE", "    ", "\r\n", "12345", "word", " " * 70, "x" * 70, "\n" * 70, "中" * 30),
    *("1" * 61, "3" * 200, "１２", "a'", "a'ſ"),
]


def split(regex, version="16.0"):
    return Split(Pattern(regex=regex, unicode=version))


STEPS = [
    *map(split, scanners._KNOWN),
    split(patterns.GPT2.removesuffix(r"|\s+"), "15.1"),
    split(patterns.LLAMA3.replace(r"\s*[\r\n]+", r"\s*[\r\n]")),
    Split(Pattern(regex=patterns.O200K), "Removed", invert=True),
]


def splitter(step):
    spec = Spec(model=WordLevel(vocab=Vocab.from_tokens("?"), unk_id=0), pre_tokenizers=(step,))
    return Tokenizer(spec, backend="native")


@pytest.mark.parametrize("index", range(len(STEPS)))
def test_scanner_cuts_as_its_regex(index, instruction_set, monkeypatch):
    step, rng = STEPS[index], random.Random(index)
    assert scanners.scanner(step)
    scanning = splitter(step)
    monkeypatch.setattr("piecemill.native.split.scanner", lambda step: None)
    monkeypatch.setattr("piecemill.native.automata.automaton", lambda steps: None)
    matching = splitter(step)
    texts = list(awkward_texts())
    for _ in range(1500):
        atoms = rng.sample(ATOMS, rng.choice((3, 6, 12, len(ATOMS))))
        texts.append("".join(rng.choices(atoms, k=rng.choice((3, 10, 80)))))
    words, expected = (tok.runtime.bind(False, Options())[0].words for tok in (scanning, matching))
    for text in texts:
        assert words(text) == expected(text), ascii(text)
    # Stopping early cuts the text into chunks, which the regex path never does.
    for text in texts[-400:]:
        ours, theirs = (t.encode_with_offsets(text, max_length=40) for t in (scanning, matching))
        assert ours.offsets.tolist() == theirs.offsets.tolist(), ascii(text)
