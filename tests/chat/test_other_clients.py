"""Chats from other clients and data sets, and results that must not depend on earlier chats."""

import json

import pytest
from chats import PLAIN, TOOLS, call, pair, parts, result, say

from piecemill.chat.records import read_chat

QUESTION = PLAIN[0]


@pytest.fixture
def tok():
    return pair("qwen3")[1]


def learned(tok, messages, **options):
    labels = tok.chat_sample(messages, **options).labels
    return tok.decode(labels, unknown_ids="skip", skip_special_tokens=False)


@pytest.mark.parametrize("key", ["parameters", "args", "input"])
def test_arguments_under_another_name_are_written(tok, key):
    function = {"name": "tide", key: {"port": "Brest"}}
    turns = [{"from": "human", "value": "When?"}, {"from": "function_call", "value": function}]
    for messages in (
        [QUESTION, say("assistant", "", tool_calls=[function])],
        read_chat(json.dumps(turns))[0],
    ):
        assert '{"name": "tide", "arguments": {"port": "Brest"}}' in tok.render_chat(messages)


def test_a_call_of_no_function_is_refused(tok):
    custom = {"type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    with pytest.raises(ValueError, match="message 1 has a tool call with no function's 'name'"):
        tok.render_chat([QUESTION, say("assistant", "", tool_calls=[custom])])


@pytest.mark.parametrize(
    ("field", "value"), [("parts", [{"text": "Hi"}]), ("text", "Hi"), ("audio", {"id": "a1"})]
)
def test_text_outside_the_content_is_not_lost(tok, field, value):
    tok.render_chat([{"role": "user", field: type(value)()}])
    with pytest.raises(ValueError, match=f"leave out the {field} of message 0"):
        tok.render_chat([{"role": "user", field: value}])
    assert "Hello" in tok.render_chat([{"role": "user", "content": "Hello", field: value}])


def test_a_refusal_beside_empty_content_is_written(tok):
    assert "I cannot." in learned(tok, [QUESTION, say("assistant", "", refusal="I cannot.")])


def test_a_result_of_numbers_alone_is_not_lost(tok):
    template = "{% for m in messages if m.role != 'tool' %}{{ m.content }}{% endfor %}"
    with pytest.raises(ValueError, match="leave out message 1"):
        tok.render_chat([QUESTION, result({"height": 6.5})], chat_template=template)


@pytest.mark.parametrize("value", [42, 0, 6.5, True])
def test_a_number_as_content_is_written_or_refused(tok, value):
    messages = [QUESTION, say("assistant", "", tool_calls=[call({})]), result(value)]
    with pytest.raises(ValueError, match="leave out message 2"):
        tok.render_chat(messages)
    assert f"\n{value}<|eot_id|>" in pair("llama3_1")[1].render_chat(messages)


def test_tools_in_the_forms_of_anthropic_and_of_older_requests(tok):
    function = {key: TOOLS[0]["function"][key] for key in ("name", "description", "parameters")}
    expected = tok.render_chat([QUESTION], tools=[{"type": "function", "function": function}])
    messages, options = read_chat(json.dumps({"messages": [QUESTION], "functions": [function]}))
    assert tok.render_chat(messages, **options) == expected
    function["input_schema"] = function.pop("parameters")
    assert tok.render_chat([QUESTION], tools=[function]) == expected


def test_the_roles_of_sharegpt_under_the_usual_keys():
    turns = [("user", "When?"), ("function_call", '{"name": "tide"}'), ("observation", "6:45")]
    usual, sharegpt = (
        read_chat(json.dumps([dict(zip(keys, turn, strict=True)) for turn in turns]))[0]
        for keys in (("role", "content"), ("from", "value"))
    )
    assert usual == sharegpt
    assert [message["role"] for message in usual] == ["user", "assistant", "tool"]


def test_signed_reasoning_is_labelled():
    thinking = {"type": "thinking", "thinking": "The moon is full.", "signature": "c2ln"}
    messages = [QUESTION, say("assistant", [thinking, *parts("At six.")])]
    assert "The moon is full." in learned(pair("mistral_medium_3_5")[1], messages)


@pytest.mark.parametrize(("keeps", "drops"), [(1, 2), ("a-b", "c-d"), (False, None), ([1], [2])])
def test_a_loss_is_found_after_a_chat_with_another_variable(tok, keeps, drops):
    template = "{% for m in messages if m.role == 'user' or mode == keeps %}{{ m.content }}"
    options = {"chat_template": template + "{% endfor %}", "keeps": keeps}
    messages = [say("system", "Be brief."), QUESTION]
    assert "Be brief." in tok.render_chat(messages, mode=keeps, **options)
    with pytest.raises(ValueError, match="leave out message 0"):
        tok.render_chat(messages, mode=drops, **options)


def test_a_loss_is_found_after_a_chat_with_another_form_of_tool(tok):
    template = "{% for t in tools or [] if t.function %}{{ t.function }}{% endfor %}"
    template += "{% for m in messages %}{{ m.content }}{% endfor %}"
    tok.render_chat([QUESTION], tools=TOOLS, chat_template=template)
    with pytest.raises(ValueError, match="leave out the tools"):
        tok.render_chat([QUESTION], tools=[TOOLS[0]["function"]], chat_template=template)


@pytest.mark.parametrize(
    "results",
    [[say("user", "Hurry."), result("6:45")], [say("user", parts("<tool_response>6:45"))]],
)
def test_fitting_keeps_a_call_with_a_late_result(tok, results):
    asked = [say("user", "When? " * 50), say("assistant", "", tool_calls=[call({})]), *results]
    with pytest.raises(ValueError, match="the last turn take"):
        tok.fit_chat(asked, len(tok.encode_chat(asked)) - 1)
    assert tok.fit_chat([*PLAIN[:2], *asked], len(tok.encode_chat(asked))) == asked


def test_fitting_shortens_a_lone_part(tok):
    short = tok.fit_chat([say("user", parts("When? " * 50)[0])], 40, cut=0)
    assert len(tok.encode_chat(short)) == 40
