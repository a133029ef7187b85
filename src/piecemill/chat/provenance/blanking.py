"""A chat with nothing left in it that could be part of a control token.

Some templates put a token together, as in `'<|' + role + '|>'`, so that it has no mark. Whatever
such a template still makes of a blanked chat is its own work. Lengths stay as they are, and so do
the words that the template goes by.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from jinja2 import nodes

from piecemill.chat.provenance.literals import roles_in, words_in

# `<|user|>` may come of the role "user", but `<|end|>` must not come of a role "end".
_ROLES = {"system", "developer", "user", "assistant", "model", "tool", "ipython", "observation"}
# What JSON escapes stays, and so does whitespace, which templates trim.
_SIGNS = re.compile(r'[^\w\s"\\\0-\x1f]')
_LETTERS = re.compile(r"\w")
_EDGES = re.compile(r"^\W+|\W+$")


class Blanker:
    """For one template and its vocabulary's control tokens."""

    def __init__(self, tree: nodes.Template, controls: Collection[str]) -> None:
        self._words, self.roles = words_in(tree), _ROLES | roles_in(tree)
        self._controls = "\0".join(controls).lower()
        self._longest = max(map(len, controls), default=0)
        self._harmless = self._words - {_EDGES.sub("", token).lower() for token in controls}

    def variables(self, variables: dict[str, Any]) -> dict[str, Any]:
        """A template's variables, blanked but for tokens' names and options such as "high"."""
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
        """A message or a part of one, with the keys and the kind that the template knows."""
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
        # Other letters may become a token's when they are normalized.
        if len(core) <= self._longest and (core.lower() in self._controls or not core.isascii()):
            return _LETTERS.sub("x", text)
        return text
