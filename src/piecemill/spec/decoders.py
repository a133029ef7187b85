"""Steps that turn a list of tokens back into text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from piecemill.spec.component import ByteLevel, Character, Component, Count, Metaspace, Replace


class WordPiece(Component, frozen=True):
    """Joins continuations and puts a space before other tokens."""

    prefix: str = "##"
    cleanup: bool = True


class BPEDecoder(Component, frozen=True):
    """Turns the end-of-word suffix into a space."""

    suffix: str = "</w>"


class CTC(Component, frozen=True):
    """Drops repeats and padding."""

    pad_token: str = "<pad>"
    word_delimiter_token: str = "|"
    cleanup: bool = True


class ByteFallback(Component, frozen=True):
    """Turns each run of `<0x41>` tokens into text, or into one U+FFFD a byte if it is not UTF-8."""


class Fuse(Component, frozen=True):
    """Joins all tokens into one."""


class Strip(Component, frozen=True):
    """Deletes up to `start` and `stop` copies of a character at each token's ends."""

    content: Character
    start: Count
    stop: Count


class SentencePiece(Component, frozen=True):
    """SentencePiece's whole decoding, so it stands alone. Not in `tokenizer.json`.

    "▁" becomes a space. In a run of byte tokens each byte that begins no valid character becomes
    U+FFFD, and a skipped special token ends the run. `Roles.unk` becomes `unk_surface` and is
    never skipped, unless that is None. While there is no text yet, a token loses one leading
    "▁": every such token, only the first that has one, or none.
    """

    strip_leading: Literal["every", "first", "none"]
    unk_surface: str | None = None
    # A character map for the whole text, which `calls/denormalizing.py` applies behind any engine.
    denormalization: bytes = b""


# What `cleanup` replaces in each token, in order.
CLEANUPS = (
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
)

JsonDecoder = (
    WordPiece | BPEDecoder | CTC | ByteFallback | Fuse | Strip | Replace | Metaspace | ByteLevel
)
Decoder = JsonDecoder | SentencePiece


def denormalization(steps: Sequence[Decoder] | None) -> bytes:
    """The character map that follows these steps, or an empty one."""
    return next((s.denormalization for s in steps or () if isinstance(s, SentencePiece)), b"")
