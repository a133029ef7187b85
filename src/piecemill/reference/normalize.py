"""Normalizers: each is a function from a `Text` to a `Text`.

A `Text` records where each character was in the original string. Offsets are computed from that:

>>> steps = [n.Strip(True, True), n.NFKD(), n.StripAccents(), n.Lowercase()]
>>> text = normalizer(steps)(Text.original(" Éﬁ "))
>>> text.string, [origin[:2] for origin in text.origins]
('efi', [(1, 2), (2, 3), (2, 3)])
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial, reduce

from piecemill.base import unicode
from piecemill.base.errors import unsupported
from piecemill.base.unicode.sets import CharacterSet
from piecemill.reference.charsmap import Mapper
from piecemill.reference.matching import Prefixes, class_lookup, finder, member_of, whitespace
from piecemill.reference.text import Text
from piecemill.reference.unicode_forms import normal_form
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Replace

Step = Callable[[Text], Text]


def normalizer(components: Iterable[n.Normalizer]) -> Step:
    """One function that runs the components in order."""
    return _chain([_step(component) for component in components])


def normalize_all(components: Iterable[n.Normalizer], texts: list[str]) -> list[str]:
    """Each text, normalized by itself."""
    normalize = normalizer(components)
    return [normalize(Text.original(text)).string for text in texts]


def _chain(steps: list[Step]) -> Step:
    return lambda text: reduce(lambda text, step: step(text), steps, text)


def _step(component: n.Normalizer) -> Step:
    match component:
        case n.NFC() | n.NFD() | n.NFKC() | n.NFKD():
            compatibility = isinstance(component, n.NFKC | n.NFKD)
            composed = isinstance(component, n.NFC | n.NFKC)
            return partial(normal_form, compatibility=compatibility, composed=composed)
        case n.Lowercase():
            lower = unicode.strings("lowercase")
            return lambda text: text.map(lambda c: lower.get(c, c))
        case n.StripAccents():
            return _rewrite("combining_mark", "")
        case n.Nmt():
            return _chain([_rewrite("nmt_deleted", ""), _rewrite("nmt_space", " ")])
        case n.BertNormalizer():
            return _bert(component)
        case n.Precompiled(blob):
            return Mapper(blob).by_grapheme
        case n.LongestMatchMap(blob, protected):
            kept = Prefixes(dict.fromkeys(protected, 0))
            return partial(Mapper(blob).by_longest_match, protected=kept)
        case n.Strip(left, right):
            return partial(_trim, whitespace() * left, whitespace() * right)
        case n.Trim(left_characters, right_characters):
            return partial(_trim, left_characters, right_characters)
        case n.Prepend(prefix, when):
            return lambda text: text.prepend(prefix) if _applies(when, text) else text
        case n.Append(suffix, when):
            return lambda text: _append(text, suffix) if _applies(when, text) else text
        case n.MapCharacters():
            return _map_characters(component)
        case Replace(pattern, content):
            find = finder(pattern)
            return lambda text: text.replace(find(text.string), content)
        case ByteLevel():
            return Text.to_byte_level
        case _:
            raise unsupported(component)


def _rewrite(table: str, form: str) -> Step:
    """Replace each character in a Unicode table with `form`, in which `{}` is the character."""
    is_member = member_of(table)
    return lambda text: text.map(lambda c: form.format(c) if is_member(c) else c)


def _bert(options: n.BertNormalizer) -> Step:
    steps = []
    if options.clean_text:
        steps += [_rewrite("bert_control", ""), _rewrite("whitespace", " ")]
    if options.handle_chinese_chars:
        steps.append(_rewrite("bert_chinese", " {} "))
    if options.lowercase if options.strip_accents is None else options.strip_accents:
        steps += [_step(n.NFD()), _rewrite("bert_mark", "")]
    if options.lowercase:
        steps.append(_step(n.Lowercase()))
    return _chain(steps)


def _trim(left: str, right: str, text: Text) -> Text:
    start = len(text.string) - len(text.string.lstrip(left))
    # Keep the old `start`, so that a prefix inserted later gets its offset from the untrimmed text.
    return text.slice(start, len(text.string.rstrip(right)))._replace(start=text.start)


def _applies(when: n.When, text: Text) -> bool:
    if when == "first":
        return bool(text.string and text.origins[0][2])
    return when == "always" or bool(text.string.strip(" " if when == "nonblank" else ""))


def _append(text: Text, suffix: str) -> Text:
    return text.replace([(len(text.string), len(text.string))], suffix)


def _map_characters(table: n.MapCharacters) -> Step:
    is_deleted, is_padded = (
        class_lookup([[*row, 1] for row in CharacterSet.of(rows).ranges().tolist()])
        for rows in (table.deleted, table.padded)
    )
    replaced = dict(table.replaced)

    def rewrite(character: str) -> str:
        if is_deleted(character):
            return ""
        new = replaced.get(ord(character), character)
        return f" {new} " if is_padded(character) else new

    return lambda text: text.map(rewrite)
