"""How a template frames an assistant's turn, as a made-up chat shows it."""

from __future__ import annotations

import re
from typing import NamedTuple

from piecemill.chat.inputs import Chat
from piecemill.chat.labels.anchors import AnchoredChat

_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
TAG = re.compile(_TAG)
# Two texts may part ways between these units, and never within one. A tag takes its line ends
# along, so that the prompt "<think>\n\n</think>" shares nothing with the turn "<think>\nHm".
_UNITS = re.compile(rf"(?:{_TAG})\n*|\w+|.", re.DOTALL)
_OPENING_TAGS = re.compile(r"(?:<[^<>\s]*(?:start|begin)[^<>\s]*>\s*)+$", re.IGNORECASE)
_SPEAKER = re.compile("assistant|model|chatbot", re.IGNORECASE)


def shared_length(expected: str, text: str, start: int, end: int) -> int:
    """How much of `expected` stands in the text from `start` on, in whole tags and words."""
    position = start
    for unit in _UNITS.findall(expected):
        if not text.startswith(unit, position, end):
            break
        position += len(unit)
    return position - start


class Framing(NamedTuple):
    """The template's own text around a plain turn. The examples are from ChatML."""

    # The part of the generation prompt that every turn has: "<|im_start|>assistant\n".
    header: str
    # What the generation prompt has after the header, such as "<think>\n".
    after_header: str
    # What an earlier turn has between the header and its text, such as "</think>".
    opening: str
    # What the template writes after the last end-of-turn token of any chat, such as Phi's "</s>".
    trailer: str
    # What follows a turn's text, without the trailer: "<|im_end|>". In GLM there is nothing, and
    # the token that opens the next message ends the turn.
    closing: str


def refusal(cause: str) -> ValueError:
    """The error for a template that cannot be labelled."""
    return ValueError(f"this chat template cannot be labelled with certainty: {cause}")


def find_framing(chat: Chat, role: str) -> Framing:
    """`chat` has a user's message, an answer by `role`, and then both again."""
    anchored = AnchoredChat(chat, "", [role], names=False)
    messages = anchored.messages
    try:
        text, anchors = anchored.render(messages, False)
        asked, prompted = (anchored.render(messages[:1], flag).tail for flag in (False, True))
        answered = anchored.render(messages[:2], False).tail
    except ValueError as error:
        raise refusal(f"it takes no plain chat of two turns ({error})") from None
    if [anchor.piece for anchor in anchors] != [0, 0, 1, 1, 2, 2, 3, 3]:
        raise refusal("it leaves out the text of messages, or changes their order")
    before, after = (text[anchors[n].position : anchors[n + 1].position] for n in (1, 3))
    header, after_header = _header(asked, prompted, before)
    own_length = shared_length(answered, after, 0, len(after))
    if not asked.endswith(answered[own_length:]):
        own_length = len(answered)
    closing = _OPENING_TAGS.sub("", answered[:own_length]).rstrip()
    opening = before.rpartition(header)[2].rstrip() if header else ""
    return Framing(header, after_header, opening, answered[len(closing) :], closing.lstrip())


def _header(asked: str, prompted: str, gap: str) -> tuple[str, str]:
    """The header, and the rest of the generation prompt.

    The arguments are what follows a user's text: at the end of a chat, at the end of a chat with a
    generation prompt, and before an answer.
    """
    prompt = prompted[shared_length(asked, prompted, 0, len(prompted)) :].lstrip()
    # An earlier turn may have only the start of the prompt.
    starts = (prompt[: unit.end()] for unit in _UNITS.finditer(prompt))
    header = max((start for start in starts if start in gap), key=len, default="")
    if not header and (tag := TAG.match(prompt)) and tag[0] in gap:
        header = tag[0]
    if not header.strip():
        # The user's turn ends with the header, as with Mistral's "[/INST]".
        end = shared_length(prompted, gap, 0, len(gap))
        start = max((tag.start() for tag in TAG.finditer(gap, 0, end)), default=0)
        header, prompt = gap[start:end], prompted[start:]
    rest = gap.rpartition(header)[2] if header else gap
    if _SPEAKER.search(rest) and not _SPEAKER.search(header):
        # The template has no proper generation prompt, so all before the text is the header.
        return header + rest, ""
    return header, prompt[len(header) :]
