"""Steps that cut normalized text into words."""

from typing import Annotated, Literal

from msgspec import Meta

from piecemill.spec.component import ByteLevel, Character, Component, Metaspace, Pattern

Behavior = Literal["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


class Split(Component, frozen=True):
    """Splits at a pattern's matches. With `invert`, the text between matches is the delimiter."""

    pattern: Pattern
    behavior: Behavior = "Isolated"
    invert: bool = False


class BertPreTokenizer(Component, frozen=True):
    """Drops whitespace and isolates punctuation."""


class Whitespace(Component, frozen=True):
    """Keeps runs of word characters and runs of other non-space characters."""


class WhitespaceSplit(Component, frozen=True):
    """Splits at whitespace, and drops the whitespace."""


class CharDelimiterSplit(Component, frozen=True):
    """Splits at one character, and drops that character."""

    delimiter: Character


class Punctuation(Component, frozen=True):
    """Cuts at punctuation."""

    behavior: Behavior = "Isolated"


class Digits(Component, frozen=True):
    """Isolates numbers, or each digit."""

    individual_digits: bool


class FixedLength(Component, frozen=True):
    """Cuts every `length` characters."""

    length: Annotated[int, Meta(ge=1, lt=2**31)] = 5


class UnicodeScripts(Component, frozen=True):
    """Cuts where the script changes."""


PreTokenizer = (
    Split
    | BertPreTokenizer
    | Whitespace
    | WhitespaceSplit
    | CharDelimiterSplit
    | Punctuation
    | Digits
    | FixedLength
    | UnicodeScripts
    | Metaspace
    | ByteLevel
)
