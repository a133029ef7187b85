"""Converts ("lowers") a spec's normalizers to the core's steps.

Consecutive steps that work on single characters are fused into one pass over the text.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from piecemill.base import unicode
from piecemill.base.core import core
from piecemill.base.errors import unsupported
from piecemill.native.table_cache import TableCache
from piecemill.native.tables import characters, mapping, table
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Pattern, Replace

_Char = core.CharAction


def finder(pattern: Pattern) -> core.Finder:
    """Return the core's fastest finder for a pattern."""
    if pattern.string:
        return core.literal_finder(pattern.string)
    if pattern.regex == " {2,}":
        return core.space_run_finder()
    from piecemill.spec.regex_dialect import translate

    return core.regex_finder(translate(pattern, "pcre2"))


def spaces_for_whitespace() -> core.CharStep:
    """Return a step that replaces every whitespace character with a space."""
    return core.map_characters(table(("whitespace", _Char.BECOMES_SPACE)), mapping())


def fuse(steps: Iterable[core.CharStep | core.Rewrite]) -> list[core.Rewrite]:
    """Fuse each run of consecutive character steps into one rewrite."""
    rewrites: list[core.Rewrite] = []
    for on_characters, group in groupby(steps, lambda step: isinstance(step, core.CharStep)):
        run = list(group)
        if on_characters:
            rewrites.append(core.char_map([s for s in run if isinstance(s, core.CharStep)]))
        rewrites += [step for step in run if isinstance(step, core.Rewrite)]
    return rewrites


def normalize_all(
    steps: Iterable[n.Normalizer], texts: list[str], table_cache: TableCache | None = None
) -> list[str]:
    """Normalize each of some short texts, such as added tokens."""
    return core.normalize((table_cache or TableCache()).get(lower_all, tuple(steps)), texts)


def lower_all(steps: Iterable[n.Normalizer]) -> list[core.CharStep | core.Rewrite]:
    """Return the core's steps for a sequence of normalizers."""
    return [lowered for step in steps for lowered in lower(step)]


def lower(step: n.Normalizer) -> Iterator[core.CharStep | core.Rewrite]:
    """Yield the core's steps for one normalizer."""
    match step:
        case n.NFC() | n.NFD() | n.NFKC() | n.NFKD():
            form = type(step).__name__
            decompositions = unicode.mapping("compatibility" if "K" in form else "canonical")
            yield core.unicode_form(
                core.CharMapping(*decompositions),
                core.CharTable(unicode.flat("combining_class")),
                unicode.flat("compositions") if form.endswith("C") else b"",
            )
        case n.Lowercase():
            yield core.map_characters(table(), core.CharMapping(*unicode.mapping("lowercase")))
        case n.StripAccents():
            yield core.map_characters(table(("combining_mark", _Char.DELETED)), mapping())
        case n.Nmt():
            actions = table(("nmt_deleted", _Char.DELETED), ("nmt_space", _Char.BECOMES_SPACE))
            yield core.map_characters(actions, mapping())
        case n.BertNormalizer():
            yield from _bert(step)
        case n.MapCharacters(deleted, replaced, padded):
            actions = table((deleted, _Char.DELETED), (padded, _Char.PADDED))
            yield core.map_characters(actions, mapping(replaced))
        case n.Precompiled(charsmap):
            yield core.grapheme_charsmap(charsmap, core.CharTable(unicode.flat("grapheme")))
        case n.LongestMatchMap(charsmap, protected):
            if charsmap:
                yield core.longest_charsmap(charsmap, protected)
        case n.Strip(left, right):
            yield core.trim(
                table(("whitespace", core.TrimSide.LEFT * left + core.TrimSide.RIGHT * right))
            )
        case n.Trim(left, right):
            yield core.trim(
                table(
                    (characters(left), core.TrimSide.LEFT), (characters(right), core.TrimSide.RIGHT)
                )
            )
        case n.Prepend(text, when) | n.Append(text, when):
            yield core.affix(text, isinstance(step, n.Prepend), core.When[when.upper()])
        case Replace(Pattern(regex=" {2,}"), " "):
            yield core.squeeze_spaces()
        case Replace(Pattern(regex=r"\s+"), " "):
            yield from (spaces_for_whitespace(), core.squeeze_spaces())
        case Replace(pattern, content):
            yield core.replace(finder(pattern), content)
        case ByteLevel():
            yield core.spell_bytes()
        case _:
            raise unsupported(step)


def scope(step: n.Normalizer) -> Literal["character", "neighbours", "text"]:
    """Return how much context a normalizer looks at.

    `pipeline.py` uses this to decide whether a long text may be cut into chunks.
    """
    match step:
        case n.Lowercase() | n.StripAccents() | n.Nmt() | n.MapCharacters():
            return "character"
        case n.NFC() | n.NFD() | n.NFKC() | n.NFKD() | n.BertNormalizer():
            return "neighbours"
        case n.Precompiled() | n.LongestMatchMap():
            return "neighbours"
        case Replace() | n.Prepend() | n.Append() | n.Strip() | n.Trim() | ByteLevel():
            return "text"
        case _:
            raise unsupported(step)


def _bert(options: n.BertNormalizer) -> Iterator[core.CharStep | core.Rewrite]:
    actions = table(
        ("bert_control", _Char.DELETED * options.clean_text),
        ("whitespace", _Char.BECOMES_SPACE * options.clean_text),
        ("bert_chinese", _Char.PADDED * options.handle_chinese_chars),
    )
    yield core.map_characters(actions, mapping())
    if options.lowercase if options.strip_accents is None else options.strip_accents:
        yield from lower(n.NFD())
        yield core.map_characters(table(("bert_mark", _Char.DELETED)), mapping())
    if options.lowercase:
        yield from lower(n.Lowercase())
