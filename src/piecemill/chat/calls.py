"""The chat methods of `Tokenizer`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from piecemill.base.arguments import choice, flag, integer
from piecemill.base.errors import NoLabelsError
from piecemill.budgets.samples import IGNORED, Sample
from piecemill.calls.encoding import one
from piecemill.calls.options import Options
from piecemill.chat import fitting, rendering
from piecemill.chat.copying import plain_rows
from piecemill.chat.inputs import Chat, choose_template, copy_chat, leave_open
from piecemill.chat.labels import labelled_spans, model_messages
from piecemill.chat.options import ChatOptions
from piecemill.chat.template import ChatTemplate, remembered
from piecemill.spec.controls import template_tokens

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.calls.runtime import Runtime
    from piecemill.rows.engine import Aligned

# For each tokenizer, its `bos_token` and the like, and its templates by their text.
_KEPT: WeakKeyDictionary[Runtime, tuple[dict[str, str], dict[str, ChatTemplate]]]
_KEPT = WeakKeyDictionary()


def _request_variables(given: object) -> dict[str, Any]:
    """`chat_template_kwargs`. It often comes from a request, so it may bring no code or tokens."""
    if not isinstance(given, Mapping):
        raise TypeError(f"chat_template_kwargs must be a dict, not {type(given).__name__}")
    for name in given:
        is_reserved = name in ("chat_template", "parse_special", "self", "messages")
        if is_reserved or not isinstance(name, str) or name.endswith("_token"):
            raise ValueError(f"chat_template_kwargs cannot set {name!r}")
    return dict(given)


def _chat(runtime: Runtime, messages: Any, options: ChatOptions) -> tuple[ChatTemplate, Chat]:
    keywords, tools, documents, prompt, unfinished, asked, requested, adapt = options
    variables = {} if requested is None else _request_variables(requested)
    unfinished = variables.pop("continue_final_message", False) or unfinished
    for name, value in (("tools", tools), ("documents", documents)):
        if value is not None:
            variables[name] = value
    if prompt:
        variables["add_generation_prompt"] = prompt
    source = choose_template(runtime.spec, asked, variables.get("tools") is not None)
    if (kept := _KEPT.get(runtime)) is None:
        kept = _KEPT[runtime] = template_tokens(runtime.spec), {}
    template = remembered(kept[1], source, lambda: ChatTemplate(source))
    template.check_keywords(keywords)
    adapt = adapt is True or flag("adapt", adapt)
    chat = copy_chat(source, messages, {**kept[0], **variables, **keywords}, adapt)
    if adapt:
        template.adapter(chat).adapt(chat)
    return template, leave_open(chat, unfinished)


def render_chat(runtime: Runtime, messages: Any, options: ChatOptions) -> str:
    """`Tokenizer.render_chat`."""
    return rendering.render(_chat(runtime, messages, options)[1])


def encode_chat(
    runtime: Runtime, messages: Any, parse_special: Any, options: ChatOptions
) -> list[int]:
    """`Tokenizer.encode_chat`."""
    template, chat = _chat(runtime, messages, options)
    return template.encoder(runtime).ids(runtime, chat, parse_special)


def labelled(
    runtime: Runtime, messages: Any, parse_special: Any, options: ChatOptions, turns: str = "all"
) -> tuple[str, Aligned, NDArray[np.bool_]]:
    """A chat's text, its tokens, and for each token whether it has a label."""
    choice("turns", turns, ("all", "last"))
    template, chat = _chat(runtime, messages, options)
    whole = rendering.whole_text(chat)
    aligned = template.encoder(runtime).aligned(runtime, chat, whole, parse_special)
    has_label = np.zeros(len(aligned.ids), bool)
    if numbers := model_messages(chat, template.words):
        framing = template.framing(chat, chat.messages[numbers[0]]["role"])
        starts, ends = np.ascontiguousarray(aligned.offsets.T)
        spans = labelled_spans(chat, whole, numbers, framing, turns == "last")
        bounds = np.array(spans, starts.dtype).reshape(-1, 2).T
        # A token has a label if any of its text has one, so a turn's first word keeps its space.
        firsts = np.maximum(ends, starts + 1).searchsorted(bounds[0], "right").tolist()
        lasts = starts.searchsorted(bounds[1]).tolist()
        for (start, _), first, last in zip(spans, firsts, lasts, strict=True):
            # But the header's last token gets none for swallowing the whitespace after it.
            if first < last and whole[starts[first] : start].strip():
                first += not whole[start : ends[first]].strip()
            has_label[first:last] = True
    return chat.cut(whole), aligned, has_label


def chat_sample(
    runtime: Runtime, messages: Any, parse_special: Any, options: ChatOptions, turns: str
) -> Sample:
    """`Tokenizer.chat_sample`."""
    _, aligned, has_label = labelled(runtime, messages, parse_special, options, turns)
    if not has_label.any():
        raise NoLabelsError(
            "the sample has no labels: the chat has no assistant's turn, or each has a weight of 0 "
            "or reasoning that the chat template removes"
        )
    return Sample(aligned.ids, np.where(has_label, aligned.ids, IGNORED), has_label)


def fit_chat(
    runtime: Runtime,
    messages: Any,
    max_length: int,
    cut: int | None,
    parse_special: Any,
    options: ChatOptions,
) -> list[Any]:
    """`Tokenizer.fit_chat`."""
    max_length = integer("max_length", max_length, 1)
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise TypeError(f"messages must be a list of dicts, not {type(messages).__name__}")
    rows = list(map(fitting.reusable, messages))
    if cut is not None and rows:
        cut = integer("cut", cut, -len(rows), len(rows) - 1) % len(rows)
    # The chat is counted many times, which would use up an iterator.
    for name in ("tools", "documents"):
        if (given := getattr(options, name)) is not None:
            copy: Any = plain_rows(name, given, bool(options.adapt))
            options = options._replace(**{name: copy})

    def count(chat: list[Any]) -> int:
        return len(encode_chat(runtime, chat, parse_special, options))

    def token_ends(text: str) -> list[int]:
        encoder = runtime.bind(False, Options(add_special_tokens=False)).encoder
        return sorted(set(one(encoder.encode_aligned, text, None).offsets[:, 1].tolist()) - {0})

    return fitting.fit(rows, max_length, cut, count, token_ends)
