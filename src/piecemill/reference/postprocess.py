"""Turns the tokens of one or two texts into a model's input.

The steps are: truncate, trim offsets, add the post-processor's special tokens, and pad.

Here a pair may keep three tokens, so the longer text loses one. The shorter row is padded:

>>> from piecemill.spec import FIRST, SECOND, Slot
>>> plan = Plan((Slot(101), Slot(FIRST), Slot(102), Slot(SECOND, 1)), None, budget=3)
>>> long = make_row([[Token(1), Token(2), Token(3)], [Token(4)]], plan, (), 0)
>>> short = make_row([[Token(5)], [Token(6)]], plan, (), 1)
>>> for name, array in pad([long, short], Padding(pad_id=0, type_ids=True)).items():
...     print(name, array.tolist())
input_ids [[101, 1, 2, 102, 4], [101, 5, 102, 6, 0]]
attention_mask [[1, 1, 1, 1, 1], [1, 1, 1, 1, 0]]
token_type_ids [[0, 0, 0, 0, 1], [0, 0, 0, 1, 0]]

Quirk: some post-processors (`trim_offsets`) exclude a token's leading and trailing spaces from its
offsets. See `_trim`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from piecemill.reference.matching import whitespace
from piecemill.rows.layout import fill, kept_slices
from piecemill.rows.padding import padded_width, place_in_row
from piecemill.rows.plan import Padding, Plan
from piecemill.spec.component import BYTE_ALPHABET

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Token(NamedTuple):
    """An id with its span in the original text. The post-processor's tokens have only an id."""

    id: int
    start: int = 0
    end: int = 0
    word: int = -1
    # The token's string in the vocabulary or, if `is_surface` is true, the text that it matched.
    text: str = ""
    is_surface: bool = False


class Row(NamedTuple):
    """One post-processed sequence. `first_length` is how many tokens the first text kept."""

    tokens: list[Token]
    type_ids: list[int]
    first_length: int


def make_row(texts: list[list[Token]], plan: Plan, trims: tuple[bool, ...], number: int) -> Row:
    """Row `number` of a batch, from its one or two texts."""
    kept = kept_slices([[token.id for token in tokens] for tokens in texts], plan, number)
    texts = [tokens[part] for tokens, part in zip(texts, kept, strict=True)]
    for keep in trims if plan.trim_offsets else ():
        for tokens in texts:
            tokens[:] = [_trim(t, keep, plan.all_opening or i == 0) for i, t in enumerate(tokens)]
    row = Row([], [], len(texts[0]))
    filled = fill(plan.slots, texts, lambda slot: [Token(slot.id)])
    for slot, tokens in zip(plan.slots, filled, strict=True):
        row.tokens.extend(tokens)
        row.type_ids.extend([slot.type_id] * len(tokens))
    return row


def _trim(token: Token, keep_prefix_space: bool, is_first: bool) -> Token:
    """Exclude a token's leading and trailing spaces from its offsets.

    With `keep_prefix_space`, the first token keeps a single leading space, because that space may
    have been added by `add_prefix_space` and is then not in the text.
    """
    spaces = whitespace() + BYTE_ALPHABET[ord(" ")]
    leading = len(token.text) - len(token.text.lstrip(spaces))
    trailing = len(token.text) - len(token.text.rstrip(spaces))
    if keep_prefix_space and leading == 1 and (is_first or token.start == 0):
        leading = 0
    start = min(token.start + leading, token.end)
    end = max(token.end - trailing, start) if token.end >= trailing else token.end
    return token._replace(start=start, end=end)


def pad(rows: list[Row], padding: Padding) -> dict[str, NDArray[Any]]:
    """The rows as rectangular arrays."""
    longest = max([padding.width, *(len(row.tokens) for row in rows)])
    width = padded_width(longest, padding.multiple, len(rows))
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
        for name, array in arrays.items():
            array[index, place_in_row(len(tokens), width, padding.side)] = columns[name]
    return arrays
