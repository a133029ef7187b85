"""Converts a spec to the closest one that `tokenizer.json` can hold, noting the differences."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from piecemill.formats.json.score_text import format_scores
from piecemill.spec import AddedToken, Spec
from piecemill.spec import decoders as d
from piecemill.spec import normalizers as n
from piecemill.spec.added_texts import NormalizeAll
from piecemill.spec.component import Metaspace, Pattern, Replace
from piecemill.spec.models import BPE, Kind, Model, Unigram, Vocab, WordPiece
from piecemill.spec.pre_tokenizers import BertPreTokenizer, PreTokenizer, Split

_SHOWN = 5


def expressible(spec: Spec, normalize_all: NormalizeAll) -> tuple[Spec, list[str]]:
    """The converted spec, and notes that each complete the sentence "It differs on ..."."""
    notes: list[str] = []
    spec = _with_first_space_as_metaspace(spec, notes)
    normalizers = tuple(new for step in spec.normalizers for new in _normalizer(step, notes))
    if isinstance(spec.model, WordPiece) and spec.model.word_prefix:
        spec = _with_marked_continuations(spec, spec.model)
    lowered = replace(
        spec,
        normalizers=normalizers,
        pre_tokenizers=tuple(_pre_tokenizer(step, notes) for step in spec.pre_tokenizers),
        model=_model(spec, notes),
        added_tokens=_added_tokens(spec, partial(normalize_all, normalizers), notes),
        decoders=spec.decoders
        and tuple(new for step in spec.decoders for new in _decoder(step, notes)),
    )
    return lowered, list(dict.fromkeys(notes))


def _some(tokens: Sequence[str | None]) -> str:
    more = f" and {len(tokens) - _SHOWN:,} more" if len(tokens) > _SHOWN else ""
    return ", ".join(map(repr, tokens[:_SHOWN])) + more


def _one_of(ranges: Iterable[tuple[int, int]]) -> str:
    spans = (rf"\x{{{a:X}}}" + (rf"-\x{{{b:X}}}" if b > a else "") for a, b in ranges)
    return f"[{''.join(spans)}]"


def _with_first_space_as_metaspace(spec: Spec, notes: list[str]) -> Spec:
    """Use Metaspace, because a Prepend normalizer would add a space after each added token too."""
    marking = Replace(Pattern(" "), "▁")
    if spec.normalizers != (n.Prepend(" ", "first"), marking) or spec.pre_tokenizers:
        return spec
    verbatim = any(token.verbatim for token in spec.added_tokens)
    start = "a space or a user-defined piece" if verbatim else "a space"
    notes.append(f"text that starts with {start}, which then gets no further space in front")
    step = Metaspace("▁", prepend_scheme="first", split=False)
    # User-defined pieces contain "▁", so spaces must be replaced before they are matched.
    return replace(spec, normalizers=(marking,) if verbatim else (), pre_tokenizers=(step,))


def _normalizer(step: n.Normalizer, notes: list[str]) -> Iterator[n.Normalizer]:
    match step:
        case n.LongestMatchMap(charsmap, protected):
            if charsmap:
                notes.append(
                    "characters followed by combining marks or Hangul jamo, such as decomposed "
                    "Vietnamese or Korean, and CR LF: the character map is applied by grapheme, "
                    "not by longest match"
                )
                yield n.Precompiled(charsmap)
            if charsmap and protected:
                notes.append(f"text with {_some(protected)}, if the character map rewrites it")
        case n.Trim(left, right):
            for characters, form in ((left, r"\A{}+"), (right, r"{}+\z")):
                if characters:
                    members = _one_of((ord(c), ord(c)) for c in characters)
                    yield Replace(Pattern(regex=form.format(members)), "")
        case n.Prepend(text, when) | n.Append(text, when):
            if when == "first":
                notes.append("text after an added token, which then gets a space in front")
            elif when != "nonempty":
                notes.append("text that the normalizer turns into nothing, or into spaces only")
            at_end = Replace(Pattern(regex=r"(?<=[\s\S])\z"), text)
            yield n.Prepend(text) if isinstance(step, n.Prepend) else at_end
        case n.MapCharacters():
            # Only llama.cpp's version of BERT uses this normalizer.
            notes.append(
                "Hangul, combining marks, letters that decompose into two spacing parts, vertical "
                "tab, form feed, U+0085, U+2581 and characters newer than Unicode 8: they are "
                "cleaned as BERT does, not as llama.cpp does"
            )
            yield n.BertNormalizer()
        case _:
            # mypy reports a normalizer that `tokenizer.json` lacks and that has no case above.
            expressed: n.JsonNormalizer = step
            yield expressed


def _pre_tokenizer(step: PreTokenizer, notes: list[str]) -> PreTokenizer:
    if not isinstance(step, Split) or step.pattern.unicode == "16.0":
        return step
    notes.append(f"characters added to Unicode after version {step.pattern.unicode}")
    return replace(step, pattern=Pattern(step.pattern.string, step.pattern.regex))


def _model(spec: Spec, notes: list[str]) -> Model:
    model = spec.model
    if isinstance(model, BPE):
        return model if model.scores is None else _with_merges(model, notes)
    added = {token.id for token in spec.added_tokens}
    kinds = np.frombuffer(model.vocab.kinds, np.uint8)
    hidden = [id for id in np.flatnonzero(kinds >= Kind.RESERVED).tolist() if id not in added]
    if hidden:
        names = _some([model.vocab.token(id) for id in hidden])
        notes.append(
            f"text that matches a byte or unused piece, which then becomes that token: {names}"
        )
    if not isinstance(model, Unigram) or model.score_text:
        return model
    if model.float32_sums:
        notes.append(
            "words with two segmentations whose scores tie within float32 rounding, such as runs "
            "of dots, dashes or zeros: scores are summed in float64"
        )
    texts, inexact = format_scores(bytes(model.scores))
    if inexact and not model.float32_sums:
        names = _some([model.vocab.token(id) for id in inexact])
        notes.append(f"exact ties between segmentations with {names}: their scores move by one ulp")
    return replace(model, score_text=",".join(texts).encode())


def _with_marked_continuations(spec: Spec, model: WordPiece) -> Spec:
    """Convert a vocabulary that marks word-initial pieces to one that marks the others with ##."""
    added, mark = {token.id for token in spec.added_tokens}, model.word_prefix
    tokens = [
        token
        if token is None or id in added
        else token.removeprefix(mark)
        if token.startswith(mark) and token != mark
        else f"##{token}"
        for id, token in enumerate(model.vocab.tokens())
    ]
    vocab = Vocab.from_tokens(tokens)
    return replace(
        spec,
        model=replace(model, vocab=vocab, word_prefix="", continuing_subword_prefix="##"),
        pre_tokenizers=(BertPreTokenizer(),),
        decoders=(d.WordPiece(cleanup=False),),
    )


def _with_merges(model: BPE, notes: list[str]) -> BPE:
    """Convert a BPE that ranks tokens by score to one with a list of merges.

    Every way to split a token in two becomes a merge, ranked by the token's score. Only one split
    of each token ever occurs, so the order matters only between tokens with equal scores.
    """
    scores, kinds = np.frombuffer(model.scores or b"", "<f8").tolist(), model.vocab.kinds
    ids = {
        token: id
        for id, token in enumerate(model.vocab.tokens())
        if token and kinds[id] in (Kind.NORMAL, Kind.UNUSED)
    }
    rows, by_score = [], defaultdict(list)
    # Among equal scores the longer token goes first. A run of one character then grows from the
    # left, as it does with scores.
    for token in sorted(ids, key=lambda token: (-scores[ids[token]], -len(token))):
        cuts = [
            (ids[token[:cut]], ids[token[cut:]], ids[token])
            for cut in range(1, len(token))
            if token[:cut] in ids and token[cut:] in ids
        ]
        if cuts:
            by_score[scores[ids[token]]].append(token)
        rows += cuts
    if tied := [token for group in by_score.values() if len(group) > 1 for token in group]:
        notes.append(f"text in which tokens of equal score overlap: {_some(tied)}")
    if unused := [token for token, id in ids.items() if kinds[id] == Kind.UNUSED]:
        notes.append(f"text that merges into an unused piece, which then stays: {_some(unused)}")
    if strays := sorted(set("".join(ids)) - ids.keys()):
        notes.append(f"characters that are only parts of longer tokens: {_some(strays)}")
    return replace(model, scores=None, merges=np.array(rows, "<i4").tobytes())


def _added_tokens(
    spec: Spec, normalize: Callable[[list[str]], list[str]], notes: list[str]
) -> tuple[AddedToken, ...]:
    tokens = tuple({token.id: token for token in spec.added_tokens}.values())
    if len(tokens) < len(spec.added_tokens):
        spare = sorted(token.content for token in {*spec.added_tokens} - {*tokens})
        notes.append(f"a second name of a special token, which is then text: {_some(spare)}")
    ordinary = spec.model.vocab.find([token.content for token in tokens])
    if doubled := [t.content for t in tokens if ordinary.get(t.content, t.id) != t.id]:
        notes.append(f"text with {_some(doubled)}, which has two ids and keeps only one")
    if spec.ascii_strip and (strips := [t.content for t in tokens if t.lstrip or t.rstrip]):
        notes.append(f"whitespace outside ASCII next to {_some(strips)}, which is then dropped")
    if spec.longest_added_first and (overlapping := _overlapping([t.content for t in tokens])):
        notes.append(f"text in which a longer added token begins inside {_some(overlapping)}")
    if not (verbatim := [token.content for token in tokens if token.verbatim]):
        return tokens
    changed = [old for old, new in zip(verbatim, normalize(verbatim), strict=True) if old != new]
    if changed:
        notes.append(f"text with {_some(changed)}: each side of it is normalized on its own")
    raw = set(changed)
    return tuple(
        replace(token, verbatim=False, normalized=token.normalized and token.content not in raw)
        for token in tokens
    )


def _overlapping(tokens: Sequence[str]) -> list[str]:
    """The tokens that end with the beginning of a longer one."""
    longest = {token[:cut]: token for token in sorted(tokens, key=len) for cut in range(len(token))}
    return [
        token
        for token in tokens
        if any(len(longest.get(token[cut:], "")) > len(token) for cut in range(1, len(token)))
    ]


def _decoder(step: d.Decoder, notes: list[str]) -> Iterator[d.Decoder]:
    if not isinstance(step, d.SentencePiece):
        yield step
        return
    unknown = "" if step.unk_surface is None else "of the unknown id and "
    notes.append(f"decoding, {unknown}of byte tokens that are not valid UTF-8")
    if step.denormalization:
        notes.append("decoding, of text that a denormalization rule rewrites")
    yield from (Replace(Pattern("▁"), " "), d.ByteFallback(), d.Fuse())
    if step.strip_leading == "every":
        yield Replace(Pattern(regex=r"\A +"), "")
    elif step.strip_leading == "first":
        yield d.Strip(" ", 1, 0)
