"""The base class of pipeline components, and the components that serve in several stages."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Character = Annotated[str, Meta(min_length=1, max_length=1)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Component(Struct, frozen=True, tag=True):
    """A step of the pipeline, tagged with its class name as in `tokenizer.json`."""


class Pattern(Struct, frozen=True, omit_defaults=True):
    """A literal string or a regex in Oniguruma's syntax."""

    string: str | None = field(default=None, name="String")
    regex: str | None = field(default=None, name="Regex")
    # The Unicode version of the regex's character classes.
    unicode: Literal["16.0", "15.1"] = "16.0"

    def __post_init__(self) -> None:
        if (self.string is None) == (self.regex is None):
            raise ValueError("a pattern needs either `String` or `Regex`")


class Replace(Component, frozen=True):
    """Replaces each match: in the text as a normalizer, in each token as a decoder."""

    pattern: Pattern
    content: str


class Metaspace(Component, frozen=True):
    """As a pre-tokenizer, replaces spaces with `replacement`. As a decoder, reverses that."""

    replacement: Character = "▁"
    prepend_scheme: Literal["always", "first", "never"] = "always"
    split: bool = True


class ByteLevel(Component, frozen=True):
    """Maps each byte to a printable character. As a decoder, maps those characters back to bytes.

    Only the pre-tokenizer reads the fields.
    """

    add_prefix_space: bool = False
    trim_offsets: bool = True
    use_regex: bool = True


_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_MOVED = [byte for byte in range(256) if byte not in _PRINTABLE]
# The character that stands for each byte in a byte-level vocabulary.
BYTE_ALPHABET = "".join(chr(256 + _MOVED.index(b) if b in _MOVED else b) for b in range(256))
