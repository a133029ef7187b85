"""Plans the core's pipeline and model from the structure of a spec.

Two common steps would rewrite every text: ByteLevel's mapping of bytes to characters, and the
replacement of spaces with a marker such as "▁". Where possible, the planner leaves the text alone
and applies the inverse to the vocabulary once. The model then works on raw bytes, or on spaces.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from piecemill.base.core import core
from piecemill.base.errors import unsupported
from piecemill.native import normalize, split
from piecemill.native.table_cache import TableCache
from piecemill.native.tables import characters, table
from piecemill.spec import AddedToken, Spec
from piecemill.spec import normalizers as n
from piecemill.spec.component import Metaspace, Pattern, Replace
from piecemill.spec.controls import control_ids
from piecemill.spec.models import BPE, Kind, Model, Unigram, Vocab, WordLevel, WordPiece
from piecemill.spec.pre_tokenizers import BertPreTokenizer, Split, WhitespaceSplit


@dataclass
class _Parts:
    """The pipeline as planned so far. `cpp/engine/pipeline.hpp` explains the fields."""

    raw_tokens: list[tuple[AddedToken, str]]
    normalized_tokens: list[tuple[AddedToken, str]]
    steps: list[split.Step] = field(default_factory=list)
    # A text that contains one of these strings takes `fallback_steps` instead of `steps`.
    fallback_triggers: list[str] = field(default_factory=list)
    fallback_steps: list[split.Step] = field(default_factory=list)
    # Whether a last normalizer is added that replaces all whitespace with spaces.
    plain_spaces: bool = False


def assemble(spec: Spec, added_texts: list[str], table_cache: TableCache) -> core.EngineTables:
    """Build the tables for encoding. `added_texts` has the text that each added token matches."""
    parts = _with_added_tokens(spec, added_texts)
    normalizers, steps = list(spec.normalizers), [*table_cache.get(split.fuse, spec.pre_tokenizers)]
    needs_origins = any(
        isinstance(step, Metaspace) and step.prepend_scheme == "first" and (index or normalizers)
        for index, step in enumerate(steps)
    )
    raw_bytes = steps[-1:] == [split.SPELL_BYTES] and _takes_raw_bytes(spec)
    marker, metaspace = "", None
    if raw_bytes:
        steps.pop()
    elif (
        steps
        and isinstance(last := steps[-1], Metaspace)
        and _has_marker(spec, last.replacement, table_cache)
    ):
        marker, metaspace = last.replacement, last
        steps.pop()
    elif marker := _marker_of_normalizers(spec, table_cache):
        normalizers[-1], steps = Replace(Pattern(marker), " "), []
        parts.normalized_tokens = [
            (token, text.replace(marker, " "))
            for token, text in parts.normalized_tokens
            if " " not in text
        ]

    reach = _reach(spec, steps, metaspace) if marker else core.Reach.NOWHERE
    # The model never sees added tokens beyond its vocabulary. Leaving them out of its arguments
    # lets tokenizers that differ only in those tokens share one model.
    specials = sorted(id for id in control_ids(spec) if id < len(spec.model.vocab))
    model = table_cache.get(_model, spec.model, specials, raw_bytes, marker, reach)

    parts.steps = [*table_cache.get(split.lower, steps)]
    if steps[:1] == [BertPreTokenizer()] and _padding_only_cuts(normalizers, parts):
        normalizers = [replace(spec.normalizers[0], handle_chinese_chars=False)]
        parts.steps[0] = table_cache.get(split.bert_splitter, True)
    if metaspace:
        _add_metaspace(parts, metaspace)
        if _puts_marker_on_words(steps, metaspace):
            _keep_spaces_as_markers(
                parts, metaspace, table_cache.get(core.space_splitter, True, model)
            )
        elif metaspace.split:
            in_parts = model if reach == core.Reach.TO_SPACE else None
            parts.steps.append(table_cache.get(core.space_splitter, False, in_parts))
    if reach == core.Reach.TO_SPACE:
        # Words are also cut next to punctuation here, and those cuts ignore special tokens and the
        # unknown token. So a text that contains one of them must take the fallback steps.
        pieces = (
            spec.model.vocab.token(id) for id in (*specials, spec.model.unk_id) if id is not None
        )
        parts.fallback_triggers += filter(None, pieces)
    if reach == core.Reach.WHOLE_TEXT and (cuts := table_cache.get(core.unspanned_splitter, model)):
        parts.steps.append(cuts)
    single_word = any(token.single_word for token in spec.added_tokens)
    pipeline = core.Pipeline(
        added_classes=table_cache.get(_added_classes, spec.ascii_strip, single_word),
        longest_added_first=spec.longest_added_first,
        raw_tokens=parts.raw_tokens,
        normalizers=table_cache.get(_rewrites, normalizers, parts.plain_spaces),
        normalized_tokens=parts.normalized_tokens,
        steps=parts.steps,
        fallback_triggers=parts.fallback_triggers,
        fallback_steps=parts.fallback_steps,
        needs_origins=needs_origins,
        allows_chunks=_cut_points_are_local(normalizers),
        unmarks_spaces=bool(marker) and metaspace is None,
    )
    return core.EngineTables(pipeline, model, spec.post_processor.trims, table(("whitespace", 1)))


def _rewrites(normalizers: list[n.Normalizer], plain_spaces: bool) -> list[core.Rewrite]:
    lowered = normalize.lower_all(normalizers)
    return normalize.fuse(
        [*lowered, normalize.spaces_for_whitespace()] if plain_spaces else lowered
    )


def _model(
    model: Model, specials: list[int], raw_bytes: bool, marker: str, reach: core.Reach
) -> core.Model:
    setting = core.Setting(specials, raw_bytes=raw_bytes, space_marker=ord(marker or "\0"))
    match model:
        case Unigram():
            return core.unigram(model, setting, reach)
        case BPE():
            return core.bpe(model, setting)
        case WordPiece():
            return core.word_piece(model, setting)
        case WordLevel():
            return core.word_level(model, setting)
        case _:
            raise unsupported(model)


def _reach(spec: Spec, earlier: list[split.Fused], metaspace: Metaspace | None) -> core.Reach:
    """Return how far a word of the original library extends beyond one that our model is given.

    The core cuts words smaller than `tokenizers` or SentencePiece does, to get more cache hits.
    Unigram must know this, because those libraries sum scores over their whole word, and the
    running sum affects rounding.
    """
    if not metaspace or not metaspace.split:
        return core.Reach.NOWHERE if earlier else core.Reach.WHOLE_TEXT
    plain = not earlier or _puts_marker_on_words(earlier, metaspace)
    by_word = isinstance(spec.model, Unigram) and not spec.model.float32_sums
    return core.Reach.TO_SPACE if plain and by_word else core.Reach.NOWHERE


def _puts_marker_on_words(earlier: list[split.Fused], metaspace: Metaspace) -> bool:
    """Whether the pre-tokenizers drop whitespace and then prefix each word, as T5's do."""
    on_every_word = metaspace.prepend_scheme == "always" and metaspace.split
    return earlier == [WhitespaceSplit()] and on_every_word


def _add_metaspace(parts: _Parts, metaspace: Metaspace) -> None:
    parts.steps.append(core.replace(core.literal_finder(metaspace.replacement), " "))
    parts.steps += split.marker_prefix(metaspace, " ")
    if metaspace.split:
        parts.fallback_steps = [*parts.steps, core.space_splitter(False, None)]


def _added_tokens_ignore_whitespace(parts: _Parts) -> bool:
    """Whether normalized added tokens match in the same way however whitespace is rewritten."""
    return not any(
        token.lstrip or token.rstrip or text.split() != [text]
        for token, text in parts.normalized_tokens
    )


def _padding_only_cuts(normalizers: Sequence[n.Normalizer], parts: _Parts) -> bool:
    """Whether BERT's spaces around Chinese characters have no effect but to split words there.

    If so, the splitter can isolate those characters, and the normalizer need not insert spaces.
    """
    match normalizers:
        case [n.BertNormalizer(handle_chinese_chars=True)]:
            return _added_tokens_ignore_whitespace(parts) and not any(
                t.single_word for t, _ in parts.normalized_tokens
            )
        case _:
            return False


def _with_added_tokens(spec: Spec, texts: list[str]) -> _Parts:
    # If several tokens match the same text, the core takes the last. Sort so that the lowest id
    # wins.
    rows = sorted(zip(spec.added_tokens, texts, strict=True), key=lambda row: -row[0].id)
    return _Parts(
        raw_tokens=[row for row in rows if not row[0].normalized],
        normalized_tokens=[row for row in rows if row[0].normalized],
    )


def _added_classes(ascii_strip: bool, single_word: bool) -> core.CharTable:
    stripped = characters(" \t\n\v\f\r") if ascii_strip else "whitespace"
    word = "word" if single_word else characters("")
    return table((word, core.AddedClass.WORD), (stripped, core.AddedClass.STRIPPED))


def _is_plain_bpe(spec: Spec) -> bool:
    model = spec.model
    return isinstance(model, BPE) and not model.continuing_subword_prefix + model.end_of_word_suffix


def _takes_raw_bytes(spec: Spec) -> bool:
    """Whether the model can be given raw bytes instead of ByteLevel's characters."""
    model = spec.model
    if not isinstance(model, BPE) or model.byte_fallback:
        return False
    # The affixes must be visible ASCII, which ByteLevel maps to itself.
    return all("!" <= c <= "~" for c in model.continuing_subword_prefix + model.end_of_word_suffix)


def _has_marker(spec: Spec, marker: str, table_cache: TableCache) -> bool:
    """Whether the model can be given a space wherever it expects the marker."""
    if len(marker) != 1 or marker.isascii() or marker.isspace():
        return False
    if not (isinstance(spec.model, Unigram) or _is_plain_bpe(spec)):
        return False
    # The marker must be an ordinary token. Otherwise byte fallback could emit the one byte of a
    # space instead of the marker's own bytes.
    id = table_cache.get(Vocab.find, spec.model.vocab, [marker]).get(marker)
    special = any(token.id == id and token.special for token in spec.added_tokens)
    return id is not None and spec.model.vocab.kinds[id] == Kind.NORMAL and not special


def _marker_of_normalizers(spec: Spec, table_cache: TableCache) -> str:
    """Return the marker with which the last normalizer replaces spaces, as Llama's does.

    Return "" if there is none, or if the model cannot be given spaces in its place, for example
    because a pre-tokenizer splits the text.
    """
    last = spec.normalizers[-1] if spec.normalizers else None
    if not isinstance(last, Replace) or last.pattern != Pattern(" "):
        return ""
    # A split at spaces does nothing, because the normalizer has just replaced them all.
    idle = all(
        isinstance(step, Split) and step.pattern == last.pattern and not step.invert
        for step in spec.pre_tokenizers
    )
    # Such tokens would also strip the marker, if it were left in the text as a space.
    strips = any(token.normalized and (token.lstrip or token.rstrip) for token in spec.added_tokens)
    return (
        last.content if idle and not strips and _has_marker(spec, last.content, table_cache) else ""
    )


def _keep_spaces_as_markers(parts: _Parts, metaspace: Metaspace, splitter: core.Splitter) -> None:
    """Replace WhitespaceSplit and Metaspace with one split that keeps each word's leading space.

    That gives the same words as dropping whitespace and then prefixing each word with the marker.
    """
    parts.fallback_triggers.append(metaspace.replacement)
    parts.steps = [*split.marker_prefix(metaspace, " "), splitter]
    parts.plain_spaces = _added_tokens_ignore_whitespace(parts)
    if not parts.plain_spaces:
        parts.steps.insert(0, core.char_map([normalize.spaces_for_whitespace()]))


def _cut_points_are_local(normalizers: Sequence[n.Normalizer]) -> bool:
    """Whether two characters on each side of a position suffice to tell if it is a safe cut point.

    They do not if a normalizer that looks at neighbours runs after one that rewrites patterns. For
    example, after `Replace("xx", "")` the "e" and the accent of "exx\\u0301" meet, and NFC joins
    them.
    """
    kinds = list(map(normalize.scope, normalizers))
    return "text" not in kinds or "neighbours" not in kinds[kinds.index("text") :]
