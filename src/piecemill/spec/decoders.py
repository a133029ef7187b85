"""Steps that turn a list of tokens back into text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from piecemill.spec.component import ByteLevel, Character, Component, Count, Metaspace, Replace


class WordPiece(Component, frozen=True):
    """Joins a token that starts with `prefix` to the previous one. Other tokens get a space."""

    prefix: str = "##"
    cleanup: bool = True


class BPEDecoder(Component, frozen=True):
    """Turns the end-of-word suffix into a space."""

    suffix: str = "</w>"


class CTC(Component, frozen=True):
    """Collapses repeated tokens and drops padding, as CTC speech models need."""

    pad_token: str = "<pad>"
    word_delimiter_token: str = "|"
    cleanup: bool = True


class ByteFallback(Component, frozen=True):
    """Decodes each run of byte tokens such as `<0x41>` as UTF-8. An invalid byte becomes U+FFFD."""


class Fuse(Component, frozen=True):
    """Joins all tokens into one."""


class Strip(Component, frozen=True):
    """Deletes up to `start` leading and `stop` trailing copies of `content` from each token."""

    content: Character
    start: Count
    stop: Count


class SentencePiece(Component, frozen=True):
    """All of SentencePiece's decoding, so it is never combined with other decoders.

    `tokenizer.json` has no such component. It turns "▁" into a space. In a run of byte tokens, each
    byte that is not part of a valid character becomes U+FFFD, and a skipped special token ends the
    run. Unless `unk_surface` is None, the unknown token is decoded as that text and is never
    skipped.

    `strip_leading` says which tokens lose one leading "▁" while the output is still empty: every
    such token, only the first token that has one, or none.
    """

    strip_leading: Literal["every", "first", "none"]
    unk_surface: str | None = None
    # A character map (see `charsmap.py`) that is applied to the whole decoded text.
    denormalization: bytes = b""


# The replacements that `cleanup` makes in each token, in order.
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
    """The character map to apply after these decoders, or empty bytes if there is none."""
    return next((s.denormalization for s in steps or () if isinstance(s, SentencePiece)), b"")
