"""The texts on which the self-check compares piecemill with the original code."""

from __future__ import annotations

import reprlib
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial

from piecemill.compat.tokenizers.added_token import AddedTokenLike
from piecemill.compat.tokenizers.recipe import TokenizerEngine
from piecemill.integrations.tokenizers.observer import Observer

TEXTS = (
    "The Tide turns at 6:45, so they'll moor.",
    "  two  spaces,\ta tab\r\nand\n\n  x_1 = f(2024000) ---- ",
    "Übermäßig l'e\u0301té ΩΣ ПРИВЕТ 潮水が 항구 नाव ﬁ ½ Ａ 👩\u200d🚀",
)
# A probe holds few tokens, so that a message can show it and one failing probe hides little.
_TOKENS_IN_A_TEXT = 6
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
# Variant spellings that normalizers undo. They reveal whether a token is matched before or after
# normalizing.
_VARIANTS: tuple[Callable[[str], str], ...] = (
    str.upper,
    str.lower,
    partial(unicodedata.normalize, "NFD"),
    lambda token: token[:1].translate(_FULL_WIDTH) + token[1:],
    lambda token: token[:1] + "\u0301" + token[1:],
    lambda token: token[:1] + "\x7f" + token[1:],
)
_SHORT = reprlib.Repr()
_SHORT.maxstring = 200


def probes(
    observer: Observer, engine: TokenizerEngine, passed: set[int]
) -> Iterator[tuple[str, bool]]:
    """Yield texts, each with whether to split its special tokens.

    The added tokens with the `passed` ids have been checked before, and are left out.
    """
    split, *others = observer.modes
    for text in TEXTS:
        yield text, split
    # Probe each token both as `tokenizers` lists it and as piecemill believes that it is matched.
    listed: list[tuple[int, AddedTokenLike]]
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
        for variant in _VARIANTS if engine.tok.runtime.spec.normalizers else ():
            if (text := " ".join(map(variant, some))) != spaced:
                yield text, split


def outcome(call: Callable[[], object]) -> object:
    """The call's result, or None if it fails, as both sides must without an unknown token."""
    try:
        result = call()
        return getattr(result, "data", result)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException:  # A panic in `tokenizers` is not an Exception.
        return None


def mismatch(texts: object) -> ValueError:
    """The error for a probe that gave different ids."""
    shown = _SHORT.repr(texts)
    return ValueError(f"in a self-check, piecemill's ids for {shown} were not the original's")
