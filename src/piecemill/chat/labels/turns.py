"""Finds the text that the model wrote in each of its turns.

The anchors show which text came from the assistant's own fields. The gaps between anchors hold only
the template's text, and a turn takes in part of the gap on each side:

    ...tide?<|im_end|>\\n<|im_start|>assistant\\n<think>\\nHm...Noon.<|im_end|>\\n<|im_start|>user\\n...
            '------------ prompt -------------''------ turn ------------'

The turn starts where the generation prompt would have ended, and it ends where the chat would have
ended if this had been its last message. Both are found by rendering a few messages around it.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from piecemill.chat.inputs import Message
from piecemill.chat.labels.anchors import Anchor, AnchoredChat, Rendering
from piecemill.chat.labels.framing import TAG, Framing, shared_length

_NEXT_TAG = re.compile(rf"\s*(?:{TAG.pattern})?")


class Turn(NamedTuple):
    """A stretch of the text that the model wrote for one message."""

    message: int
    start: int
    end: int


class TurnFinder:
    """Finds the turns of one chat."""

    def __init__(
        self, chat: AnchoredChat, whole: Rendering, model_messages: list[int], framing: Framing
    ) -> None:
        """`model_messages` has the numbers of the assistant's messages, in order."""
        self._chat, self._text, self._framing = chat, whole.text, framing
        self._model_messages = model_messages
        # A template may repeat a call's name beside its result. Only the first is the model's.
        self._anchors: list[Anchor] = []
        seen: dict[int, int] = {}
        for anchor in whole.anchors:
            seen[anchor.piece] = seen.get(anchor.piece, 0) + 1
            if seen[anchor.piece] <= 2 or not chat.pieces[anchor.piece].by_model:
                self._anchors.append(anchor)
        # Equal gaps are divided alike, so a long chat needs only a few more renderings. The
        # whitespace at a gap's ends is ignored, as it often comes from the texts beside it.
        self._prompts: dict[tuple[str, str], str | None] = {}
        self._closings: dict[tuple[str, bool], str] = {}

    def turns(self, has_prompt: bool) -> Iterator[Turn]:
        """The turns in order. With `has_prompt`, the text ends in a generation prompt."""
        anchors, pieces = self._anchors, self._chat.pieces
        owners = [pieces[anchor.piece][:2] for anchor in anchors]
        with_text = {message for message, by_model in owners if by_model}
        empty = [number for number in reversed(self._model_messages) if number not in with_text]
        index = done = 0
        while index <= len(anchors):
            message, by_model = owners[index] if index < len(anchors) else (None, False)
            while empty and (message is None or empty[-1] < message):
                gap_start, gap_end = self._gap_before(index)
                if turn := self._empty_turn(empty.pop(), max(gap_start, done), gap_end):
                    done = turn.end
                    yield turn
            first, index = index, index + 1
            if message is None or not by_model:
                continue
            while index < len(anchors) and owners[index] == owners[first]:
                index += 1
            # A message is interrupted where it holds a tool's result.
            resumes = first > 0 and owners[first - 1] == (message, False)
            pauses = index < len(anchors) and owners[index] == (message, False)
            start = max(self._start(message, first, resumes), done)
            is_open = has_prompt and message == len(self._chat.messages) - 1
            done = self._end(message, index, pauses, may_extend=not is_open)
            yield Turn(message, start, done)

    def _gap_before(self, index: int) -> tuple[int, int]:
        anchors = self._anchors
        start = anchors[index - 1].position if index else 0
        return start, anchors[index].position if index < len(anchors) else len(self._text)

    def _after_space(self, start: int, end: int) -> int:
        return end - len(self._text[start:end].lstrip())

    def _context(self, message: int) -> list[Message]:
        """The messages before this one, without all between the first and the previous turn."""
        numbers, messages = self._model_messages, self._chat.messages
        previous = numbers[max(bisect_left(numbers, message) - 1, 0)]
        return messages[: numbers[0]] + messages[previous:message]

    def _tail(self, messages: list[Message], prompt: bool, index: int) -> str | None:
        """What follows the anchor before `index`, and its whitespace, if these are all messages."""
        try:
            rendering = self._chat.render(messages, prompt, all_tools=False)
        except ValueError:
            return None
        piece = self._anchors[index - 1].piece if index else None
        return rendering.tail.lstrip() if rendering.last_piece == piece else None

    def _start(self, message: int, index: int, resumes: bool) -> int:
        start, end = self._gap_before(index)
        header, text = self._framing.header, self._text
        key = text[start:end].strip(), self._chat.messages[message - 1].get("role", "")
        if key not in self._prompts:
            self._prompts[key] = self._tail(self._context(message), True, index)
        prompt = None if resumes else self._prompts[key]
        # A message's own text may start with the end of the prompt, such as "<think>".
        limit = self._gap_before(index + 1)[1]
        prompt_end = self._after_space(start, end)
        prompt_end += shared_length(prompt or "", text, prompt_end, limit)
        found = text.rfind(header, start, end) if header else -1
        if found < 0 or text.find(header, start, prompt_end) >= 0:
            return end if prompt is None else prompt_end
        # The texts parted before the header, as where a template adds to the last user's message.
        has_header = prompt is not None and header in prompt
        rest = prompt.rpartition(header)[2] if prompt and has_header else self._framing.after_header
        return found + len(header) + shared_length(rest, text, found + len(header), limit)

    def _end(self, message: int, index: int, pauses: bool, may_extend: bool) -> int:
        start, end = self._gap_before(index)
        last = self._chat.messages[message]
        key = self._text[start:end].strip(), pauses
        if key not in self._closings:
            if pauses:
                last = {k: v for k, v in last.items() if k != "tool_responses"} | {"content": ""}
            tail = self._tail([*self._context(message), last], False, index)
            framing = self._framing
            closing = framing.closing if tail is None else tail.removesuffix(framing.trailer)
            # After a turn of calls, some templates go on to open the results.
            found = closing.rfind(framing.closing) if framing.closing else -1
            closing = closing if found < 0 else closing[:found] + framing.closing
            self._closings[key] = closing.rstrip()
        return self._after_closing(self._closings[key], start, end, may_extend)

    def _after_closing(self, closing: str, start: int, end: int, may_extend: bool) -> int:
        text, usual = self._text, self._framing.closing
        start = self._after_space(start, end) if closing else start
        position = start + shared_length(closing, text, start, end)
        if usual and position == start + len(closing):
            return position
        # An earlier turn can differ from a last one, as by the ids of its calls.
        last = usual or "".join(TAG.findall(closing, position - start)[-1:])
        if last and (found := text.find(last, position, end)) >= 0:
            position = found + len(last)
            if usual:
                return position
        # gpt-oss ends its last turn with another token than the others, and GLM ends it with none.
        following = _NEXT_TAG.match(text, position, end)
        return following.end() if following and may_extend else position

    def _empty_turn(self, message: int, start: int, end: int) -> Turn | None:
        """In a message with no text, the model wrote only the frame of its turn."""
        text, (header, after_header, opening, _, closing) = self._text, self._framing
        if not header or (start := text.find(header, start, end)) < 0:
            return None
        start += len(header)
        middle = start + shared_length(opening, text, start, end)
        start += shared_length(after_header, text, start, end)
        return Turn(message, start, self._after_closing(closing, max(start, middle), end, True))
