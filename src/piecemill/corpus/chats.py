"""Encodes the chats of a corpus into samples, with labels where the output can hold them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from piecemill.base.errors import NoLabelsError
from piecemill.chat.records import is_answer
from piecemill.corpus.samples import Samples

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.tokenizer import Tokenizer

    # An array for each sample, with a row of ids and perhaps a row of labels. None stands for a
    # sample that has no label.
    EncodedChat = list[NDArray[np.int32] | None]

Turns = Literal["all", "last", "each"]


@dataclass(frozen=True)
class ChatBatchEncoder:
    """The reader calls `encode` for each chat, and `join` then combines a batch's results."""

    tok: Tokenizer
    has_labels: bool
    turns: Turns
    # These options of `encode_chat` override a record's own.
    options: dict[str, Any]

    def encode(self, messages: list[Any], options: dict[str, Any]) -> EncodedChat:
        """Encode the samples of one chat."""
        options = options | self.options
        if self.turns == "each":
            return list(self._each(messages, options)) or [None]
        if self.has_labels:
            return [self._sample(messages, self.turns, options)]
        return [np.array([self.tok.encode_chat(messages, **options)], np.int32)]

    def _each(
        self, messages: list[Any], options: dict[str, Any]
    ) -> Iterator[NDArray[np.int32] | None]:
        # These options are about the end of the whole chat.
        ending = ("add_generation_prompt", "continue_final_message")
        earlier = {name: value for name, value in options.items() if name not in ending}
        for end, message in enumerate(messages, 1):
            if is_answer(message) and 0 not in (message.get("weight"), message.get("loss_mask")):
                yield self._sample(
                    messages[:end], "last", options if end == len(messages) else earlier
                )

    def _sample(
        self, messages: list[Any], turns: Literal["all", "last"], options: dict[str, Any]
    ) -> NDArray[np.int32] | None:
        try:
            sample = self.tok.chat_sample(messages, turns=turns, **options)
        except NoLabelsError:
            return None
        return np.array([sample.input_ids, sample.labels][: 1 + self.has_labels], np.int32)

    def join(self, chats: list[EncodedChat]) -> Samples:
        """Put the samples of consecutive chats into one batch."""
        numbers = [n for n, chat in enumerate(chats) for sample in chat if sample is not None]
        samples = [sample for chat in chats for sample in chat if sample is not None]
        rows = np.concatenate([np.empty((1 + self.has_labels, 0), np.int32), *samples], axis=1)
        return Samples(
            rows[0],
            np.cumsum([0, *(sample.shape[1] for sample in samples)], dtype=np.int64),
            rows[1] if self.has_labels else None,
            np.array(numbers, np.int64),
            sum(map(len, chats)) - len(samples),
        )
