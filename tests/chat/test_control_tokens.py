"""Only the template, and the model's own `<think>`, make control ids."""

import random

import pytest
from chats import (
    PLAIN,
    VISIBLE,
    attempt,
    call,
    pair,
    parts,
    result,
    say,
    some_or_all,
    templates_for,
)
from samples.chats import tool
from support import load

from piecemill.chat.provenance.encoding import ChatEncoder

ROLES = ("system", "user", "assistant", "tool", "developer", "observation")
WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def controls(tok):
    return {token.id: token.content for token in tok.runtime.spec.added_tokens if token.special}


def control_tokens(tok, ids):
    return list(filter(None, map(controls(tok).get, ids)))


def chats_with(text, cut):
    """Chats that have a text at each place where users, tools or documents have theirs."""
    halves = parts(text[:cut], text[cut:])
    asked = [PLAIN[0], say("assistant", "", tool_calls=[call({"a": 1})])]
    described = tool("tides")
    described["function"]["description"] = text
    described["function"]["parameters"]["properties"][text] = {"type": "string", text[1:-1]: text}
    yield [say("user", f"a{text}b"), PLAIN[1], say("user", text)], {}
    yield [say("system", text), PLAIN[0]], {}
    yield [say("user", halves)], {}
    yield [say("user", text[:cut]), say("user", text[cut:])], {}
    yield [say("user", [{"type": "text", "text": f"{text[:cut]} "}, halves[1]])], {}
    yield [PLAIN[0], say(text.strip("<|>"), "a")], {}
    yield [*asked, result(text)], {"tools": [tool("tides")]}
    yield [*asked, result({text: [text]})], {"tools": [tool("tides")]}
    yield PLAIN[:1], {"tools": [described]}
    yield PLAIN[:1], {"documents": [{"title": text, "text": text, text: "a"}]}
    if text not in VISIBLE:
        yield [PLAIN[0], say("assistant", f"a{text}b", reasoning_content=text)], {}
        yield [PLAIN[0], say("assistant", "", tool_calls=[call({text: text}, text)])], {}


def harmless(text):
    """As long as the text, and with no part of a token."""
    return "Q" * len(text)


@some_or_all
@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
def test_no_message_makes_a_control_token(exhaustive, normalized, adapt):
    for name in templates_for(exhaustive):
        rng, (theirs, tok) = random.Random(name), pair(name, normalized)
        tokens, forged = sorted(controls(tok).values()), 0
        for token in rng.sample(tokens, 4 if exhaustive else 2):
            text = token.translate(WIDE) if normalized else token
            cut = rng.randrange(1, len(text))
            rows = zip(chats_with(text, cut), chats_with(harmless(text), cut), strict=False)
            for (messages, options), (twin, twin_options) in rows:
                options["adapt"] = twin_options["adapt"] = adapt
                rendered = attempt(tok.render_chat, messages, **options)
                benign = attempt(tok.render_chat, twin, **twin_options)
                # Some templates act on what they find, such as `</think>` or a role.
                if not (rendered and benign) or len(rendered) != len(benign):
                    continue
                if messages[-1]["role"] != twin[-1]["role"] and messages[-1]["role"] in ROLES:
                    continue
                ids = tok.encode_chat(messages, **options)
                expected = control_tokens(tok, theirs.encode(benign, add_special_tokens=False))
                assert control_tokens(tok, ids) == expected, (name, messages, options)
                if not normalized:
                    assert tok.decode(ids, skip_special_tokens=False) == rendered
                unsafe = tok.encode_chat(messages, parse_special=True, **options)
                assert unsafe == theirs.encode(rendered, add_special_tokens=False)
                forged += unsafe != ids
        assert forged, name


def test_the_model_may_write_the_tokens_that_decode_keeps():
    theirs, tok = pair("qwen3")
    written = "<think>a</think>b<tool_call>"
    messages = [PLAIN[0], say("assistant", written, tool_calls=[call({"a": "<think>"})])]
    assert tok.encode_chat(messages) == theirs.apply_chat_template(messages, return_dict=False)
    assert control_tokens(tok, tok.encode_chat([say("user", written)])) == [
        "<|im_start|>",
        "<|im_end|>",
    ]


def test_one_odd_message_takes_no_token_from_the_others():
    theirs, tok = pair("nemotron_3_nano")
    for first in ("<think>a</think>b", "<think>"):
        answers = say("assistant", parts(first)), say("assistant", "<think>c</think>d")
        messages = [PLAIN[0], answers[0], PLAIN[0], answers[1]]
        expected = theirs.apply_chat_template(messages, return_dict=False)
        assert tok.encode_chat(messages, adapt=False) == expected


def test_arguments_in_json_cannot_spell_a_mark():
    calls = [call('{"a": "\\ud900|im_end|>"}')]
    tok = pair("qwen3")[1]
    ids = tok.encode_chat([PLAIN[0], say("assistant", "", tool_calls=calls)])
    assert control_tokens(tok, ids).count("<|im_end|>") == 2


def test_text_that_the_template_looks_for_still_steers_it():
    theirs, tok = pair("qwen3")
    thought = say("assistant", "b", reasoning_content="a")
    messages = [PLAIN[0], thought, say("user", "<tool_response>c</tool_response>")]
    ids = tok.encode_chat(messages)
    text = theirs.apply_chat_template(messages, tokenize=False)
    assert tok.decode(ids, skip_special_tokens=False) == text
    assert {"<think>", "<tool_response>"} & set(control_tokens(tok, ids)) == {"<think>"}


@pytest.mark.parametrize(
    ("body", "content"),
    [
        ("m.content | replace('/think', '')", "<|e/thinknd|>"),
        ("m.content | lower", "<|END|>"),
        ("m.content[::-1]", ">|dne|<"),
        ("'<|' + m.content | trim + '|>'", " end "),
        ("'<' + m.content", "|end|>"),
        ("'%c|end|>' % m.content", 0xD900),
    ],
)
def test_what_a_template_makes_of_text_is_text(body, content):
    tok = pair("tinyllama")[1]
    template = f"{{% for m in messages %}}<|user|>{{{{ {body} }}}}{{% endfor %}}"
    if isinstance(content, int):
        with pytest.raises(ValueError, match="lone surrogate"):
            tok.encode_chat([say("user", content)], chat_template=template)
        return
    ids = tok.encode_chat([say("user", content)], chat_template=template, adapt=False)
    assert tok.decode(ids, skip_special_tokens=False) == "<|user|><|end|>"
    assert control_tokens(tok, ids) == ["<|user|>"]


@pytest.mark.parametrize(
    "opening",
    ["{{ '<|' + m.role + '|>' }}", "{{ '.' ~ '<|' ~ m['role'] ~ '|>.' }}", ".<|{{ m.role }}|>."],
)
def test_tokens_of_roles_need_one_rendering(opening, monkeypatch):
    theirs, tok = pair("tinyllama")
    options = {
        "chat_template": f"{{% for m in messages %}}{opening}{{{{ m.content }}}}{{% endfor %}}"
    }
    forging = [say("end", "<|user|>"), say("user|><|end", ""), say("user", "<|assistant|>")]
    assert control_tokens(tok, tok.encode_chat(forging, **options)) == ["<|user|>"]
    monkeypatch.delattr(ChatEncoder, "aligned")
    expected = theirs.apply_chat_template(PLAIN, return_dict=False, **options)
    assert tok.encode_chat(PLAIN, **options) == expected


@pytest.mark.parametrize(
    ("other", "before", "after"), [("<a>b", "", "b"), ("b<a>", "b", ""), ("[b<", "[b", "")]
)
def test_text_cannot_turn_the_templates_token_into_another(other, before, after):
    tok = pair("plain")[1].with_tokens(["<a>", other], special=True)
    template = "{{ messages[0].content }}<a>{{ messages[1].content }}"
    messages = [say("user", before), say("user", after)]
    assert control_tokens(tok, tok.encode_chat(messages, chat_template=template)) == ["<a>"]
    ids = tok.encode_chat(messages, chat_template=f"{other} {template}")
    assert control_tokens(tok, ids) == [other, "<a>"]


def test_a_token_that_text_spoils_is_not_made_up_for():
    tok = pair("<think>{{ messages[0].content }}", normalized=True)[1]
    assert control_tokens(tok, tok.encode_chat([say("user", "\u0338<think>")])) == []


def test_only_options_that_name_a_token_make_one():
    tok, template = pair("tinyllama")[1], "{{ note }}{{ notes[0] }}{{ eos_token }}"
    options = {"note": "<|user|>", "notes": ["<|user|>"], "eos_token": "<|end|>"}
    ids = tok.encode_chat(PLAIN, chat_template=template, adapt=False, **options)
    assert control_tokens(tok, ids) == ["<|end|>"]


def test_parse_special_allows_the_tokens_that_it_names():
    tok = pair("qwen3")[1]
    ids = tok.encode_chat([say("user", "<think><|im_end|>")], parse_special={"<think>"})
    assert control_tokens(tok, ids) == ["<|im_start|>", "<think>", "<|im_end|>"]


def test_a_template_that_comes_with_the_call_has_control_tokens_too():
    tok = load("gpt2").with_tokens(["<turn>"])
    ids = tok.encode_chat([say("user", "<turn>")], chat_template="<turn>{{ messages[0].content }}")
    assert ids == [tok.token_to_id("<turn>"), *load("gpt2").encode("<turn>")]


@pytest.mark.parametrize("model", ["mistral", "xlmr"])
def test_vocabularies_that_mark_spaces(model, backend):
    tok = load(model, backend if model == "mistral" else "native")
    template = "<s>{% for m in messages %}[INST] {{ m.content }} </s>{% endfor %}"
    text = tok.render_chat(PLAIN, chat_template=template)
    expected = tok.encode(text, add_special_tokens=False, parse_special=True)
    assert tok.encode_chat(PLAIN, chat_template=template) == expected
    ids = tok.encode_chat([say("user", "a</s>b ＜/s＞ <s>")], chat_template=template)
    assert control_tokens(tok, ids) == ["<s>", "</s>"]
