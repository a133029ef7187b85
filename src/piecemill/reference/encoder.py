"""The encoding pipeline of the pure-Python engine.

The stages are: added tokens, normalizers, normalized added tokens, pre-tokenizers, the model and
the post-processor.

>>> from piecemill.spec import FIRST, AddedToken, Slot
>>> from piecemill.spec.models import Vocab
>>> from piecemill.spec.normalizers import Lowercase
>>> from piecemill.spec.pre_tokenizers import WhitespaceSplit
>>> spec = Spec(
...     added_tokens=(AddedToken(4, "<BR>"),),
...     normalizers=(Lowercase(),),
...     pre_tokenizers=(WhitespaceSplit(),),
...     model=WordPiece(vocab=Vocab.from_tokens(["[CLS]", "high", "tide", "##s"]), unk_id=None),
... )
>>> encoder = ReferenceEngine(spec).encoder(Plan(slots=(Slot(0), Slot(FIRST)), specials=None))

The added token is cut out before it can be lower-cased. The model then tokenizes each word, and the
post-processor puts id 0 in front:

>>> encoder.words("High Tides<BR>")
['high', 'tides', 4]
>>> row = encoder.encode_aligned("High Tides<BR>", None)
>>> row.ids.tolist(), row.offsets.tolist()
([0, 1, 2, 3, 4], [[0, 0], [0, 4], [5, 9], [9, 10], [10, 14]])
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from piecemill.base import limits
from piecemill.base.errors import unsupported
from piecemill.reference import sampling
from piecemill.reference.added_tokens import Matcher
from piecemill.reference.bpe import BPEModel
from piecemill.reference.decode import Decoder
from piecemill.reference.normalize import normalize_all, normalizer
from piecemill.reference.postprocess import Row, Token, make_row, pad
from piecemill.reference.split import pre_tokenizer
from piecemill.reference.text import Text
from piecemill.reference.unigram import UnigramModel
from piecemill.reference.wordpiece import WordLevelModel, WordPieceModel
from piecemill.rows.engine import Aligned, Rows, Texts
from piecemill.rows.plan import Padding, Plan
from piecemill.spec import Spec
from piecemill.spec.added_texts import matched_texts
from piecemill.spec.controls import control_ids
from piecemill.spec.models import BPE, Model, Unigram, WordLevel, WordPiece

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from piecemill.rows.engine import Int32s, Int64s


def _build(model: Model) -> UnigramModel | BPEModel | WordPieceModel | WordLevelModel:
    match model:
        case Unigram():
            return UnigramModel(model)
        case BPE():
            return BPEModel(model)
        case WordPiece():
            return WordPieceModel(model)
        case WordLevel():
            return WordLevelModel(model)
        case _:
            raise unsupported(model)


class ReferenceEngine:
    """Implements `rows.engine.Engine`. It holds the stages that are the same for every call."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.added = list(zip(matched_texts(spec, normalize_all), spec.added_tokens, strict=True))
        self.normalize = normalizer(spec.normalizers)
        self.split = pre_tokenizer(spec.pre_tokenizers)
        self.model = _build(spec.model)

    def encoder(self, plan: Plan, /) -> ReferenceEncoder:
        """An encoder that applies one call's options."""
        return ReferenceEncoder(self, plan)

    def decoder(self) -> Decoder:
        """The decoder for the same spec."""
        return Decoder(self.spec, [text for text, _ in self.added])


class ReferenceEncoder:
    """Implements `rows.engine.Encoder`, where the public methods are described in full."""

    def __init__(self, engine: ReferenceEngine, plan: Plan) -> None:
        self._engine, self._plan = engine, plan
        self._forbidden: frozenset[int] = frozenset()
        if plan.specials is not None and not plan.pass_over_specials:
            self._forbidden = frozenset(control_ids(engine.spec)) - plan.specials
        self._in_original, self._in_normalized = self._matcher(False), self._matcher(True)

    def _matcher(self, normalized: bool) -> Matcher:
        tokens = [
            (text, token)
            for text, token in self._engine.added
            if token.normalized == normalized
            and (token.id not in self._forbidden or self._plan.special_spans)
        ]
        return Matcher(self._engine.spec, tokens, self._plan.pass_over_specials, self._is_allowed)

    def _is_allowed(self, id: int, start: int, end: int) -> bool:
        """Whether the call lets this added token match at this span of the original text."""
        return id not in self._forbidden or any(
            first <= start and end <= last and (ids is None or id in ids)
            for first, last, ids in self._plan.special_spans
        )

    def _words(self, text: str) -> Iterator[tuple[Text, int | None]]:
        """Each word, with its id if it is an added token."""
        if not isinstance(text, str):
            raise TypeError(f"a text must be a str, not {type(text).__name__}")
        limits.check("the text's length", len(text), limits.TEXT_CHARACTERS)
        text.encode()  # Raises for a lone surrogate.
        for stretch, id in self._in_original.split(Text.original(text)):
            if id is not None:
                yield stretch, id
                continue
            for part, id in self._in_normalized.split(self._engine.normalize(stretch)):
                for word in self._engine.split(part) if id is None else [part]:
                    yield word, id

    def _tokens(self, text: str) -> list[Token]:
        model, unk_id = self._engine.model, self._engine.spec.model.unk_id
        tokens = []
        for number, (word, added_id) in enumerate(self._words(text)):
            string = word.string
            if added_id is not None:
                tokens.append(Token(added_id, *word.span(0, len(string)), number, string, True))
                continue
            for id, start, end in model.tokenize(string, self._forbidden):
                is_surface = id == unk_id and isinstance(model, UnigramModel)
                name = string[start:end] if is_surface else model.lookup.tokens[id] or ""
                tokens.append(Token(id, *word.span(start, end), number, name, is_surface))
        return tokens

    def _row(self, text: str, pair: Any, paired: bool, number: int = 0) -> Row:
        texts = [self._tokens(text), self._tokens(pair)] if paired else [self._tokens(text)]
        return make_row(texts, self._plan, self._engine.spec.post_processor.trims, number)

    def _rows(self, texts: Texts, pairs: Texts | None) -> list[Row]:
        if isinstance(texts, str):
            texts = [texts] * (len(pairs) if isinstance(pairs, list | tuple) else 1)
        seconds = [pairs] * len(texts) if pairs is None or isinstance(pairs, str) else pairs
        rows = enumerate(zip(texts, seconds, strict=True))
        return [self._row(text, pair, pairs is not None, number) for number, (text, pair) in rows]

    def encode(self, text: str, pair: str | None, /) -> list[int]:
        """The ids of one row."""
        return [token.id for token in self._row(text, pair, pair is not None).tokens]

    def encode_array(self, text: str, pair: str | None, /) -> Int32s:
        """The ids of one row, as an array."""
        return np.array(self.encode(text, pair), np.int32)

    def encode_aligned(self, text: str, pair: str | None, /) -> Aligned:
        """The ids of one row, with their offsets and words."""
        row = self._row(text, pair, pair is not None)
        return Aligned(*_columns(row.tokens), row.first_length)

    def encode_rows(self, texts: Texts, pairs: Texts | None, aligned: bool, /) -> Rows:
        """Encode a batch, with all rows concatenated in one array."""
        rows = self._rows(texts, pairs)
        ids, offsets, words = _columns([token for row in rows for token in row.tokens])
        bounds = np.fromiter(accumulate((len(row.tokens) for row in rows), initial=0), np.int64)
        firsts = np.array([row.first_length for row in rows], np.int32)
        return Rows(ids, bounds, firsts, offsets if aligned else None, words if aligned else None)

    def encode_padded(
        self, texts: Texts, pairs: Texts | None, padding: Padding, /
    ) -> dict[str, NDArray[Any]]:
        """Encode a batch into padded arrays."""
        return pad(self._rows(texts, pairs), padding)

    def count(self, text: str, /) -> int:
        """The number of ids in the text, without the post-processor's special tokens."""
        return len(self._tokens(text))

    def count_rows(self, texts: Texts, /) -> Int64s:
        """`count` of each text."""
        rows = [texts] if isinstance(texts, str) else texts
        return np.array([self.count(text) for text in rows], np.int64)

    def matched_texts(self, text: str, /) -> dict[int, str]:
        """The matched text of each added token and Unigram unknown token, by token index."""
        return {i: token.text for i, token in enumerate(self._tokens(text)) if token.is_surface}

    def words(self, text: str, /) -> list[str | int]:
        """The pre-tokenized words, with each added token given as its id."""
        return [word.string if id is None else id for word, id in self._words(text)]

    def sample_paths(self, text: str, alpha: float, seed: int, /) -> list[int]:
        """The ids of a Unigram segmentation that is drawn at random."""
        model = self._engine.model
        assert isinstance(model, UnigramModel)
        return sampling.sample_paths(model, self.words(text), self._forbidden, alpha, seed)

    def drop_merges(self, text: str, dropout: float, seed: int, /) -> list[int]:
        """The ids under BPE dropout, which skips merges at random."""
        model = self._engine.model
        assert isinstance(model, BPEModel)
        return sampling.drop_merges(model, self.words(text), self._forbidden, dropout, seed)

    def nbest(self, text: str, n: int, /) -> list[list[int]]:
        """The ids of the `n` best Unigram segmentations."""
        model = self._engine.model
        assert isinstance(model, UnigramModel)
        return sampling.nbest(model, self.words(text), self._forbidden, n)


def _columns(tokens: list[Token]) -> tuple[Int32s, Int32s, Int32s]:
    """Ids, offsets and word ids."""
    table = np.array([token[:4] for token in tokens], np.int32).reshape(-1, 4)
    return table[:, 0].copy(), table[:, 1:3].copy(), table[:, 3].copy()
