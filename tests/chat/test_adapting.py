"""Messages in the forms that clients and data sets have, with nothing lost in silence."""

import json
import random
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from chats import (
    CHATS,
    PLAIN,
    TOOLS,
    attempt,
    call,
    pair,
    parts,
    result,
    say,
    some_or_all,
    templates_for,
)
from random_chats import WORD, RandomChat
from samples.chats import chat_templates, tool

REQUESTS = Path(__file__).parents[1] / "data" / "openai_chats.jsonl"


def render(name, messages, **options):
    before = deepcopy(messages)
    text = pair(name)[1].render_chat(messages, **options)
    assert messages == before
    return text


def calling(arguments, content=""):
    return [PLAIN[0], say("assistant", content, tool_calls=[call(arguments)]), result("6:45")]


def test_requests_render_as_in_vllm():
    for case in map(json.loads, REQUESTS.read_text("utf-8").splitlines()):
        text = render(case["template"], add_generation_prompt=True, **case["body"])
        assert text == case["text"], (case["template"], case["name"])


@some_or_all
def test_every_word_is_written_or_the_chat_is_refused(exhaustive):
    for name in templates_for(exhaustive):
        rng, tok, rendered = random.Random(name), pair(name)[1], 0
        for kind in range(32):
            chat = RandomChat(rng, tools=kind & 1, odd_forms=kind & 2)
            try:
                text = tok.render_chat(chat.messages, **chat.options)
            except ValueError:
                continue
            assert set(WORD.findall(text)) == {w for words in chat.words for w in words}, name
            assert "'type': 'text'" not in text, name
            assert '"type": "text"' not in text, name
            rendered += 1
        assert rendered > 2, name


@some_or_all
def test_a_chat_in_transformers_form_keeps_its_text(exhaustive):
    for name in templates_for(exhaustive):
        theirs, tok = pair(name)
        for kind in ("plain", "prompt", "continued", "inline reasoning", "tools", "two calls"):
            messages, options = CHATS[kind]
            expected = attempt(theirs.apply_chat_template, messages, tokenize=False, **options)
            ours = attempt(tok.render_chat, messages, **options)
            if expected and "When is high tide?" in expected and (ours or kind == "plain"):
                assert ours == expected, (name, kind)


@pytest.mark.parametrize(
    ("name", "given", "usual"),
    [
        ("qwen3", [say("user", parts("a", "b"))], [say("user", "a\nb")]),
        (
            "llama3",
            [say("user", ["a", {"type": "input_text", "text": "b"}])],
            [say("user", "a\nb")],
        ),
        (
            "qwen3",
            [say("user", [{"type": "text", "text": "a", "image": None}])],
            [say("user", "a")],
        ),
        ("idefics2", [say("user", "a")], [say("user", parts("a"))]),
        ("qwen3", [say("developer", "a"), PLAIN[0]], [say("system", "a"), PLAIN[0]]),
        ("gptoss", [say("Developer", "a"), PLAIN[0]], [say("developer", "a"), PLAIN[0]]),
        ("qwen3", [say("human", "a"), say("GPT", "b")], [say("user", "a"), say("assistant", "b")]),
        ("qwen3", calling('{"a":"é"}'), calling({"a": "é"})),
        ("llama3_1", calling('{"a": 1}', None), calling({"a": 1})),
        ("llama3_1", calling(""), calling({})),
        ("llama3_1", [PLAIN[0], PLAIN[1] | {"tool_calls": []}], PLAIN[:2]),
        (
            "qwen3",
            [PLAIN[0], say("assistant", "b", reasoning_content="", reasoning="a")],
            [PLAIN[0], say("assistant", "b", reasoning_content="a")],
        ),
        ("{{ messages[0].get('content') }}", [say("user", None)], [say("user", "")]),
    ],
)
def test_forms_are_adapted(name, given, usual):
    assert render(name, given) == pair(name)[0].apply_chat_template(usual, tokenize=False)


def test_arguments_become_text_for_a_template_that_needs_it():
    template = (
        "{% for m in messages %}{{ m.content }}"
        "{% for c in m.tool_calls %}{{ '(' + c.function.arguments }}{% endfor %}{% endfor %}"
    )
    assert render(template, calling({"a": [1]})) == 'When is high tide?({"a": [1]}6:45'
    assert render(template, calling("{broken")) == "When is high tide?({broken6:45"


def test_arrays_iterators_and_models_are_read():
    chat = pytest.importorskip("openai.types.chat")
    tok, expected = pair("qwen3")[1], render("qwen3", calling({"a": [1, 2]}), tools=TOOLS)
    reply = chat.ChatCompletionMessage(role="assistant", tool_calls=[call('{"a": [1, 2]}')])
    question = say("user", np.array(parts(PLAIN[0]["content"])), time=date.today())
    in_arrays = say("assistant", "", tool_calls=np.array([call({"a": np.array([1, 2])})]))
    for messages in (
        np.array([question, in_arrays, result("6:45")]),
        iter([say("user", iter(parts(PLAIN[0]["content"]))), reply, result("6:45")]),
    ):
        assert tok.render_chat(messages, tools=iter(TOOLS)) == expected
    picture = [say("user", [{"type": "image", "image": object()}])]
    assert "<|image_pad|>" in pair("qwen3_6")[1].render_chat(picture)


@pytest.mark.parametrize(
    ("name", "messages", "options", "message"),
    [
        ("llama3", calling({}), {}, r"leave out tool call 0 of message 1 \(role 'assistant'\)"),
        ("gptoss", CHATS["two calls"][0], {}, "leave out tool call 1 of message 1"),
        ("llama3", PLAIN, {"tools": TOOLS}, "leave out the tools"),
        ("llama3", PLAIN, {"documents": [{"text": "a"}]}, "leave out the documents"),
        ("qwen3", [PLAIN[0], say("narrator", "a")], {}, r"leave out message 1 \(role 'narrator'"),
        ("gptoss", [PLAIN[0], say("system", "a")], {}, "leave out message 1"),
        ("qwen3", [PLAIN[0], say("assistant", "", function_call={"name": "f"})], {}, "function_c"),
        ("qwen3", CHATS["image"][0], {}, "message 0 has a part of type 'image'"),
        ("gemma3", [say("user", [{"type": "audio"}])], {}, r"part 0 \(type 'audio'\) of message 0"),
        ("llama3_1", calling("{broken"), {}, "message 1 has tool arguments that are no JSON"),
        ("qwen3", [{"from": "human"}], {}, "message 0 has no text as its 'role'.*'from'"),
        ("qwen3", [say("user", [{"type": "text"}])], {}, "message 0 has a part .* with no text"),
    ],
)
def test_a_loss_is_an_error_that_names_the_message(name, messages, options, message):
    # The second call must not take the first for a success.
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            render(name, messages, **options)


def test_a_template_that_times_out_is_not_blamed_on_a_message():
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    with pytest.raises(ValueError, match=r"^the chat template failed: it ran past"):
        render("qwen3", PLAIN, chat_template=endless)


def test_an_object_that_is_no_text_is_an_error():
    with pytest.raises(TypeError, match="row 0 of messages: it holds a bytes"):
        render("qwen3", [say("user", b"Hi")])


def test_a_template_may_ignore_chat_template_kwargs():
    request = {"chat_template_kwargs": {"enable_thinking": False}, "add_generation_prompt": True}
    assert render("qwen3", PLAIN[:1], **request).endswith("</think>\n\n")
    assert render("qwen3", PLAIN[:1], **request, enable_thinking=True).endswith("assistant\n")
    assert render("llama3", PLAIN[:1], **request).endswith("<|end_header_id|>\n\n")


ASKED, ANSWERED = say("user", "O1w"), say("assistant", "M2w")
SHAPES = {
    "strings": ([ASKED, ANSWERED], {}),
    "text parts": ([say("user", parts("O1w", "O3w")), say("assistant", parts("M2w", "M4w"))], {}),
    "system": ([say("system", "O3w"), ASKED], {}),
    "developer": ([say("developer", "O3w"), ASKED], {}),
    "human and gpt": ([say("human", "O1w"), say("gpt", "M2w")], {}),
    "object": ([ASKED, say("assistant", "", tool_calls=[call({"a": "M2w"})]), result("O3w")], {}),
    "text": ([ASKED, say("assistant", None, tool_calls=[call('{"a": "M2w"}')]), result("O3w")], {}),
    "tools": ([ASKED], {"tools": [tool("O3w")]}),
}


def test_how_many_stock_templates_take_each_shape():
    """docs/chat.md gives these counts. The other templates refuse, and none loses a word."""
    tok, taken = pair("tinyllama")[1], Counter()
    for (name, source), shape in product(chat_templates().items(), SHAPES):
        messages, options = SHAPES[shape]
        with suppress(ValueError):
            text = tok.render_chat(messages, chat_template=source, **options)
            assert set(WORD.findall(text)) == set(WORD.findall(str(SHAPES[shape]))), (name, shape)
            taken[shape] += 1
    assert [taken[shape] for shape in SHAPES] == [118, 118, 116, 116, 118, 84, 84, 83]
