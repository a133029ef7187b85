"""Random chats with a unique word in every field, so that each word shows where its field went."""

import json
import re

from chats import TOOLS, call, parts, say

WORD = re.compile(r"[MOR]\d+w")
# Text that a template or a search for its tags could trip over.
AFFIXES = ["", "", "", " ", "\n", ".", " OK", ' "é" ', "[OK]", "<b>", " assistant", "\\", "{}"]


class RandomChat:
    """Words start with M if the model wrote them, R in its reasoning, and O otherwise.

    Attributes:
        words: For each message, its words.
    """

    def __init__(self, rng, tools=False, reasoning=False, odd_forms=False):
        self.rng, self.odd_forms, self.messages, self.words = rng, odd_forms, [], [[]]
        self.count, self.options = 0, {"tools": TOOLS} if tools else {}
        if rng.random() < 0.5:
            self.add(
                say(rng.choice(["system", "developer"]) if odd_forms else "system", self.text("O"))
            )
        for _ in range(rng.randint(1, 3)):
            self.add(say("user", self.content("O")))
            for _ in range(rng.randint(0, 2) if tools else 0):
                self.add_call(reasoning)
            self.add_answer(say("assistant", self.content("M")), reasoning)

    def add(self, message):
        self.messages.append(message)
        self.words.append([])

    def text(self, kind):
        self.count += 1
        self.words[-1].append(word := f"{kind}{self.count}w")
        return self.rng.choice(AFFIXES) + word + self.rng.choice(AFFIXES)

    def content(self, kind):
        in_parts = self.odd_forms and self.rng.random() < 0.5
        return parts(self.text(kind), self.text(kind)) if in_parts else self.text(kind)

    def add_answer(self, message, reasoning):
        if reasoning and self.rng.random() < 0.5:
            if self.rng.random() < 0.3 and isinstance(message["content"], str):
                message["content"] = f"<think>\n{self.text('R')}\n</think>\n\n{message['content']}"
            else:
                message["reasoning_content"] = self.text("R")
        self.add(message)

    def add_call(self, reasoning):
        arguments = self.rng.choice(
            [
                lambda: {"query": self.text("M")},
                lambda: {"query": self.text("M"), "limit": self.count},
                lambda: {"person": {"role": "user", "content": self.text("M")}, "role": "admin"},
                dict,
            ]
        )()
        if self.odd_forms and self.rng.random() < 0.5:
            arguments = json.dumps(arguments)
        id, content = f"call{len(self.messages):05}", None if self.odd_forms else ""
        self.add_answer(say("assistant", content, tool_calls=[call(arguments, id=id)]), reasoning)
        self.add(say("tool", self.content("O"), tool_call_id=id, name="tides"))

    def models_words(self, text):
        """The words that should have labels, given the rendered text."""
        shown, wanted = set(WORD.findall(text)), set()
        for words in self.words:
            if all(word in shown for word in words if word[0] == "R"):
                wanted.update(word for word in words if word[0] != "O")
        return wanted
