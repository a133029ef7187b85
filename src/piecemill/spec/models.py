"""Vocabularies and the models that cut a word into their tokens."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from msgspec import Struct

from piecemill.base.core import HAS_CORE, core
from piecemill.base.lazy import np

# The type of a large packed array. For a compiled file it is a view of the memory-mapped file, so
# processes share it.
if TYPE_CHECKING:
    Column = bytes | memoryview
else:
    Column = bytes

# An unknown character scores this much less than the least likely piece.
UNK_PENALTY = 10.0


class Kind(IntEnum):
    """How the model treats an id."""

    NORMAL = 0
    # A gap in the ids.
    ABSENT = 1
    # The token has a string, but the model never matches it in text. Byte fallback can still use
    # it.
    RESERVED = 2
    # BPE may use the token as an intermediate merge, but splits it again if it remains at the end.
    # Other models treat it as RESERVED.
    UNUSED = 3


class Vocab(Struct, frozen=True):
    """The tokens in id order, packed into flat arrays. Their strings are as in `tokenizer.json`.

    Where two ids have the same text, the model uses the later one.
    """

    # The UTF-8 of all tokens, concatenated. Token i is blob[bounds[i]:bounds[i + 1]].
    blob: Column
    # Little-endian uint32.
    bounds: Column
    # One Kind for each id.
    kinds: Column

    @classmethod
    def from_tokens(cls, tokens: Iterable[str | None], kinds: bytes | None = None) -> "Vocab":
        """Pack tokens in id order. None is a gap."""
        tokens = list(tokens)
        encoded = [(token or "").encode() for token in tokens]
        bounds = np.fromiter(accumulate(map(len, encoded), initial=0), "<u4")
        if kinds is None:
            kinds = bytes(Kind.ABSENT if token is None else Kind.NORMAL for token in tokens)
        return cls(b"".join(encoded), bounds.tobytes(), kinds)

    def __len__(self) -> int:
        return len(self.kinds)

    def token(self, id: int) -> str | None:
        """The text of one id, or None if there is no such id."""
        if not 0 <= id < len(self.kinds) or self.kinds[id] == Kind.ABSENT:
            return None
        bounds = memoryview(self.bounds).cast("I")
        return str(self.blob[bounds[id] : bounds[id + 1]], "utf-8")

    def tokens(self) -> list[str | None]:
        """Every token in id order, with None for gaps."""
        blob, absent = bytes(self.blob), int(Kind.ABSENT)
        spans = pairwise(memoryview(self.bounds).cast("I"))
        return [
            None if kind == absent else blob[start:end].decode()
            for kind, (start, end) in zip(self.kinds, spans, strict=True)
        ]

    def find(self, tokens: Iterable[str]) -> dict[str, int]:
        """Look up `tokens`, omitting missing ones. The core makes no string for the other ids."""
        wanted = {token.encode(): token for token in tokens}
        if HAS_CORE:
            return {wanted[text]: id for text, id in core.find_tokens(self, [*wanted]).items()}
        names = set(wanted.values()) - {""}
        return {token: id for id, token in enumerate(self.tokens()) if token in names}


class Unigram(Struct, frozen=True, kw_only=True, tag=True):
    """Picks the likeliest sequence of pieces (Viterbi). Adjacent unknown characters are fused."""

    vocab: Vocab
    # Little-endian float64, by id.
    scores: Column
    unk_id: int | None
    # The score of a character that is not itself a piece.
    unk_score: float
    byte_fallback: bool = False
    # Add scores as SentencePiece does: in float32, shifting the sums back to zero whenever their
    # magnitude exceeds 100,000.
    float32_sums: bool = False
    # The scores exactly as the JSON file wrote them, joined by commas. `save` writes this text
    # back, because other digits could parse to slightly different scores and so change ids.
    score_text: Column = b""


class BPE(Struct, frozen=True, kw_only=True, tag=True):
    """Repeatedly merges the best-ranked adjacent pair. On a tie, the leftmost pair wins.

    A model has either `merges` or `scores`. With `scores`, two neighbours can merge if their joined
    text is a token, and the highest score goes first. Byte fallback or the unknown token is applied
    after merging, to the characters that still have no id.
    """

    vocab: Vocab
    # Little-endian int32 rows of (left, right, merged), best first. A repeated pair has the rank
    # of its last row.
    merges: Column | None = None
    # Little-endian float64, by id.
    scores: Column | None = None
    # If there is no unknown token, a character that is not in the vocabulary is dropped.
    unk_id: int | None = None
    # Set if the file names an unknown token that its vocabulary lacks. Encoding a text that needs
    # the unknown token is then an error.
    missing_unk: str | None = None
    continuing_subword_prefix: str = ""
    end_of_word_suffix: str = ""
    fuse_unk: bool = False
    byte_fallback: bool = False
    ignore_merges: bool = False


class WordPiece(Struct, frozen=True, kw_only=True, tag=True):
    """Takes the longest piece at each step. A word that is too long or fails becomes `unk_id`."""

    vocab: Vocab
    unk_id: int | None
    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: int = 100
    # Prepended to each word, for a vocabulary that marks the first piece of a word instead of the
    # later ones. Not in `tokenizer.json`.
    word_prefix: str = ""


class WordLevel(Struct, frozen=True, kw_only=True, tag=True):
    """One id for each whole word."""

    vocab: Vocab
    unk_id: int | None


Model = Unigram | BPE | WordPiece | WordLevel
