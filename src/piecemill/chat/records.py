"""Converts a chat as files store it into messages and the options of `encode_chat`.

A record's keys tell its layout: `messages` as in a request, ShareGPT's `conversations`, Alpaca's
`instruction` with `output`, or `prompt` with `completion`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

# What an object may have beside its messages. Anything else, such as "model", is passed over.
OPTIONS = (
    "tools",
    "documents",
    "add_generation_prompt",
    "continue_final_message",
    "chat_template_kwargs",
)
# Names that data sets and templates have for the assistant.
MODEL_ROLES = ("assistant", "model", "chatbot", "gpt", "bot", "ai")
MESSAGE_LISTS = ("messages", "conversations")
# The keys that are read beside a list of messages, and all the keys that any layout reads.
EXTRAS = ("system", "functions", *OPTIONS)
KEYS = (
    *MESSAGE_LISTS,
    "instruction",
    "input",
    "output",
    "history",
    "prompt",
    "completion",
    *EXTRAS,
)
_SHAREGPT_KEYS = {"role": "from", "content": "value"}
_SHAREGPT_ROLES = {
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "function_call"), "assistant"),
    "human": "user",
    "observation": "tool",
}


def options_of(record: dict[str, Any]) -> dict[str, Any]:
    """The options of `encode_chat` that an object states."""
    options = {name: record[name] for name in OPTIONS if record.get(name) is not None}
    for name in ("tools", "documents", "chat_template_kwargs"):
        # Datasets keep these as JSON text, since their shape differs from row to row.
        if isinstance(options.get(name), str):
            options[name] = _parsed(options[name] or "null", name)
    if not isinstance(options.get("chat_template_kwargs") or {}, dict):
        raise ValueError("chat_template_kwargs must be an object")
    return options


def listed(keys: Iterable[str]) -> str:
    """The first few keys of a record, for an error message."""
    return ", ".join(repr(key[:40]) for key in islice(keys, 10)) or "none"


def is_message(item: object) -> bool:
    """Whether a JSON value is a message, rather than a record that holds a whole chat."""
    return isinstance(item, dict) and ("role" in item or {"from", "value"} <= item.keys())


def is_answer(message: dict[str, Any]) -> bool:
    """Whether the assistant wrote a message."""
    return message["role"].lower() in MODEL_ROLES


def chat_key(record: Mapping[str, Any]) -> str | None:
    """The key that tells the record's layout, or None if the record is no chat."""
    for name in MESSAGE_LISTS:
        if record.get(name) is not None:
            return name
    for name, answer in (("instruction", "output"), ("prompt", "completion")):
        if name in record and answer in record:
            return name
    return None


def chat_of(record: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The messages and options of a record that has a `chat_key`."""
    key = chat_key(record)
    assert key is not None
    if key == "instruction":
        return chat_in(record, _alpaca(record), key)
    if key == "prompt":
        # Only the completion is labelled, even if the prompt has earlier answers in it.
        prompt = [m | {"weight": 0} if is_answer(m) else m for m in _side(record, key, "user")]
        return chat_in(record, prompt + _side(record, "completion", "assistant"), key)
    return chat_in(record, record[key], key)


def chat_in(record: dict[str, Any], value: Any, name: str) -> tuple[list[Any], dict[str, Any]]:
    """The messages in `value`, the record's field `name`, with the system prompt beside them."""
    turns = _list(value, name)
    messages, options = _messages(turns), options_of(record)
    if system := record.get("system"):
        first = {"role": "system", "content": system}
        if not (messages and all(messages[0].get(key) == first[key] for key in first)):
            messages.insert(0, first)
    # OpenAI's older requests and fine-tuning files have their tools under this name.
    if name.endswith(MESSAGE_LISTS) and record.get("functions") and not options.get("tools"):
        options["tools"] = list(map(_as_function, _list(record["functions"], "functions")))
    if _is_sharegpt(turns) and isinstance(options.get("tools"), list):
        options["tools"] = list(map(_as_function, options["tools"]))
    return messages, options


def read_chat(text: str) -> tuple[list[Any], dict[str, Any]]:
    """The messages and options in a JSON text."""
    record = _parsed(text.removeprefix("\ufeff"), "the chat")
    if isinstance(record, list):
        return _messages(record), {}
    if isinstance(record, dict) and chat_key(record):
        return chat_of(record)
    raise ValueError(
        "a chat must be a list of messages, or an object with 'messages', 'conversations', "
        "'instruction' and 'output', or 'prompt' and 'completion'"
    )


def _list(value: Any, name: str) -> list[Any]:
    """A field that holds a list, or a list as JSON text."""
    if isinstance(value, str):
        value = _parsed(value, f"the field {name!r}")
    if not isinstance(value, list):
        raise ValueError(f"the field {name!r} is not a list")
    return value


def _is_sharegpt(turns: list[dict[str, Any]]) -> bool:
    return any("role" not in turn or turn["role"] == "function_call" for turn in turns)


def _messages(turns: list[Any]) -> list[dict[str, Any]]:
    """Convert ShareGPT's turns, and require a role, since templates skip a message with none."""
    messages: list[dict[str, Any]] = []
    has_call = False
    for number, turn in enumerate(turns):
        if not isinstance(turn, dict):
            raise ValueError(f"message {number} must be an object, not {type(turn).__name__}")
        # LLaMA-Factory's files may have ShareGPT's calls and results under the usual keys.
        has_call = has_call or turn.get("role") == "function_call"
        if has_call and turn.get("role") in ("function_call", "observation"):
            turn = {_SHAREGPT_KEYS.get(key, key): value for key, value in turn.items()}
        if "role" not in turn and isinstance(turn.get("from"), str):
            turn = _from_sharegpt(turn, number, messages[-1] if messages else {})
        if not isinstance(turn.get("role"), str):
            raise ValueError(
                f"message {number} has no text as its 'role'; its fields are {listed(turn)}"
            )
        messages.append(turn)
    return messages


def _from_sharegpt(turn: dict[str, Any], number: int, previous: dict[str, Any]) -> dict[str, Any]:
    if turn.get("value") is None and not turn.get("tool_calls"):
        raise ValueError(f"message {number} has no 'value', or null; its fields are {listed(turn)}")
    message = dict(turn)
    speaker, value = message.pop("from"), message.pop("value", None)
    message |= {"role": _SHAREGPT_ROLES.get(speaker.lower(), speaker), "content": value}
    if speaker.lower() == "function_call":
        what = f"the function call in message {number}"
        calls = _parsed(value, what) if isinstance(value, str) else value
        calls = calls if isinstance(calls, list) else [calls]
        if not calls or not all(isinstance(call, dict) and "name" in call for call in calls):
            raise ValueError(f"{what} must be an object with a 'name', or a list of those")
        calls = [_as_function({"name": None, "arguments": {}} | call) for call in calls]
        message |= {"content": "", "tool_calls": calls}
    elif message["role"] == "tool":
        # Some templates write the tool's name before its result.
        match previous.get("tool_calls"):
            case [{"function": {"name": name}}]:
                message.setdefault("name", name)
            case _:
                pass
    return message


def _as_function(item: Any) -> Any:
    """Wrap a bare function, as ShareGPT has its tools and calls, in the form templates take."""
    is_bare = isinstance(item, dict) and "name" in item and "function" not in item
    return {"type": "function", "function": item} if is_bare else item


def _alpaca(record: dict[str, Any]) -> list[dict[str, Any]]:
    question = [_string(record, "instruction")]
    if record.get("input") is not None:
        question.append(_string(record, "input"))
    pairs = _list(record.get("history") or [], "history")
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise ValueError("the field 'history' must be a list of [question, answer] pairs")
    return [
        {"role": role, "content": text}
        for pair in [*pairs, ("\n".join(filter(None, question)), _string(record, "output"))]
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def _string(record: dict[str, Any], name: str) -> str:
    if not isinstance(value := record[name], str):
        raise ValueError(f"the field {name!r} is not a string")
    return value


def _side(record: dict[str, Any], name: str, role: str) -> list[dict[str, Any]]:
    """The messages of a prompt or a completion. Any other string is one message from `role`."""
    value = record[name]
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            if (turns := _list(value, name)) and all(map(is_message, turns)):
                value = turns
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    if not isinstance(value, list):
        raise ValueError(f"the field {name!r} is neither a string nor a list of messages")
    return _messages(value)


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ValueError(f"{what} is not JSON: {error}") from None
    except RecursionError:
        raise ValueError(f"{what} is nested too deeply") from None
