"""Encodes a chat so that only the template, or the model in its own turns, makes control ids.

The usual case takes one rendering. The template runs with its control tokens marked (`marks.py`),
and if the text has exactly as many control tokens as marks, the messages contain none, so the text
is encoded whole. Otherwise the engine is told the exact spans in which a control token may match.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import nodes
from msgspec.structs import replace

from piecemill.calls.encoding import one
from piecemill.calls.options import Options
from piecemill.calls.runtime import Runtime
from piecemill.calls.texts import check_text
from piecemill.chat.inputs import REASONING, Chat
from piecemill.chat.provenance.blanking import Blanker
from piecemill.chat.provenance.literals import Marker, texts_in
from piecemill.chat.provenance.marks import (
    MarkAwareSandbox,
    Marks,
    any_of,
    by_opener,
    count,
    holds_escaped_mark,
    may_displace,
    unescape_marks,
)
from piecemill.chat.provenance.roles import find_role_tokens, mark_role_token
from piecemill.chat.rendering import blaming_template, sandbox, whole_text
from piecemill.chat.rendering.sandbox import run
from piecemill.rows.plan import Plan, SpecialSpan
from piecemill.spec.controls import control_ids, token_names, with_controls
from piecemill.spec.normalizers import NFC, NFKC
from piecemill.spec.vocabulary import Vocabulary

if TYPE_CHECKING:
    from piecemill.rows.engine import Aligned

# Fields of an assistant's message that the model did not write.
_NOT_THE_MODELS = {"role", "name", "tool_responses"}
# NFC composes this character with a bracket: ">" and it become "≯". No other character does that.
_SLASH = "\u0338"
_PROSE = {"content", *REASONING}
# An opener is the first character of a control token. With more different openers than this,
# counting control tokens in the text is slower than counting their ids.
_FEW_OPENERS = 3
_EVERY_TOKEN = Options(add_special_tokens=False, parse_special=True)


class ChatEncoder:
    """Encodes the chats of one template with one vocabulary."""

    def __init__(self, runtime: Runtime, source: str) -> None:
        # A template that is passed to the call defines control tokens, as the model's own does.
        spec = with_controls(replace(runtime.spec, chat_templates=(("default", source),)))
        vocabulary = Vocabulary(spec, runtime.vocabulary)
        self._own_runtime = None
        if spec.added_tokens != runtime.spec.added_tokens:
            self._own_runtime = Runtime(vocabulary, runtime.backend, runtime.threads, runtime)
        controls = {token.content: token for token in spec.added_tokens if token.special}
        self._ids = {text: token.id for text, token in controls.items()}
        self._texts = {id: text for text, id in self._ids.items()}
        self._is_control = np.zeros(vocabulary.size, bool)
        self._is_control[control_ids(spec)] = True

        tree = blaming_template(sandbox().parse, source)
        spelled = "\0".join(blaming_template(texts_in, tree))
        self._blanker = Blanker(tree, controls)
        visible = [text for text, token in controls.items() if token.visible]
        named = controls.keys() & token_names(spec).values()
        markable = {*(text for text in controls if text in spelled), *visible, *named}
        escapes = tree.find(nodes.EvalContextModifier) is not None
        role_tokens = (
            []
            if escapes
            else blaming_template(find_role_tokens, tree, controls, self._blanker.roles)
        )
        markable.update(token for role_token in role_tokens for token in role_token.tokens.values())
        self._visible = re.compile(any_of(visible))
        self._visible_openers = {text[0] for text in visible}
        self._marks = Marks(markable)
        self._sandbox = aware = MarkAwareSandbox(self._marks)
        for role_token in role_tokens:
            mark_role_token(role_token, self._marks)
        blaming_template(Marker(self._marks).visit, tree)
        self._template = blaming_template(aware.build, tree)
        # Counting is not enough if a user's text can keep one of the template's tokens from
        # matching, since the user could then make up the count with a forged one.
        only_forms = all(isinstance(step, NFC | NFKC) for step in spec.normalizers)
        normalized = [text for text in markable if controls[text].normalized and spec.normalizers]
        self._may_compose = bool(normalized)
        may_not_match = any(controls[text].single_word for text in markable) or not all(
            only_forms and text.isascii() and text[-1] in ">]" for text in normalized
        )
        # A mark is not trimmed, lower-cased or escaped as the character that it replaces would be.
        are_inert = not any(c.isspace() or c.isalnum() or c in '"\\' for c in self._marks.of)
        may_differ = may_not_match or escapes or may_displace(markable, controls)
        self._has_fast_path = are_inert and not may_differ
        # Control tokens can be counted in the text unless a normalizer or the model can make one.
        may_hide = min(control_ids(spec), default=0) < len(spec.model.vocab) or (
            spec.normalizers and any(token.normalized for token in controls.values())
        )
        may_count = not may_hide and len({text[0] for text in controls}) <= _FEW_OPENERS
        self._spellings = by_opener(controls) if may_count else None

    def ids(self, runtime: Runtime, chat: Chat, parse_special: Any) -> list[int]:
        """The chat's ids."""
        runtime = self._own_runtime or runtime
        everything = runtime.bind(False, _EVERY_TOKEN).encoder
        if parse_special is not False and _plan(runtime, parse_special).specials is None:
            return one(everything.encode, chat.cut(whole_text(chat)), None)
        if self._has_fast_path and (marked := self._marked_unchecked(chat)) is not None:
            whole = self._marks.remove(marked)
            text = chat.cut(whole)
            marks = self._marks.count(marked, len(text))
            del marked  # The ids can reuse its memory, which is faster than fresh pages.
            # If there are no more control ids than marks, the messages made none.
            if self._count_controls(everything, text) == marks and not (
                self._may_compose and _SLASH in text
            ):
                # The core caches an int for each id, so this is faster than an array's `tolist`.
                return one(everything.encode, text, None)
        else:
            whole = whole_text(chat)
        exact: list[int] = self.aligned(runtime, chat, whole, parse_special).ids.tolist()
        return exact

    def _count_controls(self, encoder: Any, text: str) -> int:
        if self._spellings is not None:
            return count(self._spellings, text, len(text))
        ids = one(encoder.encode_array, text, None)
        return int(np.count_nonzero(self._is_control.take(ids)))

    def aligned(self, runtime: Runtime, chat: Chat, whole: str, parse_special: Any) -> Aligned:
        """The chat's ids and their offsets, given its `whole_text`."""
        runtime = self._own_runtime or runtime
        text, plan = chat.cut(whole), _plan(runtime, parse_special)
        check_text("the chat", text)
        aligned = _read_all(runtime, text)
        if plan.specials is None:
            return aligned
        # This is None if the template rewrites its own tokens, as by escaping them.
        with_marks = self._marked(chat, whole)
        marked = (with_marks or whole)[: len(text)]
        unmarked = self._unmarked(aligned, marked)
        if not (
            unmarked := [span for span in unmarked if not plan.specials >= (span.ids or set())]
        ):
            return aligned
        spans = self._assembled(runtime, chat, bool(with_marks), text, unmarked)
        taken = {span.start for span in spans}
        for start, end in self._marks.spans(marked):
            if start in taken:
                continue
            id = self._ids[text[start:end]]
            # After normalization, a special token may start with the space before it.
            spans.append(
                SpecialSpan(start - (text[start - 1 : start] == " "), end, frozenset([id]))
            )
        plan = plan._replace(special_spans=tuple(sorted(spans)), trim_offsets=False)
        return runtime.engine.encoder(plan).encode_aligned(text, None)

    def _unmarked(self, aligned: Aligned, marked: str) -> list[SpecialSpan]:
        """The control tokens that have no mark."""
        places = np.flatnonzero(self._is_control.take(aligned.ids))
        rows = zip(aligned.ids[places].tolist(), aligned.offsets[places].tolist(), strict=True)
        return [
            SpecialSpan(start, end, frozenset([id]))
            for id, (start, end) in rows
            if not self._marks.has(marked[start:end], self._texts.get(id))
        ]

    def _assembled(
        self, runtime: Runtime, chat: Chat, use_marks: bool, text: str, unmarked: list[SpecialSpan]
    ) -> list[SpecialSpan]:
        """The unmarked control tokens that the template assembled itself. See `blanking.py`."""
        try:
            if use_marks:
                blanked = self._blanker.variables(self._variables(chat))
                marked = blaming_template(run, self._template, blanked)
            else:
                marked = whole_text(Chat(chat.source, self._blanker.variables(chat.variables)))
            marked = chat._replace(unfinished=chat.unfinished and "").cut(marked)
        except (ValueError, RecursionError):
            return []
        own = self._unmarked(_read_all(runtime, self._marks.remove(marked)), marked)
        own = [span for span in own if runtime.spec.model.unk_id not in (span.ids or ())]
        if len(marked) == len(text) or not own:
            return list(set(own).intersection(unmarked))
        if [span.ids for span in own] == [span.ids for span in unmarked]:
            return unmarked
        raise ValueError(
            "the chat template puts control tokens together from parts, and here they cannot be "
            "told from those in the messages; parse_special=True reads them all"
        )

    def _variables(self, chat: Chat) -> dict[str, Any]:
        return {
            name: self._marks.put(value)
            if name.endswith("_token") and type(value) is str
            else value
            for name, value in chat.variables.items()
        }

    def _marked_unchecked(self, chat: Chat) -> str | None:
        """Render once with marks. Returns None if the marks may have changed the text."""
        variables, before = self._variables(chat), self._sandbox.last_ambiguity
        variables["messages"] = self._mark_fields(variables["messages"], _PROSE)
        try:
            marked = blaming_template(run, self._template, variables)
        except ValueError as error:
            if self._sandbox.last_ambiguity is before and self._marks.remove(str(error)) == str(
                error
            ):
                raise
            return None
        return (
            marked
            if self._sandbox.last_ambiguity is before and not holds_escaped_mark(marked)
            else None
        )

    def _marked(self, chat: Chat, whole: str) -> str | None:
        """Render `whole` again with a mark on each genuine control token, if that is possible."""
        variables, given = self._variables(chat), chat.variables["messages"]
        every_field = {key for message in given for key in message} - _NOT_THE_MODELS
        # A template that escapes a list or a tool call's arguments, and then searches the result,
        # acts differently on a mark. So each attempt marks fewer fields.
        for fields, only_strings in (
            (every_field, False),
            (_PROSE, False),
            (_PROSE, True),
            ((), True),
        ):
            messages = self._mark_fields(given, fields, only_strings)
            with suppress(ValueError):
                marked = blaming_template(run, self._template, variables | {"messages": messages})
                # A user who types such an escape gains nothing, as the texts then differ.
                for candidate in (marked, unescape_marks(marked)):
                    if self._marks.remove(candidate) == whole:
                        return candidate
        return None

    def _mark_fields(
        self, messages: list[Any], fields: Collection[str], only_strings: bool = False
    ) -> list[Any]:
        """Mark the control tokens that a model may write, in these fields of its own messages."""
        if not self._visible_openers:
            return messages
        marked = list(messages)
        for number, message in enumerate(messages):
            if message.get("role") == "assistant":
                for key, value in message.items():
                    is_wanted = key in fields and (type(value) is str or not only_strings)
                    if is_wanted and (changed := self._mark_visible(value)) is not value:
                        marked[number] = marked[number] | {key: changed}
        return marked

    def _mark_visible(self, value: Any) -> Any:
        if type(value) is str:
            for opener in self._visible_openers:
                if opener in value:
                    return self._marks.put(value, self._visible)
            return value
        if type(value) is dict:
            return {key: self._mark_visible(item) for key, item in value.items()}
        return list(map(self._mark_visible, value)) if type(value) is list else value


def _read_all(runtime: Runtime, text: str) -> Aligned:
    plan = _plan(runtime, True)._replace(trim_offsets=False)
    return runtime.engine.encoder(plan).encode_aligned(text, None)


def _plan(runtime: Runtime, parse_special: Any) -> Plan:
    return runtime.bind(False, Options(False, parse_special=parse_special)).plan
