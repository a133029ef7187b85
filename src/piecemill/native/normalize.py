"""Normalizers as the core's rewrites. Neighbours that work on characters fuse into one pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import groupby

from piecemill import _core, unicode
from piecemill.errors import unsupported
from piecemill.native.tables import characters, mapping, table
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Pattern, Replace

_DELETED, _PADDED, _BECOMES_SPACE = 1, 2, 4
_LEFT, _RIGHT = 1, 2


class When(IntEnum):
    """As the core's `Affix::When`."""

    ALWAYS = 0
    NONEMPTY = 1
    NONBLANK = 2
    ABSENT = 3
    ABSENT_AND_FIRST = 4
    FIRST = 5


def finder(pattern: Pattern) -> _core.Finder:
    """The quickest way to find a pattern."""
    if pattern.string:
        return _core.literal_finder(pattern.string)
    if pattern.regex == " {2,}":
        return _core.space_run_finder()
    from piecemill.regex_dialect import translate

    return _core.regex_finder(translate(pattern, "pcre2"))


def spaces_for_whitespace() -> _core.CharStep:
    """Writes every whitespace character as a plain space."""
    return _core.map_characters(table(("whitespace", _BECOMES_SPACE)), mapping())


def fuse(steps: Iterable[_core.CharStep | _core.Rewrite]) -> list[_core.Rewrite]:
    """Make each run of character steps one rewrite."""
    rewrites: list[_core.Rewrite] = []
    for on_characters, group in groupby(steps, lambda step: isinstance(step, _core.CharStep)):
        run = list(group)
        if on_characters:
            rewrites.append(_core.char_map([s for s in run if isinstance(s, _core.CharStep)]))
        rewrites += [step for step in run if isinstance(step, _core.Rewrite)]
    return rewrites


def lower(step: n.Normalizer) -> Iterator[_core.CharStep | _core.Rewrite]:
    """The core's steps for one normalizer."""
    match step:
        case n.NFC() | n.NFD() | n.NFKC() | n.NFKD():
            form = type(step).__name__
            decompositions = unicode.mapping("compatibility" if "K" in form else "canonical")
            yield _core.unicode_form(
                _core.CharMapping(*decompositions),
                _core.CharTable(unicode.classes("combining_class")),
                unicode.compositions() if form.endswith("C") else b"",
            )
        case n.Lowercase():
            yield _core.map_characters(table(), _core.CharMapping(*unicode.mapping("lowercase")))
        case n.StripAccents():
            yield _core.map_characters(table(("combining_mark", _DELETED)), mapping())
        case n.Nmt():
            actions = table(("nmt_deleted", _DELETED), ("nmt_space", _BECOMES_SPACE))
            yield _core.map_characters(actions, mapping())
        case n.BertNormalizer():
            yield from _bert(step)
        case n.MapCharacters(deleted, replaced, padded):
            actions = table((deleted, _DELETED), (padded, _PADDED))
            yield _core.map_characters(actions, mapping(replaced))
        case n.Precompiled(charsmap):
            yield _core.grapheme_charsmap(charsmap, _core.CharTable(unicode.classes("grapheme")))
        case n.LongestMatchMap(charsmap, protected):
            if charsmap:
                yield _core.longest_charsmap(charsmap, protected)
        case n.Strip(left, right):
            yield _core.trim(table(("whitespace", _LEFT * left + _RIGHT * right)))
        case n.Trim(left, right):
            yield _core.trim(table((characters(left), _LEFT), (characters(right), _RIGHT)))
        case n.Prepend(text, when) | n.Append(text, when):
            yield _core.affix(text, isinstance(step, n.Prepend), When[when.upper()])
        case Replace(Pattern(regex=" {2,}"), " "):
            yield _core.squeeze_spaces()
        case Replace(pattern, content):
            yield _core.replace(finder(pattern), content)
        case ByteLevel():
            yield _core.spell_bytes()
        case _:
            raise unsupported(step)


def _bert(options: n.BertNormalizer) -> Iterator[_core.CharStep | _core.Rewrite]:
    actions = table(
        ("bert_control", _DELETED * options.clean_text),
        ("whitespace", _BECOMES_SPACE * options.clean_text),
        ("bert_chinese", _PADDED * options.handle_chinese_chars),
    )
    yield _core.map_characters(actions, mapping())
    if options.lowercase if options.strip_accents is None else options.strip_accents:
        yield from lower(n.NFD())
        yield _core.map_characters(table(("bert_mark", _DELETED)), mapping())
    if options.lowercase:
        yield from lower(n.Lowercase())
