"""Steps that rewrite the text between added tokens."""

from __future__ import annotations

from typing import Literal

from piecemill.spec.component import ByteLevel, Component, Replace


class NFC(Component, frozen=True):
    """Unicode canonical composition."""


class NFD(Component, frozen=True):
    """Unicode canonical decomposition."""


class NFKC(Component, frozen=True):
    """Unicode compatibility composition."""


class NFKD(Component, frozen=True):
    """Unicode compatibility decomposition."""


class Lowercase(Component, frozen=True):
    """Lower case, one character at a time."""


class StripAccents(Component, frozen=True):
    """Deletes combining marks."""


class Nmt(Component, frozen=True):
    """Deletes control characters and turns unusual spaces into plain ones."""


class BertNormalizer(Component, frozen=True):
    """BERT's normalizer. If `strip_accents` is None, it takes the value of `lowercase`."""

    clean_text: bool = True
    handle_chinese_chars: bool = True
    strip_accents: bool | None = None
    lowercase: bool = True


class Precompiled(Component, frozen=True):
    """A SentencePiece character map applied as `tokenizers` does, by grapheme."""

    precompiled_charsmap: bytes


class Strip(Component, frozen=True):
    """Deletes whitespace at the ends."""

    strip_left: bool
    strip_right: bool


# Which stretches of text get a prefix or a suffix. "nonblank" means those with a character other
# than U+0020. "first" means only the start of the whole text, not a stretch after an added token,
# and is valid only for the first normalizer.
When = Literal["nonempty", "nonblank", "always", "first"]


class Prepend(Component, frozen=True, omit_defaults=True):
    """Adds a prefix to the text."""

    prepend: str
    when: When = "nonempty"


class Append(Component, frozen=True):
    """Adds a suffix to the text. Not in `tokenizer.json`."""

    append: str
    when: When = "nonempty"


class Trim(Component, frozen=True):
    """Deletes the given characters at each end. Not in `tokenizer.json`."""

    left: str = ""
    right: str = ""


class LongestMatchMap(Component, frozen=True):
    """A SentencePiece character map applied by longest match. Not in `tokenizer.json`."""

    charsmap: bytes
    # Strings that are copied unchanged. They are matched before the map's keys.
    protected: tuple[str, ...] = ()


class MapCharacters(Component, frozen=True):
    """Rewrites single characters by table. Not in `tokenizer.json`.

    `deleted` and `padded` hold inclusive ranges of code points. A character in `deleted` is
    removed. Any other is replaced if it is in `replaced`, and then gets a space on each side if the
    original character is in `padded`.
    """

    deleted: tuple[tuple[int, int], ...] = ()
    replaced: tuple[tuple[int, str], ...] = ()
    padded: tuple[tuple[int, int], ...] = ()


JsonNormalizer = (
    NFC
    | NFD
    | NFKC
    | NFKD
    | Lowercase
    | StripAccents
    | Nmt
    | BertNormalizer
    | Precompiled
    | Strip
    | Prepend
    | Replace
    | ByteLevel
)
Normalizer = JsonNormalizer | Append | Trim | LongestMatchMap | MapCharacters
