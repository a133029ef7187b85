"""Converts format 2.0 of `tokenizer.json`, which `tokenizers` 1.0 writes, to format 1.0.

Format 2.0 splits ByteLevel and Metaspace into parts. They are joined again here, so that both
formats give the same spec and use the same fast paths.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from piecemill.formats.json.components import flatten
from piecemill.formats.rust_regex import to_oniguruma
from piecemill.spec import FIRST, SECOND, PostProcessor, Slot, patterns
from piecemill.spec.component import ByteLevel, Character, Component, Count, Pattern
from piecemill.spec.component import Metaspace as JoinedMetaspace
from piecemill.spec.pre_tokenizers import PreTokenizer, Split, WhitespaceSplit


class Metaspace(Component, frozen=True):
    """The piece normalizer that writes spaces as a marker."""

    replacement: Character
    prepend: Literal["always", "first", "never"]
    whitespace_match: Literal["only_space", "any_unicode"]


class PrefixSpace(Component, frozen=True):
    """The piece normalizer that puts a space in front."""


PieceNormalizer = Metaspace | PrefixSpace


class _Regex(msgspec.Struct):
    pattern: str
    syntax: Literal["oniguruma", "fancy_regex"]


class _Piece(msgspec.Struct):
    seq: Literal["A", "B"] | None = None
    ids: tuple[Count, ...] = ()
    type_id: Count = 0


class _TemplateProcessing(msgspec.Struct):
    type: Literal["TemplateProcessing"]
    single: list[_Piece]
    pair: list[_Piece]


def translate_regexes(node: object, stage: str, children: str) -> None:
    """Translate each regex of a stage, in place, to a plain string in Oniguruma's syntax."""
    for step in flatten(node, stage, children):
        pattern: Any = step.get("pattern")
        if isinstance(pattern, dict) and isinstance(pattern.get("Regex"), dict):
            regex = msgspec.convert(pattern["Regex"], _Regex)
            rust = regex.syntax == "fancy_regex"
            pattern["Regex"] = to_oniguruma(regex.pattern) if rust else regex.pattern


def read_post_processor(node: object) -> PostProcessor:
    """Read TemplateProcessing, which is the only post-processor in this format."""
    if node is None:
        return PostProcessor()
    post_processor = msgspec.convert(node, _TemplateProcessing)

    def slots(pieces: list[_Piece]) -> tuple[Slot, ...]:
        texts = {"A": (FIRST,), "B": (SECOND,), None: ()}
        return tuple(Slot(id, p.type_id) for p in pieces for id in texts[p.seq] or p.ids)

    return PostProcessor(slots(post_processor.single), slots(post_processor.pair))


def joined(
    piece: PieceNormalizer | None, steps: tuple[PreTokenizer, ...], byte_level: bool
) -> tuple[PreTokenizer, ...]:
    """Merge the piece normalizer and the model's `byte_level` flag into the pre-tokenizers."""
    if isinstance(piece, PrefixSpace):
        if not byte_level or steps not in ((), (Split(Pattern(regex=patterns.GPT2)),)):
            raise ValueError("PrefixSpace is supported only with GPT-2's byte-level split")
        return (ByteLevel(add_prefix_space=True, use_regex=bool(steps)),)
    if piece:
        cuts = steps[:1] == (Split(Pattern(piece.replacement), "MergedWithNext"),)
        steps = (JoinedMetaspace(piece.replacement, piece.prepend, cuts), *steps[cuts:])
        if piece.whitespace_match == "any_unicode":
            if not cuts or piece.prepend != "always":
                raise ValueError(
                    "Metaspace with any_unicode is supported only with prepend 'always' and a "
                    "split at its replacement"
                )
            steps = (WhitespaceSplit(), *steps)
    return (*steps, ByteLevel(use_regex=False)) if byte_level else steps
