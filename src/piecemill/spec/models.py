"""Vocabularies and the models that cut a word into their tokens."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from msgspec import Struct

from piecemill.base.lazy import np

# A large field. That of a compiled file is a view of the file, which processes share.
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
    # Has a name, but the model never matches it in text. Byte fallback still finds it.
    RESERVED = 2
    # BPE merges through it and then splits it again. To other models it is RESERVED.
    UNUSED = 3


class Vocab(Struct, frozen=True):
    """Tokens by id, in columns, spelled as `tokenizer.json` spells them.

    Where two ids have the same text, the model uses the later one.
    """

    # UTF-8. Token i is blob[bounds[i]:bounds[i + 1]].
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
        """The ids of those of `tokens` that are here, without making a string for every id."""
        wanted = {token.encode(): token for token in tokens}
        blob, bounds = bytes(self.blob), np.frombuffer(self.bounds, "<u4")
        # Length and first byte leave few candidates.
        lengths, initials = np.zeros(256, bool), np.zeros(256, bool)
        lengths[[min(len(token), 255) for token in wanted]] = True
        initials[[token[0] for token in wanted if token]] = True
        ids = np.flatnonzero(lengths[np.minimum(np.diff(bounds), 255)])
        ids = ids[initials[np.frombuffer(blob + b"\0", np.uint8)[bounds[ids]]]]
        spans = zip(ids.tolist(), bounds[ids].tolist(), bounds[ids + 1].tolist(), strict=True)
        return {wanted[text]: id for id, start, end in spans if (text := blob[start:end]) in wanted}


class Unigram(Struct, frozen=True, kw_only=True, tag=True):
    """The likeliest sequence of pieces, by Viterbi. Unknown characters fuse."""

    vocab: Vocab
    # Little-endian float64, by id.
    scores: Column
    unk_id: int | None
    # What a character scores that no one-character piece matches.
    unk_score: float
    byte_fallback: bool = False
    # Sum as SentencePiece does: in float32, rebased whenever a position's score passes 100,000.
    float32_sums: bool = False
    # The scores as a JSON file wrote them, joined by commas, so that saving changes no id.
    score_text: Column = b""


class BPE(Struct, frozen=True, kw_only=True, tag=True):
    """Repeatedly joins the best-ranked adjacent pair, the leftmost of equals.

    It has `merges` or `scores`. With `scores`, any two neighbours whose joined text is a token
    merge, highest score first, and characters left without an id fall back afterwards.
    """

    vocab: Vocab
    # Little-endian int32 rows of (left, right, merged), best first. A repeated pair has the rank
    # of its last row.
    merges: Column | None = None
    # Little-endian float64, by id.
    scores: Column | None = None
    # Without one, a character that has no id is dropped.
    unk_id: int | None = None
    # The name of an unknown token that the vocabulary lacks: needing it is an error.
    missing_unk: str | None = None
    continuing_subword_prefix: str = ""
    end_of_word_suffix: str = ""
    fuse_unk: bool = False
    byte_fallback: bool = False
    ignore_merges: bool = False


class WordPiece(Struct, frozen=True, kw_only=True, tag=True):
    """The longest piece at each step. A word that is too long or fails is one unknown."""

    vocab: Vocab
    unk_id: int | None
    continuing_subword_prefix: str = "##"
    max_input_chars_per_word: int = 100
    # Put before each word, where a vocabulary marks the pieces that open one. Not in JSON.
    word_prefix: str = ""


class WordLevel(Struct, frozen=True, kw_only=True, tag=True):
    """One id for each whole word."""

    vocab: Vocab
    unk_id: int | None


Model = Unigram | BPE | WordPiece | WordLevel
