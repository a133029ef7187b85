r"""From ids back to text: look the tokens up, pass the list through each decoder, and join it.

>>> from piecemill.spec.models import BPE, Vocab
>>> vocab = Vocab.from_tokens(["▁a", "▁caf", "<0xC3>", "<0xA9>"])
>>> spec = Spec(model=BPE(vocab=vocab, merges=b""), decoders=(d.ByteFallback(), Metaspace()))
>>> decoder = Decoder(spec, [])

`ByteFallback` turns the two byte tokens into "é". `Metaspace` turns each "▁" into a space, except
at the start:

>>> decoder.decode([0, 1, 2, 3], True, False)
'a café'
>>> decoder.decode([0, 1, 2], True, False), decoder.decode_bytes([0, 1, 2], True, False)
('a caf�', b'a caf\xc3')

`decode_bytes` must keep the bytes of incomplete characters. They pass through the decoders as lone
surrogates (Python's "surrogateescape"), which cannot occur in a real token.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from piecemill.base.errors import unsupported
from piecemill.reference.matching import Finder, finder
from piecemill.spec import Spec
from piecemill.spec import decoders as d
from piecemill.spec.added_texts import plain_text_ids
from piecemill.spec.charsmap import Charsmap
from piecemill.spec.component import BYTE_ALPHABET, ByteLevel, Metaspace, Replace

_BYTES = {character: byte for byte, character in enumerate(BYTE_ALPHABET)}
# `tokenizers` parses the digits with Rust's integer parser, which also accepts a sign, as in "+A".
_BYTE_TOKEN = re.compile("<0x([0-9a-fA-F+][0-9a-fA-F])>")
_RAW = "surrogateescape"
_RAW_BYTES_REPLACED = dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd")


class Fragment(NamedTuple):
    """Text on its way through the decoders."""

    text: str
    # True for an added token that is plain text, so that ByteLevel must not map it back to bytes.
    plain: bool = False


# One decoder. Its second argument says whether to keep invalid bytes rather than write U+FFFD.
Step = Callable[[list[Fragment], bool], list[Fragment]]


class Decoder:
    """Implements `rows.engine.Decoder`. `added_texts` has each added token's text, in order."""

    def __init__(self, spec: Spec, added_texts: list[str]) -> None:
        self._vocab, self._unk_id = spec.model.vocab, spec.roles.unk
        self._specials = {token.id for token in spec.added_tokens if token.skipped}
        plain = set(plain_text_ids(spec))
        added = zip(spec.added_tokens, added_texts, strict=True)
        self._added = {token.id: Fragment(text, token.id in plain) for token, text in added}
        self._separator = " " if spec.decoders is None else ""
        self._sentencepiece: d.SentencePiece | None = None
        self._rules = Charsmap(rules) if (rules := d.denormalization(spec.decoders)) else None
        self._steps = []
        for component in spec.decoders or ():
            if isinstance(component, d.SentencePiece):
                self._sentencepiece = component
            else:
                self._steps.append(_step(component, spec))

    def decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> str:
        """Decode ids. Raises KeyError(id) for an unknown id, and TypeError for a non-integer."""
        return self._decode(ids, skip_special, skip_unknown, raw=False)

    def decode_bytes(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, /) -> bytes:
        """Like `decode`, but keep the bytes of an incomplete character as they are."""
        return self._decode(ids, skip_special, skip_unknown, raw=True).encode(errors=_RAW)

    def _decode(self, ids: Sequence[int], skip_special: bool, skip_unknown: bool, raw: bool) -> str:
        known = []
        for id in map(operator.index, ids):
            if id in self._added:
                known.append((id, self._added[id]))
            elif (text := self._vocab.token(id)) is not None:
                known.append((id, Fragment(text)))
            elif not skip_unknown:
                raise KeyError(id)
        skipped = self._specials if skip_special else set()
        if self._sentencepiece:
            text = self._as_sentencepiece(self._sentencepiece, known, skipped)
            return self._denormalized(text if raw else text.translate(_RAW_BYTES_REPLACED))
        tokens = [token for id, token in known if id not in skipped]
        for step in self._steps:
            tokens = step(tokens, raw)
        return self._separator.join(token.text for token in tokens)

    def _denormalized(self, text: str) -> str:
        """Apply SentencePiece's denormalization map, replacing the longest key at each position."""
        if self._rules is None:
            return text
        data, parts, at = text.encode(errors=_RAW), [], 0
        while at < len(data):
            found = [(end, new.encode()) for end, new in self._rules.matches(data, at)]
            at, part = found[-1] if found else (at + 1, data[at : at + 1])
            parts.append(part)
        return b"".join(parts).decode(errors=_RAW)

    def _as_sentencepiece(
        self, options: d.SentencePiece, known: list[tuple[int, Fragment]], skipped: set[int]
    ) -> str:
        parts: list[str] = []
        stripping = options.strip_leading != "none"
        for are_bytes, run in groupby(
            known, lambda row: row[0] not in skipped and _is_byte(row[1])
        ):
            if are_bytes:
                parts.append(_as_bytes([token for _, token in run]).decode(errors=_RAW))
                continue
            for id, (text, _) in run:
                if id == self._unk_id and options.unk_surface is not None:
                    text = options.unk_surface
                elif id in skipped:
                    continue
                else:
                    if stripping and not parts and text.startswith("▁"):
                        text, stripping = text[1:], options.strip_leading == "every"
                    text = text.replace("▁", " ")
                if text:
                    parts.append(text)
        return "".join(parts)


def _step(component: d.JsonDecoder, spec: Spec) -> Step:
    match component:
        case d.WordPiece():
            return _each(partial(_word_piece, component))
        case d.BPEDecoder(suffix):
            return _each(lambda text, _, last: text.replace(suffix, "" if last else " "))
        case d.Strip():
            return _each(lambda text, *_: _strip(component, text))
        case Replace(pattern, content):
            find = finder(pattern)
            return _each(lambda text, *_: _replace(find, content, text))
        case Metaspace():
            return _each(partial(_metaspace, component, spec.unmarks_first_token))
        case d.CTC():
            return lambda tokens, _: _ctc(component, tokens)
        case d.Fuse():
            return lambda tokens, _: [Fragment("".join(token.text for token in tokens))]
        case d.ByteFallback():
            return partial(_byte_fallback, spec.spoils_byte_runs)
        case ByteLevel():
            return _byte_level
        case _:
            raise unsupported(component)


def _each(rewrite: Callable[[str, bool, bool], str]) -> Step:
    """Make a step that calls `rewrite(text, is_first, is_last)` on each token."""
    return lambda tokens, _: [
        Fragment(rewrite(text, index == 0, index == len(tokens) - 1), plain)
        for index, (text, plain) in enumerate(tokens)
    ]


def _clean_up(text: str) -> str:
    for old, new in d.CLEANUPS:
        text = text.replace(old, new)
    return text


def _word_piece(options: d.WordPiece, text: str, first: bool, _last: bool) -> str:
    if not first:
        text = text.removeprefix(options.prefix) if text.startswith(options.prefix) else " " + text
    return _clean_up(text) if options.cleanup else text


def _metaspace(options: Metaspace, drop_all: bool, text: str, first: bool, _last: bool) -> str:
    if first and options.prepend_scheme != "never":
        marker = options.replacement
        text = text.replace(marker, "") if drop_all else text.removeprefix(marker)
    return text.replace(options.replacement, " ")


def _strip(options: d.Strip, text: str) -> str:
    start = min(options.start, len(text) - len(text.lstrip(options.content)))
    return text[start : max(len(text) - options.stop, len(text.rstrip(options.content)))]


def _replace(find: Finder, content: str, text: str) -> str:
    """Replace the matches in each stretch of valid text, so that no match spans an invalid byte."""

    def replace(stretch: re.Match[str]) -> str:
        kept, done = [], 0
        for start, end in find(stretch[0]):
            kept.append(stretch[0][done:start])
            done = end
        return content.join([*kept, stretch[0][done:]])

    return re.sub("[^\udc80-\udcff]+", replace, text)


def _ctc(options: d.CTC, tokens: list[Fragment]) -> list[Fragment]:
    result = []
    for text, repeats in groupby(tokens, lambda token: token.text):
        text = text.replace(options.pad_token, "")
        if options.cleanup:
            text = _clean_up(text).replace(options.word_delimiter_token, " ")
        if text:
            result.append(Fragment(text, next(repeats).plain))
    return result


def _is_byte(token: Fragment) -> bool:
    return _BYTE_TOKEN.fullmatch(token.text) is not None


def _as_bytes(tokens: list[Fragment]) -> bytes:
    return bytes(int(token.text[3:5], 16) for token in tokens)


def _byte_fallback(replace_whole_run: bool, tokens: list[Fragment], raw: bool) -> list[Fragment]:
    result: list[Fragment] = []
    for are_bytes, group in groupby(tokens, _is_byte):
        run = list(group)
        if are_bytes:
            text = _as_bytes(run).decode(errors=_RAW)
            repaired = text if raw else text.translate(_RAW_BYTES_REPLACED)
            run = (
                [Fragment("\ufffd")] * len(run)
                if replace_whole_run and repaired != text
                else [Fragment(repaired)]
            )
        result += run
    return result


def _byte_level(tokens: list[Fragment], raw: bool) -> list[Fragment]:
    data = bytearray()
    for text, plain in tokens:
        if not plain and all(character in _BYTES for character in text):
            data.extend(_BYTES[character] for character in text)
        else:
            data += text.encode(errors=_RAW)
    return [Fragment(data.decode(errors=_RAW if raw else "replace"))]
