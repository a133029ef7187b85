"""Compares new tables with the original code on probe texts, before any caller gets a result."""

from __future__ import annotations

import reprlib
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from itertools import product
from typing import Any

from piecemill.compat.tokenizers.encoding import Encoding
from piecemill.compat.tokenizers.lazy_rows import LazyRows
from piecemill.compat.tokenizers.recipe import Recipe, TokenizerEngine
from piecemill.integrations.tokenizers.decoder_mirror import Decode
from piecemill.integrations.tokenizers.observer import Observer, StandIn
from piecemill.integrations.transformers.call import PreparedCall, encode
from piecemill.spec import Spec

TEXTS = (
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
    tokenizer: Any,
    original: Callable[..., Any],
    observer: Observer,
    engine: TokenizerEngine,
    passed: set[int],
) -> None:
    """Raise a ValueError unless `engine` gives what `original`, the funnel, does.

    The added tokens with the `passed` ids are not probed again. Only the observer's modes are
    checked, and there may be none.
    """
    if not observer.modes:
        return
    calls = cache(partial(PreparedCall, engine))
    twin = twin_of(tokenizer, _tokenizer=StandIn(observer))
    for text, pair, own in _calls(observer, engine, passed):
        options = {"return_token_type_ids": True, "verbose": False, **own}
        expected = _outcome(partial(original, twin, text, pair, **options))
        if _outcome(partial(encode, calls, tokenizer, text, pair, options)) != expected:
            raise _mismatch(text)


def check_bare(observer: Observer, engine: TokenizerEngine, passed: set[int]) -> None:
    """As `check`, against a `tokenizers.Tokenizer` itself."""
    if not observer.modes:
        return
    backend = StandIn(observer)

    def theirs(texts: tuple[str, ...], split: bool) -> Any:
        backend.encode_special_tokens = split
        row = backend.encode(texts[0], texts[1] if len(texts) == 2 else None)
        return row.ids, row.type_ids

    def ours(texts: tuple[str, ...], split: bool) -> Any:
        recipe = Recipe(engine, None, None, len(texts) == 2, True, split, False)
        row = Encoding(LazyRows(recipe, texts[:1], texts[1:] or None))
        return row.ids, row.type_ids

    probes = [((text,), split) for text, split in _probes(observer, engine, passed)]
    for probe in (*probes, (TEXTS[:2], observer.modes[0])):
        if _outcome(partial(ours, *probe)) != _outcome(partial(theirs, *probe)):
            raise _mismatch(probe[0])


def _mismatch(texts: object) -> ValueError:
    shown = _SHORT.repr(texts)
    return ValueError(f"in a self-check, piecemill's ids for {shown} were not the original's")


def decodes_rows(decode: Callable[..., Any], tokenizer: Any) -> bool:
    """Whether the original `decode` takes a batch."""
    return isinstance(_outcome(partial(decode, tokenizer, [[0]])), list)


def check_decoding(tokenizer: Any, spec: Spec, decode: Decode) -> None:
    """Raise a ValueError unless `decode` gives what the tokenizer's own `_decode` does."""
    # Some releases keep a call's options on the tokenizer.
    vocab, original = spec.model.vocab, twin_of(tokenizer)._decode
    # Runs of neighbours reach byte tokens, and steps across the vocabulary all its scripts.
    ids = [*range(min(len(vocab), 300)), *range(0, len(vocab), len(vocab) // 300 + 1)]
    ids = [id for id in ids if vocab.token(id) is not None]
    ids += [id for token in spec.added_tokens for id in (token.id, *ids[-1:])]
    for start, skip in product(range(0, len(ids), _IDS_IN_A_ROW), (False, True)):
        row = ids[start : start + _IDS_IN_A_ROW]
        if decode(row, skip, False) != _outcome(partial(original, row, skip, False)):
            raise ValueError(f"in a self-check, piecemill's text for {row} was not the original's")


def twin_of(tokenizer: Any, **changes: Any) -> Any:
    """A shallow copy with some attributes changed."""
    twin = object.__new__(type(tokenizer))
    vars(twin).update(vars(tokenizer), **changes)
    return twin


def _calls(
    observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Iterator[tuple[list[Any], Any, dict[str, Any]]]:
    """The batches and options of some calls."""
    for text, split in _probes(observer, engine, passed):
        yield [text], None, {"split_special_tokens": split}
    plain = {"split_special_tokens": observer.modes[0]}
    strategy = import_module("transformers.tokenization_utils_base").TruncationStrategy
    cut = {"truncation_strategy": strategy.LONGEST_FIRST, "max_length": 16}
    yield list(TEXTS[:2]), list(TEXTS[1:]), plain | cut
    yield [TEXTS[0].split()], None, plain | {"is_split_into_words": True}


def _probes(
    observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Iterator[tuple[str, bool]]:
    """Texts, each with whether to split its special tokens."""
    split, *others = observer.modes
    for text in TEXTS:
        yield text, split
    # As they are listed, and as piecemill takes them to be matched.
    listed = sorted(observer.backend.get_added_tokens_decoder().items())
    listed += [(token.id, token) for token in engine.tok.runtime.spec.added_tokens]
    tokens = list(dict.fromkeys(token.content for id, token in listed if id not in passed))
    for start in range(0, len(tokens), _TOKENS_IN_A_TEXT):
        some = tokens[start : start + _TOKENS_IN_A_TEXT]
        spaced = " ".join(some)
        yield spaced, split
        yield "".join(some), split
        yield "a".join(["", *some, ""]), split
        yield from ((spaced, other) for other in others)
        for disguise in _DISGUISES if engine.tok.runtime.spec.normalizers else ():
            if (text := " ".join(map(disguise, some))) != spaced:
                yield text, split


def _outcome(call: Callable[[], Any]) -> Any:
    """None for a call that fails, as both must where a vocabulary has no unknown token."""
    try:
        result = call()
        return getattr(result, "data", result)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException:  # A panic in `tokenizers` is not an Exception.
        return None
