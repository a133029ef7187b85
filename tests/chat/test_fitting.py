"""`fit_chat`, against trying every number of turns."""

import random
from copy import deepcopy

import pytest
from chats import PLAIN, pair, parts, say
from random_chats import RandomChat

import piecemill


@pytest.mark.parametrize("name", ["qwen3", "llama3_1"])
def test_the_newest_turns_that_fit_are_kept(name):
    rng, tok, outcomes = random.Random(name), pair(name)[1], set()
    for _ in range(40):
        chat = RandomChat(rng, tools=True, odd_forms=True)
        messages, options = chat.messages, chat.options | {"add_generation_prompt": True}
        system = [m for m in messages if m["role"] in ("system", "developer")]
        choices = [system + messages[n:] for n, m in enumerate(messages) if m["role"] == "user"]
        lengths = [len(tok.encode_chat(choice, **options)) for choice in choices]
        budget = rng.choice(lengths) + rng.choice([-1, 0, 1])
        fitting = [c for c, length in zip(choices, lengths, strict=True) if length <= budget]
        if fitting:
            assert tok.fit_chat(iter(messages), budget, **options) == fitting[0]
        else:
            with pytest.raises(ValueError, match=f"the last turn take {lengths[-1]:,} tokens"):
                tok.fit_chat(messages, budget, **options)
        outcomes.add(len(choices) - len(fitting) if fitting else None)
    assert outcomes == {0, 1, 2, None}


@pytest.mark.parametrize("form", [str, lambda text: parts(text[:90], text[90:])])
@pytest.mark.parametrize("cut", [0, -1])
def test_the_message_to_cut_is_shortened_to_the_budget(form, cut):
    tok = piecemill.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    text = "The tide turns at six, 潮水.\n\n" * 20
    messages = [say("system", "Be brief."), *PLAIN[:2], say("user", "Why?")]
    messages[cut] = messages[cut] | {"content": form(text)}
    given = deepcopy(messages)
    for budget in range(25, 200, 7):
        fitted = tok.fit_chat(messages, budget, cut, add_generation_prompt=True)
        assert budget - 3 <= len(tok.encode_chat(fitted, add_generation_prompt=True)) <= budget
        content = fitted[cut]["content"]
        assert text.startswith(content if form is str else "".join(p["text"] for p in content))
        assert len(fitted) == 2
    assert messages == given


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((5, -1), ValueError, "shortening message 3 does not save enough"),
        ((5, 0), ValueError, "message 0, which cut names, is not among them"),
        ((5, 4), ValueError, "cut"),
        ((0,), ValueError, "max_length must be at least 1"),
        (("5",), TypeError, "max_length must be an int"),
    ],
)
def test_errors_name_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        pair("qwen3")[1].fit_chat(PLAIN, *arguments)
