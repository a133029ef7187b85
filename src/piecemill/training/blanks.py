"""Blank tokenizers, from which training starts: a pipeline and fixed tokens, with nothing learned.

They use only components that `tokenizer.json` has, so that `tokenizers` can load the result.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from piecemill.base import unicode
from piecemill.base.arguments import choice, flag
from piecemill.calls.texts import check_text
from piecemill.spec import AddedToken, Roles, Spec, patterns
from piecemill.spec import decoders as d
from piecemill.spec import normalizers as n
from piecemill.spec.added import customary_roles, with_added
from piecemill.spec.component import BYTE_ALPHABET, ByteLevel, Metaspace, Pattern, Replace
from piecemill.spec.controls import token_names
from piecemill.spec.models import BPE, Vocab
from piecemill.spec.pre_tokenizers import PreTokenizer, Split, WhitespaceSplit

Normalization = Literal["nmt_nfkc", "nmt_nfkc_cf", "nfkc", "nfkc_cf", "nfc", "identity"]

MARKER = "▁"
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))
_UNKNOWN_NAMES = ("<unk>", "<|unk|>", "[UNK]")
_WHITESPACE = "\t\n\v\f\r\u2028\u2029"
_NORMALIZERS: dict[str, tuple[n.Normalizer, ...]] = {
    "nmt_nfkc": (n.Nmt(), n.NFKC()),
    "nmt_nfkc_cf": (n.Nmt(), n.NFKC(), n.Lowercase()),
    "nfkc": (n.NFKC(),),
    "nfkc_cf": (n.NFKC(), n.Lowercase()),
    "nfc": (n.NFC(),),
    "identity": (),
}


def special_names(tokens: Iterable[str], eos_token: str | None) -> list[str]:
    """Validate the special tokens given to `train`, and remove duplicates."""
    if isinstance(tokens, str | bytes | dict) or not isinstance(tokens, Iterable):
        raise TypeError(f"special_tokens must be a list of str, not {type(tokens).__name__}")
    names = [*tokens] if eos_token is None else [*tokens, eos_token]
    for name in names:
        check_text("a special token", name)
        if not name:
            raise ValueError("a special token is empty")
    # A set has no order of its own, and ids must not change from run to run.
    return sorted(set(names)) if isinstance(tokens, set | frozenset) else list(dict.fromkeys(names))


def byte_level(specials: Sequence[str], pattern: str | None, normalization: str | None) -> Spec:
    """A blank byte-level BPE. Its ids are the special tokens and then the 256 bytes in order."""
    pattern = "cl100k" if pattern is None else pattern
    check_text("pattern", pattern)
    if pattern not in patterns.NAMED and (not pattern or pattern.isidentifier()):
        names = ", ".join(patterns.NAMED)
        raise ValueError(f"pattern must be a regex or one of {names}, not {pattern!r}")
    split = Split(Pattern(regex=patterns.NAMED.get(pattern, pattern)))
    return Spec(
        model=BPE(vocab=_vocab(specials, BYTE_ALPHABET), merges=b""),
        normalizers=_normalizers("identity" if normalization is None else normalization),
        pre_tokenizers=(split, ByteLevel(use_regex=False)),
        decoders=(ByteLevel(),),
    )


def on_characters(
    specials: Sequence[str],
    normalization: str | None,
    byte_fallback: object = True,
    remove_extra_whitespace: object = True,
) -> Spec:
    """A blank in SentencePiece's order: `<unk>`, `<s>`, `</s>`, special tokens, bytes, "▁"."""
    names = list(dict.fromkeys(["<unk>", "<s>", "</s>", *specials]))
    falls_back = flag("byte_fallback", byte_fallback)
    steps: tuple[PreTokenizer, ...]
    if flag("remove_extra_whitespace", remove_extra_whitespace):
        normalizers = _normalizers("nmt_nfkc" if normalization is None else normalization)
        steps = (WhitespaceSplit(), Metaspace())
    else:
        chosen = _normalizers("nfkc" if normalization is None else normalization)
        # Metaspace adds no prefix to a text that starts with a space, so decoding would strip that
        # space. Prepend always adds one.
        normalizers = (*_keeping_whitespace(chosen), n.Prepend(" "))
        steps = (Metaspace(prepend_scheme="never"),)
    vocab = _vocab(names, [*BYTE_TOKENS * falls_back, MARKER])
    spec = Spec(
        model=BPE(vocab=vocab, merges=b"", unk_id=0, fuse_unk=True, byte_fallback=falls_back),
        normalizers=normalizers,
        pre_tokenizers=steps,
        decoders=(Replace(Pattern(MARKER), " "), d.ByteFallback(), d.Fuse(), d.Strip(" ", 1, 0)),
        roles=Roles(unk=0),
    )
    return with_specials(spec, names, None)


def with_specials(spec: Spec, names: Sequence[str], eos_token: str | None) -> Spec:
    """Add special tokens. One with a conventional name takes its role, such as EOS, if unset."""
    have = {token.content for token in spec.added_tokens if token.skipped}
    spec = with_added(
        spec, [AddedToken(0, name, special=True) for name in names if name not in have]
    )
    ids = {token.content: token.id for token in spec.added_tokens if token.content in names}
    customary = customary_roles(spec.added_tokens, ("bos", "eos", "pad", "cls", "sep", "mask"))
    unknown = [ids[name] for name in _UNKNOWN_NAMES if name in ids]
    customary |= {"unk": unknown[0]} if len(unknown) == 1 else {}
    taken, texts = token_names(spec), {id: name for name, id in ids.items()}
    free = {role: id for role, id in customary.items() if id in texts and role not in taken}
    if eos_token is not None:
        free["eos"] = ids[eos_token]
    named = dict(spec.named_tokens) | {role: texts[id] for role, id in free.items()}
    roles = {role: id for role, id in free.items() if role in Roles.__struct_fields__}
    return replace(
        spec,
        roles=replace(spec.roles, **roles),
        named_tokens=tuple(sorted(named.items())),
        guessed_roles=tuple(role for role in spec.guessed_roles if role not in free),
    )


def is_byte_level(spec: Spec) -> bool:
    """Whether the model sees bytes and not characters."""
    return any(isinstance(step, ByteLevel) for step in (*spec.normalizers, *spec.pre_tokenizers))


def _normalizers(name: str) -> tuple[n.Normalizer, ...]:
    choice("normalization", name, tuple(_NORMALIZERS))
    return _NORMALIZERS[name]


def _keeping_whitespace(normalizers: Iterable[n.Normalizer]) -> Iterator[n.Normalizer]:
    """Replace `Nmt` with two steps that do the same, but leave tabs and line ends alone."""
    for step in normalizers:
        if not isinstance(step, n.Nmt):
            yield step
            continue
        for table, replacement in (("nmt_deleted", ""), ("nmt_space", " ")):
            codes = (c for a, b in unicode.ranges(table).tolist() for c in range(a, b + 1))
            members = "".join(rf"\x{{{code:X}}}" for code in codes if chr(code) not in _WHITESPACE)
            yield Replace(Pattern(regex=f"[{members}]"), replacement)


def _vocab(specials: Sequence[str], ordinary: Sequence[str]) -> Vocab:
    if taken := sorted(set(specials).intersection(ordinary)):
        raise ValueError(f"{taken[0]!r} cannot be a special token: ordinary text needs it")
    return Vocab.from_tokens([*specials, *ordinary])
