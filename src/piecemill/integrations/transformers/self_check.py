"""Compares new tables with the code of `transformers`, before any caller gets a result."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import product

from piecemill.compat.tokenizers.decoding import Decode
from piecemill.compat.tokenizers.recipe import TokenizerEngine
from piecemill.integrations.tokenizers.observer import Observer, ProbeBackend
from piecemill.integrations.tokenizers.probes import TEXTS, mismatch, outcome, probes
from piecemill.integrations.transformers.call import EncodePlusCall, encode
from piecemill.integrations.transformers.protocols import (
    FastTokenizer,
    Method,
    Options,
)
from piecemill.spec import Spec

_IDS_IN_A_ROW = 7


def check(
    tokenizer: FastTokenizer,
    original: Method,
    observer: Observer,
    engine: TokenizerEngine,
    passed: set[int],
) -> None:
    """Raise ValueError unless `engine` gives the same results as the `original` `_encode_plus`.

    The added tokens with the `passed` ids are not probed again. The check covers only the values of
    `split_special_tokens` in `observer.modes`, which may be empty.
    """
    if not observer.modes:
        return
    calls = engine.cached(EncodePlusCall)
    copied = shallow_copy(tokenizer, _tokenizer=ProbeBackend(observer))
    for text, pair, own in _calls(observer, engine, passed):
        options = {"return_token_type_ids": True, "verbose": False, **own}
        expected = outcome(partial(original, copied, text, pair, **options))
        if outcome(partial(encode, calls, tokenizer, text, pair, options)) != expected:
            raise mismatch(text)


def decodes_rows(decode: Method, tokenizer: FastTokenizer) -> bool:
    """Whether the original `decode` also accepts a batch."""
    return isinstance(outcome(partial(decode, tokenizer, [[0]])), list)


def check_decoding(tokenizer: FastTokenizer, spec: Spec, decode: Decode) -> None:
    """Raise a ValueError unless `decode` gives what the tokenizer's own `_decode` does."""
    # Some releases store a call's options on the tokenizer, so the check uses a copy.
    vocab, original = spec.model.vocab, shallow_copy(tokenizer)._decode
    # Check the first 300 ids, which include any byte tokens, and about 300 more at even intervals,
    # which cover the vocabulary's writing systems.
    ids = [*range(min(len(vocab), 300)), *range(0, len(vocab), len(vocab) // 300 + 1)]
    ids = [id for id in ids if vocab.token(id) is not None]
    ids += [id for token in spec.added_tokens for id in (token.id, *ids[-1:])]
    for start, skip in product(range(0, len(ids), _IDS_IN_A_ROW), (False, True)):
        row = ids[start : start + _IDS_IN_A_ROW]
        if decode(row, skip, False) != outcome(partial(original, row, skip, False)):
            raise ValueError(f"in a self-check, piecemill's text for {row} was not the original's")


def shallow_copy(tokenizer: FastTokenizer, /, **changes: object) -> FastTokenizer:
    """A copy with some attributes changed, made without the class's own `__copy__`."""
    copied = object.__new__(type(tokenizer))
    vars(copied).update(vars(tokenizer), **changes)
    return copied


def _calls(
    observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Iterator[tuple[list[str] | list[list[str]], list[str] | None, Options]]:
    """The texts, pairs and options of each call that the check makes."""
    for text, split in probes(observer, engine, passed):
        yield [text], None, {"split_special_tokens": split}
    plain = {"split_special_tokens": observer.modes[0]}
    strategy = import_module("transformers.tokenization_utils_base").TruncationStrategy
    cut = {"truncation_strategy": strategy.LONGEST_FIRST, "max_length": 16}
    yield list(TEXTS[:2]), list(TEXTS[1:]), plain | cut
    yield [TEXTS[0].split()], None, plain | {"is_split_into_words": True}
