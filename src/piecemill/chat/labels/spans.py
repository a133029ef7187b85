"""The text that the model wrote: from the end of a generation prompt to the end of that turn.

A made-up chat shows how a template opens and closes a turn. It also tests the answer: a template
whose labels miss an assistant's word there, or take in anyone else's, is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from os.path import commonprefix
from typing import Any, NamedTuple

from piecemill.chat.inputs import Chat
from piecemill.chat.labels.turns import ASSISTANTS, assistant_stretches
from piecemill.chat.rendering import whole_text

Span = tuple[int, int]
_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_NEXT_TAG = re.compile(rf"\s*(?:{_TAG})")
# A generation prompt and a turn may part ways between these, and not within one.
_ATOMS = re.compile(rf"^(?:{_TAG})|(?:{_TAG})\n*|\w+|.", re.DOTALL)
_HEADER = re.compile("assistant|model|chatbot", re.IGNORECASE)
_USERS_HEADER = re.compile(r"user|human|\[INST\]", re.IGNORECASE)
_WORDS = ("Zq1ask", "Zq2say", "Zq3ask", "Zq4say")
# Mistral takes only ids of nine characters.
_CALL_ID = "call00001"


class Framing(NamedTuple):
    """How a template, with some options, opens and closes an assistant's turn."""

    # The atoms of the generation prompt behind a user's message, and of that behind a tool's.
    prompts: tuple[list[str], ...]
    # If not, as with GLM, the token that opens the next message ends the turn.
    closes_turns: bool


def refusal(cause: str) -> ValueError:
    """The error for a template that cannot be labelled."""
    return ValueError(f"this chat template cannot be labelled with certainty: {cause}")


def find_framing(chat: Chat) -> Framing:
    """Try out a chat's template, with its options."""
    shapes: list[Callable[[str], Any]] = [str, lambda word: [{"type": "text", "text": word}]]
    cause = "it leaves out the text of messages"
    for shape in shapes:
        roles = ("user", "assistant") * 2
        messages = [{"role": r, "content": shape(w)} for r, w in zip(roles, _WORDS, strict=True)]
        try:
            whole = whole_text(_with(chat, messages, False))
        except ValueError as error:
            cause = f"it takes no plain chat of two turns ({error})"
            continue
        if all(word in whole for word in _WORDS):
            return _tested_framing(chat, messages, whole)
    raise refusal(cause)


def _with(chat: Chat, messages: list[Any], add_generation_prompt: bool) -> Chat:
    changes = {"messages": messages, "add_generation_prompt": add_generation_prompt}
    return Chat(chat.source, chat.variables | changes)


def _tested_framing(chat: Chat, messages: list[Any], whole: str) -> Framing:
    probe = _with(chat, messages, False)
    stretches = assistant_stretches(probe, whole)
    if len(stretches) != 2:
        raise refusal("it does not write each message in a round of a loop")
    closing = whole[stretches[0].start : stretches[0].end].rpartition(_WORDS[1])[2].strip()
    if _USERS_HEADER.search(closing):
        raise refusal("it opens the user's turn together with the assistant's end")
    prompts = [_prompt(chat, messages)]
    forms: list[Any] = [{}, "{}"]
    for arguments in forms:
        function = {"name": "f", "arguments": arguments}
        calls = [{"id": _CALL_ID, "type": "function", "function": function}]
        asking = {"role": "assistant", "content": "", "tool_calls": calls}
        answer = messages[2] | {"role": "tool", "tool_call_id": _CALL_ID, "name": "f"}
        # Many templates take no tools, or only one form of arguments.
        with suppress(ValueError):
            prompts.append(_prompt(chat, [messages[0], asking, answer, messages[3]]))
            break
    framing = Framing(tuple(prompts), bool(closing))
    turns = [whole[start:end] for start, end in labelled_spans(probe, whole, framing)]
    if [[word for word in _WORDS if word in turn] for turn in turns] != [[_WORDS[1]], [_WORDS[3]]]:
        raise refusal("it writes one message's text in the turn of another")
    if any(_HEADER.search(re.split("|".join(_WORDS), turn)[0]) for turn in turns):
        raise refusal("its generation prompt does not show where the header of a turn ends")
    return framing


def _prompt(chat: Chat, messages: list[Any]) -> list[str]:
    """What the generation prompt has of the last of four messages' own text."""
    probe = _with(chat, messages, False)
    whole = whole_text(probe)
    prompted = whole_text(_with(chat, messages[:3], True))
    stretches = assistant_stretches(probe, whole)
    if not stretches or _WORDS[2] not in prompted:
        raise refusal("it leaves out the text of messages")
    # Both from the third message on, since what comes before may differ.
    before = whole[: stretches[-1].start].rpartition(_WORDS[2])[2]
    prompted = prompted.rpartition(_WORDS[2])[2]
    shared = len(commonprefix([prompted, before]))  # noqa: RUF071
    return _ATOMS.findall(prompted[shared:])


def labelled_spans(chat: Chat, whole: str, framing: Framing) -> list[Span]:
    """Where in a chat's `whole_text` the labels go."""
    if not any(m.get("role") in ASSISTANTS for m in chat.variables["messages"]):
        return []
    if not (stretches := assistant_stretches(chat, whole)):
        raise refusal("the assistant's turns of this chat do not show in its text")
    spans, next_prompt = [], "".join(framing.prompts[0])
    for start, end, is_interrupted in stretches:
        is_last = chat.variables["add_generation_prompt"] and whole.endswith(next_prompt, start + 1)
        # The prompt for a further turn is no part of this one, wherever the template writes it.
        limit = len(whole) - len(next_prompt) if is_last else len(whole)
        end = min(end, limit)
        start = max(_behind_prompt(whole, start, end, prompt) for prompt in framing.prompts)
        is_open = is_interrupted or not framing.closes_turns
        if is_open and (closing := _NEXT_TAG.match(whole, end, limit)):
            end = closing.end()
        elif framing.closes_turns:
            end = start + len(whole[start:end].rstrip())
        if start < end:
            spans.append((start, end))
    return spans


def _behind_prompt(whole: str, start: int, end: int, prompt: list[str]) -> int:
    """Pass over as much of a generation prompt as the turn has. An old one may lack `<think>`."""
    for atom in prompt:
        if not whole.startswith(atom, start, end):
            break
        start += len(atom)
    return start
