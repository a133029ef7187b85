"""Post-processors, as far as an `Encoding` shows them.

The spec's template gives the ids. But each kind of post-processor has its own way with the type
ids and sequence ids of overflow windows, and its own names for its tokens, so the adapters read
the original. The engine has already trimmed the offsets.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from piecemill.compat.tokens import EMPTY, Tokens, fixed, merge
from piecemill.formats.json_components import flatten


class PostProcessor:
    """The `post_processor` of a `tokenizer.json` that the reader has accepted."""

    def __init__(self, node: object) -> None:
        self._absent = node is None
        self._steps = list(flatten(node, "post-processor", "processors"))

    def __call__(self, texts: list[Tokens], add_special_tokens: bool) -> Tokens:
        """Join one text or two into a row."""
        if self._absent:
            if len(texts) == 1:
                return texts[0]
            return merge(texts[0].as_sequence(0), texts[1].as_sequence(1))
        pieces = [_numbered(text, number).as_type(number) for number, text in enumerate(texts)]
        for step in self._steps:
            if step["type"] == "TemplateProcessing":
                pieces = _fill(step, pieces, add_special_tokens)
            elif step["type"] == "ByteLevel":
                pieces = [piece.as_sequence(number) for number, piece in enumerate(pieces)]
            elif add_special_tokens:
                pieces = [_enclose(step, piece, number) for number, piece in enumerate(pieces)]
            elif step["type"] == "RobertaProcessing":
                pieces = [piece.as_type(0) for piece in pieces]
        return reduce(merge, pieces or [EMPTY])


def _numbered(text: Tokens, number: int) -> Tokens:
    if text.overflowing:
        text = text._replace(overflowing=[part.as_sequence(number) for part in text.overflowing])
    return text.as_sequence(number)


def _fill(step: dict[str, Any], texts: list[Tokens], add_special_tokens: bool) -> list[Tokens]:
    pieces = []
    for entry in step["single" if len(texts) == 1 else "pair"]:
        if place := entry.get("Sequence"):
            pieces.append(texts[place["id"] != "A"].as_type(place["type_id"]))
        elif add_special_tokens:
            place = entry["SpecialToken"]
            special = step["special_tokens"][place["id"]]
            pieces.append(fixed(special["ids"], special["tokens"], place["type_id"]))
    return pieces


def _enclose(step: dict[str, Any], text: Tokens, number: int) -> Tokens:
    """The way of BERT and of RoBERTa."""
    overflowing = [_enclose(step, window, number) for window in text.overflowing]
    is_roberta = step["type"] == "RobertaProcessing"
    cls, sep = (
        fixed([id], [token], 0 if is_roberta else number)
        for token, id in (step["cls"], step["sep"])
    )
    row = merge((text.as_type(0) if is_roberta else text)._replace(overflowing=()), sep)
    if number == 0 or is_roberta:
        row = merge(sep if number else cls, row)
    return row._replace(overflowing=overflowing)
