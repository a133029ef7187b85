"""Compares new tables with the original code on probe texts, before any caller gets a result."""

from __future__ import annotations

import reprlib
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from itertools import product
from typing import Any

from piecemill.compat.call import Call, encode
from piecemill.compat.decoder_mirror import Decode
from piecemill.compat.held_tokens import settings_aside
from piecemill.compat.recipe import Pipeline
from piecemill.spec import Spec

_TEXTS = (
    "The Tide turns at 6:45, so they'll moor.",
    "  two  spaces,\ta tab\r\nand\n\n  x_1 = f(2024000) ---- ",
    "Übermäßig l'e\u0301té ΩΣ ПРИВЕТ 潮水が 항구 नाव ﬁ ½ Ａ 👩\u200d🚀",
)
# Few enough that a message can show them, and that one failing text hides little.
_TOKENS_IN_A_TEXT = 6
_IDS_IN_A_ROW = 7
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
# Spellings that normalizers undo. They show whether a token is matched before or after that.
_DISGUISES: tuple[Callable[[str], str], ...] = (
    str.upper,
    str.lower,
    partial(unicodedata.normalize, "NFD"),
    lambda token: token[:1].translate(_FULL_WIDTH) + token[1:],
    lambda token: token[:1] + "\u0301" + token[1:],
    lambda token: token[:1] + "\x7f" + token[1:],
)
_SHORT = reprlib.Repr()
_SHORT.maxstring = 200


def check(
    tokenizer: Any, original: Callable[..., Any], pipeline: Pipeline, passed: set[int]
) -> None:
    """Raise a ValueError unless `pipeline` gives what `original`, an `_encode_plus`, does.

    The added tokens with the `passed` ids are not probed again.
    """
    backend, calls = tokenizer._tokenizer, cache(partial(Call, pipeline))
    twin = twin_of(tokenizer, _tokenizer=_OneThread(backend))
    with settings_aside(backend):
        for text, pair, own in _probes(backend, pipeline, passed):
            options = {"return_token_type_ids": True, "verbose": False, **own}
            expected = _outcome(partial(original, twin, text, pair, **options))
            if _outcome(partial(encode, calls, tokenizer, text, pair, options)) != expected:
                raise ValueError(
                    f"in a self-check, piecemill's ids for {_SHORT.repr(text)} were not the "
                    "original's"
                )


def check_decoding(tokenizer: Any, spec: Spec, decode: Decode) -> None:
    """Raise a ValueError unless `decode` gives what the tokenizer's own `_decode` does."""
    vocab = spec.model.vocab
    # Runs of neighbours reach byte tokens, and steps across the vocabulary all its scripts.
    ids = [*range(min(len(vocab), 300)), *range(0, len(vocab), len(vocab) // 300 + 1)]
    ids = [id for id in ids if vocab.token(id) is not None]
    ids += [id for token in spec.added_tokens for id in (token.id, *ids[-1:])]
    for start, skip in product(range(0, len(ids), _IDS_IN_A_ROW), (False, True)):
        row = ids[start : start + _IDS_IN_A_ROW]
        if decode(row, skip, False) != _outcome(partial(tokenizer._decode, row, skip, False)):
            raise ValueError(f"in a self-check, piecemill's text for {row} was not the original's")


def twin_of(tokenizer: Any, **changes: Any) -> Any:
    """A shallow copy with some attributes changed."""
    twin = object.__new__(type(tokenizer))
    vars(twin).update(vars(tokenizer), **changes)
    return twin


def _probes(
    backend: Any, pipeline: Pipeline, passed: set[int]
) -> Iterator[tuple[Any, Any, dict[str, Any]]]:
    """The texts and options of some calls."""
    plain = {"split_special_tokens": False}
    for text in _TEXTS:
        yield text, None, plain
    strategy = import_module("transformers.tokenization_utils_base").TruncationStrategy
    cut = {"truncation_strategy": strategy.LONGEST_FIRST, "max_length": 16}
    yield list(_TEXTS[:2]), list(_TEXTS[1:]), plain | cut
    yield _TEXTS[0].split(), None, plain | {"is_split_into_words": True}

    # As they are listed, and as piecemill takes them to be matched.
    listed = sorted(backend.get_added_tokens_decoder().items())
    listed += [(token.id, token) for token in pipeline.tok.runtime.spec.added_tokens]
    tokens = list(dict.fromkeys(token.content for id, token in listed if id not in passed))
    for start in range(0, len(tokens), _TOKENS_IN_A_TEXT):
        some = tokens[start : start + _TOKENS_IN_A_TEXT]
        spaced = " ".join(some)
        yield spaced, None, plain
        yield "".join(some), None, plain
        yield "a".join(["", *some, ""]), None, plain
        yield spaced, None, {"split_special_tokens": True}
        for disguise in _DISGUISES if pipeline.tok.runtime.spec.normalizers else ():
            if (text := " ".join(map(disguise, some))) != spaced:
                yield text, None, plain


def _outcome(call: Callable[[], Any]) -> Any:
    """None for a call that fails, as both must where a vocabulary has no unknown token."""
    try:
        result = call()
        return getattr(result, "data", result)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException:  # A panic in `tokenizers` is not an Exception.
        return None


class _OneThread:
    """A `tokenizers.Tokenizer` whose batches do not start its thread pool.

    Once that has run, `tokenizers` gives up its threads in every forked worker.
    """

    def __init__(self, backend: Any) -> None:
        vars(self)["_backend"] = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._backend, name, value)

    def encode_batch(self, rows: list[Any], **options: Any) -> list[Any]:
        """One row after another. A tuple is a pair."""
        inputs = (row if isinstance(row, tuple) else (row,) for row in rows)
        return [self._backend.encode(*texts, **options) for texts in inputs]
