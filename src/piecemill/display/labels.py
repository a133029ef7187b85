"""Converts tokens to visible text. Both the terminal view and the HTML view start from this."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from piecemill.spec import Spec, decoders
from piecemill.spec.component import BYTE_ALPHABET, ByteLevel, Metaspace
from piecemill.spec.vocabulary import Vocabulary

_BYTES = {character: byte for byte, character in enumerate(BYTE_ALPHABET)}
_BYTE_TOKEN = re.compile("<0x([0-9A-Fa-f]{2})>")
_WHITESPACE = {" ": "·", "\t": "→", "\n": "↵"}
# Letters and marks that Python calls printable, but that show nothing.
_BLANKS = re.compile("[\u034f\u115f\u1160\u2800\u3164\uffa0\ufe00-\ufe0f\U000e0100-\U000e01ef]")


class Label(NamedTuple):
    """A token as it is displayed, with placeholders for invisible and control characters."""

    id: int
    # Pairs of a text and whether it is a placeholder for whitespace, bytes or control characters.
    parts: tuple[tuple[str, bool], ...]
    special: bool
    ends_line: bool
    # Whether the token has a training label, so that it counts in the loss.
    learned: bool = False

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.parts)


class Panel(NamedTuple):
    """One model's tokens for a text."""

    model: str
    labels: Sequence[Label]
    text_bytes: int

    @property
    def bytes_a_token(self) -> str:
        return bytes_a_token(self.text_bytes, len(self.labels))

    @property
    def counts(self) -> tuple[str, int, int]:
        return self.model, len(self.labels), self.text_bytes

    @property
    def summary(self) -> str:
        learned = sum(label.learned for label in self.labels)
        share = f", {learned:,} labelled" if learned else ""
        return f"{counted(len(self.labels))}{share}, {self.bytes_a_token} bytes a token"


def bytes_a_token(text_bytes: int, tokens: int) -> str:
    """Format the mean length of a token."""
    return f"{text_bytes / tokens:.2f}" if tokens else "-"


def counted(tokens: int) -> str:
    """Format a number of tokens, such as "1,024 tokens"."""
    return f"{tokens:,} token{'' if tokens == 1 else 's'}"


def label_ids(ids: Iterable[int], vocabulary: Vocabulary) -> list[Label]:
    """The label for each id. It shows the token's text, which is normalized, not the original."""
    ids, spec = list(ids), vocabulary.spec
    added = {token.id: token.special for token in spec.added_tokens}
    decoder = _TokenDecoder(spec)
    labels = {}
    for id in set(ids):
        token = vocabulary.token(id) or ""
        text = token if id in added else decoder.read(token)
        special = added.get(id, False) or id == spec.model.unk_id
        labels[id] = Label(id, _parts(text), special, text.endswith("\n"))
    return [labels[id] for id in ids]


class _TokenDecoder:
    """Converts a vocabulary's notation for bytes and spaces (`Ġ`, `▁`, `<0x41>`) back to text."""

    def __init__(self, spec: Spec) -> None:
        steps = (*spec.normalizers, *spec.pre_tokenizers, *(spec.decoders or ()))
        self._byte_level = any(isinstance(step, ByteLevel) for step in steps)
        self._byte_tokens = getattr(spec.model, "byte_fallback", False) or any(
            isinstance(step, decoders.ByteFallback) for step in steps
        )
        self._space = next((step.replacement for step in steps if isinstance(step, Metaspace)), "▁")

    def read(self, token: str) -> str:
        """The text of one token. The bytes of an incomplete character become lone surrogates."""
        if self._byte_tokens and (match := _BYTE_TOKEN.fullmatch(token)):
            data = bytes.fromhex(match[1])
        elif self._byte_level and all(character in _BYTES for character in token):
            data = bytes(_BYTES[character] for character in token)
        else:
            return token.replace(self._space, " ")
        return data.decode(errors="surrogateescape")


def _parts(text: str) -> tuple[tuple[str, bool], ...]:
    parts = []
    for hidden, run in groupby(text, _is_hidden):
        shown = "".join(run)
        if hidden:
            shown = "".join(map(_placeholder, shown)).replace("⟩⟨", " ")
        # A leading combining mark gets a dotted circle, or it would attach to the previous token.
        carrier = "◌" if unicodedata.category(shown[0]).startswith("M") else ""
        parts.append((carrier + shown, hidden))
    return tuple(parts)


def _is_hidden(character: str) -> bool:
    return character == " " or not character.isprintable() or bool(_BLANKS.match(character))


def _placeholder(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return f"⟨{ord(character) - 0xDC00:02X}⟩"
    return _WHITESPACE.get(character) or ascii(character)[1:-1]
