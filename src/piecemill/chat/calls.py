"""The chat methods of `Tokenizer`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from piecemill.budgets.samples import IGNORED, Sample
from piecemill.chat import rendering
from piecemill.chat.inputs import Chat, choose_template, prepare
from piecemill.chat.labels.spans import Framing, find_framing, labelled_spans
from piecemill.chat.options import ChatOptions
from piecemill.chat.provenance.encoding import ChatEncoder
from piecemill.spec.controls import template_tokens

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.calls.runtime import Runtime
    from piecemill.rows.engine import Aligned

_MOST_KEPT = 64
# What differs from chat to chat, and bears on how a turn is framed only by being there.
_PER_CHAT = ("messages", "tools", "documents", "strftime_now", "add_generation_prompt")


class _Kept:
    """What is worked out once for a tokenizer. Nothing here leads back to its runtime."""

    def __init__(self, runtime: Runtime) -> None:
        self.tokens = template_tokens(runtime.spec)
        self.encoders: dict[str, ChatEncoder] = {}
        self.framings: dict[tuple[str, str], Framing] = {}


_KEPT: WeakKeyDictionary[Runtime, _Kept] = WeakKeyDictionary()


def _kept(runtime: Runtime) -> _Kept:
    return _KEPT.get(runtime) or _KEPT.setdefault(runtime, _Kept(runtime))


def _remembered(table: dict[Any, Any], key: object, make: Any, *arguments: Any) -> Any:
    if (found := table.get(key)) is None:
        if len(table) >= _MOST_KEPT:
            table.clear()
        found = table[key] = make(*arguments)
    return found


def _chat(runtime: Runtime, messages: Any, options: ChatOptions) -> Chat:
    tools, documents, prompt, unfinished, asked, variables = options
    source = choose_template(runtime.spec, asked, tools is not None)
    variables = _kept(runtime).tokens | variables
    return prepare(source, messages, tools, documents, prompt, unfinished, **variables)


def _encoder(runtime: Runtime, chat: Chat) -> ChatEncoder:
    encoders = _kept(runtime).encoders
    encoder: ChatEncoder = _remembered(encoders, chat.source, ChatEncoder, runtime, chat.source)
    return encoder


def render_chat(runtime: Runtime, messages: Any, options: ChatOptions) -> str:
    """`Tokenizer.render_chat`."""
    return rendering.render(_chat(runtime, messages, options))


def encode_chat(
    runtime: Runtime, messages: Any, parse_special: Any, options: ChatOptions
) -> list[int]:
    """`Tokenizer.encode_chat`."""
    chat = _chat(runtime, messages, options)
    return _encoder(runtime, chat).ids(runtime, chat, parse_special)


def labelled(
    runtime: Runtime, messages: Any, parse_special: Any, options: ChatOptions
) -> tuple[str, Aligned, NDArray[np.bool_]]:
    """A chat's text, its tokens, and for each token whether it has a label."""
    chat = _chat(runtime, messages, options)
    whole = rendering.whole_text(chat)
    aligned = _encoder(runtime, chat).aligned(runtime, chat, whole, parse_special)
    rows = chat.variables.items()
    settings = repr([(name, bool(value) if name in _PER_CHAT else value) for name, value in rows])
    framing = _remembered(_kept(runtime).framings, (chat.source, settings), find_framing, chat)
    spans = np.array([(0, 0), *labelled_spans(chat, whole, framing)])
    # A token has a label if any of its text has one, so that a turn's first word keeps its space.
    starts, ends = aligned.offsets.T
    nearest = np.searchsorted(spans[:, 0], np.maximum(ends, starts + 1)) - 1
    return chat.cut(whole), aligned, starts < spans[nearest, 1]


def chat_sample(
    runtime: Runtime, messages: Any, parse_special: Any, options: ChatOptions
) -> Sample:
    """`Tokenizer.chat_sample`."""
    _, aligned, has_label = labelled(runtime, messages, parse_special, options)
    return Sample(aligned.ids, np.where(has_label, aligned.ids, IGNORED), has_label)
