"""The text and ids of transformers' `apply_chat_template`."""

import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from chats import CHATS, PLAIN, TOOLS, attempt, pair, say, some_or_all, templates_for, unchecked
from support import load, model_path
from tokenizers import Tokenizer, models
from tokenizers.processors import TemplateProcessing

import piecemill
from piecemill.formats.tokenizer_config import STANDARD_ROLES

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@some_or_all
def test_stock_templates_give_transformers_text_and_ids(exhaustive):
    for name in templates_for(exhaustive):
        theirs, tok = pair(name)
        rendered = 0
        for messages, options in CHATS.values():
            text = attempt(theirs.apply_chat_template, messages, tokenize=False, **options)
            options = unchecked(options)
            if text is None:
                with pytest.raises(ValueError, match="template"):
                    tok.encode_chat(messages, **options)
                continue
            ids = theirs.encode(text, add_special_tokens=False)
            assert tok.render_chat(messages, **options) == text, name
            assert tok.encode_chat(messages, **options) == ids, name
            assert tok.encode_chat(messages, parse_special=True, **options) == ids, name
            rendered += 1
        assert rendered > 1, name


@pytest.mark.parametrize(
    "body",
    [
        "{{ '<|' + m.role + '|>' }}{{ m.content }}",
        "{{ '<|%s|>' % m.role }}{{ m.content }}",
        "{{ '<|{}|>'.format(m.role) }}{{ m.content | replace('<', '&lt;') }}",
        "{% set open = '<|' %}{{ open }}{% if m.role == 'user' %}user{% else %}end{% endif %}|>",
        "{{ {'<|end|>': 1, 'x': '<|end|>'} | tojson(ensure_ascii=true, indent=1) | length }}",
        "{{ ['<|end|>', m.role] }}{{ '<|end|>' | e }}{{ '<|end|>' + m.content | safe }}",
        "{% set end = '<|end|>' %}{{ (m.content ~ end ~ 'x').split(end) | join(end) }}",
        "{% set end = '<|end|>' %}{{ end if end in ['<|end|>'] and end is eq '<|end|>' }}",
        "{{ ('a<|end|>b' | trim('ab')).partition('<')[1] }}{{ {'<|end|>': 'y'}[eos ~ ''] }}",
        "{{ ['<|user|>', 'A', '<|end|>'] | sort | join }}{{ '<|end|>' | indent(2, true) }}",
        "{% autoescape true %}{{ '<|end|>' }}{{ m.content ~ '<' }}{% endautoescape %}<|end|>",
        "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ caller() }}{% endmacro %}"
        "{% call f(1) %}x{% endcall %}",
        "{{ m.items() | list | length }}{{ m['items'] is defined }}{{ m.no is defined }}",
        "{% for x in [[1], 2] if x recursive %}{{ loop(x) if x is iterable else x }}{% endfor %}",
        "{% set n = namespace(a=1) %}{% set n.b %}x{% endset %}{{ n['a'] + 1 }}{{ n.b }}{{ n }}",
        "{% generation %}{% set x = 1 %}{{ x }}{% endgeneration %}{{ x }}{{ 2 ** 3 % 5 * 'a' }}",
        "{{ m.no }}{{ m.no == m.nor }}{{ m.no or 'a' }}{{ 1 if not m.no and m['role'] else m.no }}",
        "{{ m.get('x', 'a') }}{{ m.role.strip('ur') }}{{ (eos ~ 'a').lstrip('<') }}{{ m.role.no }}",
        "{{ [1] + [2] + [m.role] }}{{ 1 + 2 + loop.index }}{{ 'a' + 'b' }}{{ 1 ~ m.no ~ none }}",
        "{{ messages[-1].role }}{{ messages[9] }}{{ messages[true].role }}{{ m[m.role] }}",
        "{% macro f(a, b=2) %}<{{ a }}{{ b }}{% endmacro %}{{ f(1) }}{{ f(1, 3) + '<' }}"
        "{% autoescape true %}{{ f('<', 1) }}{% endautoescape %}{% set f = range %}{{ f(2) }}",
        "{{ (m.content ~ '\\x00\\x1f\\x7f\\b\\f\\t\\r\\n\\u2028\"/\\\\') | tojson }}",
        "{% set x = 1 %}{% block b scoped %}{{ x ~ y }}{% set x = 2 %}{{ x }}{% endblock %}{{ x }}",
        "{{ " + " + ".join(["m.role", "'-'"] * 60) + " }}",
    ],
)
def test_odd_templates_give_transformers_text_and_ids(body):
    theirs, tok = pair("tinyllama")
    options = {"chat_template": f"{{% for m in messages %}}{body}{{% endfor %}}", "eos": "<|end|>"}
    text = theirs.apply_chat_template(PLAIN, tokenize=False, **options)
    options = unchecked(options)
    assert tok.render_chat(PLAIN, **options) == text
    assert tok.encode_chat(PLAIN, **options) == theirs.encode(text, add_special_tokens=False)


def test_a_real_model_keeps_its_template(tmp_path, backend):
    theirs = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(SMOL)
    expected = theirs.apply_chat_template(PLAIN, return_dict=False)
    tok = piecemill.load(SMOL, backend=backend)
    assert tok.encode_chat(PLAIN) == tok.chat_sample(PLAIN).input_ids == expected
    if backend == "native":
        tok.save(tmp_path)
        for copy in (pickle.loads(pickle.dumps(tok)), piecemill.load(tmp_path)):
            assert copy.encode_chat(PLAIN) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"eos_token": "</s>"},
        {"bos_token": None, "sep_token": "</s>"},
        {"tokenizer_class": "LlamaTokenizer"},
    ],
)
def test_a_template_gets_only_the_tokens_that_transformers_names(settings, tmp_path):
    transformers = pytest.importorskip("transformers")
    vocab = {token: id for id, token in enumerate(["<unk>", "<s>", "</s>", "<pad>", "<mask>"])}
    backend = Tokenizer(models.BPE(vocab, [], unk_token="<unk>"))
    backend.add_special_tokens(list(vocab))
    backend.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    backend.save(str(tmp_path / "tokenizer.json"))
    template = "".join(f"{{{{ {role}_token }}}}," for role in STANDARD_ROLES)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template} | settings
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    theirs, tok = transformers.AutoTokenizer.from_pretrained(tmp_path), piecemill.load(tmp_path)
    tok.save(f"{tmp_path}/saved/")
    tok.compile(tmp_path / "a.mill")
    copies = map(piecemill.load, (theirs, tmp_path / "saved", tmp_path / "a.mill"))
    for each in (tok, pickle.loads(pickle.dumps(tok)), *copies):
        assert each.render_chat(PLAIN, adapt=False) == theirs.apply_chat_template(
            PLAIN, tokenize=False
        )
    assert tok.bos_id == 1


def test_objects_become_plain_data():
    @dataclasses.dataclass
    class Message:
        role: str
        content: object

    def tides(port: str):
        """Finds the tides.

        Args:
            port: Where.
        """

    theirs, tok = pair("{{ messages }}{{ tools }}{{ flag }}")
    messages = [Message("user", [{"image": np.zeros(2)}, (np.str_("a"), np.int64(1))])]
    options = {"tools": [tides], "flag": np.False_}
    expected = theirs.apply_chat_template(messages, tokenize=False, **options)
    assert tok.render_chat(messages, adapt=False, **options) == expected


def test_named_templates(tmp_path):
    theirs = pair("named")[0]
    theirs.chat_template = {"default": "d", "tool_use": "t", "rag": "r"}
    tok = piecemill.load(theirs)
    options = [{}, {"tools": TOOLS}, {"chat_template": "rag"}]
    assert [tok.render_chat(PLAIN, adapt=False, **each) for each in options] == ["d", "t", "r"]


@pytest.mark.parametrize(
    ("messages", "options", "error", "message"),
    [
        ("hi", {}, TypeError, "messages must be a list of dicts"),
        ([PLAIN], {}, TypeError, "row 0 of messages must be a dict, not list"),
        ([], {}, ValueError, "messages is empty"),
        ([say("user", "a\ud900")], {}, ValueError, "lone surrogate"),
        (PLAIN, {"tools": ["x"]}, TypeError, "row 0 of tools"),
        (PLAIN, {"max_length": 3}, TypeError, "unknown option 'max_length'"),
        (PLAIN, {"add_generation_promt": True}, TypeError, "unknown option 'add_generation_promt'"),
        (PLAIN, {"message": "the name that its loop uses"}, TypeError, "unknown"),
        (PLAIN, {"chat_template_kwargs": "{}"}, TypeError, "must be a dict"),
        (PLAIN, {"chat_template_kwargs": {"eos_token": "x"}}, ValueError, "cannot set 'eos_token'"),
        (PLAIN, {"adapt": "no"}, TypeError, "adapt must be True or False"),
        (PLAIN, {"parse_special": {"x"}}, ValueError, "not a special token"),
        (PLAIN, {"continue_final_message": 1, "add_generation_prompt": 1}, ValueError, "exclude"),
        (PLAIN, {"chat_template": ""}, ValueError, "chat_template is empty"),
        (PLAIN, {"chat_template": "{% if %}"}, ValueError, "cannot be read: line 1"),
        (PLAIN, {"chat_template": "{{ raise_exception('No.') }}"}, ValueError, "failed: No.$"),
        (PLAIN, {"chat_template": "{{ 1 + 'a' }}"}, ValueError, "failed: TypeError"),
    ],
)
def test_errors_name_the_cause(messages, options, error, message):
    with pytest.raises(error, match=message):
        pair("qwen3")[1].encode_chat(messages, **options)


def test_a_model_may_have_no_template():
    with pytest.raises(ValueError, match="has no chat template"):
        load("gpt2").render_chat(PLAIN)


def test_plain_text_never_imports_jinja():
    command = [sys.executable, "-X", "importtime", "-m", "piecemill", "count", "tide", "-m"]
    done = subprocess.run([*command, model_path("minilm")], check=True, capture_output=True)
    assert b"jinja2" not in done.stderr
