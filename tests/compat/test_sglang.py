"""The plug-in, loaded by SGLang itself, beside SGLang's own tokenizers."""

import importlib.util
import os
import subprocess
import sys
from importlib import import_module
from unittest import mock

import pytest
from adapters import sample_texts
from support import model_path

from piecemill.compat import Encoding
from piecemill.integrations.sglang import register

# SGLang and what it imports give many warnings. Ours still fail a test.
pytestmark = pytest.mark.filterwarnings("ignore:(?!piecemill)", "ignore::DeprecationWarning")


@pytest.mark.parametrize("choice", [{}, {"PIECEMILL_SGLANG": "0"}])
def test_unless_it_is_chosen_it_imports_nothing(choice):
    code = "from piecemill.integrations.sglang import register; register(); import sys; "
    env = {name: value for name, value in os.environ.items() if name != "PIECEMILL_SGLANG"}
    command = [sys.executable, "-c", code + "print(*sys.modules)"]
    modules = subprocess.check_output(command, env=env | choice, text=True).split()
    assert not {"sglang", "torch", "transformers", "tokenizers"} & set(modules)


def test_another_value_is_an_error(monkeypatch):
    monkeypatch.setenv("PIECEMILL_SGLANG", "yes")
    with pytest.raises(ValueError, match="PIECEMILL_SGLANG must be 0 or 1, not 'yes'"):
        register()


@pytest.fixture(scope="module")
def loaders():
    """SGLang's loaders. Each has the function without our hook as `__wrapped__`."""
    with mock.patch.dict(os.environ, PIECEMILL_SGLANG="1"):
        import_module("sglang.srt.plugins").load_plugins()
    return import_module("sglang.srt.hf_transformers")


def assert_accelerated(ours, theirs):
    texts = sample_texts(200, 0)
    batch, expected = (each(texts, return_special_tokens_mask=True) for each in (ours, theirs))
    assert batch.data == expected.data
    assert isinstance(batch.encodings[0], Encoding)
    assert not isinstance(expected.encodings[0], Encoding)
    for skip in (False, True):
        options = {"skip_special_tokens": skip, "spaces_between_special_tokens": True}
        rows = batch["input_ids"]
        assert ours.batch_decode(rows, **options) == theirs.batch_decode(rows, **options)


@pytest.mark.skipif(not importlib.util.find_spec("sglang"), reason="needs `pip install sglang`")
class TestInsideSglang:
    @pytest.mark.parametrize("name", ["smollm2", "t5", "minilm"])
    def test_text_models(self, loaders, name):
        load, folder = loaders.get_tokenizer, str(model_path(name).parent)
        ours, theirs = load(folder), load.__wrapped__(folder)
        assert_accelerated(ours, theirs)
        if name == "smollm2":
            chat = [{"role": "user", "content": "When does the tide turn?"}]
            assert ours.apply_chat_template(chat) == theirs.apply_chat_template(chat)

    def test_multimodal_models(self, loaders, tmp_path):
        from transformers import AutoTokenizer, BlipConfig, BlipImageProcessor, BlipProcessor

        tokenizer = AutoTokenizer.from_pretrained(model_path("minilm").parent)
        BlipProcessor(BlipImageProcessor(), tokenizer).save_pretrained(tmp_path)
        BlipConfig().save_pretrained(tmp_path)
        load = loaders.get_processor
        # For this class of tokenizer, `get_processor` does not call the hooked `get_tokenizer`.
        ours, theirs = load(str(tmp_path)), load.__wrapped__(str(tmp_path))
        assert isinstance(ours, BlipProcessor)
        assert_accelerated(ours.tokenizer, theirs.tokenizer)

    def test_another_backend_is_left_alone(self, loaders):
        with pytest.warns(RuntimeWarning, match="SGLang's tokenizer backend is other"):
            ours = loaders.get_tokenizer(str(model_path("t5").parent), tokenizer_backend="other")
        assert not isinstance(ours("tide").encodings[0], Encoding)
