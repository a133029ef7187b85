"""One set of the options of a `transformers` call, worked out once and then applied to texts."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from piecemill.base.arguments import flag
from piecemill.compat.batch import Batch, as_word_lists, as_words, is_pair
from piecemill.compat.encoding import Encoding, lazy_encodings
from piecemill.compat.recipe import Pipeline, Recipe
from piecemill.compat.settings import Padding, Truncation
from piecemill.rows import plan
from piecemill.rows.plan import Side

_COLUMNS: dict[str, Any] = {
    "input_ids": Encoding.ids,
    "token_type_ids": Encoding.type_ids,
    "attention_mask": Encoding.attention_mask,
    "special_tokens_mask": Encoding.special_tokens_mask,
    "offset_mapping": Encoding.offsets,
    "length": property(len),
}
# Those that the engine writes straight into arrays.
_ARRAYS = {"input_ids", "token_type_ids", "attention_mask", "offset_mapping"}


class Call:
    """The positional arguments are the tokenizer's state, and the rest those of `_encode_plus`.

    Whatever is unusual raises TypeError or ValueError, for the original code to deal with.
    """

    def __init__(
        self,
        pipeline: Pipeline,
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
            pipeline.check_stride(truncation)
        if padding_strategy != "do_not_pad":
            length = max_length if padding_strategy == "max_length" else None
            side = pad[0] if padding_side is None else padding_side
            padding = Padding(side, *pad[1:], length, pad_to_multiple_of).checked()
        split = split_by_default if split_special_tokens is None else split_special_tokens
        add, split = flag("add_special_tokens", add_special_tokens), flag("split", split)
        self._recipe = Recipe(pipeline, truncation, padding, paired, add, split)
        self._pretokenized = flag("is_split_into_words", is_split_into_words)
        self._overflow, self._tensor_type = return_overflowing_tokens, return_tensors
        self._is_plain = self._recipe.is_plain and not self._overflow and not self._pretokenized
        self._warns_of_length = verbose and max_length is None
        wanted = (
            True,
            return_token_type_ids,
            return_attention_mask,
            return_special_tokens_mask or False,
            return_offsets_mapping or False,
            return_length or False,
        )
        self._keys = [
            key
            for key, asked in zip(_COLUMNS, wanted, strict=True)
            if (key in input_names if asked is None else asked)
        ]
        self._batch_encoding = import_module("transformers").BatchEncoding
        self._shape = self._from_numpy = None
        if return_tensors in ("np", "pt") and self._is_plain and _ARRAYS.issuperset(self._keys):
            self._shape = _array_shape(padding or Padding(), self._keys)
            if return_tensors == "pt":
                self._from_numpy = import_module("torch").from_numpy

    def __call__(
        self, tokenizer: Any, texts: tuple[Any, ...], pairs: tuple[Any, ...] | None, batched: bool
    ) -> Any:
        """The `BatchEncoding` of one row or more."""
        recipe, samples, ready = self._recipe, None, {}
        if self._is_plain:
            batch = Batch(recipe, texts, pairs)
            encodings = lazy_encodings(batch, len(texts))
            if arrays := self._arrays(texts, pairs):
                if self._warns_of_length:
                    _warn_of_length(tokenizer, arrays["input_ids"][:1])
                return self._result(arrays, encodings)
            if "offset_mapping" in self._keys:
                ready["offset_mapping"] = batch.all_offsets()
        else:
            encodings, samples = self._whole_rows(texts, pairs)
        data: dict[str, Any] = {
            key: ready.get(key) or list(map(_COLUMNS[key].fget, encodings)) for key in self._keys
        }
        if self._warns_of_length:
            _warn_of_length(tokenizer, data["input_ids"])
        if self._overflow:
            data["overflow_to_sample_mapping"] = samples
        elif not batched and self._tensor_type is None:
            data = {key: rows if key == "length" else rows[0] for key, rows in data.items()}
        return self._result(data, encodings).convert_to_tensors(self._tensor_type)

    def _arrays(self, texts: tuple[str, ...], pairs: tuple[str, ...] | None) -> Any:
        """The tensors, if the engine's rectangle is what `tokenizers` would have made."""
        shape, padding = self._shape, self._recipe.padding
        if shape is None or (padding is None and len(texts) > 1):
            return None
        arrays = self._recipe.encoder.encode_padded(texts, pairs, shape)
        width = arrays["input_ids"].shape[1]
        if width == 0 or (padding and padding.length is not None and width != shape.width):
            return None
        if convert := self._from_numpy:
            return {key: convert(arrays[key]) for key in self._keys}
        return {key: arrays[key] for key in self._keys}

    def _whole_rows(
        self, texts: tuple[Any, ...], pairs: tuple[Any, ...] | None
    ) -> tuple[list[Encoding], list[int]]:
        """The encodings, with the windows among them if asked, and the row that each is from."""
        inputs: list[Any] = list(zip(texts) if pairs is None else zip(texts, pairs, strict=True))
        if self._pretokenized:
            inputs = [[as_words(words) for words in row] for row in inputs]
        elif not all(isinstance(text, str) for row in inputs for text in row):
            raise TypeError("a text is not a str")
        encodings, samples = [], []
        for number, row in enumerate(self._recipe.rows(inputs)):
            windows = [row, *row.overflowing] if self._overflow else [row]
            encodings += [Encoding(None, 0, window) for window in windows]
            samples += [number] * len(windows)
        return encodings, samples

    def _result(self, data: dict[str, Any], encodings: list[Encoding]) -> Any:
        # The constructor copies `data` item by item, which takes longer than encoding a query.
        result = object.__new__(self._batch_encoding)
        result.data, result._encodings = data, encodings
        result._n_sequences = self._recipe.n_sequences
        return result


# Any other option of `_encode_plus` may change the result in a way that piecemill does not know.
OPTIONS = frozenset(inspect.getfullargspec(Call).kwonlyargs)


def encode(
    calls: Callable[..., Call], tokenizer: Any, text: Any, pair: Any, options: dict[str, Any]
) -> Any:
    """`_encode_plus`, where `calls` makes a `Call` from all but its pipeline."""
    texts: tuple[Any, ...]
    if isinstance(text, str) and (pair is None or isinstance(pair, str)):
        texts, pairs, batched = (text,), (pair,) if pair else None, False
    else:
        texts, pairs, batched = _sort_inputs(text, pair, options.get("is_split_into_words", 0))
    pad_token = str(tokenizer._special_tokens_map.get("pad_token"))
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
    for ids in rows:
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
