"""Whether the other vocabulary files in a model's folder agree with a tokenizer to be saved there.

Many readers prefer these files to `tokenizer.json`: transformers' slow classes, sentencepiece,
mistral-common and llama.cpp's converter. They are the user's, so they are never changed or removed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np

from piecemill.formats import files, sentencepiece, tiktoken
from piecemill.formats.folder import plain_files
from piecemill.formats.sentencepiece import Type
from piecemill.formats.tiktoken import tekken
from piecemill.spec import Spec
from piecemill.spec.models import BPE, Unigram, Vocab
from piecemill.spec.vocabulary import Vocabulary

# mistral-common reads only these files, so it misses any tokens that other files add.
_MISTRALS = r".*tekken.*\.json|.*\.model\.v\d+(m\d+)?"
# Classes of transformers read these, in formats that cannot be compared with a tokenizer.json.
_OPAQUE = r"bpe\.codes|dict\.txt|(source|target)\.spm|vocab-(src|tgt)\.json|prophetnet\.tokenizer"
_USUAL = "|".join(
    [*map(re.escape, files.MODEL_NAMES), r"vocab\.(txt|json)|merges\.txt", _MISTRALS, _OPAQUE]
)
# Beside a model's configuration, mistral-common or the model's own code may read any such file.
_UNUSUAL = r".*\.(model|spm|tiktoken)"
_CONFIGURATIONS = (files.MODEL_CONFIG, "params.json")
# ALBERT's and XLNet's conversions lower the scores of a few pieces by this much.
_PENALTY = 100


def vocabulary_files(folder: Path) -> list[Path]:
    """The files other than `tokenizer.json` from which some program reads the vocabulary."""
    if not folder.is_dir():
        return []
    has_model = any((folder / name).exists() for name in _CONFIGURATIONS)
    names = re.compile(f"{_USUAL}|{_UNUSUAL}" if has_model else _USUAL, re.IGNORECASE)
    return sorted(
        path for path in folder.iterdir() if names.fullmatch(path.name) and path.is_file()
    )


def disagreements(
    spec: Spec, paths: Iterable[Path], is_unchanged: bool
) -> Iterator[tuple[Path, str]]:
    """Each file that would give different ids from the spec, with the reason.

    `is_unchanged` says that the folder's current tokenizer has the spec's vocabulary. In that case
    saving cannot make a file outdated, so a file that cannot be compared is accepted.
    """
    vocabulary = Vocabulary(spec)
    for path in paths:
        try:
            reason = _disagreement(vocabulary, path, is_unchanged)
        except (ValueError, OSError, RecursionError, msgspec.MsgspecError):
            reason = None if is_unchanged else "it cannot be compared with the new vocabulary"
        if reason:
            yield path, reason


def _disagreement(ours: Vocabulary, path: Path, is_unchanged: bool) -> str | None:
    name = path.name.lower()
    if re.fullmatch(_OPAQUE, name):
        raise ValueError("the format is not known")
    if name == "vocab.txt":
        return _other_ids(ours, _ids(plain_files.read_word_pieces(path, None)))
    data = files.read_bytes(path)
    if name == "merges.txt":
        return _other_merges(ours.spec, data.decode())
    if name == "vocab.json":
        return _other_ids(ours, msgspec.json.decode(data, type=dict[str, int]))
    is_alone = re.fullmatch(_MISTRALS, name) is not None
    if name.endswith(".json"):
        theirs = tekken.read(data)
        controls = {token.content: token.id for token in theirs.added_tokens}
        return _other_ids(ours, _ids(theirs.model.vocab) | controls, controls, is_alone)
    # A SentencePiece model starts with the tag of its first piece, which is a newline. Llama 3's
    # tokenizer.model holds tiktoken ranks instead.
    if not data.startswith(b"\n"):
        return _other_ids(ours, _ids(tiktoken.read(data, "gpt2", None).model.vocab))
    pieces = sentencepiece.parse(data).pieces
    ids, controls = _ids(pieces.vocab), pieces.of_type(Type.CONTROL, Type.UNKNOWN, Type.BYTE)
    if is_unchanged and not name.startswith("tokenizer.") and not is_alone:
        # The model's class may renumber the pieces, as XLM-R's does, or look them up in a
        # vocab.json, as M2M100's does.
        if files.find(path.parent, "vocab.json"):
            return None
        ids = {text: ours.ids.get(text, id) for text, id in ids.items()}
    return _other_ids(ours, ids, controls, is_alone) or _other_scores(ours, pieces)


def _ids(vocab: Vocab) -> dict[str, int]:
    return {token: id for id, token in enumerate(vocab.tokens()) if token is not None}


def _other_ids(
    ours: Vocabulary,
    theirs: Mapping[str, int],
    controls: Mapping[str, int] = {},
    is_alone: bool = False,
) -> str | None:
    """Describe how a file's ids differ from ours, or return None if they agree.

    Our vocabulary may lack some of the `controls`, because conversions rename them and no text
    produces them. Unless `is_alone` is set, the file's readers also take added tokens from
    `tokenizer_config.json`, so the file need not have those.
    """
    for text, id in theirs.items():
        if (own := ours.ids.get(text)) != id and (own is not None or text not in controls):
            now = "is not in the tokenizer" if own is None else f"has the id {own}"
            return f"it gives {text!r} the id {id}, and that token {now}"
    known = set(theirs.values())
    if not is_alone:
        known.update(token.id for token in ours.spec.added_tokens)
    if missing := sorted(set(ours.ids.values()) - known):
        return f"it lacks {len(missing):,} of the tokens, such as {ours.token(missing[0])!r}"
    return None


def _other_merges(spec: Spec, text: str) -> str | None:
    """Compare merges. Ours may have extra ones, as a list converted from ranks has every split."""
    if not isinstance(spec.model, BPE):
        return f"it has merges, and the tokenizer is {type(spec.model).__name__}"
    lines = text.replace("\r\n", "\n").split("\n")
    theirs = [tuple(line.split(" ")) for line in lines[lines[0].startswith("#version") :] if line]
    tokens = spec.model.vocab.tokens()
    rows = np.frombuffer(spec.model.merges or b"", "<i4").reshape(-1, 3).tolist()
    ours = [(tokens[left] or "", tokens[right] or "") for left, right, _ in rows]
    made, own = ([*dict.fromkeys(map("".join, pairs))] for pairs in (theirs, ours))
    return None if made == own and set(theirs) <= set(ours) else "its merges are different"


def _other_scores(ours: Vocabulary, pieces: sentencepiece.Pieces) -> str | None:
    model = ours.spec.model
    if not isinstance(model, Unigram):
        return None
    ordinary = pieces.of_type(Type.NORMAL)
    scores = np.frombuffer(model.scores, "<f8")
    ids = np.array([ours.ids[text] for text in ordinary], np.int64)
    if (ids >= len(scores)).any():
        return "it has pieces that the tokenizer has only as added tokens"
    gaps = pieces.scores[list(ordinary.values())] - scores[ids]
    same = np.isclose(gaps, 0, atol=1e-4) | np.isclose(gaps, _PENALTY, atol=1e-4)
    return None if same.all() else "its scores are different"
