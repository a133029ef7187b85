"""Tests of the design.

Python and the core agree on their interface, the native backend never imports the reference, and
`Tokenizer` can be subclassed and patched like any Python class.
"""

import ast
import inspect
import pickle
import pydoc
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from support import from_json, load, model_path
from tokenizers import Tokenizer

import piecemill
from piecemill import spec
from piecemill.base.core import core
from piecemill.spec.models import Kind
from piecemill.spec.piece_classes import PieceClass


@pytest.mark.parametrize("ours", [Kind, PieceClass])
def test_enum_values_are_the_same_in_python_and_the_core(ours):
    theirs = getattr(core, ours.__name__)
    assert {m.name: m.value for m in ours} == {m.name: m.value for m in theirs}
    assert (core.FIRST, core.SECOND) == (spec.FIRST, spec.SECOND)


def test_the_stub_has_the_arguments_that_the_core_takes():
    # stubtest cannot check pybind11's signatures, because they exist only in docstrings.
    stub = ast.parse(Path(piecemill.__file__).with_name("_core.pyi").read_text("utf-8"))
    scopes = [(core, stub)]
    scopes += [
        (getattr(core, n.name), n) for n in stub.body if hasattr(core, getattr(n, "name", ""))
    ]
    checked = 0
    for owner, scope in scopes:
        for node in (node for node in scope.body if isinstance(node, ast.FunctionDef)):
            signature = getattr(owner, node.name).__doc__.splitlines()[0]
            names = [name for name in re.findall(r"[( ](\w+): ", signature) if name != "self"]
            unnamed = [arg for arg in node.args.posonlyargs if arg.arg != "self"]
            named = [arg.arg for arg in node.args.args if arg.arg != "self"]
            assert names == [f"arg{n}" for n in range(len(unnamed))] + named, signature
            checked += 1
    assert checked > 60


@pytest.mark.parametrize("name", ["xlmr", "modernbert", "minilm"])
def test_the_native_back_end_never_imports_the_reference(name, tmp_path):
    code = """
import sys, piecemill
from msgspec.structs import replace
from piecemill.spec import decoders
from piecemill.spec.component import Pattern, Replace
tok, text = piecemill.load(sys.argv[1]).with_tokens(["Fähre"]), "Die Fähre legt ab. " * 40
tok.decode(tok.encode(text)), tok.chunk(text, 30), tok.windows(text, max_length=20, stride=3)
"WordPiece" in repr(tok) or tok.sample(text)
tok.save(sys.argv[2])
piecemill.compat.Tokenizer.from_file(sys.argv[2]).encode(text).tokens
odd = (decoders.ByteFallback(), Replace(Pattern(regex="e+"), "E"), decoders.CTC())
assert "E" in piecemill.Tokenizer(replace(tok.runtime.spec, decoders=odd)).decode(tok.encode(text))
print([name for name in sys.modules if name.startswith("piecemill.reference")])
"""
    command = [sys.executable, "-c", code, model_path(name), tmp_path / "saved.json"]
    assert subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout == "[]\n"


@pytest.mark.parametrize("method", ["encode", "encode_array", "count"])
def test_methods_can_be_overridden_and_patched(method, backend):
    tok = load("minilm", backend)
    expected = str(getattr(tok, method)("tide"))

    def wrapped(self, text):
        return "wrapped " + str(getattr(super(subclass, self), method)(text))

    subclass = type("Subclass", (piecemill.Tokenizer,), {method: wrapped})
    assert getattr(subclass(tok), method)("tide") == "wrapped " + expected
    with mock.patch.object(piecemill.Tokenizer, method, autospec=True, return_value=7) as patch:
        assert getattr(tok, method)("tide") == 7
    patch.assert_called_once_with(tok, "tide")
    assert str(getattr(piecemill.Tokenizer, method)(tok, text="tide")) == expected
    assert next(iter(inspect.signature(getattr(tok, method)).parameters)) == "text"


def test_every_public_method_shows_its_keywords_and_an_example():
    shown = pydoc.render_doc(piecemill.Tokenizer, renderer=pydoc.plaintext)
    names = [name for name in vars(piecemill.Tokenizer) if not name.startswith("_")]
    methods = [getattr(piecemill.Tokenizer, name) for name in (*names, "__call__")]
    for method in filter(callable, methods):
        assert method.__doc__.splitlines()[0] in shown
        assert ">>> " in method.__doc__
        assert "**options" not in str(inspect.signature(method))
    assert len(methods) > 30


class Prefixing(piecemill.Tokenizer):
    def __init__(self, tok, prefix):
        super().__init__(tok)
        self.prefix = prefix

    def encode(self, text):
        return super().encode(self.prefix + text)


def test_a_subclass_survives_pickling_and_new_tokens(backend):
    tok = load("minilm", backend)
    ours = Prefixing(tok, "query: ")
    assert ours.backend == backend
    for copy in (
        pickle.loads(pickle.dumps(ours)),
        ours.with_tokens(["<x>"]),
        ours.with_eos("[SEP]"),
    ):
        assert copy.encode("tide") == tok.encode("query: tide")
    assert ours.with_tokens(["<x>"]).encode("<x>")[-2] == tok.vocab_size
    with pytest.raises(TypeError, match=r"from a str; use piecemill\.load"):
        Prefixing("gpt2", "")


def test_text_never_produces_a_post_processor_token_that_is_not_added(tmp_path, backend):
    vocab = [["<unk>", 0], ["</s>", 0], *([c, -5] for c in "ab</s>")]
    ends = {"type": "BertProcessing", "cls": ["<unk>", 0], "sep": ["</s>", 1]}
    document = {"model": {"type": "Unigram", "unk_id": 0, "vocab": vocab}, "post_processor": ends}
    tok = from_json(tmp_path, document, backend=backend)
    assert tok.encode("a</s>b") == [0, 2, 4, 5, 6, 7, 3, 1]
    expected = Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode("a</s>b").ids
    assert tok.encode("a</s>b", parse_special=True) == expected == [0, 2, 1, 3, 1]
    assert tok.encode("a</s>b", parse_special={"</s>"}) == expected


def test_a_normalized_added_token_is_shown_in_its_normalized_form(tmp_path):
    steps = [{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    document = {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "model": {"type": "BPE", "vocab": {"▁": 0, "a": 1}, "merges": []},
        "added_tokens": [{"id": 2, "content": " b", "normalized": True}],
    }
    from_json(tmp_path, document)
    adapter = piecemill.compat.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert adapter.encode("a b").tokens == ["a", "▁b"]
