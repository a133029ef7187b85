"""Blanks out everything in a chat that could be part of a control token.

Some templates assemble a token from parts, as in `'<|' + role + '|>'`, so the token has no mark. To
tell such a token from a user's, the chat is rendered again with its punctuation replaced by "x".
Any control token that still appears is the template's own. Blanking keeps the length of each text,
and the words that the template looks for.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from jinja2 import nodes

from piecemill.chat.provenance.literals import roles_in, words_in

# The role "user" may make `<|user|>`, but a role "end" must not make `<|end|>`.
_ROLES = {"system", "developer", "user", "assistant", "model", "tool", "ipython", "observation"}
# Whitespace and the characters that JSON escapes are kept, so that lengths do not change.
_SIGNS = re.compile(r'[^\w\s"\\\0-\x1f]')
_LETTERS = re.compile(r"\w")
_EDGES = re.compile(r"^\W+|\W+$")


class Blanker:
    """Blanks chats for one template and one set of control tokens."""

    def __init__(self, tree: nodes.Template, controls: Collection[str]) -> None:
        self._words, self.roles = words_in(tree), _ROLES | roles_in(tree)
        self._controls = "\0".join(controls).lower()
        self._longest = max(map(len, controls), default=0)
        self._harmless = self._words - {_EDGES.sub("", token).lower() for token in controls}

    def variables(self, variables: dict[str, Any]) -> dict[str, Any]:
        """Blank all variables except tokens such as `eos_token` and options such as "high"."""
        messages = list(map(self._message, variables["messages"]))
        others = {
            name: self._blank(value)
            for name, value in variables.items()
            if not (type(value) is str and (value.isidentifier() or name.endswith("_token")))
            and name != "messages"
        }
        return variables | others | {"messages": messages}

    def _message(self, message: dict[Any, Any]) -> dict[Any, Any]:
        blanked = self._keeping(message, "role", self.roles)
        if isinstance(parts := message.get("content"), list):
            blanked["content"] = [
                self._keeping(part, "type", self._words)
                if type(part) is dict
                else self._blank(part)
                for part in parts
            ]
        return blanked

    def _keeping(self, row: dict[Any, Any], kind: str, known: set[str]) -> dict[Any, Any]:
        """Blank a message or a part, but keep the keys and the role or type that are known."""
        return {
            key if key in self._words else self._blank(key): value
            if key == kind and isinstance(value, str) and value in known
            else self._blank(value)
            for key, value in row.items()
        }

    def _blank(self, value: Any) -> Any:
        if type(value) is dict:
            return {self._blank(key): self._blank(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._blank, value))
        if type(value) is not str or value in self._harmless:
            return value
        text = _SIGNS.sub("x", value)
        core = value.strip()
        # A short word could complete a token, and so could non-ASCII letters once normalized.
        if len(core) <= self._longest and (core.lower() in self._controls or not core.isascii()):
            return _LETTERS.sub("x", text)
        return text
