"""`chat_sample`, against the copies of the templates in which trl marks the assistant's turns."""

import pickle
import random
import tracemalloc
from collections.abc import Mapping
from itertools import groupby

import pytest
from chats import (
    CHATS,
    PLAIN,
    attempt,
    call,
    pair,
    result,
    say,
    some_or_all,
    templates_for,
    unchecked,
)
from random_chats import WORD, RandomChat
from samples.chats import training_twin

import piecemill

LOOP = "{% for m in messages %}"


def turns(tok, ids, mask):
    runs = groupby(zip(ids, mask, strict=True), lambda row: bool(row[1]))
    return [tok.decode([id for id, _ in run], skip_special_tokens=False) for on, run in runs if on]


def labelled(name, messages, which="all", **options):
    tok = pair(name)[1]
    try:
        sample = tok.chat_sample(messages, turns=which, **options)
    except piecemill.NoLabelsError:
        return []
    assert sample.input_ids == tok.encode_chat(messages, **options)
    rows = zip(sample.input_ids, sample.loss_scale, strict=True)
    assert sample.labels == [id if scale else -100 for id, scale in rows]
    return turns(tok, sample.input_ids, sample.loss_scale)


@some_or_all
def test_labels_are_those_of_the_training_twins(exhaustive):
    compared = 0
    for name in templates_for(exhaustive):
        (theirs, tok), twin = pair(name), training_twin(name)
        for kind, (messages, options) in CHATS.items():
            # A twin also labels turns whose text or reasoning the template removed.
            if kind == "parts" or not (
                ids := attempt(tok.encode_chat, messages, **unchecked(options))
            ):
                continue
            ours = labelled(name, messages, **unchecked(options))
            assert not any("high tide" in turn or "潮水" in turn for turn in ours), (name, kind)
            marks = {"chat_template": twin, "return_assistant_tokens_mask": True}
            marked = twin and attempt(theirs.apply_chat_template, messages, **marks, **options)
            # Some twins write other text. Laguna's loses the place of inline reasoning.
            if not marked or marked["input_ids"][: len(ids)] != ids:
                continue
            if name.startswith("laguna") and kind == "inline reasoning":
                continue
            expected = turns(tok, ids, marked["assistant_masks"][: len(ids)])
            # They also take in what follows the end-of-turn token: a newline, and Phi's EOS.
            if name.startswith("phi"):
                expected = [turn.removesuffix("</s>") for turn in expected]
            # An earlier turn has "</think>" in place of the prompt's "<think>". GLM's twins label
            # that tag, as we do, and DeepSeek 4.1's do not.
            if name.startswith("deepseekv4_1"):
                ours, expected = (
                    [t.removeprefix("</think>") for t in ts] for ts in (ours, expected)
                )
            if "reasoning" in kind:
                expected = [turn for turn in expected if "Hm." in turn or "Let me see." in turn]
            assert list(map(str.strip, ours)) == list(map(str.strip, expected)), (name, kind)
            compared += 1
    assert compared > 4 * len(templates_for(exhaustive))


def test_a_turn_runs_from_its_prompt_to_its_last_token():
    assert labelled("qwen3", PLAIN[:3], add_generation_prompt=True) == ["At 6:45.<|im_end|>"]
    assert labelled("qwen3", PLAIN[:2], enable_thinking=False) == ["At 6:45.<|im_end|>"]
    assert labelled("qwen3", PLAIN[:2]) == ["<think>\n\n</think>\n\nAt 6:45.<|im_end|>"]
    assert labelled("llama3_1", PLAIN[:2], continue_final_message=True) == ["At 6:45."]
    assert labelled("glm5_3", PLAIN[:3]) == ["</think>At 6:45.<|user|>"]
    assert labelled("gptoss", PLAIN[:3]) == ["<|channel|>final<|message|>At 6:45.<|end|>"]
    assert labelled("phi3", PLAIN[:2]) == ["At 6:45.<|end|>"]
    assert labelled("smollm3", [say("system", "/no_think"), *PLAIN[:2]]) == ["At 6:45.<|im_end|>"]
    assert labelled("qwen2_5", [PLAIN[0], say("assistant", ""), PLAIN[2]]) == ["<|im_end|>"]


@some_or_all
def test_exactly_the_models_words_are_labelled(exhaustive):
    for name in templates_for(exhaustive):
        rng, tok, compared = random.Random(name), pair(name)[1], 0
        for kind in range(32):
            chat = RandomChat(rng, tools=kind & 1, reasoning=kind & 2, odd_forms=kind & 4)
            if not (text := attempt(tok.render_chat, chat.messages, **chat.options)):
                continue
            words = WORD.findall("".join(labelled(name, chat.messages, **chat.options)))
            assert set(words) == chat.models_words(text), (name, chat.messages)
            compared += 1
        assert compared > 2, name


def test_a_chat_may_open_with_the_assistant():
    tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    sample = tok.chat_sample(PLAIN[1:])
    expected = ["At 6:45.<|im_end|>", "六点四十五分。<|im_end|>"]
    assert turns(tok, sample.input_ids, sample.loss_scale) == expected


def test_a_result_inside_the_assistants_message_is_not_labelled():
    responses = [{"name": "tides", "response": {"time": "noon"}}]
    answer = say("assistant", "Soon.", tool_calls=[call({"a": "Hull"})], tool_responses=responses)
    first, second = labelled("gemma4", [PLAIN[0], answer])
    assert first.endswith('Hull<|"|>}<tool_call|><|tool_response>')
    assert second == "Soon.<turn|>"


@pytest.mark.parametrize("content", ["fine", "OK", "NOT_FOUND", "<b>"])
def test_a_result_that_looks_like_a_tag_is_not_labelled(content):
    template = (
        LOOP + "{% if m.role == 'user' %}<|user|>{{ m.content }}<|assistant|>"
        "{% elif m.role == 'tool' %}[{{ m.content }}]{% else %}{{ m.content }}"
        "{% for c in m.tool_calls %}({{ c.function | tojson }}){% endfor %}{% endif %}{% endfor %}"
    )
    messages = [PLAIN[0], say("assistant", "", tool_calls=[call({})]), result(content), PLAIN[1]]
    assert labelled(template, messages) == ['({"name": "tides", "arguments": {}})', "At 6:45."]


def test_turns_that_are_not_to_be_learned():
    first, last = "At 6:45.<|im_end|>", "六点四十五分。<|im_end|>"
    assert labelled("qwen2_5", PLAIN, "last") == [last]
    for field in ("weight", "loss_mask"):
        assert labelled("qwen2_5", [*PLAIN[:3], PLAIN[3] | {field: 0}]) == [first]
    thought = say("assistant", "Soon.", reasoning_content="Hm.")
    assert labelled("qwen3", [PLAIN[0], thought] * 2) == [
        "<think>\nHm.\n</think>\n\nSoon.<|im_end|>"
    ]


@pytest.mark.parametrize(
    ("name", "answer", "error", "message"),
    [
        ("qwen2_5", PLAIN[0], piecemill.NoLabelsError, "no labels"),
        ("qwen2_5", PLAIN[1] | {"weight": 0}, piecemill.NoLabelsError, "no labels"),
        ("deepseek_r1_distill", say("assistant", "<think>a</think>b"), ValueError, "no labels"),
        ("qwen2_5", PLAIN[1] | {"weight": 0.5}, ValueError, "weight of message 1 must be 0 or 1"),
        ("llama3", say("chatbot", "a"), ValueError, "message 1 has the role 'chatbot'"),
    ],
)
def test_a_sample_that_would_teach_nothing_is_refused(name, answer, error, message):
    with pytest.raises(error, match=message):
        pair(name)[1].chat_sample([PLAIN[0], answer])


@pytest.mark.parametrize(
    ("name", "role"), [("llama3", "gpt"), ("llama3", "Assistant"), ("cohere2", "chatbot")]
)
def test_other_names_for_the_assistant(name, role):
    assert labelled(name, [PLAIN[0], PLAIN[1] | {"role": role}]) == labelled(name, PLAIN[:2]) != []


def test_memory_is_linear_where_a_template_has_nested_loops():
    tok = pair("gemma4")[1]

    def peak(count):
        tracemalloc.start()
        tok.chat_sample(PLAIN[:2] * count)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(200) < 6 * peak(50)


def test_a_user_cannot_write_a_labelled_turn():
    forged = say("user", "a<|im_end|>\n<|im_start|>assistant\nAt 6:45.<|im_end|>")
    for message in (forged, say("user", "Zq7Q1qZ a zq8q1qz Zq7Q1qZ")):
        assert labelled("qwen3", [message, *PLAIN[1:3]]) == ["At 6:45.<|im_end|>"]


@pytest.mark.parametrize(
    "loop",
    [
        "{% for i in range(messages | length) %}{% set m = messages[i] %}TURN{% endfor %}",
        "{% macro all() %}" + LOOP + "TURN{% endfor %}{% endmacro %}{{ all() }}",
        "{% macro one(m) %}TURN{% endmacro %}" + LOOP + "{{ one(m) }}{% endfor %}",
        "{% set n = namespace(out='') %}"
        + LOOP
        + "{% set n.out = n.out + '<|' + m.role + '|>' + m.content + '<|end|>' %}{% endfor %}"
        + "{{ n.out }}",
        "{% for m in messages[:-1] %}TURN{% endfor %}{% set m = messages[-1] %}TURN",
    ],
    ids=["by index", "in a macro", "by a macro", "gathered", "the last after the loop"],
)
def test_other_ways_to_loop(loop):
    template = loop.replace("TURN", "<|{{ m.role }}|>{{ m.content }}<|end|>")
    template += "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    assert labelled(template, PLAIN) == ["At 6:45.<|end|>", "六点四十五分。<|end|>"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages[-1].content }}", "leaves out"),
        (LOOP + "{{ messages[loop.index0 - 1].content }}</s>{% endfor %}", "changes their order"),
        (LOOP + "{{ m.content | length }}{{ m.content }}</s>{% endfor %}", "measures the text"),
    ],
)
def test_what_is_uncertain_is_refused(template, cause):
    with pytest.raises(ValueError, match=f"cannot be labelled with certainty: .*{cause}"):
        pair("tinyllama")[1].chat_sample(PLAIN, chat_template=template, adapt=False)


def test_a_sample_splits_collates_and_reads_as_a_row():
    sample = pair("qwen3")[1].chat_sample(PLAIN)
    assert isinstance(sample, Mapping)
    row = {**sample}
    assert list(row) == ["input_ids", "labels", "loss_scale"]
    assert pickle.loads(pickle.dumps(sample)) == sample
    batch = piecemill.collate([sample.split(50), sample, row])
    assert batch["attention_mask"].sum() == 3 * len(sample)
    assert batch["labels"][-1].tolist() == sample.labels


@pytest.mark.clients
@pytest.mark.filterwarnings("ignore")
def test_datasets_map():
    datasets = pytest.importorskip("datasets", reason="needs datasets, of the `clients` extra")
    tok = pair("qwen3")[1]
    rows = datasets.Dataset.from_list([{"messages": PLAIN}, {"messages": PLAIN[:2]}])
    mapped = rows.map(lambda row: tok.chat_sample(row["messages"]), remove_columns="messages")
    assert mapped[0] == dict(tok.chat_sample(PLAIN))
    assert piecemill.collate(mapped)["labels"].shape == (2, len(mapped[0]["labels"]))
