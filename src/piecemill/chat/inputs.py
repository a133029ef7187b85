"""Turns a call's messages and options into the variables that transformers gives a template."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from piecemill.base import limits
from piecemill.chat.copying import plain, plain_rows
from piecemill.spec import Spec

Message = dict[Any, Any]
# Templates read a message's reasoning under any of these names.
REASONING = ("reasoning_content", "thinking", "reasoning")
# transformers appends this tag to a message that the model is to continue, and then cuts the
# rendered text at the tag. Templates can see it, so we use the same one.
_OPEN_END = "CONTINUE_FINAL_MESSAGE_TAG "
_LONGEST_FORMAT = 1000


class Chat(NamedTuple):
    """Everything that one rendering needs."""

    # The text of the chat template.
    source: str
    variables: dict[str, Any]
    # With `continue_final_message`, the text that the model is to continue.
    unfinished: str | None = None

    @property
    def messages(self) -> list[Message]:
        messages: list[Message] = self.variables["messages"]
        return messages

    def having(self, **variables: Any) -> Chat:
        """The same chat with some variables changed, and with no message left open."""
        return Chat(self.source, self.variables | variables)

    def cut(self, text: str) -> str:
        """The rendered text, without what the template wrote after an unfinished message."""
        if self.unfinished is None:
            return text
        end = text.rfind(_OPEN_END.strip())
        if end < 0 or self.unfinished.strip() not in text:
            raise ValueError(
                "continue_final_message is set, but the template leaves out or changes that message"
            )
        return text[:end] if text.startswith(_OPEN_END, end) else text[:end].rstrip()


def choose_template(spec: Spec, asked: object, has_tools: bool) -> str:
    """The text of the template that a call names or gives, or else of the model's own."""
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
    continue_final_message: bool | str = False,
    **variables: Any,
) -> Chat:
    """The chat that transformers would render for these arguments."""
    return leave_open(copy_chat(source, messages, variables), continue_final_message)


def copy_chat(
    source: str, messages: Any, variables: Mapping[str, Any], lossless: bool = False
) -> Chat:
    """Check and copy a call's arguments. `copying.plain` explains `lossless`."""
    copy: dict[str, Any] = {"strftime_now": Now(), "add_generation_prompt": False}
    try:
        for name, value in {"tools": None, "documents": None, **variables}.items():
            has_rows = name in ("tools", "documents") and value is not None
            copy[name] = plain_rows(name, value, lossless) if has_rows else plain(value)
        copy["messages"] = list(
            map(_as_in_transformers, plain_rows("messages", messages, lossless))
        )
    except RecursionError:
        raise ValueError("the chat is nested too deeply, or holds itself") from None
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end]
        raise ValueError(f"the chat has a lone surrogate, at the end of {near!r}") from None
    if not copy["messages"]:
        raise ValueError("messages is empty")
    return Chat(source, copy)


class Now:
    """The template's `strftime_now`. Its time is fixed, so that a chat renders the same twice."""

    def __init__(self) -> None:
        self._time = datetime.now()

    def __call__(self, format: str) -> str:
        limits.check("the length of a time's format", len(format), _LONGEST_FORMAT)
        return self._time.strftime(format)


def _as_in_transformers(message: Message) -> Message:
    """Drop null fields, and give the reasoning under the two names that most templates read."""
    if None in message.values():
        message = {key: value for key, value in message.items() if value is not None}
    for name in REASONING:
        if name in message:
            return {"thinking": message[name], **message, "reasoning_content": message[name]}
    return message


def leave_open(chat: Chat, continue_final_message: bool | str) -> Chat:
    """Tag the end of the text that the model is to continue, in the chat's last message."""
    if not continue_final_message:
        return chat
    if chat.variables["add_generation_prompt"]:
        raise ValueError("continue_final_message and add_generation_prompt exclude each other")
    field = continue_final_message if isinstance(continue_final_message, str) else "content"
    message = chat.messages[-1]
    value = message.get(field)
    names = [n for n in REASONING if message.get(n) == value] if field in REASONING else [field]
    places = [(message, name) for name in names]
    if isinstance(value, list | tuple):
        text_parts = [part for part in value if isinstance(part, dict) and "text" in part]
        places = [(part, "text") for part in text_parts[-1:]]
    text = places[0][0].get(places[0][1]) if places else None
    if not isinstance(text, str):
        raise ValueError(
            f"continue_final_message is set, but that message has no text in {field!r}"
        )
    if not any(name in chat.source for name in names):
        raise ValueError(f"continue_final_message is set, but the template never reads {field!r}")
    for holder, name in places:
        holder[name] = text + _OPEN_END
    return chat._replace(unfinished=text)
