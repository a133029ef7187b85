"""From the tokens of one or two texts to a model's input: cut, trim offsets, fill in, and pad."""

from __future__ import annotations

from itertools import dropwhile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from piecemill import limits
from piecemill.engine import Padding, Plan
from piecemill.reference.matching import whitespace
from piecemill.spec import FIRST, SECOND
from piecemill.spec.component import BYTE_ALPHABET

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Token(NamedTuple):
    """An id with its span in the original text. The template's tokens have only an id."""

    id: int
    start: int = 0
    end: int = 0
    word: int = -1
    # Its name in the vocabulary, or, if `is_surface`, the text that it matched.
    text: str = ""
    is_surface: bool = False


class Row(NamedTuple):
    """A filled template, and how many tokens the first text kept."""

    tokens: list[Token]
    type_ids: list[int]
    first_length: int


def make_row(
    first: list[Token], second: list[Token] | None, plan: Plan, trims: tuple[bool, ...], number: int
) -> Row:
    """Row `number` of a batch."""
    texts = {FIRST: first, SECOND: second or []}
    last = FIRST if second is None else SECOND

    def drop_repeats() -> None:
        texts[FIRST] = list(dropwhile(lambda token: token.id == plan.opening_id, texts[FIRST]))
        while texts[last] and texts[last][-1].id == plan.closing_id:
            texts[last].pop()

    drop_repeats()
    kept = kept_lengths(len(texts[FIRST]), len(texts[SECOND]), plan, number)
    for (slot_id, tokens), length in zip(list(texts.items()), kept, strict=True):
        texts[slot_id] = tokens[:length] if plan.side == "right" else tokens[len(tokens) - length :]
    drop_repeats()
    for spare in trims if plan.trim_offsets else ():
        for tokens in texts.values():
            tokens[:] = [_trim(t, spare, plan.all_opening or i == 0) for i, t in enumerate(tokens)]
    row = Row([], [], len(texts[FIRST]))
    for slot in plan.slots:
        tokens = texts.get(slot.id, [Token(slot.id)])
        row.tokens.extend(tokens)
        row.type_ids.extend([slot.type_id] * len(tokens))
    return row


def kept_lengths(first: int, second: int, plan: Plan, number: int) -> tuple[int, int]:
    """How many tokens each text keeps."""
    budget = plan.budget
    if budget is None or first + second <= budget:
        return first, second
    if budget == 0:
        return 0, 0
    if plan.truncation == "longest_first":
        # The shorter text keeps up to half. Of equals, the first counts as the shorter.
        shorter = min(first, second, budget // 2)
        return (shorter, budget - shorter) if first <= second else (budget - shorter, shorter)
    if plan.truncation == "only_first" and second < budget:
        return budget - second, second
    if plan.truncation == "only_second" and first < budget:
        return first, budget - first
    raise ValueError(
        f"row {number} cannot be cut to max_length: the text that may be cut is too short"
    )


def _trim(token: Token, spare_prefix_space: bool, opening: bool) -> Token:
    """Move a token's offsets past the spaces at its ends."""
    spaces = whitespace() + BYTE_ALPHABET[ord(" ")]
    leading = len(token.text) - len(token.text.lstrip(spaces))
    trailing = len(token.text) - len(token.text.rstrip(spaces))
    if spare_prefix_space and leading == 1 and (opening or token.start == 0):
        leading = 0
    start = min(token.start + leading, token.end)
    end = max(token.end - trailing, start) if token.end >= trailing else token.end
    return token._replace(start=start, end=end)


def pad(rows: list[Row], padding: Padding) -> dict[str, NDArray[Any]]:
    """The rows as rectangular arrays."""
    width = max([padding.width, *(len(row.tokens) for row in rows)])
    width += -width % padding.multiple
    limits.check("the padded size", len(rows) * width, limits.PADDED_CELLS)
    shape, dtype = (len(rows), width), np.dtype(f"i{padding.item_size}")
    arrays = {
        "input_ids": np.full(shape, padding.pad_id, dtype),
        "attention_mask": np.zeros(shape, dtype),
    }
    if padding.type_ids:
        arrays["token_type_ids"] = np.full(shape, padding.pad_type_id, dtype)
    if padding.offsets:
        arrays["offset_mapping"] = np.zeros((*shape, 2), dtype)
    for index, (tokens, type_ids, _) in enumerate(rows):
        columns: dict[str, Any] = {
            "input_ids": [token.id for token in tokens],
            "attention_mask": 1,
            "token_type_ids": type_ids,
            "offset_mapping": np.reshape([(token.start, token.end) for token in tokens], (-1, 2)),
        }
        start = 0 if padding.side == "right" else width - len(tokens)
        for name, array in arrays.items():
            array[index, start : start + len(tokens)] = columns[name]
    return arrays
