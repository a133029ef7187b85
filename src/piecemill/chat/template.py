"""Caches the analysis of one chat template on one tokenizer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from jinja2 import meta

from piecemill.calls.runtime import Runtime
from piecemill.chat.adapting import Adapter
from piecemill.chat.inputs import Chat
from piecemill.chat.labels.framing import Framing, find_framing
from piecemill.chat.provenance.encoding import ChatEncoder
from piecemill.chat.provenance.literals import words_in
from piecemill.chat.rendering import blaming_template, sandbox

_MOST_KEPT = 64
_DATA = ("messages", "tools", "documents")
_Value = TypeVar("_Value")
# transformers' options for what it does after rendering, and what to use here instead.
_HINTS = {
    "tokenize": "render_chat gives the text and encode_chat the ids",
    "padding": "piecemill.collate pads samples",
    "truncation": "fit_chat shortens a chat, and Sample.split cuts a sample",
    "max_length": "fit_chat shortens a chat, and Sample.split cuts a sample",
    "return_tensors": "piecemill.collate makes arrays of samples",
    "return_dict": "encode_chat gives a list of ids",
    "return_assistant_tokens_mask": "chat_sample gives labels",
    "parse_special": "only encode_chat, chat_sample and fit_chat take it",
    "messages": "they are the first argument",
}
_UNREAD = "the chat template does not read it. To pass it anyway, use chat_template_kwargs"


def remembered(table: dict[Any, _Value], key: Hashable, make: Callable[[], _Value]) -> _Value:
    """`table[key]`, made on first use. The table is emptied when it grows large."""
    if (found := table.get(key)) is None:
        if len(table) >= _MOST_KEPT:
            table.clear()
        found = table[key] = make()
    return found


class ChatTemplate:
    """Holds no reference to the tokenizer's runtime, which would keep it alive.

    Attributes:
        words: The names and words in the template's text, among them the roles that it knows.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        tree = blaming_template(sandbox().parse, source)
        self.words = blaming_template(words_in, tree)
        self._variables: set[str] | None = None
        self._encoder: ChatEncoder | None = None
        self._adapters: dict[Hashable, Adapter] = {}
        self._framings: dict[Hashable, Framing] = {}

    def check_keywords(self, keywords: Mapping[str, Any]) -> None:
        """Refuse a keyword that the template does not read, which is most likely misspelt."""
        for name in keywords:
            if name.endswith("_token"):
                continue
            if self._variables is None:
                tree = sandbox().parse(self._source)
                self._variables = blaming_template(meta.find_undeclared_variables, tree)
            if name in _HINTS or name not in self._variables:
                raise TypeError(f"unknown option {name!r}; {_HINTS.get(name, _UNREAD)}")

    def encoder(self, runtime: Runtime) -> ChatEncoder:
        self._encoder = self._encoder or ChatEncoder(runtime, self._source)
        return self._encoder

    def adapter(self, chat: Chat) -> Adapter:
        return remembered(self._adapters, _settings(chat), lambda: Adapter(chat, self.words))

    def framing(self, chat: Chat, role: str) -> Framing:
        """How the template frames the turns of `role`, which is its name for the assistant."""

        def find() -> Framing:
            messages = [{"role": speaker, "content": "Hi"} for speaker in ("user", role) * 2]
            made_up = chat.having(messages=messages, documents=None)
            self.adapter(chat).reshape(made_up)
            return find_framing(made_up, role)

        return remembered(self._framings, (role, _settings(chat)), find)


def _settings(chat: Chat) -> Hashable:
    """A cache key for the variables that a template may branch on.

    Settings count by their value. For the chat's own data, the key says only whether there is any.
    """
    return tuple(
        [
            (name, bool(value) if name in _DATA or callable(value) else repr(value))
            for name, value in chat.variables.items()
            if name in _DATA or name in chat.source
        ]
    )
