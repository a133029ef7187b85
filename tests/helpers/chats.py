"""Sample chats, and a tiny tokenizer that has a chat template's tags as control tokens."""

import re
from functools import lru_cache

import pytest
from samples.chats import chat_templates, tool
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

import piecemill

TAG = re.compile(r"<[|｜/]?[\w▁｜|\"/]+>|\[/?[A-Z_]{3,}\]|\[gMASK\]")
# As in Qwen, these are added tokens that are not marked special.
VISIBLE = ("<think>", "</think>", "<tool_call>", "</tool_call>")
# Some templates assemble these tags from a message's role, so TAG does not find them in the source.
BUILT_OF_ROLES = ("<|user|>", "<|assistant|>", "<|system|>", "<|end|>")
TOOLS = [tool("tides"), tool("weather")]


@lru_cache(16)
def pair(template, normalized=False):
    """transformers' tokenizer and ours, with a token for each byte and for each tag."""
    transformers = pytest.importorskip("transformers")

    source = chat_templates().get(template, template)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    if normalized:
        backend.normalizer = normalizers.NFKC()
    for tag in sorted({*TAG.findall(source), *BUILT_OF_ROLES}):
        backend.add_tokens([AddedToken(tag, special=tag not in VISIBLE, normalized=normalized)])
    theirs = transformers.TokenizersBackend(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=source
    )
    return theirs, piecemill.load(theirs)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def call(arguments, name="tides", id="call00001"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def result(content, id="call00001"):
    return say("tool", content, tool_call_id=id, name="tides")


PLAIN = [
    say("user", "When is high tide?"),
    say("assistant", "At 6:45."),
    say("user", "潮水几点转向？ a < b, [x] & «ночь»"),
    say("assistant", "六点四十五分。"),
]
_ARGUMENTS = {"query": 'Brest "é" 港', "limit": 3}
_ANSWER = [result("6:45"), say("assistant", "At 6:45.")]
_THOUGHT = say("assistant", "Soon.", reasoning_content="Let me see.")
# These chats were written by a language model. Each value is (messages, options).
CHATS = {
    "plain": (PLAIN, {}),
    "prompt": ([say("system", " Be brief. "), *PLAIN[:3]], {"add_generation_prompt": True}),
    "no thinking": (PLAIN[:3], {"add_generation_prompt": True, "enable_thinking": False}),
    "continued": (PLAIN, {"continue_final_message": True}),
    "reasoning": ([PLAIN[0], _THOUGHT, PLAIN[2], _THOUGHT], {"enable_thinking": True}),
    "inline reasoning": ([PLAIN[0], say("assistant", "<think>\nHm.\n</think>\n\nSoon.")] * 2, {}),
    "parts": ([say(m["role"], parts(m["content"], " More.")) for m in PLAIN], {}),
    "image": ([say("user", [{"type": "image"}, *parts("What is it?")])], {}),
    "documents": (PLAIN[:1], {"documents": [{"title": "Tides", "text": "At 6:45."}]}),
    "tools": (
        [PLAIN[0], say("assistant", "", tool_calls=[call(_ARGUMENTS)]), *_ANSWER, *PLAIN[2:]],
        {"tools": TOOLS},
    ),
    "arguments as text": (
        [PLAIN[0], say("assistant", None, tool_calls=[call('{"query": "Brest"}')]), *_ANSWER],
        {"tools": TOOLS},
    ),
    "two calls": (
        [
            PLAIN[0],
            say("assistant", "", tool_calls=[call(_ARGUMENTS), call({}, "weather", "call00002")]),
            result("rain", "call00002"),
            *_ANSWER,
        ],
        {"tools": TOOLS},
    ),
}


def unchecked(options):
    """Our options for what transformers does with these: no adapting, and any variable."""
    named = {name: value for name, value in options.items() if name == "chat_template"}
    rest = {name: value for name, value in options.items() if name not in named}
    return named | {"adapt": False, "chat_template_kwargs": rest}


def attempt(method, messages, **options):
    """transformers' result, or None if the template rejects this chat."""
    try:
        return method(messages, **options)
    except Exception:  # A template can raise anything.
        return None


# One template of each style. The rest run with --exhaustive.
QUICK = ("qwen3", "gemma4", "gptoss", "glm5_3", "llama3_1", "tinyllama", "mistral_7b_v0_3")


def templates_for(exhaustive):
    """The templates for one test. They are not pytest parameters, as listing them downloads."""
    return sorted(chat_templates().keys() - set(QUICK)) if exhaustive else QUICK


some_or_all = pytest.mark.parametrize(
    "exhaustive", [False, pytest.param(True, marks=pytest.mark.exhaustive)], ids=["some", "rest"]
)
