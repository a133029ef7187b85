"""Decides which stretches of a rendered chat get training labels."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from piecemill.chat.inputs import Chat, Message
from piecemill.chat.labels.anchors import AnchoredChat, Rendering
from piecemill.chat.labels.framing import Framing, refusal
from piecemill.chat.labels.turns import TurnFinder
from piecemill.chat.records import MODEL_ROLES


def model_messages(chat: Chat, named_roles: Collection[str]) -> list[int]:
    """The numbers of the assistant's messages. `named_roles` are those that the template names."""
    numbers = []
    for number, message in enumerate(chat.messages):
        if (role := str(message.get("role"))).lower() not in MODEL_ROLES:
            continue
        if role != "assistant" and role.lower() not in named_roles:
            raise ValueError(
                f"message {number} has the role {role!r}, which the chat template does not know; "
                "call it 'assistant'"
            )
        numbers.append(number)
    return numbers


def labelled_spans(
    chat: Chat, text: str, numbers: list[int], framing: Framing, only_last: bool
) -> list[tuple[int, int]]:
    """The stretches of the chat's whole text that get labels. `numbers` is `model_messages`."""
    anchored, whole = _anchored(chat, text, {chat.messages[number]["role"] for number in numbers})
    wanted = {n for n in (numbers[-1:] if only_last else numbers) if _weight(n, chat.messages[n])}
    # Training on an answer without its reasoning would teach the model not to think.
    shown = {anchor.piece for anchor in whole.anchors}
    wanted -= {
        p.message for n, p in enumerate(anchored.pieces) if p.is_reasoning and n not in shown
    }
    finder = TurnFinder(anchored, whole, numbers, framing)
    turns = finder.turns(chat.variables["add_generation_prompt"])
    return [(start, end) for message, start, end in turns if message in wanted and start < end]


def _anchored(chat: Chat, text: str, roles: Collection[str]) -> tuple[AnchoredChat, Rendering]:
    # A template may compare a tool's name, and then an anchor on the name changes the text.
    for names in (True, False):
        anchored = AnchoredChat(chat, text, roles, names)
        with suppress(ValueError):
            whole = anchored.render(anchored.messages, chat.variables["add_generation_prompt"])
            if whole.text == text:
                return anchored, whole
    raise refusal("it rewrites or measures the text of these messages")


def _weight(number: int, message: Message) -> bool:
    for field in ("weight", "loss_mask"):
        if message.get(field, 1) not in (0, 1):
            raise ValueError(f"the {field} of message {number} must be 0 or 1")
    return bool(message.get("weight", 1) and message.get("loss_mask", 1))
