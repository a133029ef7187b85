"""Replaces `decode` and `batch_decode` of `transformers`, including the clean-up of spaces."""

from __future__ import annotations

import sys
from itertools import repeat
from types import SimpleNamespace
from typing import Any

import numpy as np

from piecemill.compat.tokenizers.decoding import Decode
from piecemill.integrations.transformers.protocols import (
    FastTokenizer,
    Method,
    Options,
)
from piecemill.spec.decoders import CLEANUPS

CLEAN_UP = "clean_up_tokenization_spaces"
_EVEN_BPE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"
# The replacements that `tokenizers` and `transformers` both make around apostrophes.
_APOSTROPHES = tuple((old, new) for old, new in CLEANUPS if "'" in old)
_UNTIDY = "a" + "a".join(old for old, _ in CLEANUPS) + "a  . ' ' s ; :  'll 'd"


def clean_up(text: str) -> str:
    """Remove spaces as `clean_up_tokenization_spaces` does.

    >>> clean_up("it 's late , is n't it ?")
    "it's late, isn't it?"
    """
    # Searching for one character takes a tenth as long as searching for two.
    for mark, spaced in (".", " ."), ("?", " ?"), ("!", " !"), (",", " ,"):
        if mark in text:
            text = text.replace(spaced, mark)
    if "'" in text and (" '" in text or " n't" in text):
        for old, new in _APOSTROPHES:
            text = text.replace(old, new)
    return text


class Decoding:
    """Runs piecemill's decoder with the options of `transformers`.

    `unmarked` makes a shallow copy of a tokenizer that is not accelerated.

    Attributes:
        takes_rows: Whether this release's `decode` also accepts a batch.
    """

    def __init__(self, decode: Decode, unmarked: Method, takes_rows: bool) -> None:
        self._decode, self._unmarked, self.takes_rows = decode, unmarked, takes_rows
        self._cleans: dict[tuple[object, ...], bool] = {}

    def run(
        self,
        tokenizer: FastTokenizer,
        method: Method,
        ids: Any,
        are_rows: bool,
        skip: object,
        options: Options,
    ) -> str | list[str]:
        """The result of `method`. An unusual call raises, and then the original code runs."""
        if type(skip) is not bool or (options and len(options) > (CLEAN_UP in options)):
            raise TypeError("not a plain call")
        state, asked = tokenizer.__dict__, options.get(CLEAN_UP)
        if cleans := state[CLEAN_UP] if asked is None else asked:
            key = method, are_rows, asked, len(options), state.get(_EVEN_BPE)
            if (cleans := self._cleans.get(key)) is None:
                cleans = self._cleans[key] = self._ask(tokenizer, method, are_rows, options)
        if not are_rows:
            text = self._decode(ids, skip, False)
            return clean_up(text) if cleans else text
        texts = map(self._decode, ids, repeat(skip), repeat(False))
        return list(map(clean_up, texts) if cleans else texts)

    def _ask(
        self, tokenizer: FastTokenizer, method: Method, are_rows: bool, options: Options
    ) -> bool:
        """Whether the original cleans up spaces. Raises ValueError if it does anything else.

        That depends on the call, the tokenizer's settings and its model, and differs between
        releases. So the original runs once on a fake backend that decodes any ids to an untidy
        text. If the original has a warning for this call, it also gives it then.
        """
        backend = SimpleNamespace(model=tokenizer._tokenizer.model, decode=lambda *_, **__: _UNTIDY)
        copied = self._unmarked(tokenizer, _tokenizer=backend)
        text = method(copied, [[0]], **options)[0] if are_rows else method(copied, [0], **options)
        return bool([_UNTIDY, clean_up(_UNTIDY)].index(text))


def classify_ids(ids: Any) -> tuple[Any, bool]:
    """The ids in a form that the decoder accepts, and whether they are a batch of rows."""
    kind = type(ids)
    if kind is list or kind is tuple:
        first = ids[0]
        if isinstance(first, (int, np.integer)):
            return ids, False
        if type(first) in (list, tuple) or (type(first) is np.ndarray and first.ndim == 1):
            return ids, True
        return list(map(_from_tensor, ids)), True
    if isinstance(ids, (int, np.integer)):
        return (ids,), False
    array = ids if kind is np.ndarray else _from_tensor(ids)
    if not array.size:
        raise TypeError("no ids")
    return array if array.ndim else array[None], array.ndim > 1


def _from_tensor(ids: object) -> Any:
    if (torch := sys.modules.get("torch")) is None or not isinstance(ids, torch.Tensor):
        raise TypeError("not a tensor")
    return ids.numpy(force=True)
