"""One set of the options of a `transformers` call, worked out once and then applied to texts."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from importlib import import_module
from itertools import chain, pairwise
from typing import Any

import numpy as np

from piecemill.base.arguments import flag
from piecemill.compat.tokenizers.columns import PaddedRows
from piecemill.compat.tokenizers.encoding import Encoding, lazy_encodings
from piecemill.compat.tokenizers.inputs import as_word_lists, is_pair
from piecemill.compat.tokenizers.lazy_rows import Encoded, LazyRows
from piecemill.compat.tokenizers.one_input import OneInput, few_inputs
from piecemill.compat.tokenizers.recipe import Recipe, TokenizerEngine
from piecemill.compat.tokenizers.settings import Padding, Truncation
from piecemill.integrations.tokenizers.old_unicode import refuse_unknown
from piecemill.integrations.transformers import funnel
from piecemill.rows import plan
from piecemill.rows.plan import Side

# Each key of a result, and the property of an `Encoding` that it has.
_COLUMNS = {
    "input_ids": "ids",
    "token_type_ids": "type_ids",
    "attention_mask": "attention_mask",
    "special_tokens_mask": "special_tokens_mask",
    "offset_mapping": "offsets",
}
# Those that the engine writes straight into arrays.
_ARRAYS = {"input_ids", "token_type_ids", "attention_mask", "offset_mapping"}
# Making an array of a list takes long, so only rows up to this length go that way.
_SHORT_ROW = 128
# From one more than this, a batch of words or windows repays the cost of its arrays.
_FEW_INPUTS = 3


class PreparedCall:
    """The positional arguments are the tokenizer's state, and the rest those of `_encode_plus`.

    Whatever is unusual raises TypeError or ValueError, for the original code to deal with.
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
            raise ValueError("a marked chat is for the original code")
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
        if return_tensors in ("np", "pt") and is_plain and _ARRAYS.issuperset(self._keys):
            self._shape = _array_shape(padding or Padding(), self._keys)
        if return_tensors == "pt":
            self._from_numpy = import_module("torch").from_numpy
        self._with_offsets = "offset_mapping" in self._keys
        is_wide = padding is not None and (padding.length or 0) > _SHORT_ROW
        self._most_as_lists = _FEW_INPUTS if self._overflow or not self._recipe.encoder else 1
        if self._shape is not None or (return_tensors and is_wide):
            self._most_as_lists = 0

    def __call__(
        self, tokenizer: Any, texts: tuple[Any, ...], pairs: tuple[Any, ...] | None, batched: bool
    ) -> Any:
        """The `BatchEncoding` of one row or more."""
        if len(texts) <= self._most_as_lists and (
            few := few_inputs(self._recipe, texts, pairs, self._overflow, self._with_offsets)
        ):
            return self._of_few(tokenizer, few, batched)
        rows = LazyRows(self._recipe, texts, pairs, self._overflow)
        if arrays := self._arrays(texts, pairs):
            if self._warns_of_length:
                _warn_of_length(tokenizer, arrays["input_ids"][:1])
            return self._result(arrays, lazy_encodings(rows, range(len(texts))))
        encoded = rows.encode(self._with_offsets)
        numbers = range(len(encoded.lengths))
        data: dict[str, Any] = {
            key: self._converted(rows.column(_COLUMNS[key]), encoded) for key in self._keys
        }
        if self._warns_of_length:
            _warn_of_length(tokenizer, data["input_ids"])
        if not (batched or self._overflow) and self._tensor_type is None:
            data = {key: lists[0] for key, lists in data.items()}
        if self._with_length:
            data["length"] = list(map(rows.length, numbers))
        if self._overflow and encoded.windows is not None:
            data["overflow_to_sample_mapping"] = encoded.windows.rows.tolist()
        result = self._result(data, lazy_encodings(rows, numbers))
        return result.convert_to_tensors(self._tensor_type)

    def _of_few(self, tokenizer: Any, few: list[OneInput], batched: bool) -> Any:
        """The `BatchEncoding` of a few short texts or pairs."""
        data: dict[str, Any] = {}
        is_flat = not (batched or self._overflow) and self._tensor_type is None
        rows, *others = few
        for key in self._keys:
            lists = rows.lists(_COLUMNS[key])
            for other in others:
                lists += other.lists(_COLUMNS[key])
            data[key] = lists[0] if is_flat else lists
        ids = [data["input_ids"]] if is_flat else data["input_ids"]
        if self._warns_of_length:
            _warn_of_length(tokenizer, ids)
        if self._with_length:
            data["length"] = list(map(len, ids))
        if len(ids) == 1:
            encodings, inputs = [Encoding(rows)], [0]
        else:
            encodings = [Encoding(one, row) for one in few for row in range(one.count)]
            inputs = [number for number, one in enumerate(few) for _ in range(one.count)]
        if self._overflow:
            data["overflow_to_sample_mapping"] = inputs
        result = self._result(data, encodings)
        if self._tensor_type is None:
            return result
        if self._tensor_type not in ("np", "pt") or not ids[0] or len(set(map(len, ids))) > 1:
            return result.convert_to_tensors(self._tensor_type)
        for key, lists in data.items():
            array = _offsets_array(lists) if key == "offset_mapping" else np.array(lists, np.int64)
            data[key] = self._from_numpy(array) if self._from_numpy else array
        return result

    def _converted(self, column: PaddedRows, encoded: Encoded) -> Any:
        """A column as its tensor, or else as what `convert_to_tensors` makes that from."""
        if self._tensor_type not in ("np", "pt"):
            return column.lists()
        shortest, longest = (max(pick(encoded.lengths), encoded.width) for pick in (min, max))
        if shortest == longest > 0:
            flat = column.array()
            array = flat.reshape(-1, longest, *flat.shape[1:])
            return self._from_numpy(array) if self._from_numpy else array
        if self._tensor_type == "np" and shortest > 0 == encoded.width:
            flat, spans = column.array(), pairwise(encoded.rows.bounds.tolist())
            return [flat[start:end] for start, end in spans]
        return column.lists()

    def _arrays(self, texts: tuple[str, ...], pairs: tuple[str, ...] | None) -> Any:
        """The tensors, if the engine's rectangle is what `tokenizers` would have made."""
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

    def _result(self, data: dict[str, Any], encodings: list[Encoding]) -> Any:
        # The constructor copies `data` item by item, which takes longer than encoding a query.
        result = object.__new__(self._batch_encoding)
        result.data, result._encodings = data, encodings
        result._n_sequences = self._recipe.n_sequences
        return result


# Any other option of `_encode_plus` may change the result in a way that piecemill does not know.
OPTIONS = frozenset(inspect.getfullargspec(PreparedCall).kwonlyargs)


def encode(
    calls: Callable[..., PreparedCall],
    tokenizer: Any,
    text: Any,
    pair: Any,
    options: dict[str, Any],
) -> Any:
    """`_encode_plus`, where `calls` makes a `PreparedCall` from all but its engine."""
    texts: tuple[Any, ...]
    if isinstance(text, str) and (pair is None or isinstance(pair, str)):
        texts, pairs, batched = (text,), (pair,) if pair else None, False
    else:
        texts, pairs, batched = _sort_inputs(text, pair, options.get("is_split_into_words", 0))
    refuse_unknown(texts, pairs, options.get("is_split_into_words", False))
    pad_token = str(funnel.pad_token(tokenizer))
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


def _warn_of_length(tokenizer: Any, rows: Any) -> None:
    """The original warns once, of the first row that is too long."""
    most = tokenizer.model_max_length
    for ids in rows:
        if len(ids) > most:
            tokenizer._eventual_warn_about_too_long_sequence(ids, None, True)


def _offsets_array(rows: list[list[tuple[int, int]]]) -> Any:
    """`np.array`, which is slow to look into so many tuples."""
    flat = chain.from_iterable(chain.from_iterable(rows))
    return np.fromiter(flat, np.int64).reshape(len(rows), -1, 2)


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


def _sort_inputs(
    text: Any, pair: Any, pretokenized: bool
) -> tuple[tuple[Any, ...], tuple[Any, ...] | None, bool]:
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
