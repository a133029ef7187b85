"""Plans the core's pipeline and model from the structure of a spec.

Two rewrites that would touch every text are undone on the vocabulary instead: the byte-level
alphabet, and a marker such as "▁" for the space.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from msgspec.structs import replace

from piecemill import _core
from piecemill.native import normalize, split
from piecemill.native.tables import characters, table
from piecemill.reference.added_tokens import matched_texts
from piecemill.spec import AddedToken, Spec, patterns
from piecemill.spec import normalizers as n
from piecemill.spec.component import ByteLevel, Metaspace, Pattern, Replace
from piecemill.spec.models import BPE, Kind, Unigram
from piecemill.spec.pre_tokenizers import BertPreTokenizer, PreTokenizer, Split, WhitespaceSplit

_WORD, _STRIPPED = 1, 2
# After `_open_byte_levels`, a ByteLevel does one of these two things.
_PREFIX_SPACE = ByteLevel(add_prefix_space=True, use_regex=False)
_SPELL_BYTES = ByteLevel(add_prefix_space=False, use_regex=False)


class _Reach(IntEnum):
    """How far the home library's word reaches beyond those that the model is given."""

    NOWHERE = 0
    TO_SPACE = 1
    WHOLE_TEXT = 2


@dataclass
class Parts:
    """As the core's `Pipeline::Parts`."""

    added_classes: _core.CharTable
    longest_added_first: bool
    raw_tokens: list[tuple[AddedToken, str]]
    normalized_tokens: list[tuple[AddedToken, str]]
    normalizers: list[_core.Rewrite] = field(default_factory=list)
    steps: list[split.Step] = field(default_factory=list)
    unusual: list[str] = field(default_factory=list)
    unusual_steps: list[split.Step] = field(default_factory=list)
    needs_origins: bool = False
    allows_chunks: bool = True


def plan(spec: Spec) -> tuple[_core.Pipeline, _core.Model]:
    """Build everything that encoding needs."""
    parts = _with_added_tokens(spec)
    normalizers, steps = list(spec.normalizers), list(_open_byte_levels(spec.pre_tokenizers))
    parts.needs_origins = any(
        isinstance(step, Metaspace) and step.prepend_scheme == "first" and (index or normalizers)
        for index, step in enumerate(steps)
    )
    raw_bytes = steps[-1:] == [_SPELL_BYTES] and _takes_raw_bytes(spec)
    marker, metaspace = "", None
    if raw_bytes:
        steps.pop()
    elif steps and isinstance(last := steps[-1], Metaspace) and _has_marker(spec, last.replacement):
        marker, metaspace = last.replacement, last
        steps.pop()
    elif marker := _marker_of_normalizers(spec):
        normalizers[-1], steps = Replace(Pattern(marker), " "), []
        parts.normalized_tokens = [
            (token, text.replace(marker, " "))
            for token, text in parts.normalized_tokens
            if " " not in text
        ]

    reach = _reach(spec, steps, metaspace) if marker else _Reach.NOWHERE
    specials = [token.id for token in spec.added_tokens if token.special]
    model = _core.Model(spec.model, specials, raw_bytes, ord(marker or "\0"), reach)

    parts.steps = split.lower(steps)
    if steps[:1] == [BertPreTokenizer()] and _padding_only_cuts(normalizers, parts):
        normalizers = [replace(spec.normalizers[0], handle_chinese_chars=False)]
        parts.steps[0] = split.bert_splitter(isolate_chinese=True)
    lowered = [step for normalizer in normalizers for step in normalize.lower(normalizer)]
    if metaspace:
        _add_metaspace(parts, metaspace, model if reach == _Reach.TO_SPACE else None)
        if _puts_marker_on_words(steps, metaspace):
            _keep_spaces_as_markers(parts, lowered, metaspace, model)
    if reach == _Reach.TO_SPACE:
        pieces = (
            spec.model.vocab.token(id) for id in (*specials, spec.model.unk_id) if id is not None
        )
        parts.unusual += filter(None, pieces)
    if reach == _Reach.WHOLE_TEXT and (cuts := _core.unspanned_splitter(model)):
        parts.steps.append(cuts)
    parts.normalizers = normalize.fuse(lowered)
    parts.allows_chunks = _seams_are_plain(normalizers)
    return _core.Pipeline(parts), model


def _reach(spec: Spec, earlier: list[PreTokenizer], metaspace: Metaspace | None) -> _Reach:
    if not metaspace or not metaspace.split:
        return _Reach.NOWHERE if earlier else _Reach.WHOLE_TEXT
    plain = not earlier or _puts_marker_on_words(earlier, metaspace)
    by_word = isinstance(spec.model, Unigram) and not spec.model.float32_sums
    return _Reach.TO_SPACE if plain and by_word else _Reach.NOWHERE


def _puts_marker_on_words(earlier: list[PreTokenizer], metaspace: Metaspace) -> bool:
    on_every_word = metaspace.prepend_scheme == "always" and metaspace.split
    return earlier == [WhitespaceSplit()] and on_every_word


def _add_metaspace(parts: Parts, metaspace: Metaspace, in_parts: _core.Model | None) -> None:
    parts.steps.append(_core.replace(_core.literal_finder(metaspace.replacement), " "))
    parts.steps += split.marker_prefix(metaspace, " ")
    if metaspace.split:
        parts.unusual_steps = [*parts.steps, _core.space_splitter(False, None)]
        parts.steps.append(_core.space_splitter(False, in_parts))


def _is_solid(parts: Parts) -> bool:
    """Whether added tokens match the same whatever whitespace the normalizers leave."""
    return not any(
        token.lstrip or token.rstrip or text.split() != [text]
        for token, text in parts.normalized_tokens
    )


def _padding_only_cuts(normalizers: Sequence[n.Normalizer], parts: Parts) -> bool:
    """Whether the spaces that BERT puts round Chinese characters serve only to isolate them."""
    match normalizers:
        case [n.BertNormalizer(handle_chinese_chars=True)]:
            return _is_solid(parts) and not any(t.single_word for t, _ in parts.normalized_tokens)
        case _:
            return False


def _with_added_tokens(spec: Spec) -> Parts:
    tokens = spec.added_tokens
    # Of tokens that match the same text the last wins, which is then the lowest id.
    rows = sorted(zip(tokens, matched_texts(spec), strict=True), key=lambda row: -row[0].id)
    stripped = characters(" \t\n\v\f\r") if spec.ascii_strip else "whitespace"
    word = "word" if any(token.single_word for token in tokens) else []
    return Parts(
        added_classes=table((word, _WORD), (stripped, _STRIPPED)),
        longest_added_first=spec.longest_added_first,
        raw_tokens=[row for row in rows if not row[0].normalized],
        normalized_tokens=[row for row in rows if row[0].normalized],
    )


def _open_byte_levels(steps: Sequence[PreTokenizer]) -> Iterator[PreTokenizer]:
    for step in steps:
        if not isinstance(step, ByteLevel):
            yield step
            continue
        if step.add_prefix_space:
            yield _PREFIX_SPACE
        if step.use_regex:
            yield Split(Pattern(regex=patterns.GPT2))
        yield _SPELL_BYTES


def _is_plain_bpe(spec: Spec) -> bool:
    model = spec.model
    return isinstance(model, BPE) and not model.continuing_subword_prefix + model.end_of_word_suffix


def _takes_raw_bytes(spec: Spec) -> bool:
    return _is_plain_bpe(spec) and not getattr(spec.model, "byte_fallback", False)


def _has_marker(spec: Spec, marker: str) -> bool:
    """Whether the model can be given a space wherever it expects the marker."""
    if len(marker) != 1 or marker.isascii() or marker.isspace():
        return False
    if not (isinstance(spec.model, Unigram) or _is_plain_bpe(spec)):
        return False
    # It must never be unknown, or a space's byte would stand in for the marker's three.
    id = spec.model.vocab.find([marker]).get(marker)
    special = any(token.id == id and token.special for token in spec.added_tokens)
    return id is not None and spec.model.vocab.kinds[id] == Kind.NORMAL and not special


def _marker_of_normalizers(spec: Spec) -> str:
    """The marker that the last normalizer writes for spaces, if nothing then cuts the text."""
    last = spec.normalizers[-1] if spec.normalizers else None
    if not isinstance(last, Replace) or last.pattern != Pattern(" "):
        return ""
    # A split at the spaces that have just gone does nothing.
    idle = all(
        isinstance(step, Split) and step.pattern == last.pattern and not step.invert
        for step in spec.pre_tokenizers
    )
    # These would strip the marker too, once it is written as a space.
    strips = any(token.normalized and (token.lstrip or token.rstrip) for token in spec.added_tokens)
    return last.content if idle and not strips and _has_marker(spec, last.content) else ""


def _keep_spaces_as_markers(
    parts: Parts,
    normalizers: list[_core.CharStep | _core.Rewrite],
    metaspace: Metaspace,
    model: _core.Model,
) -> None:
    """Rather than drop whitespace and put a marker on each word, leave each word its space."""
    parts.unusual.append(metaspace.replacement)
    parts.steps = [*split.marker_prefix(metaspace, " "), _core.space_splitter(True, model)]
    spaces = normalize.spaces_for_whitespace()
    if _is_solid(parts):
        normalizers.append(spaces)
    else:
        parts.steps.insert(0, _core.char_map([spaces]))


def _seams_are_plain(normalizers: Sequence[n.Normalizer]) -> bool:
    """Whether four characters tell if a text can be cut there.

    They do not where a step that looks at neighbours runs on what a separate pass has written.
    """
    separate = (Replace, n.Prepend, n.Strip, n.Trim)
    contextual = (n.NFC, n.NFD, n.NFKC, n.NFKD, n.BertNormalizer, n.Precompiled, n.LongestMatchMap)
    first = next((i for i, step in enumerate(normalizers) if isinstance(step, separate)), None)
    return first is None or not any(isinstance(step, contextual) for step in normalizers[first:])
