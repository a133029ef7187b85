"""ALBERT, XLNet and DeBERTa, whose classes add their own steps to a SentencePiece vocabulary."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from piecemill.formats import sentencepiece
from piecemill.formats.files import read_bytes
from piecemill.formats.folder.config_files import FolderSettings
from piecemill.spec import Spec
from piecemill.spec import normalizers as n
from piecemill.spec.component import Metaspace, Pattern, Replace
from piecemill.spec.models import UNK_PENALTY, Unigram, Vocab
from piecemill.spec.pre_tokenizers import PreTokenizer, Punctuation, WhitespaceSplit

_PENALTY = 100


class Steps(NamedTuple):
    """A family's normalizers before and after the file's character map, and its pre-tokenizers."""

    before: Callable[[FolderSettings], Iterator[n.Normalizer]]
    after: tuple[n.Normalizer, ...]
    splits: Callable[[FolderSettings], tuple[PreTokenizer, ...]]
    # Whether pieces such as "2," are penalized, so that the number and the comma stay apart.
    splits_commas: bool


def _cleaning(lowercase: bool) -> Steps:
    def before(settings: FolderSettings) -> Iterator[n.Normalizer]:
        yield from (Replace(Pattern("``"), '"'), Replace(Pattern("''"), '"'))
        if not settings.get("keep_accents", False):
            yield from (n.NFKD(), n.StripAccents())
        if settings.get("do_lower_case", lowercase):
            yield n.Lowercase()

    return Steps(before, (), lambda _: (WhitespaceSplit(),), splits_commas=True)


ALBERT, XLNET = _cleaning(lowercase=True), _cleaning(lowercase=False)
DEBERTA = Steps(
    lambda settings: iter([n.Lowercase()] * settings.get("do_lower_case", False)),
    (n.Strip(strip_left=False, strip_right=True), Replace(Pattern(regex=" {2,}"), " ")),
    lambda settings: (Punctuation(),) * settings.get("split_by_punct", False),
    splits_commas=False,
)


def read(path: Path, settings: FolderSettings, steps: Steps) -> Spec:
    """Build the pipeline from `tokenizers` components, because that library runs these models."""
    file = sentencepiece.parse(read_bytes(path))
    own = sentencepiece.to_spec(file)
    if not isinstance(own.model, Unigram):
        raise ValueError("this family's model must be Unigram")
    if not settings.get("add_prefix_space", True):
        raise ValueError("the setting add_prefix_space=false is not supported for this family")
    vocab, scores = file.pieces.vocab, file.pieces.scores.copy()
    if steps.splits_commas:
        scores[_numbers_with_commas(vocab)] -= _PENALTY
    maps = (n.Precompiled(s.charsmap) for s in own.normalizers if isinstance(s, n.LongestMatchMap))
    return replace(
        own,
        model=Unigram(
            vocab=vocab,
            scores=scores.tobytes(),
            unk_id=own.model.unk_id,
            unk_score=float(scores.min()) - UNK_PENALTY,
        ),
        normalizers=(*steps.before(settings), *maps, *steps.after),
        pre_tokenizers=(*steps.splits(settings), Metaspace()),
        decoders=(Metaspace(),),
    )


def _numbers_with_commas(vocab: Vocab) -> list[int]:
    commas = [match.end() for match in re.finditer(b",", vocab.blob)]
    ids = np.flatnonzero(np.isin(np.frombuffer(vocab.bounds, "<u4")[1:], commas)).tolist()
    return [id for id in ids if (vocab.token(id) or "")[-2:-1].isdigit()]
