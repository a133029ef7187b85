"""Pre-tokenizers: each cuts a `Text` into words, and no token will span a cut.

Most pre-tokenizers find delimiters, and their `behavior` says what happens to each delimiter.

>>> def words(string, *components):
...     return [word.string for word in pre_tokenizer(components)(Text.original(string))]
>>> for behavior in _JOINED:
...     print(behavior, words("a--b", p.Split(Pattern("-"), behavior)))
Removed ['a', 'b']
Isolated ['a', '-', '-', 'b']
MergedWithPrevious ['a-', '-', 'b']
MergedWithNext ['a', '-', '-b']
Contiguous ['a', '--', 'b']

Metaspace and ByteLevel also rewrite the text, so that a word keeps the space before it in a visible
form:

>>> words("It's up", Metaspace())
["▁It's", '▁up']
>>> words("It's up", ByteLevel())
['It', "'s", 'Ġup']
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, pairwise

from piecemill.base.errors import unsupported
from piecemill.reference.matching import Finder, Span, finder, member_of, value_in
from piecemill.reference.text import Text
from piecemill.spec import pre_tokenizers as p
from piecemill.spec.component import ByteLevel, Metaspace, Pattern
from piecemill.spec.patterns import GPT2

Step = Callable[[Text], list[Text]]


def pre_tokenizer(components: Iterable[p.PreTokenizer]) -> Step:
    """One function that runs the components in order, each on the previous one's words."""
    return _chain([_step(component) for component in components])


def _chain(steps: list[Step]) -> Step:
    def split(text: Text) -> list[Text]:
        words = [text]
        for step in steps:
            words = [part for word in words for part in step(word) if part.string]
        return words

    return split


def _step(component: p.PreTokenizer) -> Step:
    match component:
        case p.Split(pattern, behavior, invert):
            return partial(_split, finder(pattern), behavior, invert=invert)
        case p.WhitespaceSplit():
            return partial(_split, _each("whitespace"), "Removed")
        case p.Punctuation(behavior):
            return partial(_split, _each("punctuation"), behavior)
        case p.BertPreTokenizer():
            return _chain([_step(p.WhitespaceSplit()), _step(p.Punctuation())])
        case p.Whitespace():
            words = partial(_split, _each("word"), "Contiguous")
            return _chain([_step(p.WhitespaceSplit()), words])
        case p.CharDelimiterSplit(delimiter):
            return partial(_split, finder(Pattern(delimiter)), "Removed")
        case p.Digits(individual):
            return partial(_split, _each("numeric"), "Isolated" if individual else "Contiguous")
        case p.FixedLength(size):
            return lambda text: [text.slice(i, i + size) for i in range(0, len(text.string), size)]
        case p.UnicodeScripts():
            return _by_script
        case Metaspace(replacement, _, split):
            cut = _step(p.Split(Pattern(replacement), "MergedWithNext"))
            return _chain([partial(_mark_spaces, component), *[cut] * split])
        case ByteLevel():
            return _byte_level(component)
        case _:
            raise unsupported(component)


def _each(table: str) -> Finder:
    """A finder that reports each character in a Unicode table as a separate match."""
    is_member = member_of(table)
    return lambda text: ((i, i + 1) for i, character in enumerate(text) if is_member(character))


def _stretches(matches: Iterable[Span], length: int) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, is_match) for the matches and for the gaps between them."""
    done = 0
    for start, end in matches:
        if done < start:
            yield done, start, False
        yield start, end, True
        done = end
    if done < length:
        yield done, length, False


def _split(find: Finder, behavior: p.Behavior, text: Text, invert: bool = False) -> list[Text]:
    spans: list[Span] = []
    previous = None
    for start, end, matched in _stretches(find(text.string), len(text.string)):
        delimiter = matched != invert
        if (previous, delimiter) in _JOINED[behavior]:
            spans[-1] = (spans[-1][0], end)
        elif not (delimiter and behavior == "Removed"):
            spans.append((start, end))
        previous = delimiter
    return [text.slice(start, end) for start, end in spans]


# Which adjacent stretches each behavior joins, as (left is a delimiter, right is a delimiter).
_JOINED: dict[p.Behavior, list[tuple[bool, bool]]] = {
    "Removed": [],
    "Isolated": [],
    "MergedWithPrevious": [(False, True)],
    "MergedWithNext": [(True, False)],
    "Contiguous": [(True, True), (False, False)],
}


def _by_script(text: Text) -> list[Text]:
    """Split where the script changes.

    A character that has no script stays with the preceding word, or is dropped if there is none.
    """
    script = value_in("script")
    scripted = [(script(c), i) for i, c in enumerate(text.string) if script(c)]
    starts = [next(run)[1] for _, run in groupby(scripted, lambda row: row[0])]
    return [text.slice(start, end) for start, end in pairwise([*starts, len(text.string)])]


def _mark_spaces(options: Metaspace, text: Text) -> list[Text]:
    mark, scheme = options.replacement, options.prepend_scheme
    text = text._replace(string=text.string.replace(" ", mark))
    wanted = scheme == "always" or (scheme == "first" and text.origins[0][2])
    return [text.prepend(mark) if wanted and not text.string.startswith(mark) else text]


def _byte_level(options: ByteLevel) -> Step:
    steps: list[Step] = []
    if options.add_prefix_space:
        steps.append(lambda text: [text if text.string.startswith(" ") else text.prepend(" ")])
    if options.use_regex:
        steps.append(_step(p.Split(Pattern(regex=GPT2))))
    return _chain([*steps, lambda text: [text.to_byte_level()]])
