"""A call's messages and options, as the variables that transformers would give the template."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from piecemill.base import limits
from piecemill.spec import Spec

# Templates read a message's reasoning under any of these names.
REASONING = ("reasoning_content", "thinking", "reasoning")
# transformers finds the end of a message that is to go on by this tag, which templates can see.
_OPEN_END = "CONTINUE_FINAL_MESSAGE_TAG "
_LONGEST_FORMAT = 1000
_SCALARS = frozenset((int, float, bool, type(None)))
# transformers' options for what it does after rendering. As variables they would do nothing.
_NOT_VARIABLES = {
    "tokenize": "render_chat gives the text and encode_chat the ids",
    "padding": "piecemill.collate pads samples",
    "truncation": "Sample.split cuts a sample",
    "max_length": "Sample.split cuts a sample",
    "return_tensors": "piecemill.collate makes arrays of samples",
    "return_dict": "encode_chat gives a list of ids",
    "return_assistant_tokens_mask": "chat_sample gives labels",
    "parse_special": "only encode_chat and chat_sample take it",
    "messages": "they are the first argument",
}


class Chat(NamedTuple):
    """All that one rendering needs."""

    source: str
    variables: dict[str, Any]
    # With `continue_final_message`, the text that is to go on.
    unfinished: str | None = None

    def cut(self, text: str) -> str:
        """The template's text, without what it writes behind an unfinished message."""
        if self.unfinished is None:
            return text
        end = text.rfind(_OPEN_END.strip())
        if end < 0 or self.unfinished.strip() not in text:
            raise ValueError(
                "continue_final_message is set, but the template leaves out or changes that message"
            )
        return text[:end] if text.startswith(_OPEN_END, end) else text[:end].rstrip()


def choose_template(spec: Spec, asked: object, has_tools: bool) -> str:
    """The text of the template that a call names or gives, or else of the model's."""
    named = dict(spec.chat_templates)
    if isinstance(asked, str):
        if not asked.strip():
            raise ValueError("chat_template is empty")
        return named.get(asked, asked)
    if asked is not None:
        raise TypeError(f"chat_template must be a str, not {type(asked).__name__}")
    if (name := "tool_use" if has_tools and "tool_use" in named else "default") in named:
        return named[name]
    if named:
        raise ValueError(f"this model has no default chat template; name one of {sorted(named)}")
    raise ValueError("this model has no chat template; pass one as chat_template")


def prepare(
    source: str,
    messages: Any,
    /,
    tools: Any = None,
    documents: Any = None,
    add_generation_prompt: bool = False,
    continue_final_message: bool | str = False,
    **variables: Any,
) -> Chat:
    """Check and copy a call's arguments. The template never sees the caller's own objects."""
    if misplaced := variables.keys() & _NOT_VARIABLES.keys():
        name = min(misplaced)
        raise TypeError(f"unknown option {name!r}; {_NOT_VARIABLES[name]}")
    if continue_final_message and add_generation_prompt:
        raise ValueError("continue_final_message and add_generation_prompt exclude each other")
    try:
        rows = [_message(row) for row in _rows("messages", messages)]
        variables = {"strftime_now": Now(), **plain(variables), "messages": rows}
        variables["tools"] = None if tools is None else _rows("tools", tools)
        variables["documents"] = None if documents is None else _rows("documents", documents)
    except RecursionError:
        raise ValueError("the chat is nested too deeply, or holds itself") from None
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end]
        raise ValueError(f"the chat has a lone surrogate, at the end of {near!r}") from None
    if not rows:
        raise ValueError("messages is empty")
    variables["add_generation_prompt"] = add_generation_prompt
    if not continue_final_message:
        return Chat(source, variables)
    field = continue_final_message if isinstance(continue_final_message, str) else "content"
    return Chat(source, variables, _leave_open(rows[-1], field, source))


class Now:
    """`strftime_now`. The time stands still, so that a chat renders the same twice."""

    def __init__(self) -> None:
        self._time = datetime.now()

    def __call__(self, format: str) -> str:
        limits.check("the length of a time's format", len(format), _LONGEST_FORMAT)
        return self._time.strftime(format)


def plain(value: Any) -> Any:
    """A copy in JSON's types. Other objects, such as images, have methods that are not safe."""
    kind = type(value)
    if kind is str:
        value.encode()  # Raises for a lone surrogate, which could pass for one of `marks`.
        return value
    if kind in _SCALARS:
        return value
    if kind is dict or (kind is not list and isinstance(value, Mapping)):
        copy = {}
        for key, item in value.items():
            copy[key if type(key) is str and key.isascii() else plain(key)] = (
                item if type(item) is str and item.isascii() else plain(item)
            )
        return copy
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, str):
        return plain(str.__str__(value))
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    if kind.__module__ == "numpy" and not hasattr(value, "__len__"):
        return plain(value.item())
    if dataclasses.is_dataclass(kind):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if callable(getattr(value, "model_dump", None)):
        return plain(value.model_dump())
    return f"<{kind.__name__}>"


def _rows(name: str, given: Any) -> list[dict[Any, Any]]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of dicts, not {type(given).__name__}")
    rows = []
    for number, row in enumerate(given):
        is_function = name == "tools" and isinstance(row, FunctionType | MethodType)
        rows.append(plain(_schema_of(row) if is_function else row))
        if type(rows[-1]) is not dict:
            raise TypeError(f"row {number} of {name} must be a dict, not {type(row).__name__}")
    return rows


def _schema_of(function: Any) -> Any:
    if find_spec("transformers") is None:
        raise TypeError("a function as a tool needs transformers; pass its JSON schema instead")
    return import_module("transformers.utils").get_json_schema(function)


def _message(row: dict[Any, Any]) -> dict[Any, Any]:
    if None in row.values():
        row = {key: value for key, value in row.items() if value is not None}
    for name in REASONING:
        if name in row:
            return {"thinking": row[name], **row, "reasoning_content": row[name]}
    return row


def _leave_open(message: dict[Any, Any], field: str, source: str) -> str:
    """Tag the end of a field's text, and return that text."""
    value = message.get(field)
    names = [n for n in REASONING if message.get(n) == value] if field in REASONING else [field]
    places = [(message, name) for name in names]
    if isinstance(value, list | tuple):
        places = [(part, "text") for part in value if isinstance(part, dict) and "text" in part][
            -1:
        ]
    text = places[0][0].get(places[0][1]) if places else None
    if not isinstance(text, str):
        raise ValueError(
            f"continue_final_message is set, but that message has no text in {field!r}"
        )
    if not any(name in source for name in names):
        raise ValueError(f"continue_final_message is set, but the template never reads {field!r}")
    for holder, name in places:
        holder[name] = text + _OPEN_END
    return text
