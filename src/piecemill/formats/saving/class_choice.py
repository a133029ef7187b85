"""Decides which transformers class a saved folder may name.

Version 5's model classes take only the vocabulary and the post-processor from `tokenizer.json`, and
build the other steps in code. So a class can stay only if it builds the saved steps.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from piecemill.formats.folder import class_table
from piecemill.spec import Spec, patterns
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Pattern, Replace
from piecemill.spec.models import BPE, WordPiece
from piecemill.spec.pre_tokenizers import BertPreTokenizer, PreTokenizer, Split

# Both versions run the file as it is under this name, also with `use_fast=False`.
GENERIC = "PreTrainedTokenizerFast"
# These models need their class, for language codes, infilling or their processor. Each entry is a
# prefix of the class name and of the model type, in lower case and without underscores.
_NEEDED = ("nllb", "mbart", "m2m100", "seamlessm4t", "codellama", "layoutxlm", "udop", "clip")

_Steps = tuple[tuple[n.Normalizer, ...], tuple[PreTokenizer, ...]]
QWEN3_5 = patterns.QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(
    r"[^\s\p{L}", r"[^\s\p{L}\p{M}"
)


def _qwen(regex: str) -> _Steps:
    return (n.NFC(),), (Split(Pattern(regex=regex)), ByteLevel(use_regex=False))


# The normalizers and pre-tokenizers that each BPE class builds. Other byte-level classes, such as
# RoBERTa's and Whisper's, build the same ones as GPT-2's.
_BPE_STEPS: dict[str, _Steps] = {
    "GPT2Tokenizer": ((), (ByteLevel(),)),
    "GPTNeoXTokenizer": ((n.NFC(),), (ByteLevel(),)),
    "Qwen2Tokenizer": _qwen(patterns.QWEN2),
    "Qwen3_5Tokenizer": _qwen(QWEN3_5),
    "Siglip2Tokenizer": (
        (n.Lowercase(), Replace(Pattern(" "), "▁")),
        (Split(Pattern(" "), "MergedWithPrevious"),),
    ),
}


def overruling(spec: Spec, model_type: str) -> str | None:
    """The class that is forced on this model type, if it would run the spec differently."""
    name = class_table.forced_class(model_type)
    return name if name and not _builds_bpe(name, spec) else None


def can_stay(name: str, model_type: str, spec: Spec) -> bool:
    """Whether to keep a folder's class, given that the folder's pipeline equals the spec's.

    It stays if the model needs it, or if it is known to build that pipeline. `name` is empty if the
    model type chooses the class.
    """
    if (name or model_type).lower().replace("_", "").startswith(_NEEDED):
        return True
    match spec.model, spec.normalizers, spec.pre_tokenizers:
        case WordPiece(continuing_subword_prefix="##", max_input_chars_per_word=100), [
            n.BertNormalizer()
        ], [BertPreTokenizer()]:
            return True
        case _:
            return any(isinstance(step, ByteLevel) for step in spec.pre_tokenizers)


def _builds_bpe(name: str, spec: Spec) -> bool:
    model = spec.model
    if not isinstance(model, BPE) or model.continuing_subword_prefix or model.end_of_word_suffix:
        return False
    # `trim_offsets` changes no id, and the prefix space of a lone ByteLevel is saved as a setting.
    lone = len(spec.pre_tokenizers) == 1
    steps = tuple(
        replace(step, trim_offsets=True, add_prefix_space=step.add_prefix_space and not lone)
        if isinstance(step, ByteLevel)
        else step
        for step in spec.pre_tokenizers
    )
    if (spec.normalizers, steps) != _BPE_STEPS.get(name, _BPE_STEPS["GPT2Tokenizer"]):
        return False
    if model.byte_fallback != (name == "Siglip2Tokenizer"):
        return False
    # No class sets `ignore_merges`.
    return not model.ignore_merges or _merges_make_every_token(spec, model)


def _merges_make_every_token(spec: Spec, model: BPE) -> bool:
    """Whether each token's own text merges into it, so that `ignore_merges` changes nothing."""
    tokens = [token or "" for token in model.vocab.tokens()]
    rows = np.frombuffer(model.merges or b"", "<i4").reshape(-1, 3).tolist()
    ranks = {(tokens[left], tokens[right]): rank for rank, (left, right, _) in enumerate(rows)}
    for token in set(tokens) - {"", *(token.content for token in spec.added_tokens)}:
        parts = list(token)
        while len(parts) > 1:
            candidates = [ranks.get(pair, len(rows)) for pair in pairwise(parts)]
            if (best := min(candidates)) == len(rows):
                return False
            at = candidates.index(best)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return True
