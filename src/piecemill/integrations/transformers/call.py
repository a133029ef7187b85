"""Runs one `_encode_plus` call of `transformers` on piecemill, and builds its `BatchEncoding`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from itertools import pairwise
from typing import Any

from piecemill.base.arguments import flag
from piecemill.compat.tokenizers.columns import PaddedRows
from piecemill.compat.tokenizers.encoding import Encoding, lazy_encodings
from piecemill.compat.tokenizers.inputs import as_word_lists, is_pair
from piecemill.compat.tokenizers.lazy_rows import Encoded, LazyRows
from piecemill.compat.tokenizers.recipe import Inputs, Recipe, TokenizerEngine
from piecemill.compat.tokenizers.settings import Padding, Truncation
from piecemill.integrations.tokenizers.old_unicode import refuse_unknown
from piecemill.integrations.transformers import encode_plus
from piecemill.integrations.transformers.protocols import (
    BatchEncoding,
    FastTokenizer,
    Options,
)
from piecemill.rows import plan
from piecemill.rows.plan import Side

# Each key of a result, and the `Encoding` property that it holds.
_COLUMNS = {
    "input_ids": "ids",
    "token_type_ids": "type_ids",
    "attention_mask": "attention_mask",
    "special_tokens_mask": "special_tokens_mask",
    "offset_mapping": "offsets",
}
# The keys that the engine can write straight into arrays.
_ARRAYS = {"input_ids", "token_type_ids", "attention_mask", "offset_mapping"}


class EncodePlusCall:
    """One set of options, validated once and then applied to any texts.

    The positional arguments are the tokenizer's state, and the keywords are those of
    `_encode_plus`. Anything unusual raises TypeError or ValueError, and then the original code
    runs.
    """

    def __init__(
        self,
        engine: TokenizerEngine,
        paired: bool,
        pad: tuple[Side, int, int, str],
        truncation_side: Side,
        split_by_default: bool,
        input_names: tuple[str, ...],
        /,
        *,
        add_special_tokens: bool = True,
        padding_strategy: str = "do_not_pad",
        truncation_strategy: Any = "do_not_truncate",
        max_length: Any = None,
        stride: int = 0,
        is_split_into_words: bool = False,
        pad_to_multiple_of: int | None = None,
        padding_side: Side | None = None,
        return_tensors: str | None = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_overflowing_tokens: bool = False,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        verbose: bool = True,
        split_special_tokens: bool | None = None,
        sanitize_control_tokens: bool = False,
    ) -> None:
        if sanitize_control_tokens:
            raise ValueError("sanitize_control_tokens needs the original code")
        truncation = padding = None
        if truncation_strategy != "do_not_truncate":
            strategy = getattr(truncation_strategy, "value", truncation_strategy)
            truncation = Truncation(max_length, stride, strategy, truncation_side).checked()
            engine.check_stride(truncation)
        if padding_strategy != "do_not_pad":
            length = max_length if padding_strategy == "max_length" else None
            side = pad[0] if padding_side is None else padding_side
            padding = Padding(side, *pad[1:], length, pad_to_multiple_of).checked()
        split = split_by_default if split_special_tokens is None else split_special_tokens
        add, split = flag("add_special_tokens", add_special_tokens), flag("split", split)
        pretokenized = flag("is_split_into_words", is_split_into_words)
        self._recipe = Recipe(engine, truncation, padding, paired, add, split, pretokenized)
        self._overflow, self._tensor_type = bool(return_overflowing_tokens), return_tensors
        self._with_length = return_length
        self._warns_of_length = verbose and max_length is None
        wanted = (
            True,
            return_token_type_ids,
            return_attention_mask,
            return_special_tokens_mask or False,
            return_offsets_mapping or False,
        )
        self._keys = [
            key
            for key, asked in zip(_COLUMNS, wanted, strict=True)
            if (key in input_names if asked is None else asked)
        ]
        self._batch_encoding = import_module("transformers").BatchEncoding
        self._shape = self._from_numpy = None
        is_plain = self._recipe.encoder is not None and not (self._overflow or return_length)
        self._as_arrays = return_tensors in ("np", "pt")
        if self._as_arrays and is_plain and _ARRAYS.issuperset(self._keys):
            self._shape = _array_shape(padding or Padding(), self._keys)
        if return_tensors == "pt":
            self._from_numpy = import_module("torch").from_numpy
        self._with_offsets = "offset_mapping" in self._keys

    def __call__(
        self, tokenizer: FastTokenizer, texts: Inputs, pairs: Inputs | None, batched: bool
    ) -> BatchEncoding:
        """The `BatchEncoding` of one row or more."""
        rows = LazyRows(self._recipe, texts, pairs, self._overflow)
        if arrays := self._arrays(texts, pairs):
            if self._warns_of_length:
                _warn_of_length(tokenizer, arrays["input_ids"][:1])
            return self._result(arrays, lazy_encodings(rows, range(len(texts))))
        encoded = rows.encode(self._with_offsets)
        numbers = range(len(encoded.lengths))
        data: dict[str, Any] = {}
        for key in self._keys:
            name = _COLUMNS[key]
            data[key] = (
                self._tensor(rows.column(name), encoded) if self._as_arrays else rows.lists(name)
            )
        if self._warns_of_length:
            _warn_of_length(tokenizer, data["input_ids"])
        if not (batched or self._overflow) and self._tensor_type is None:
            data = {key: lists[0] for key, lists in data.items()}
        if self._with_length:
            data["length"] = list(map(rows.length, numbers))
        if self._overflow and encoded.windows is not None:
            data["overflow_to_sample_mapping"] = encoded.windows.rows.tolist()
        result = self._result(data, lazy_encodings(rows, numbers))
        return (
            result.convert_to_tensors(self._tensor_type)
            if self._tensor_type is not None
            else result
        )

    def _tensor(self, column: PaddedRows, encoded: Encoded) -> object:
        """A column as a tensor, or as the input for `convert_to_tensors` if its rows are ragged."""
        shortest, longest = (max(pick(encoded.lengths), encoded.width) for pick in (min, max))
        if shortest == longest > 0:
            flat = column.array()
            array = flat.reshape(-1, longest, *flat.shape[1:])
            return self._from_numpy(array) if self._from_numpy else array
        if self._tensor_type == "np" and shortest > 0 == encoded.width:
            flat, spans = column.array(), pairwise(encoded.rows.bounds.tolist())
            return [flat[start:end] for start, end in spans]
        return column.lists()

    def _arrays(self, texts: Inputs, pairs: Inputs | None) -> dict[str, Any] | None:
        """Have the engine write the tensors directly. None if their shape would differ."""
        shape, padding, encoder = self._shape, self._recipe.padding, self._recipe.encoder
        if shape is None or encoder is None or (padding is None and len(texts) > 1):
            return None
        arrays = encoder.encode_padded(texts, pairs, shape)
        width = arrays["input_ids"].shape[1]
        if width == 0 or (padding and padding.length is not None and width != shape.width):
            return None
        if convert := self._from_numpy:
            return {key: convert(arrays[key]) for key in self._keys}
        return {key: arrays[key] for key in self._keys}

    def _result(self, data: dict[str, Any], encodings: list[Encoding]) -> BatchEncoding:
        # The constructor copies `data` item by item, which takes longer than encoding a query.
        result: BatchEncoding = object.__new__(self._batch_encoding)
        result.data, result._encodings = data, encodings
        result._n_sequences = self._recipe.n_sequences
        return result


# Makes an `EncodePlusCall` from every argument but the engine.
Calls = Callable[..., EncodePlusCall]
# Any other option of `_encode_plus` may change the result in a way that piecemill does not know.
OPTIONS = frozenset(inspect.getfullargspec(EncodePlusCall).kwonlyargs)


def encode(
    calls: Calls,
    tokenizer: FastTokenizer,
    text: object,
    pair: object,
    options: Options,
) -> BatchEncoding:
    """Replaces `_encode_plus`."""
    texts: Inputs
    if isinstance(text, str) and (pair is None or isinstance(pair, str)):
        texts, pairs, batched = (text,), (pair,) if pair else None, False
    else:
        texts, pairs, batched = _classify_inputs(text, pair, options.get("is_split_into_words", 0))
    refuse_unknown(texts, pairs, options.get("is_split_into_words", False))
    pad_token = str(encode_plus.pad_token(tokenizer))
    pad_id = tokenizer._tokenizer.token_to_id(pad_token)
    call = calls(
        pairs is not None,
        (tokenizer.padding_side, pad_id, tokenizer._pad_token_type_id, pad_token),
        tokenizer.truncation_side,
        tokenizer.split_special_tokens,
        tuple(tokenizer.model_input_names),
        **options,
    )
    return call(tokenizer, texts, pairs, batched)


def _warn_of_length(tokenizer: FastTokenizer, rows: Iterable[Sequence[int]]) -> None:
    """Give the original's warning about a row that is too long, which appears only once."""
    most = tokenizer.model_max_length
    for ids in rows:
        if len(ids) > most:
            tokenizer._eventual_warn_about_too_long_sequence(ids, None, True)


def _array_shape(padding: Padding, keys: list[str]) -> plan.Padding:
    return plan.Padding(
        padding.pad_id,
        padding.direction,
        padding.width(0, 1),
        padding.pad_to_multiple_of or 1,
        type_ids="token_type_ids" in keys,
        offsets="offset_mapping" in keys,
        pad_type_id=padding.pad_type_id,
    )


def _classify_inputs(
    text: object, pair: object, pretokenized: bool
) -> tuple[Inputs, Inputs | None, bool]:
    """A call's first texts, its second texts if it has them, and whether it is a batch."""
    if not isinstance(text, (list, tuple)) or not text:
        raise TypeError("not a batch")
    nested = isinstance(text[0], (list, tuple))
    if not isinstance(pair, (list, tuple, type(None))):
        raise TypeError("the second texts are not a batch")
    if pretokenized and not nested:
        return (text,), (pair,) if pair else None, False
    if pair is not None:
        if len(pair) != len(text):
            raise ValueError("the sides differ in length")
        return tuple(text), tuple(pair), True
    if nested and (not pretokenized or len(as_word_lists(text[0])) == 2):
        if not all(map(is_pair, text)):
            raise TypeError("texts and pairs are mixed")
        texts, pairs = zip(*text, strict=True)
        return texts, pairs, True
    return tuple(text), None, True
