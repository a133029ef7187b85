"""Learns which forms of message a template takes, by rendering a few made-up chats."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import Any, Literal

from piecemill.chat.adapting.losses import find_losses
from piecemill.chat.inputs import Chat, Message
from piecemill.chat.rendering import text_or_none

# A "caller" is an assistant's message that has tool calls. Templates treat it as a role of its own.
Speaker = Literal["system", "user", "assistant", "caller", "tool"]
Form = Literal["text", "one part", "parts", "null"]

_CHATS: list[tuple[Speaker, ...]] = [
    ("system", "user"),
    ("user", "assistant", "user"),
    ("user", "caller", "tool", "assistant"),
]
_PART = {"type": "text", "text": "a"}
_CONTENT: dict[Form, Any] = {"text": "a", "one part": [_PART], "parts": [_PART, _PART]}
# Mistral's templates take only ids of nine characters.
_CALL_ID = "call00001"
_PARAMETERS = {"a": {"type": "string", "description": "A."}}
_SCHEMA = {"type": "object", "properties": _PARAMETERS, "required": ["a"]}
_TOOL = {"type": "function", "function": {"name": "f", "description": "F.", "parameters": _SCHEMA}}
_OBJECT, _TEXT = {"a": "b"}, '{"a": "b"}'


def _message(speaker: Speaker, form: Form, arguments: Any) -> Message:
    message: Message = {"role": "assistant" if speaker == "caller" else speaker}
    if form != "null":
        message["content"] = _CONTENT[form]
    if speaker == "caller":
        function = {"name": "f", "arguments": arguments}
        message["tool_calls"] = [{"id": _CALL_ID, "type": "function", "function": function}]
    return message | {"tool_call_id": _CALL_ID, "name": "f"} if speaker == "tool" else message


class _Trial:
    """One made-up chat, and the forms in which the template writes most of it."""

    def __init__(self, chat: Chat, speakers: tuple[Speaker, ...]) -> None:
        self._chat, self.speakers = chat, speakers
        self.forms: dict[Speaker, Form] = {}
        self.arguments: Any = _OBJECT
        self.losses = float("inf")
        forms: tuple[Form, ...] = ("text", "one part")
        choices = (_OBJECT, _TEXT) if "caller" in speakers else (_OBJECT,)
        for others, user, arguments in product(forms, forms, choices):
            tried = {speaker: user if speaker == "user" else others for speaker in speakers}
            if (losses := self.count_losses(tried, arguments)) < self.losses:
                self.forms, self.arguments, self.losses = tried, arguments, losses
            if losses == 0:
                break

    def chat(self, forms: Mapping[Speaker, Form], arguments: Any) -> Chat:
        messages = [_message(speaker, forms[speaker], arguments) for speaker in self.speakers]
        return self._chat.having(
            messages=messages,
            tools=[_TOOL] if "caller" in self.speakers or self._chat.variables["tools"] else None,
            documents=None,
            add_generation_prompt=False,
        )

    def text(self, forms: Mapping[Speaker, Form], arguments: Any) -> str:
        return text_or_none(self.chat(forms, arguments)) or ""

    def count_losses(self, forms: Mapping[Speaker, Form], arguments: Any) -> float:
        if (losses := find_losses(self.chat(forms, arguments))) is None:
            return float("inf")
        # A message that is left out counts once, however many parts it has.
        return len({loss.replace("part 1 of", "part 0 of") for loss in losses})

    def takes(self, speaker: Speaker, form: Form) -> bool:
        forms = self.forms | {speaker: form}
        if self.count_losses(forms, self.arguments) > self.losses:
            return False
        if form != "null":
            return True
        with_null, usual = self.text(forms, self.arguments), self.text(self.forms, self.arguments)
        return all(with_null.count(word) <= usual.count(word) for word in ("None", "null"))


class Forms:
    """What one template takes, with the variables of `chat`. Each answer is found on first use."""

    def __init__(self, chat: Chat) -> None:
        # This object outlives the call, so it keeps none of the user's messages.
        self._chat = chat.having(messages=[], tools=bool(chat.variables["tools"]), documents=None)
        self._trials: dict[tuple[Speaker, ...], _Trial] = {}
        self._answers: dict[tuple[Speaker, Form], bool] = {}

    def _trial(self, speakers: tuple[Speaker, ...]) -> _Trial:
        if speakers not in self._trials:
            self._trials[speakers] = _Trial(self._chat, speakers)
        return self._trials[speakers]

    def takes(self, speaker: Speaker, form: Form) -> bool:
        """False only if the template fails on that form, or loses text that another form keeps."""
        if (answer := self._answers.get((speaker, form))) is None:
            # Only the speakers who need it pay for the chat with a tool call.
            chats = _CHATS if speaker in ("caller", "tool") else _CHATS[:2]
            trials = [self._trial(speakers) for speakers in chats if speaker in speakers]
            answers = [trial.takes(speaker, form) for trial in trials if trial.forms]
            answer = all(answers) if answers else form != "null"
            self._answers[speaker, form] = answer
        return answer

    @cached_property
    def arguments(self) -> Literal["object", "text", "either"]:
        """The form in which a tool call's arguments come out right."""
        trial = self._trial(_CHATS[-1])
        if trial.arguments is _TEXT:
            return "text"
        # A template that only prints the arguments writes an object as Python, which is not JSON.
        if not trial.forms or repr(_OBJECT) in trial.text(trial.forms, _OBJECT):
            return "either"
        return "object"

    @cached_property
    def writes_any_arguments(self) -> bool:
        """Whether arguments that are not valid JSON are written as they are."""
        trial, text = self._trial(_CHATS[-1]), '{"a": b'
        return not trial.forms or text in trial.text(trial.forms, text)
